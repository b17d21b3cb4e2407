"""Units: converting between them, and telling amounts from rates."""

import functools
import re
from typing import Any

import numpy as np
import xarray as xr

from xclimprob.cube.time.calendars import days_in, is_submonthly, is_years, month_numbers, months_of
from xclimprob.errors import InputError

_SPELLINGS = {
    "K": "k kelvin kelvins kelvinscale degk degreesk degreek degreeskelvin degreekelvin",
    "degC": "c °c ºc celsius celsiusscale degc degreec degreesc degreecelsius degreescelsius",
    "degF": "f °f ºf fahrenheit degf degreef degreesf degreefahrenheit degreesfahrenheit",
    "m": "mofwaterequivalent",
    "mm": "mm millimeters millimetres mm/season",
    "mm/day": "mm/day mm/d mmperday",
    "inch": "in inch inches",
    "hPa": "mb millibars hpa",
    "": "unitless none unknown dimensionless",
}
_CANONICAL = {word: units for units, words in _SPELLINGS.items() for word in words.split()}
_PERIOD_DAYS = {
    "s sec second": 1 / 86400,
    "h hr hour": 1 / 24,
    "d day": 1.0,
    "mon month": np.nan,
    "a y yr year": 365.25,
}
_PERIODS = {word: days for words, days in _PERIOD_DAYS.items() for word in words.split()}
_WORDS = "|".join(_PERIODS)
_RATE = re.compile(rf"(.*?)\s*(?:(?:/|\bper\b)\s*({_WORDS})|[ .*]({_WORDS})(?:\*\*|\^)?-1)$", re.I)


def canonical(units: object) -> str:
    """One spelling of the usual units; empty for none."""
    text = "" if units is None else str(units).strip()
    return _CANONICAL.get(re.sub(r"[\s_]", "", text.lower()), text)


def split_rate(units: object) -> tuple[str, float | None]:
    """The amount in a rate and its period in days: NaN for a month, None for no rate."""
    match = _RATE.match(canonical(units))
    if match is None:
        return canonical(units), None
    return match[1].strip(), _PERIODS[(match[2] or match[3]).lower()]


def conversion(source: object, to: object, days: Any = None, months: int = 1) -> tuple[Any, float]:
    """The scale and offset that take values from one unit to another.

    A kilogram of water per square metre is a millimetre. Totals and rates convert if ``days``
    gives the length of each value's period, which spans ``months``.
    """
    if canonical(source) == canonical(to):
        return 1.0, 0.0
    (amount, period), (wanted, wanted_period) = split_rate(source), split_rate(to)
    refusal = InputError(
        f"Cannot convert {str(source or 'no units')!r} to {str(to or 'no units')!r}. "
        "If a label is wrong or missing, correct the 'units' attribute"
    )
    factors = _amount_conversion(canonical(amount), canonical(wanted))
    if factors is None:
        raise refusal
    if str(period) == str(wanted_period):
        return factors
    lengths = [_period_days(p, days, months) for p in (period, wanted_period)]
    if lengths[0] is None or lengths[1] is None or factors[1]:
        raise refusal
    return factors[0] * lengths[1] / lengths[0], 0.0


def _period_days(period: float | None, days: Any, months: int) -> Any:
    if period is None:
        return days
    if np.isnan(period):
        return 365.25 / 12 if days is None else days / months
    return period


@functools.cache
def _amount_conversion(source: str, to: str) -> tuple[float, float] | None:
    if source == to:
        return 1.0, 0.0
    if (
        not source
        or not to
        or max(len(source), len(to)) > 40
        or re.search(r"\d{3}|\d\W*[*^]", source + " " + to)
    ):
        return None
    from cf_xarray.units import units

    try:
        zero, one = (units.Quantity(value, source) for value in (0.0, 1.0))
        water = units.Quantity(1000.0, "kg/m**3")
        if not one.is_compatible_with(to):
            to_depth = (one / water).is_compatible_with(to)
            zero, one = (q / water if to_depth else q * water for q in (zero, one))
        offset = float(zero.to(to).magnitude)
        return float(f"{one.to(to).magnitude - offset:.12g}"), offset
    except Exception:  # pint's parser raises many kinds of error for text it cannot read
        return None


def convert_units(array: xr.DataArray, to: str) -> xr.DataArray:
    """The array in other units. Totals and rates convert by each target's own length."""
    days, months = None, months_of(array)
    if "time" in array.coords and not is_years(time := array["time"]):
        if months is not None:
            days = xr.Variable(time.dims, days_in(month_numbers(time), months))
        elif is_submonthly(time) and np.diff(time.values).min() == np.timedelta64(1, "D"):
            days, months = xr.Variable((), 1.0), None
    scale, offset = conversion(array.attrs.get("units"), to, days, months or 1)
    if "anomaly_baseline" in array.attrs or "anomal" in str(array.attrs.get("long_name")).lower():
        offset = 0.0
    if isinstance(scale, xr.Variable):
        scale = scale.astype(np.result_type(array.dtype, np.float32))
    elif scale == 1 and offset == 0:
        return array.assign_attrs(units=to)
    return (array * scale + offset).assign_attrs({**array.attrs, "units": to}).rename(array.name)
