"""The task behind each chunk of a CMIP cube, which reads, averages and regrids its own years."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import xarray as xr

from xclimprob.io.cmip.files import Form, read_steps
from xclimprob.io.cmip.grid import regridded


@dataclass(frozen=True)
class Read:
    """Steps ``starts[i]`` to ``stops[i]`` of a file add ``share`` of a value to ``targets[i]``."""

    path: str
    form: Form
    starts: np.ndarray
    stops: np.ndarray
    targets: np.ndarray
    share: float
    scale: float
    offset: float


@dataclass(frozen=True)
class Block:
    """For each member of a chunk, what it reads."""

    members: list[list[Read]]
    steps: int


@dataclass(frozen=True)
class Target:
    """The grid that every file is brought to, and the layout of one field on it."""

    place: xr.Dataset
    method: str
    dims: tuple[Any, ...]
    shape: tuple[int, ...]
    dtype: np.dtype


def read_block(block: Block, target: Target) -> np.ndarray:
    shape = (1, 1, len(block.members), block.steps, *target.shape)
    if not any(block.members):
        return np.broadcast_to(np.full(target.shape, np.nan, target.dtype), shape)
    members = [
        _joined([_read_fields(r, target) for r in reads], shape[3:], target.dtype)
        for reads in block.members
    ]
    return (members[0] if len(members) == 1 else np.stack(members)).reshape(shape)


def _joined(parts: list[tuple[np.ndarray, ...]], shape: tuple[int, ...], dtype: Any) -> np.ndarray:
    """Add up the files' parts of each step. A step that they do not fill is missing."""
    if len(parts) == 1 and parts[0][2].sum() > shape[0] - 1e-3:
        return parts[0][1]
    values, covered = np.empty(shape, dtype), np.zeros(shape[0])
    for targets, fields, shares in parts:
        begun = covered[targets] > 0
        fields[begun] += values[targets[begun]]
        values[targets] = fields
        covered[targets] += shares
    values[covered < 0.999] = np.nan
    return values


def _read_fields(read: Read, target: Target) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """A file's part of each output step, and how much of the step that is."""
    if (read.stops - read.starts > 1).any():
        days = map(slice, read.starts, read.stops)
        fields = np.stack([read_steps(read.path, read.form, each).mean(0) for each in days])
    else:
        fields = read_steps(read.path, read.form, slice(read.starts[0], read.stops[-1]))
        if len(fields) > len(read.starts):
            fields = fields[read.starts - read.starts[0]]
    template = read.form.template
    if not _is_on(template, target):
        array = xr.DataArray(fields, template.coords, ("time", *template.dims))
        array = regridded(array, target.place, target.method)
        fields = array.transpose("time", *target.dims).values
    if (read.scale, read.offset) != (1, 0):
        fields = fields * read.scale + read.offset
    targets, firsts, counts = np.unique(read.targets, return_index=True, return_counts=True)
    if read.share < 1:
        fields = np.add.reduceat(fields, firsts) * read.share
    return targets, np.require(fields, target.dtype, "W"), counts * read.share


def _is_on(template: xr.DataArray, target: Target) -> bool:
    own, wanted = template.coords.variables, target.place.coords.variables
    same = (name in own and np.array_equal(own[name], wanted[name]) for name in wanted)
    return template.dims == target.dims and all(same)
