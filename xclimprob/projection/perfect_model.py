"""The perfect-model test: each model in turn plays the real world, with its family left out."""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import xarray as xr

from xclimprob.errors import InputError
from xclimprob.forecast.dataset import is_forecast
from xclimprob.forecast.kinds import distribution_of
from xclimprob.forecast.new_family import for_new_family, has_runs
from xclimprob.projection.constraint import observable_of, regress_on
from xclimprob.projection.families import combine_families, family_weights, weighted_ensemble
from xclimprob.projection.groups import Families, groups_of
from xclimprob.projection.intervals import tail_of
from xclimprob.projection.runs import as_runs, described, flattened, has_data, matched

_METHODS = ("equal", "family", "institute", "constrain", "climwip")
Method = str | Callable[[xr.DataArray, Any, Any], xr.Dataset | xr.DataArray]


def perfect_model_test(
    obj: xr.DataArray | xr.Dataset,
    method: Method = "family",
    past: xr.DataArray | xr.Dataset | None = None,
    *,
    families: Families = None,
    level: float = 0.9,
    variable: str | None = None,
) -> xr.Dataset:
    """CRPSS over equal weights and coverage, with each ``truth``'s own CRPS and PIT."""
    if not callable(method) and method not in _METHODS:
        raise InputError(f"method is a function or one of {_METHODS}, not {method!r}.")
    if past is None and method in ("constrain", "climwip"):
        raise InputError(f'"{method}" needs past, the models\' values of what would be observed.')
    future, tail = as_runs(obj, variable), tail_of(level)
    groups = groups_of(future, families)
    if groups.count < 3:
        raise InputError(f"The test needs three families or more, not {groups.count}.")
    future = future.assign_coords(model=future["model"], family=("model", groups.names))
    if past is not None:
        past = observable_of(past, future) if method == "constrain" else _of_runs(past, future)
    parts = []
    for truths, others in _folds(groups.codes, together=method in _METHODS[:4]):
        train, truth = future.isel(model=others), _first_run(future, future, truths)
        known = None if past is None else past.isel(model=others)
        observed = None if past is None else _first_run(past, future, truths)
        forecast = _forecast(method, train, known, observed)
        # Weightings meet equal weights on the same terms, and other forecasts the plain ensemble.
        reference = _equal(train, calibrate=has_runs(forecast))
        parts.append(_scores(forecast, reference, truth, tail).assign_coords(truth=truths))
    scores = xr.concat(parts, "truth", coords="minimal", compat="override").sortby("truth")
    scores = scores.assign_coords(truth=future["model"].values, family=("truth", groups.names))
    name = method if isinstance(method, str) else getattr(method, "__name__", "function")
    return _totals(scores, future).assign_attrs(method=name, level=level)


def _folds(codes: np.ndarray, together: bool) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Relatives share their training models, so methods that broadcast take them at once."""
    for code in range(codes.max() + 1):
        family, others = np.flatnonzero(codes == code), np.flatnonzero(codes != code)
        for truths in [family] if together else family[:, None]:
            yield truths, others


def _of_runs(past: Any, future: xr.DataArray) -> Any:
    if isinstance(past, xr.Dataset):
        return xr.Dataset({name: _of_runs(array, future) for name, array in past.items()})
    return matched(past, future, "past")


def _first_run(values: Any, future: xr.DataArray, truths: np.ndarray) -> Any:
    """The real world is one run: each truth's first member that has a future."""
    values = values.isel(model=truths)
    if values.sizes.get("member", 1) > 1:
        present = has_data(future.isel(model=truths)).reset_coords(drop=True)
        first = present & (present.cumsum("member") == 1)
        values = values.where(first).sum("member", min_count=1, keep_attrs=True)
    values = values.isel(member=0, missing_dims="ignore")
    labels = ["model", "member", "variant", "family", "institute", "driving_model"]
    return values.drop_vars(labels, errors="ignore").rename(model="truth")


def _forecast(method: Method, train: xr.DataArray, past: Any, observed: Any) -> xr.Dataset:
    if method == "constrain":
        return regress_on(train, past, observed, xr.DataArray(0.0), None)
    if method == "family":
        return combine_families(train)
    if method == "equal":
        return _equal(train, calibrate=True)
    if method == "institute":
        return combine_families(train, weights=family_weights(train, by="institute"))
    observed = None if observed is None else observed.isel(truth=0)
    result = (method if callable(method) else _climwip)(train, past, observed)
    if is_forecast(result):
        return result
    return for_new_family(weighted_ensemble(flattened(train, train), train, result, None, False))


def _equal(train: xr.DataArray, calibrate: bool) -> xr.Dataset:
    equal = xr.DataArray(np.ones(train.sizes["model"]), dims="model", attrs={"by": "model"})
    return combine_families(train, weights=equal, calibrate=calibrate)


def _climwip(train: xr.DataArray, past: Any, observed: Any) -> xr.DataArray:
    from xclimprob.projection.climwip import climwip_weights

    return climwip_weights(past, observed, target=train)


def _scores(
    forecast: xr.Dataset, reference: xr.Dataset, truth: xr.DataArray, tail: float
) -> xr.Dataset:
    distribution = distribution_of(forecast)
    lower, upper = distribution.quantile(xr.DataArray([tail, 1 - tail], dims="bound"))
    crps = distribution.crps(truth, fair=False)
    # A smooth forecast would gain on a few dozen members for no reason but their number.
    fair = "sample" not in forecast
    scores = {
        "reference_crps": distribution_of(reference).crps(truth, fair=fair),
        "coverage": (lower <= truth) & (truth <= upper),
        "width": upper - lower,
        "pit": distribution.cdf(truth),
    }
    valid = crps.notnull()
    return xr.Dataset({"crps": crps} | {name: x.where(valid) for name, x in scores.items()})


def _totals(scores: xr.Dataset, future: xr.DataArray) -> xr.Dataset:
    count = scores["crps"].count("truth")
    mean = scores.sum("truth") / count.where(count > 0)
    totals = {
        "crpss": (1 - mean["crps"] / mean["reference_crps"], "CRPS skill over equal weights", "1"),
        "coverage": (mean["coverage"], "share of truths inside the interval", "1"),
        "width": (mean["width"], "mean width of the interval", None),
        "truths": (count, "number of models tested", "1"),
        "crps": (scores["crps"], "CRPS", None),
        "reference_crps": (scores["reference_crps"], "CRPS of equal weights", None),
        "pit": (scores["pit"], "forecast probability of falling at or below the truth", "1"),
    }
    return xr.Dataset({k: described(x, text, future, u) for k, (x, text, u) in totals.items()})
