"""The way in for every file that is not a binary grid: CPT text and tables."""

from collections.abc import Sequence

import numpy as np
import xarray as xr

from xclimprob.errors import InputError
from xclimprob.io.cpt.reader import is_cpt, read_cpt
from xclimprob.io.save.atomic import PathLike
from xclimprob.io.tables.columns import name_headerless, name_key
from xclimprob.io.tables.cubes import table_cubes
from xclimprob.io.tables.reader import read_table
from xclimprob.io.tables.stations import locate_stations
from xclimprob.io.text.lines import existing_file, reading


def read_text_cube(
    path: PathLike,
    *,
    variable: str | None = None,
    stations: PathLike | None = None,
    columns: Sequence[str] | str | None = None,
    date_format: str | None = None,
    decimal: str | None = None,
    encoding: str | None = None,
    sheet: str | int | None = None,
    missing: float | Sequence[float] = (),
) -> xr.Dataset:
    """Read a CPT file or a table into memory, with the standard dimension names.

    Parameters
    ----------
    variable
        A field or a column to read. It may also pick one station or index by its label, or
        name the quantity in a table that does not.
    stations
        A second table that gives each station's ``lat`` and ``lon``.
    columns
        A name for every column, in place of the header; or ``"months"`` for a table without a
        header whose rows are a year and twelve values.
    date_format
        The spelling of dates, as in ``strptime``, where it is ambiguous.
    decimal
        ``"."`` or ``","``, where ``1,234`` is ambiguous.
    encoding
        The encoding of text that is not UTF-8, in ``path`` and in ``stations``.
    sheet
        A workbook's sheet, or one of several tables in a text file: its name (for a table, words
        from its title) or its position from 0.
    missing
        Numbers that mark missing values, beside the customary ones such as -999.
    """
    if decimal not in (None, ".", ","):
        raise InputError(f'decimal must be "." or ",", not {decimal!r}.')
    if isinstance(columns, str) and columns != "months":
        raise InputError('columns must be a list of names, or "months".')
    codes = np.atleast_1d(np.asarray(missing, float)).tolist()
    with reading(path):
        if is_cpt(existing_file(path), encoding):
            dataset = read_cpt(path, variable=variable, missing=codes, encoding=encoding)
        else:
            names = None if isinstance(columns, str) else columns
            frame = read_table(path, columns=names, decimal=decimal, encoding=encoding, sheet=sheet)
            if frame.attrs["headerless"]:
                frame.columns = name_headerless(frame, monthly=columns == "months")
            dataset = table_cubes(
                frame, variable=variable, date_format=date_format, decimal=decimal, missing=codes
            )
        if stations is not None:
            dataset = locate_stations(dataset, stations, encoding)
        dataset = dataset if variable is None else _chosen(dataset, variable)
    # An index has no place, so that it can predict or be forecast anywhere.
    return dataset.isel(region=0, drop=True) if dataset.sizes.get("region") == 1 else dataset


def _chosen(dataset: xr.Dataset, variable: str) -> xr.Dataset:
    for name, cube in dataset.data_vars.items():
        if name_key(name) == name_key(variable) and (name == variable or variable not in dataset):
            return cube.to_dataset(name=variable)
    for cube in dataset.data_vars.values():
        for dim in cube.dims:
            if variable in cube[dim].values.tolist():
                return cube.sel({dim: variable}, drop=True).to_dataset(name=variable)
    if list(dataset) == ["value"] and variable not in dataset.coords:
        return dataset.rename(value=variable)
    raise InputError(f"There is no {variable!r}; choose variable= from {list(dataset)}.")
