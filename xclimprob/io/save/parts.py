"""Computing a lazy Dataset chunk by chunk into files, so that a killed job can carry on."""

from collections.abc import Hashable
from pathlib import Path
from typing import Any

import xarray as xr

from xclimprob.engine.stages import store
from xclimprob.io.save.progress import progress_bar


def lazy_variables(dataset: xr.Dataset) -> dict[Hashable, Any]:
    """The dask arrays of numbers or dates in a Dataset, in a fixed order."""
    return {
        name: variable.data
        for name, variable in sorted(dataset.variables.items(), key=lambda item: str(item[0]))
        if variable.chunks is not None and not variable.dtype.hasobject
    }


def compute_parts(
    dataset: xr.Dataset, folder: Path, label: str, progress: bool | None
) -> xr.Dataset:
    """Compute the chunks that ``folder`` lacks, and return a Dataset that reads them from it."""

    def bar(done: int, total: int) -> Any:
        return progress_bar(label, total, progress, done=done)

    arrays, stored = lazy_variables(dataset), dataset.copy()
    for name, data in zip(arrays, store(list(arrays.values()), folder, bar), strict=True):
        stored.variables[name].data = data
    return stored
