"""The regression for years ahead, which both the models' forecasts and the trend alone use."""

from collections.abc import Hashable, Mapping
from typing import Any

import numpy as np
import xarray as xr

from xclimprob.cube.time.folds import Folds
from xclimprob.engine.apply import In, Out, working_dtype
from xclimprob.forecast.dataset import STUDENT
from xclimprob.kernels.seasonal.decadal import Design, regress


def regress_on_years(
    data: Mapping[Any, xr.DataArray], folds: Folds, *, shrink: bool = True, positive: bool = False
) -> dict[str, xr.DataArray]:
    """Each fold's Student t, ``evidence`` and ``flag``. Without a predictor, that of the trend."""
    sizes: dict[Hashable, int] = {"time": len(folds.times)}
    record, zero = data["training_observed"], xr.DataArray(np.zeros(len(folds.times)), dims="time")
    none = xr.DataArray(np.zeros(len(folds.training_times)), dims="hindcast_time")
    dtype = working_dtype(record, data.get("predictor_mean", record))
    inputs = [
        In(data.get("predictor_mean", zero), ["time"]),
        In(data.get("hindcast", none), ["hindcast_time"]),
        In(data.get("predictor_noise", zero), ["time"]),
        In(record, ["training_time"]),
        In(data.get("power", zero + 1), ["time"]),
        In(data.get("dry_share", zero), ["time"]),
    ]
    years = folds.times.years, folds.training_times.years
    design = Design(*years, folds.times.width, shrink, positive)
    outputs = [*[Out(dtype, sizes)] * 4, Out(np.int8, sizes)]
    results = folds.apply(regress, inputs, outputs, design, tile_cells=128)
    first = ("model", "time") if "model" in results[0].dims else ("time",)
    names = (*STUDENT, "evidence", "flag")
    return {name: part.transpose(*first, ...) for name, part in zip(names, results, strict=True)}
