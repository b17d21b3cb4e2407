"""Local projections: each model's monthly change, applied to the observed climate."""

from typing import Any

import numpy as np
import xarray as xr

from xclimprob.cube.quantities import is_rainfall, quantity_of
from xclimprob.cube.roles import as_cube
from xclimprob.cube.space.regrid import regrid
from xclimprob.cube.time.matching import match_observations
from xclimprob.cube.time.periods import Periods, season_label
from xclimprob.engine.apply import working_dtype
from xclimprob.errors import InputError
from xclimprob.forecast.dataset import describe
from xclimprob.projection.change import windows
from xclimprob.projection.families import weighted_ensemble
from xclimprob.projection.groups import Families
from xclimprob.projection.periods import (
    Period,
    Window,
    check_covered,
    monthly_means,
    steps_of,
    years_in,
)
from xclimprob.projection.runs import as_runs, flattened, has_data
from xclimprob.projection.units import difference_factor

# The share of years that the WMO asks of a climate normal.
_OBSERVED_COVERAGE = 0.8
_DRY_MM_A_DAY = 0.1
# Where the units are unknown, a month is dry beside the others of its year.
_DRY_SHARE = 0.05


def delta_downscale(
    obj: xr.DataArray | xr.Dataset,
    obs: xr.DataArray | xr.Dataset,
    period: Period,
    baseline: tuple[int, int],
    *,
    single_years: bool = False,
    by_month: bool = False,
    ratio: bool | None = None,
    max_ratio: float = 5.0,
    weights: Any = None,
    families: Families = None,
    warming: xr.DataArray | xr.Dataset | None = None,
    variable: str | None = None,
) -> xr.Dataset:
    """A weighted ensemble at the observations' places, in their units."""
    runs, record = as_runs(obj, variable), as_cube(obs)
    if _span(runs) not in (1, 12):
        record = match_observations(record, runs)
    ratio = is_rainfall(record) or is_rainfall(runs) if ratio is None else ratio
    if ratio and "temperature" in (quantity_of(runs).kind, quantity_of(record).kind):
        raise InputError("A temperature changes by a difference; is one of the inputs rainfall?")
    climate = _observed_climate(record, years_in(baseline, "baseline"), single_years)
    future, past, labels = windows(runs, period, baseline, warming)
    after, before = (_like_record(monthly_means(runs, w), record) for w in (future, past))
    if ratio:
        signal = _guarded_ratio(after, before, _dry_limit(before, runs), max_ratio)
    else:
        signal = (after - before) * difference_factor(runs, record.attrs.get("units"))
        if not by_month:
            signal, climate = (x.mean("month", skipna=False) for x in (signal, climate))
    signal = signal.assign_coords(labels)
    if single_years:
        # The observed years bring the variability, which the members would add a second time.
        signal = signal.mean("member").drop_vars("variant", errors="ignore").expand_dims("member")
    present = xr.where(has_data(signal), 1.0, np.nan)
    dtype = working_dtype(record)
    local = regrid(flattened(signal, signal).astype(dtype), record)
    sample = _applied(local, climate.astype(dtype), ratio, by_month)
    if single_years:
        sample = sample.rename(member="model", year="member")
        present = present.isel(member=0).expand_dims(member=sample.sizes["member"])
        sample = flattened(sample, present)
    name, units = _name_of(record, by_month), describe(record)[1]
    forecast = weighted_ensemble(
        sample, present.assign_attrs(long_name=name, units=units), weights, families
    )
    return forecast.assign_attrs(
        method="delta",
        averaging="single year" if single_years else "period mean",
        conditional_on=forecast.attrs["conditional_on"]
        + (", with year-to-year variability as observed" if single_years else ""),
        free_running="true",
    )


def _name_of(record: xr.DataArray, by_month: bool) -> str:
    """Says what is averaged, or a mean of monthly totals would be read as a year's total."""
    name, steps = describe(record)[0] or "value", steps_of(record)
    season = season_label(record) if _span(record) != 12 else ""
    if season or steps.per_year.sum() == 1:
        return f"{season} {name}".strip()
    step = "daily" if steps.per_year.max() > 1 else "monthly" if _span(record) == 1 else "seasonal"
    return f"{step} {name}" if by_month and step != "daily" else f"mean {step} {name}"


def _span(cube: xr.DataArray) -> int:
    """How many months one step covers, or lies in."""
    if "months" in cube.coords:
        return int(cube["months"].values.max())
    return 12 // len(steps_of(cube).months)


def _observed_climate(record: xr.DataArray, years: tuple[int, int], each: bool) -> xr.DataArray:
    """The baseline's mean for each calendar month, or with ``each``, every year of it."""
    first, last = years
    check_covered(record, first, last, "observed baseline", _OBSERVED_COVERAGE)
    record = record.drop_vars([c for c in ("months", "member", "lead") if c in record.coords])
    window = Window(xr.DataArray(float(first)), last - first + 1, coverage=_OBSERVED_COVERAGE)
    normal = monthly_means(record, window)
    if not each:
        return normal
    starts = xr.DataArray(np.arange(first, last + 1.0), dims="period")
    single = monthly_means(record, Window(starts, 1, coverage=_OBSERVED_COVERAGE))
    return single.rename(period="year").where(normal.notnull())


def _like_record(means: xr.DataArray, record: xr.DataArray) -> xr.DataArray:
    """The models' means over the months of each of the record's steps."""
    starts = steps_of(record).months
    means = means.drop_vars("months", errors="ignore")
    if means.sizes["month"] == 1:
        return means.isel(month=[0] * len(starts)).assign_coords(month=starts)
    months = Periods.of_months(2000, starts[:, None] + np.arange(_span(record))).calendar_months
    if not np.isin(months, means["month"]).all():
        raise InputError(
            f"The models hold the months {means['month'].values.tolist()}, which do not cover "
            "the observations'. Select the same months in both."
        )
    picked = means.rename(month="at").sel(at=xr.Variable(("month", "within"), months))
    return picked.mean("within", skipna=False).assign_coords(month=starts)


def _dry_limit(before: xr.DataArray, runs: xr.DataArray) -> xr.DataArray | float:
    try:
        if runs.attrs.get("units"):
            return _DRY_MM_A_DAY / difference_factor(runs, "mm/day")
    except InputError:
        pass
    return _DRY_SHARE * before.mean("month", skipna=False)


def _guarded_ratio(
    after: xr.DataArray, before: xr.DataArray, dry: xr.DataArray | float, most: float
) -> xr.DataArray:
    """A dry month takes the whole year's ratio, and a dry year stays as observed."""
    if not most >= 1:
        raise InputError(f"max_ratio must be at least 1, not {most}.")
    year_after, year_before = (means.mean("month", skipna=False) for means in (after, before))
    annual = (year_after / year_before.where(year_before > dry)).fillna(1)
    ratio = (after / before.where(before > dry)).fillna(annual).clip(0, most)
    return ratio.where(np.isfinite(after + before))


def _applied(
    local: xr.DataArray, climate: xr.DataArray, ratio: bool, by_month: bool
) -> xr.DataArray:
    if not ratio:
        return local + climate
    if by_month:
        return local * climate
    return xr.dot(local, climate / climate.sizes["month"], dim="month")
