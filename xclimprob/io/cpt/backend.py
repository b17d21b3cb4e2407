"""Lets ``xarray.open_dataset`` read CPT v10 text."""

import os
from collections.abc import Iterable
from typing import Any

import xarray as xr
from xarray.backends import BackendEntrypoint

from xclimprob.io.cpt.reader import is_cpt, read_cpt


class CPTBackend(BackendEntrypoint):
    """``xr.open_dataset(path, engine="cpt")``, with ``variable=`` to pick one field."""

    description = "Climate Predictability Tool v10 text: grids, stations and indices"
    open_dataset_parameters = ("filename_or_obj", "drop_variables", "variable", "encoding")

    def open_dataset(
        self,
        filename_or_obj: Any,
        *,
        drop_variables: str | Iterable[str] | None = None,
        variable: str | None = None,
        encoding: str | None = None,
    ) -> xr.Dataset:
        dataset = read_cpt(filename_or_obj, variable=variable, encoding=encoding)
        return dataset.drop_vars(drop_variables or [], errors="ignore")

    def guess_can_open(self, filename_or_obj: Any) -> bool:
        try:
            return isinstance(filename_or_obj, str | os.PathLike) and is_cpt(filename_or_obj)
        except (OSError, ValueError):
            return False
