"""Options from a TOML file."""

import difflib
import tomllib
from pathlib import Path
from typing import Any

import typer

from xclimprob.errors import InputError


def load_config(context: typer.Context, path: Path | None) -> Path | None:
    """Make a file's values the command's defaults, so that the command line overrides them.

    A table named after a command is for that command alone. Other keys are for any that has them.
    """
    if path is None:
        return None
    try:
        document = tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except (tomllib.TOMLDecodeError, UnicodeDecodeError) as error:
        raise InputError(f"{path} is not valid TOML in UTF-8: {error}.") from error

    commands: dict[str, Any] = getattr(context.find_root().command, "commands", {})
    options = _options(context.command)
    elsewhere = {name for command in commands.values() for name in _options(command)}
    tables = {key for key, value in document.items() if key in commands and isinstance(value, dict)}
    shared = {
        key: value
        for key, value in document.items()
        if key not in tables and (_key(key) in options or _key(key) not in elsewhere)
    }
    own = document[context.command.name] if context.command.name in tables else {}
    defaults = {}
    for key, value in (shared | own).items():
        if _key(key) not in options:
            close = difflib.get_close_matches(_key(key), options, n=1)
            hint = f"Did you mean {close[0]!r}?" if close else "See --help for the options."
            raise InputError(f"{path}: there is no option {key!r}. {hint}")
        option = options[_key(key)]
        defaults[option.name] = _as_typed(value, option.multiple or option.nargs != 1)
    context.default_map = defaults
    return path


def _key(name: str) -> str:
    return name.lower().lstrip("-").replace("-", "_")


def _options(command: Any) -> dict[str, Any]:
    return {_key(name): option for option in command.params for name in option.opts}


def _as_typed(value: Any, several: bool) -> Any:
    """A TOML value as it would be typed: a table as ``NAME=VALUE``, and a list with commas."""
    if several and isinstance(value, dict):
        return [f"{name}={_as_typed(item, False)}" for name, item in value.items()]
    if isinstance(value, dict):
        return ",".join(f"{name}:{item}" for name, item in value.items())
    items = [str(item) for item in (value if isinstance(value, list) else [value])]
    return items if several else ",".join(items)
