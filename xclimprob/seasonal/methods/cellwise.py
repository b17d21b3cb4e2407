"""``logistic``, ``emos`` and regression on several predictors, each fitted place by place."""

import numpy as np
import xarray as xr

from xclimprob.cube.time.folds import folds_of
from xclimprob.engine.apply import In, Out
from xclimprob.forecast.dataset import STUDENT
from xclimprob.kernels.compiler.lanes import LANES
from xclimprob.seasonal.methods.linear import kernel_inputs, result_dtype, run_regression
from xclimprob.seasonal.settings import Settings
from xclimprob.seasonal.training import Variables


def logistic(training: xr.Dataset, settings: Settings) -> Variables:
    from xclimprob.kernels.seasonal.logistic import LEVELS, logistic

    plain, flag = _outputs(training)
    dims = {"model": training.sizes["model"], "quantile": len(LEVELS), **plain.core}
    climate = [In(training[f"climatology_{name}"], ["time"], plain.dtype) for name in STUDENT[:2]]
    value, *rest = run_regression(
        logistic, training, settings, climate, [Out(plain.dtype, dims), plain, flag]
    )
    return {"value": value.assign_coords(quantile=LEVELS), "evidence": rest[0], "flag": rest[1]}


def emos(training: xr.Dataset, settings: Settings) -> Variables:
    """Without members there is no spread to follow, and this is ``shrinkage``."""
    from xclimprob.kernels.seasonal.emos import emos

    plain, flag = _outputs(training)
    spreads = []
    for name, time in (("predictor_variance", "time"), ("hindcast_variance", "hindcast_time")):
        unknown = np.full((training.sizes["model"], training.sizes[time]), np.nan)
        variance = training.get(name, xr.DataArray(unknown, dims=("model", time)))
        spreads.append(In(variance, ["model", time], plain.dtype))
    return _named(run_regression(emos, training, settings, spreads, [plain] * 4 + [flag]))


def several_predictors(training: xr.Dataset, settings: Settings) -> Variables:
    from xclimprob.kernels.seasonal.multiple_regression import regress_on_several

    plain, flag = _outputs(training)
    (now, past, _, *observed), options = kernel_inputs(training, settings)
    folds = folds_of(training).paired_with(training["hindcast_time"])
    inputs, outputs = [now, past, *observed], [plain] * 4 + [flag]
    return _named(folds.apply(regress_on_several, inputs, outputs, options, lanes=LANES))


def _outputs(training: xr.Dataset) -> tuple[Out, Out]:
    dims = {"model": training.sizes["model"], "time": training.sizes["time"]}
    return Out(result_dtype(training), dims), Out(np.int8, dims)


def _named(results: list[xr.DataArray]) -> Variables:
    return dict(zip((*STUDENT, "evidence", "flag"), results, strict=True))
