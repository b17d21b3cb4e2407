"""Telling apart the things that can be verified, and giving them one form.

A subject is a forecast Dataset, or a Dataset of ``probability`` along ``category``. It always has
a ``time`` dimension. A raw cube is an ensemble, and a deterministic one has a single member.
"""

import re

import xarray as xr

from xclimprob.cube.quantities import quantity_of
from xclimprob.cube.roles import as_cube
from xclimprob.cube.time.runs import as_targets, is_runs
from xclimprob.cube.units import canonical
from xclimprob.errors import InputError
from xclimprob.forecast.categories import climatology_of
from xclimprob.forecast.dataset import is_forecast, new_forecast
from xclimprob.forecast.kinds import as_forecast, main_variable
from xclimprob.forecast.probabilities import category_cube

DISTRIBUTION = (
    *("mu", "sigma", "dof", "weight", "sample", "value"),
    *("power", "lower_bound", "upper_bound"),
)
WITHIN = ("member", "component", "quantile", "category", "edge", "training_time")
# The attribute that holds what values can be, where a score relies on a conversion of units.
POSSIBLE = "possible"
# The attribute that is set where only one side says that it holds anomalies.
ONE_ANOMALY = "one_anomaly"


def as_subject(
    obj: xr.Dataset | xr.DataArray,
    variable: str | None = None,
    *,
    pool_models: bool = False,
    event: bool = False,
) -> xr.Dataset:
    """``pool_models`` makes the models of a cube without members its ensemble.

    If what was observed is an ``event``, true or false, a single value is its probability.
    """
    if is_forecast(obj) and not event:
        return _with_time(as_forecast(obj))
    if not isinstance(obj, xr.Dataset | xr.DataArray):
        raise InputError(f"A forecast must be an xarray Dataset or DataArray, not {type(obj)}")
    if "lead_hours" in obj.coords and "start_lat" in getattr(obj, "data_vars", ()):
        raise InputError("Score a storm-track forecast with .prob.track_skill()")
    if (probs := category_cube(obj, variable)) is not None:
        return _with_time(_probabilities(as_targets(as_cube(probs))))
    cube = as_cube(main_variable(obj) if is_forecast(obj) else obj, variable=variable)
    cube = as_targets(cube) if is_runs(cube) else cube
    if event and (is_forecast(obj) or {"member", "quantile"} & set(cube.dims)):
        if cube.dtype != bool:
            raise InputError(
                "The observations are true or false, and the forecast is of amounts; pass the "
                "observed amounts with the threshold as edges=[...], or verify .prob.exceedance()"
            )
        cube = cube.astype("float32").drop_attrs(deep=False)
    if not {"member", "quantile"} & set(cube.dims):
        if event or quantity_of(cube).kind == "probability":
            return _with_time(_event_probabilities(cube, event))
        if not (pool_models and "model" in cube.dims):
            cube = cube.drop_vars("member", errors="ignore").expand_dims("member")
            return _with_time(new_forecast({"sample": cube}, like=cube, method="raw"))
    return _with_time(as_forecast(cube))


def main_of(subject: xr.Dataset) -> xr.DataArray:
    return subject["probability"] if "probability" in subject else main_variable(subject)


def is_raw(subject: xr.Dataset) -> bool:
    """Whether this is model output as it came, whose climate may not be the observed one."""
    return subject.attrs.get("method") == "raw" and "sample" in subject


def is_deterministic(subject: xr.Dataset) -> bool:
    return "sample" in subject and subject.sizes.get("member", 1) == 1


def _probabilities(cube: xr.DataArray) -> xr.Dataset:
    if cube.sizes["category"] < 2:
        raise InputError("Category probabilities need two or more categories along 'category'")
    edges = [
        name for name in cube.coords if re.fullmatch(r"(lower|upper)_edge|edge_\d+", str(name))
    ]
    subject = xr.Dataset({"probability": cube.drop_vars([*edges, "tied"], errors="ignore")})
    # Edges from the model's own hindcasts say nothing about the observations.
    if len(edges) == cube.sizes["category"] - 1 and climatology_of(cube) != "hindcast":
        edges.sort(key=lambda name: (len(str(name)), str(name)))
        rows = [cube[name].variable for name in edges]
        subject["edges"] = xr.Variable.concat(rows, "edge")
    subject.attrs = {"quantity": "", "quantity_units": ""} | cube.attrs
    return subject


def _event_probabilities(cube: xr.DataArray, as_observed: bool) -> xr.Dataset:
    """The chance of one event, as two categories about an edge.

    Where it is observed as true or false, the event is the upper category, whatever it is.
    """
    chance = cube / 100 if "%" in canonical(cube.attrs.get("units")) else cube
    pair = [(1 - chance).variable, (1.0 * chance).variable]
    below = not as_observed and quantity_of(cube).event == "below"
    values = xr.Variable.concat(pair[::-1] if below else pair, "category")
    coords = {name: c for name, c in cube.coords.items() if name != "category"}
    probs = xr.DataArray(values, coords, attrs=cube.attrs)
    return _probabilities(probs).assign_attrs(event="below" if below else "above")


def _with_time(subject: xr.Dataset) -> xr.Dataset:
    if "time" in subject.dims:
        return subject
    timed = {
        name: array.variable.set_dims(("time", *array.dims))
        for name, array in subject.data_vars.items()
        if "training_time" not in array.dims
    }
    labels = {"time": subject["time"].values[None]} if "time" in subject.coords else {}
    return subject.drop_vars("time", errors="ignore").assign(timed).assign_coords(labels)
