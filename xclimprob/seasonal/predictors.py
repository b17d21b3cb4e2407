"""What a predictor is, in relation to the observations."""

import numpy as np
import xarray as xr

from xclimprob.cube.quantities import quantity_of
from xclimprob.cube.roles import require_role
from xclimprob.cube.space.places import place_of
from xclimprob.cube.time.periods import periods_of
from xclimprob.errors import InputError
from xclimprob.seasonal.training import at_times, ensemble_mean

# Marks values of an earlier season, whose relation to the target can have either sign.
_EARLIER = "predictor_of"
OWN_SEASON = "predictor_season"


def same_quantity(predictor: xr.DataArray, obs: xr.DataArray) -> bool:
    """Whether the predictor is the models' version of what is observed, at the same place.

    Only then is a negative slope known to be noise.
    """
    if place_of(predictor).kind == "none" and place_of(obs).kind != "none":
        return False
    if _EARLIER in predictor.attrs:
        return False
    if (same := quantity_of(predictor).same_as(quantity_of(obs))) is not None:
        return same
    if predictor.name is not None and predictor.name == obs.name:
        return True
    # A name that says nothing is taken as the usual case, models of the observed variable.
    return "model" in predictor.dims or "member" in predictor.dims or "lead" in predictor.coords


def as_index(predictor: xr.DataArray, obs: xr.DataArray) -> xr.DataArray:
    """A predictor at one point or over one region loses its place, and so serves every place."""
    place, wanted = place_of(predictor), place_of(obs)
    if any(predictor.sizes[dim] > 1 for dim in place.dims):
        return predictor
    if place.dims and wanted.dims and all(obs.sizes[dim] == 1 for dim in wanted.dims):
        return predictor
    index = predictor.squeeze(place.dims) if place.dims else predictor
    kept = ("model", "lead", "months", "days", "time")
    return index.drop_vars([n for n, c in index.coords.items() if c.ndim == 0 and n not in kept])


def as_predictor(record: xr.DataArray, season: str) -> xr.DataArray:
    """Relabel one value a year as the predictor of the next such season that starts after it."""
    if "time" in record.coords and "time" not in record.dims:
        record = record.expand_dims("time")
    require_role(record, "time", "The predictors")
    if record.sizes.get("lead") == 1:
        record = record.squeeze("lead")
    own = periods_of(record)
    if own.by_year or not own.one_a_year:
        raise InputError(
            "A predictor needs one dated value a year. Take its month or season first, as in "
            '.prob.season("Apr"); values labelled by integer years can be used as they are.'
        )
    if "lead" in record.dims:
        raise InputError("A predictor has one lead; select it first, as in .sel(lead=1).")
    known = own.shifted(own.months or 1)
    target = known.next_season(season)
    lead = int(target.months_after(known)[0])
    # A model's forecast was known when it started; an observation, once its months had ended.
    notice = int((own.months or 1) + record["lead"]) if "lead" in record.coords else 0
    labels = {"time": target.time, "months": target.months, "lead": lead + notice}
    seasons = {_EARLIER: season, OWN_SEASON: own.season}
    return record.copy().assign_coords(labels).assign_attrs(seasons)


def matched_predictor(further: xr.DataArray, cube: xr.DataArray) -> xr.DataArray:
    """A further predictor's ensemble mean, at the cube's times, leads and models."""
    require_role(further, "time", "The predictors")
    mine, wanted = further["time"].values, cube["time"].values
    own, targets = periods_of(further), periods_of(cube)
    if own.by_year != targets.by_year:
        dated = targets if own.by_year else own
        if dated.one_a_year and dated.spans_new_year:
            name = dated.season
            raise InputError(
                f"{name} spans New Year, so a predictor's bare years are ambiguous. Label them "
                f"with .prob.season({name!r}, year='first'), or year='last'."
            )
        mine, wanted = own.years, targets.years
    lengths = {own.months, targets.months} - {None}
    if len(lengths) > 1 or np.unique(mine).size < mine.size or not np.isin(mine, wanted).any():
        raise InputError(
            f"The predictor {further.name!r} is not labelled with the forecast's targets. Take its "
            'own season and name the target, as in .prob.season("Apr").prob.as_predictor("JJA").'
        )
    mean = ensemble_mean(further).assign_coords(time=mine)
    mean = at_times(mean, "time", wanted).assign_coords(time=cube["time"].values)
    for dim in ("model", "lead"):
        if dim not in mean.dims:
            mean = mean.drop_vars(dim, errors="ignore")
        elif dim in cube.coords and np.isin(cube[dim].values, mean[dim].values).all():
            mean = mean.sel({dim: cube[dim].values})
        else:
            raise InputError(
                f"The predictor {further.name!r} has other labels along {dim!r} than the first "
                "predictor; select the same ones in both."
            )
    mean = (
        mean.drop_vars("months", errors="ignore").rename(further.name).assign_attrs(further.attrs)
    )
    return mean if "model" in mean.dims else mean.expand_dims(model=cube.sizes["model"])
