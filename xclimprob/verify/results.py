"""Running a request, and labelling what comes of it."""

from dataclasses import replace
from typing import Any

import numpy as np
import xarray as xr

from xclimprob.forecast.categories import category_names
from xclimprob.forecast.dataset import describe
from xclimprob.verify.inputs.arguments import Setup
from xclimprob.verify.inputs.choosing import category_count
from xclimprob.verify.request import CURVE_STEPS, PIT_BINS, Request
from xclimprob.verify.resampling import STATISTICS
from xclimprob.verify.runner import score_blocks
from xclimprob.verify.scores.sums import SCORES

# Up to this many cases behind each value, all are in hand at once and can be sorted.
_WHOLE_CASES = 20_000
_LABELS = {
    "nominal": "nominal coverage",
    "quantile": "quantile level",
    "cost_loss": "cost-loss ratio",
    "threshold": "lowest probability that counts as a warning",
    "probability": "centre of the bin of forecast probabilities",
    "pit_bin": "centre of the bin of PIT values",
    "rank": "rank of the observation among the members",
}


def evaluate(setup: Setup, scores: tuple[str, ...], **settings: Any) -> xr.Dataset:
    """One variable per score; ``settings`` complete the request."""
    request, times = replace(setup.request, scores=scores, **settings), setup.sizes["time"]
    patterns = request.keeps_time and any(SCORES[name].statistic.serial for name in scores)
    few = request.cells == 1 or request.cells * times <= _WHOLE_CASES
    request = replace(request, whole=few or patterns)
    axes = _axes(setup, request)
    row = "statistic" if request.resampling else "time" if request.keeps_time else None
    rows = len(STATISTICS) if request.resampling else times if request.keeps_time else 1
    shapes = {name: (*(len(axes[dim]) for dim in SCORES[name].dims), rows) for name in scores}
    arrays = score_blocks(setup.parts, request, shapes, setup.places)

    quantity, units = describe(setup.parts["truth"])
    variables = {}
    for name in scores:
        own, data = SCORES[name].dims, arrays[name]
        dims = (*own, row, *request.kept) if row else (*own, *request.kept)
        data = data if row else data[(*[slice(None)] * len(own), 0, ...)]
        variables[name] = xr.Variable(dims, data, _score_attrs(name, units, request))
    used = {dim for variable in variables.values() for dim in variable.dims}
    coords = {
        dim: xr.Variable(dim, labels, {"long_name": _LABELS[dim]} if dim in _LABELS else {})
        for dim, labels in axes.items()
        if dim in used
    }
    attrs = {"quantity": quantity, "quantity_units": units} | _provenance(setup, request)
    result = xr.Dataset(variables, {**setup.coords, **coords}, attrs)
    return result if setup.lazy else result.load()


def _axes(setup: Setup, request: Request) -> dict[str, Any]:
    forecast = setup.parts["forecast"]
    names = category_names(category_count(setup) - 1, request.levels)
    return {
        "category": names,
        "nominal": list(request.nominal),
        "quantile": list(request.quantiles),
        "cost_loss": list(request.cost_loss),
        "threshold": np.arange(CURVE_STEPS + 1) / CURVE_STEPS,
        "probability": np.arange(request.bins + 1) / request.bins,
        "pit_bin": (np.arange(PIT_BINS) + 0.5) / PIT_BINS,
        "rank": np.arange(forecast.sizes.get("member", 0) + 1) + 1,
        "statistic": list(STATISTICS),
    }


def _score_attrs(name: str, units: str, request: Request) -> dict[str, str]:
    score = SCORES[name]
    squared = f"({units})^2" if units else ""
    own = units if score.units is None else squared if score.units == "squared" else score.units
    long_name = f"difference in {score.long_name}" if len(request.sides) > 1 else score.long_name
    # So that a change of units takes no offset.
    marks = {"quantity_difference": "difference"} if score.units is None else {}
    return {"long_name": long_name} | ({"units": own} if own else {}) | marks


def _provenance(setup: Setup, request: Request) -> dict[str, Any]:
    forecast = setup.parts["forecast"]
    attrs: dict[str, Any] = {"climatology": request.climatology, "reference": "climatology"}
    if "reference" in setup.parts:
        attrs["reference"] = str(setup.parts["reference"].attrs.get("method", "another forecast"))
    attrs |= {key: forecast.attrs[key] for key in ("method", "validation") if key in forecast.attrs}
    if request.baseline:
        attrs["baseline"] = "{}-{}".format(*request.baseline)
    if plan := request.resampling:
        attrs |= {
            "draws": len(plan.counts) - plan.first_draw,
            "block": plan.block,
            "level": plan.level,
        }
    return attrs
