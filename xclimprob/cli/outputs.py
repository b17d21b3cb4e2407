"""The files that a seasonal forecast becomes."""

import contextlib
import json
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

import dask
import xarray as xr

from xclimprob.cli.arguments import items
from xclimprob.cli.inputs import loaded
from xclimprob.cli.summary import print_rows, print_verdict
from xclimprob.errors import InputError

_SUFFIXES = {"netcdf": ".nc", "zarr": ".zarr", "csv": ".csv", "cpt": ".tsv"}


class Outputs:
    """Names within a folder; or, given the forecast file's own name, names beside that."""

    def __init__(self, out: Path, formats: list[str] | None) -> None:
        formats = items(formats)
        if unknown := [name for name in formats if name.lower() not in _SUFFIXES]:
            raise InputError(f"--format {unknown[0]} is not one of {', '.join(_SUFFIXES)}.")
        named = out.suffix.lower() in (".nc", ".zarr")
        if not named and (out.is_file() or out.suffix.lower() in (".csv", ".tsv", ".html", ".png")):
            raise InputError(f"--out {out} should be a folder, or a name ending in .nc or .zarr.")
        suffixes = [_SUFFIXES[name.lower()] for name in formats]
        binary = out.suffix.lower() if named else ".zarr" if ".zarr" in suffixes else ".nc"
        self._start = f"{out.with_suffix('')}_" if named else f"{out}/"
        self.forecast = out if named else self.path(f"forecast{binary}")
        self.terciles = [self.path(f"terciles{s}") for s in dict.fromkeys([binary, *suffixes])]
        names = [f"terciles{suffix}" for suffix in (*_SUFFIXES.values(), ".png")]
        names += ["skill.png", "report.html", *([] if named else ["forecast.nc", "forecast.zarr"])]
        self.possible = [self.path(name) for name in names]
        self.ledger = out.with_name(f".{out.stem}.outputs") if named else out / ".outputs"

    def path(self, name: str) -> Path:
        return Path(self._start + name)


def write_outputs(
    forecast: xr.Dataset,
    outputs: Outputs,
    *,
    models: xr.Dataset | None = None,
    baseline: tuple[int, int] | None = None,
    maps: bool = True,
    report: bool = True,
) -> None:
    """Save the forecast, derive everything else from what was saved, and print a summary."""
    from xclimprob.cli.leftovers import Ledger
    from xclimprob.cube.space.places import place_of
    from xclimprob.io.save.atomic import noted_inputs, refuse_inputs
    from xclimprob.io.save.progress import progress_bar
    from xclimprob.plot.saving import save_picture

    # Both fail early, if they are going to: a bad baseline, and a name that an input has.
    forecast.isel(time=[-1]).prob.tercile_probs(baseline)
    for path in (*outputs.terciles, outputs.path("terciles.csv")):
        refuse_inputs(path, noted_inputs())
    # Computing each model again would double a large job.
    models = None if models is None or _is_lazy(models) else models
    ledger = Ledger(outputs.ledger)
    with _saved(forecast, outputs.forecast) as saved:
        ledger.add(outputs.forecast)
        probs = saved.prob.tercile_probs(baseline)
        steps: dict[Path, Callable[[Path], Any]] = dict.fromkeys(outputs.terciles, probs.prob.save)
        if place_of(saved).kind != "grid":
            steps[outputs.path("terciles.csv")] = probs.prob.save
        if maps:
            steps[outputs.path("terciles.png")] = partial(save_picture, probs.prob.plot)
        if maps and place_of(saved).dims and place_of(saved).lat is not None:
            skill = partial(_skill_map, saved, baseline)
            steps[outputs.path("skill.png")] = partial(save_picture, skill)
        if report:
            write = partial(saved.prob.report, models=models, baseline=baseline)
            steps[outputs.path("report.html")] = write
        with progress_bar("Products", len(steps), True) as bar:
            for path, step in steps.items():
                step(path)
                ledger.add(path)
                bar.update()
        print_verdict(saved, models, baseline)
    written = [outputs.forecast, *steps]
    fates = {"Wrote": written} | ledger.clear(p for p in outputs.possible if p not in written)
    print_rows({label: ", ".join(map(str, paths)) for label, paths in fates.items()})


@contextlib.contextmanager
def _saved(forecast: xr.Dataset, path: Path) -> Iterator[xr.Dataset]:
    """Save the forecast and read it back, unless a run that was killed later on has saved it."""
    if not _is_lazy(forecast):
        forecast.prob.save(path)
        yield forecast
        return
    from xclimprob.io.open.results import open_saved
    from xclimprob.io.save.resuming import describe_job, stamp

    note = path.with_name(f".{path.name}.saved")
    job = describe_job(forecast)
    kept = note.is_file() and note.read_text() == json.dumps([job, stamp(path)])
    if not kept or dask.config.get("xclimprob.restart", False):
        forecast.prob.save(path, progress=True)
        note.write_text(json.dumps([job, stamp(path)]))
    with open_saved(path) as saved:
        yield loaded(saved)[0]
    note.unlink()


def _is_lazy(dataset: xr.Dataset) -> bool:
    return any(variable.chunks is not None for variable in dataset.variables.values())


def _skill_map(forecast: xr.Dataset, baseline: tuple[int, int] | None) -> Any:
    return forecast.prob.skill(scores="rpss", dim="time", baseline=baseline).prob.plot.skill()
