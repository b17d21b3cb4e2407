"""Saying the library's advice in the command line's own spelling."""

import contextlib
import re
from collections.abc import Callable, Collection, Iterator
from typing import Any

from xclimprob.cli.arguments import as_typed, reader_arguments
from xclimprob.errors import InputError

# A command cannot write over an input, and has options for some of the library's calls.
_REWORDED = {
    ", or pass overwrite=True": "",
    "choose name= from": "choose --district-names from",
    "open_models({name: path, ...})": "--models NAME=path ...",
    "as {name: path}": "as --models NAME=path",
    ", or .assign_coords(lead=...) for an array": "",
    "with .prob.season('JJA') on the forecasts": "with --season (and --year if it spans New Year)",
    ", or pass format= as one of netcdf, zarr, csv, cpt": "",
    "with .resample(time='MS').mean() or .prob.season(...)": "or give --season",
    "Take its own season and name the target, as in ": "Name its months, as in ",
    '.prob.season("Apr").prob.as_predictor("JJA")': "--predictor Apr=nino34.nc",
    ", or take the season of the observations in the same way": "",
}
_RENAMED = {"scenarios": "scenario", "cutoffs": "backtest", "covariates": "covariate"}
_RENAMED |= {"predictors": "predictor"}
_VALUE = r""""[^"]*"|'[^']*'|\[.*?]|\{.*?}|\(\d+, \d+\)|[\w-]+(?:\.\d+)?"""
# Not within a path or a selection such as .sel(lead=1).
_ARGUMENT = re.compile(rf"(?<![\w./-])(?<!sel\()([a-z_]+)=({_VALUE})?")
_SEASON = re.compile(r"""\.prob\.season\((?:["']([\w-]+)["']|\.\.\.)(?:, (year=[^)]*))?\)""")
_REGRIDDING = re.compile(r"method=.(bilinear|conservative|nearest)")
_HERE = "Here, add"


@contextlib.contextmanager
def settled_by(
    *readers: str, flags: Collection[str] = (), opener: Callable[..., Any] | None = None
) -> Iterator[None]:
    """Where an error names the library's arguments, say how to give them on the command line.

    An argument is one of the command's ``flags``, or else goes to one of the options ``readers``.
    """
    try:
        yield
    except InputError as error:
        text = str(error)
        if flags:
            for library, command in _REWORDED.items():
                text = text.replace(library, command)
        if "--season" in flags:
            text = _SEASON.sub(lambda at: f"--season {at[1] or '...'} {at[2] or ''}".strip(), text)
        if _HERE not in text:
            known = reader_arguments(*filter(None, [opener])) if readers else {}
            text = _respelt(text, readers, known, flags)
        raise InputError(text) from error


def _respelt(
    text: str, readers: tuple[str, ...], known: Collection[str], flags: Collection[str]
) -> str:
    remedies = {}

    def respell(found: re.Match[str]) -> str:
        name, value = found[1], as_typed(found[2]) if found[2] else ""
        value = f'"{value}"' if re.search(r"[\s*;()]", value) else value
        flag = "--" + _RENAMED.get(name, name).replace("_", "-")
        if re.search(r"--[\w-]+ $", text[: found.start()]):
            return found[0]
        if flag in flags and not _REGRIDDING.match(found[0]):
            switch = {"True": flag, "False": flag.replace("--", "--no-")}
            return switch.get(value, f"{flag} {value}".strip())
        if name not in known:
            return found[0]
        remedies[name] = " or ".join(f"{reader} {name}=..." for reader in readers)
        return f"{name}={value}"

    respelt = _ARGUMENT.sub(respell, text)
    return f"{respelt.rstrip('.')}. {_HERE} {', '.join(remedies.values())}" if remedies else respelt
