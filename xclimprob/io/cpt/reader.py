"""Reading the Climate Predictability Tool's v10 text files into cubes."""

import re
import warnings
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import xarray as xr

from xclimprob.errors import DataWarning, InputError
from xclimprob.io.cpt.blocks import Block, BlockReader
from xclimprob.io.cpt.stacking import field_cube
from xclimprob.io.save.atomic import PathLike
from xclimprob.io.text.cells import from_text
from xclimprob.io.text.lines import read_lines, reading


def is_cpt(path: PathLike, encoding: str | None = None) -> bool:
    """Whether a file begins as CPT v10 text does."""
    try:
        with Path(path).expanduser().open(encoding=encoding or "utf-8", errors="replace") as file:
            start = file.read(1000)
    except (LookupError, UnicodeError):  # Reading it says what is wrong.
        return False
    return re.search(r'(?im)^[\ufeff "]*(xmlns:cpt|cpt:\w+) *=', start) is not None


def read_cpt(
    path: PathLike,
    *,
    variable: str | None = None,
    missing: Sequence[float] = (),
    encoding: str | None = None,
) -> xr.Dataset:
    """Read grids, stations or indices, with one variable per field.

    Probabilities become fractions along ``category``. Fields on different places or times do
    not fit one Dataset, so ``variable`` must then pick one.
    """
    with reading(path):
        reader = BlockReader(read_lines(path, encoding))
        fields = _group_fields(reader.blocks, several=reader.declared.get("nfields", "1") != "1")
        if not fields:
            raise InputError("The file holds no data.")
        _check_complete(reader, fields)
        chosen = {variable: fields[variable]} if variable in fields else fields
        cubes = {name: field_cube(blocks, missing) for name, blocks in chosen.items()}
        first, *others = cubes.values()
        if not all(first.coords.equals(other.coords) for other in others):
            raise InputError(
                f"The fields {', '.join(cubes)} differ in place or time. Pick one with variable=."
            )
        return xr.Dataset(cubes)


def _group_fields(blocks: list[Block], several: bool) -> dict[str, list[Block]]:
    """A name that returns on another grid, or repeats a block, starts another field."""
    groups: dict[tuple[Any, ...], list[Block]] = {}
    repeats: dict[Any, int] = {}
    for block in blocks:
        name = from_text(block.tags.get("stem") or block.tags.get("field") or "value")
        kind = (name, block.tags["row"].lower(), block.tags["col"].lower())
        labels = (block.columns, block.rows)
        grid = tuple(tuple(block.degrees(axis)) for axis in labels) if block.is_grid else None
        identity = (labels, frozenset(block.tags.items())) if several else None
        repeats[identity] = repeats.get(identity, 0) + several
        groups.setdefault((kind, grid, repeats[identity]), []).append(block)
    fields: dict[str, list[Block]] = {}
    for ((name, *_), *_), group in groups.items():
        if name in fields and not several:
            raise InputError(f"Line {group[0].line}: this block's places differ from the first's.")
        fields[f"{name}_{len(fields) + 1}" if name in fields else name] = group
    return fields


def _check_complete(reader: BlockReader, fields: dict[str, list[Block]]) -> None:
    blocks = [block for group in fields.values() for block in group]
    wanted = reader.declared.get("ncats", reader.declared.get("ncat", ""))
    found = {block.tags["c"] for block in blocks if "c" in block.tags}
    if found and wanted.isdecimal() and len(found) < int(wanted[:9]):
        raise InputError(f"Only {len(found)} of {wanted} categories are there. Is it truncated?")
    times = {label for block in blocks for label in block.time_labels}
    if 0 < len(times) < len(set(reader.listed_times)):
        message = (
            f"The CPT file lists {len(set(reader.listed_times))} times but holds {len(times)}."
        )
        warnings.warn(message, DataWarning, stacklevel=2)
