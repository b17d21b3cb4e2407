"""``shrinkage`` and ``ols``: regression of each place on one predictor."""

from collections.abc import Callable, Sequence

import numpy as np
import xarray as xr

from xclimprob.cube.time.folds import folds_of
from xclimprob.engine.apply import In, Out, working_dtype
from xclimprob.forecast.dataset import STUDENT
from xclimprob.kernels.compiler.lanes import LANES
from xclimprob.kernels.seasonal.regression import Options, regress
from xclimprob.kernels.seasonal.regression_skill import combine_by_skill
from xclimprob.seasonal.methods import borrowing
from xclimprob.seasonal.settings import Settings


def fit(training: xr.Dataset, settings: Settings) -> dict[str, xr.DataArray]:
    """Each model's Student t, and its flags."""
    if settings.neighbourhood:
        return borrowing.regress(training, settings, *kernel_inputs(training, settings))
    dims = {"model": training.sizes["model"], "time": training.sizes["time"]}
    outputs = [Out(result_dtype(training), dims)] * 3 + [Out(np.int8, dims)]
    return dict(
        zip(
            (*STUDENT, "flag"),
            run_regression(regress, training, settings, [], outputs),
            strict=True,
        )
    )


def combine(
    forecast: xr.Dataset, settings: Settings, weights: xr.DataArray
) -> dict[str, xr.DataArray]:
    """The ``skill`` combination, refitted from the training data in every fold."""
    # Places can pool their weights only if they start from the same ones.
    if settings.neighbourhood and weights.dims == ("model",):
        combined = borrowing.regress(
            forecast, settings, *kernel_inputs(forecast, settings), weights
        )
        return {name: combined[name] for name in STUDENT}
    out = Out(result_dtype(forecast), {"time": forecast.sizes["time"]})
    prior = In(weights, ["model"], np.float64)
    return dict(
        zip(
            STUDENT,
            run_regression(combine_by_skill, forecast, settings, [prior], [out] * 3),
            strict=True,
        )
    )


def budget(forecast: xr.Dataset, settings: Settings) -> xr.DataArray:
    """Residual, intercept, slope and ensemble-mean terms along an unlabelled ``term``."""
    if settings.neighbourhood:
        inputs, options = kernel_inputs(forecast, settings)
        inputs[2] = _per_model(forecast, _sampling_variance(forecast))
        return borrowing.budget(forecast, settings, inputs, options)
    from xclimprob.kernels.seasonal.regression_budget import split_variance

    dims = {"term": 4, "model": forecast.sizes["model"], "time": forecast.sizes["time"]}
    sampling = _per_model(forecast, _sampling_variance(forecast))
    return run_regression(
        split_variance, forecast, settings, [sampling], [Out(result_dtype(forecast), dims)]
    )[0]


def run_regression(
    kernel: Callable[..., None],
    training: xr.Dataset,
    settings: Settings,
    more: Sequence[In],
    outputs: Sequence[Out],
) -> list[xr.DataArray]:
    inputs, options = kernel_inputs(training, settings)
    folds = folds_of(training).paired_with(training["hindcast_time"])
    return folds.apply(kernel, [*inputs, *more], outputs, options, lanes=LANES)


def kernel_inputs(training: xr.Dataset, settings: Settings) -> tuple[list[In], Options]:
    options = Options(
        shrink=settings.method != "ols",
        four_terms=settings.spread == "apcc",
        positive=settings.slope == "positive",
        rain="power" in training,
    )
    dtype = result_dtype(training)
    noise = _sampling_variance(training) if options.four_terms else training.get("predictor_noise")
    nothing = xr.DataArray([0.0], dims="unused")
    leading = [dim for dim in ("model", "predictor") if dim in training["hindcast"].dims]
    inputs = [
        In(training["predictor_mean"], [*leading, "time"], dtype),
        In(training["hindcast"], [*leading, "hindcast_time"], dtype),
        _per_model(training, noise),
        In(training["training_observed"], ["training_time"], dtype),
        *(
            In(training[name], ["time"], dtype) if options.rain else In(nothing, ["unused"], dtype)
            for name in ("power", "dry_share")
        ),
    ]
    return inputs, options


def _per_model(training: xr.Dataset, array: xr.DataArray | None) -> In:
    if array is None:
        shape = (training.sizes["model"], training.sizes["time"])
        array = xr.DataArray(np.zeros(shape), dims=("model", "time"))
    return In(array, ["model", "time"], result_dtype(training))


def _sampling_variance(training: xr.Dataset) -> xr.DataArray | None:
    if "predictor_variance" not in training:
        return None
    return training["predictor_variance"] / training["predictor_members"].clip(min=1)


def result_dtype(training: xr.Dataset) -> np.dtype:
    return working_dtype(training["training_observed"], training["predictor_mean"])
