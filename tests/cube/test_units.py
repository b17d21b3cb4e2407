import pytest

from xclimprob import InputError
from xclimprob.cube.units import canonical, conversion, rate_of

IN_MM_A_DAY = {
    1: "mm/day|mm/d|mm d-1|mm.day-1|mmday-1|mm day^-1|mm d⁻¹|mm/días|mm/dia|mm/jour|mm/j|mm/Tag|"
    "mm por día|mm par jour|millimeters per day|MM/DAY|mm/24h|mm/24 hr|kg m-2 d-1|l/m2/day|"
    "mm_per_day",
    86400: "kg m-2 s-1|kg/(m2 s)|kg s-1 m-2|kg m**-2 s**-1|Kg/m^2/s|kg/m2s|kg/s/m2|kg·m⁻²·s⁻¹|"
    "kg.m-2.s-1|mm/sec|kg m^{-2} s^{-1}",
    8: "mm/3hr|mm/3 h|mm (3h)-1",
    24: "mm/hr|mm h-1|mm/hora",
    1000: "m/day|m of water equivalent per day",
    25.4: "in/day|inches per day",
    1 / 7: "mm/week|mm/semana",
}


@pytest.mark.parametrize("factor", IN_MM_A_DAY)
def test_rates_in_any_spelling(factor):
    spellings = IN_MM_A_DAY[factor].split("|")
    found = {units: conversion(units, "mm/day")[0] for units in spellings}
    assert found == pytest.approx(dict.fromkeys(spellings, factor))


@pytest.mark.parametrize(
    "units", ["mm", "kg m-2", "kg/m2", "J m-2", "K", "m", "kg kg-1", "1", "Pa"]
)
def test_other_units_are_no_rates(units):
    assert rate_of(units) is None


@pytest.mark.parametrize(
    "units", ["°C", "ºC", "℃", "deg. C", "degrees_Celsius", "grados centígrados"]
)
def test_celsius_in_any_spelling(units):
    assert canonical(units) == "degC"


@pytest.mark.parametrize(
    ("source", "to", "options", "expected"),
    [
        ("K", "degC", {}, (1, -273.15)),
        ("degF", "K", {"difference": True}, (5 / 9, 0)),
        ("degF per decade", "K/year", {}, (5 / 90, 0)),
        ("mm/day per decade", "kg m-2 s-1 per decade", {}, (1 / 86400, 0)),
        ("mm/mois", "mm/year", {}, (12, 0)),
        ("mm/year", "mm", {"days": 366, "months": 12}, (1, 0)),
        ("mm/month", "mm/day", {"days": 28}, (1 / 28, 0)),
        ("knots", "m s-1", {}, (1852 / 3600, 0)),
        ("km/h", "m/s", {}, (1 / 3.6, 0)),
        ("kg m**-2", "0.1 mm", {}, (10, 0)),
    ],
)
def test_factors(source, to, options, expected):
    assert conversion(source, to, **options) == pytest.approx(expected)


def test_a_rate_needs_a_period_to_become_an_amount():
    with pytest.raises(InputError, match="length of each value's period"):
        conversion("mm/day", "mm")
