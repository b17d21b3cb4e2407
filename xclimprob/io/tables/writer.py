"""Writing tidy CSV: a row for each combination of coordinates and a column for each variable."""

import itertools
import re
from collections.abc import Hashable, Iterable
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from xclimprob.forecast.checksum import unsealed
from xclimprob.forecast.dataset import is_forecast
from xclimprob.forecast.kinds import main_variable
from xclimprob.io.text.axes import check_size
from xclimprob.io.text.cells import as_text
from xclimprob.io.text.meanings import unequal_chances, unnamed_difference
from xclimprob.io.text.output import number_texts, slabs


def prepare_csv(dataset: xr.Dataset) -> xr.Dataset:
    """Leave out training data and districts' outlines; say what a lone variable means."""
    dataset = dataset.drop_vars("geometry", errors="ignore")
    if is_forecast(dataset):
        own = main_variable(dataset).dims
        dataset = unsealed(dataset)
        dataset = dataset.drop_dims([dim for dim in dataset.dims if dim not in own])
    for dims in _groups(dataset):
        check_size({str(dim): dataset.sizes[dim] for dim in dims})
    unlabelled = {dim: np.arange(size) for dim, size in dataset.sizes.items()}
    dataset = dataset.assign_coords(
        {d: at for d, at in unlabelled.items() if d not in dataset.coords}
    )
    first, *others = dataset.data_vars.values()
    if others:
        return dataset
    if difference := unnamed_difference(first):
        dataset = dataset.assign_coords(quantity_difference=difference)
    if (chances := unequal_chances(first)) is not None:
        dataset = dataset.assign_coords(clim_prob=("category", chances))
    if first.attrs.get("units") and "units" not in dataset.variables:
        return dataset.assign_coords(units=str(first.attrs["units"]))
    return dataset


def write_csv(dataset: xr.Dataset, path: Path) -> None:
    """Variables along unrelated dimensions get rows of their own, with the other cells empty."""
    groups = _groups(dataset)
    dims = [dim for group in groups for dim in group]
    coords = [name for name, coord in dataset.coords.items() if set(coord.dims) <= set(dims)]
    header = list(dict.fromkeys([*dims, *coords, *dataset.data_vars]))
    with path.open("w", encoding="utf-8", newline="") as file:
        file.write(",".join(_quoted(str(name)) for name in header) + "\r\n")
        for group, names in groups.items():
            for slab in slabs(dataset[names], group):
                sizes = {dim: slab.sizes[dim] for dim in group}
                columns = [_column(slab.variables.get(name), sizes) for name in header]
                file.write("\r\n".join([*map(",".join, zip(*columns, strict=False)), ""]))


def _groups(dataset: xr.Dataset) -> dict[tuple[Hashable, ...], list[Hashable]]:
    groups: dict[tuple[Hashable, ...], list[Hashable]] = {}
    for name, variable in sorted(dataset.data_vars.items(), key=lambda item: -item[1].ndim):
        dims = next((dims for dims in groups if set(variable.dims) <= set(dims)), variable.dims)
        groups.setdefault(dims, []).append(name)
    return groups


def _column(variable: xr.Variable | None, sizes: dict[Hashable, int]) -> Iterable[str]:
    """Each distinct value is spelled once, and only then repeated."""
    if variable is None:
        return itertools.repeat("")
    texts = _texts(variable.values)
    if variable.dims == tuple(sizes):
        return texts
    spelled = xr.Variable(variable.dims, np.array(texts, object).reshape(variable.shape))
    return spelled.set_dims(sizes).values.ravel().tolist()


def _texts(values: np.ndarray) -> list[str]:
    if values.dtype.kind in "fiub":
        return number_texts(values, missing="")
    cells: Any
    if values.dtype.kind == "M":
        cells = pd.DatetimeIndex(values.ravel()).astype(str)
    elif values.dtype.kind == "m":
        hours = values.ravel() / np.timedelta64(1, "h")
        unit, size = ("hours", 1) if np.nansum(hours % 24) else ("days", 24)
        cells = [f"{count / size:g} {unit}" if count == count else None for count in hours]
    else:
        cells = values.ravel().astype(str) if values.dtype.kind == "S" else values.ravel()
    return ["" if pd.isna(cell) else _quoted(str(cell)) for cell in cells]


def _quoted(cell: str) -> str:
    cell = as_text(cell)
    return '"' + cell.replace('"', '""') + '"' if re.search(r'[,;"\t\r\n]', cell) else cell
