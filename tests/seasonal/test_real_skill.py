"""The default's skill on real hindcasts, whose finer grids are thinned to keep this quick."""

import numpy as np
import pytest

from tests.benchmarks.real_hindcasts import GRIDDED, open_gridded, open_varied, rpss
from tests.seasonal.test_promises import LeastSquares


@pytest.fixture(scope="module")
def cases(data_dir):
    steps = (3, 2, 1, 2)
    return [open_gridded(data_dir, name, step) for name, step in zip(GRIDDED, steps, strict=True)]


def skill(cases, cv=1, **options):
    forecasts = [case.below_edges(case.forecast(cv=cv, **options), cv) for case in cases]
    return np.array([rpss(c.losses(f, cv)) for c, f in zip(cases, forecasts, strict=True)])


def baseline(cases, cv=1):
    return np.array([rpss(case.losses(case.baseline(cv), cv)) for case in cases])


def test_the_default_beats_least_squares_everywhere_and_by_half_overall(cases):
    ours, theirs = skill(cases), baseline(cases)
    assert (ours > theirs).all()
    assert ours.mean() >= max(0.080, 1.5 * theirs.mean())


def test_cell_by_cell_beats_least_squares_overall(cases):
    assert skill(cases, neighbourhood=0).mean() >= 0.060


def test_the_gain_holds_going_forward(cases):
    assert skill(cases, "forward").mean() >= baseline(cases, "forward").mean() + 0.01


def test_a_linear_regressor_is_about_as_good_as_ols(cases):
    assert skill(cases, method=LeastSquares()).mean() >= skill(cases, method="ols").mean() - 0.01


def test_intervals_hold(cases):
    assert all(0.88 <= case.coverage(case.forecast()) <= 0.92 for case in cases)


def test_high_chances_come_true(cases):
    high, stated, hits, _ = sum(c.high_chances(c.forecast(), 0.6).sum(axis=1) for c in cases)
    assert abs(stated - hits) < 0.04 * high


def test_twelve_years_of_rain_are_not_extrapolated(cases):
    later = [case.after(12) for case in cases if case.rain]
    high, stated, hits, total = sum(c.high_chances(c.forecast(), 0.6).sum(axis=1) for c in later)
    assert stated - hits < 0.12 * high or high < 0.005 * total


def test_the_gain_holds_on_other_seasons_and_quantities(data_dir):
    varied = [case for _, case in open_varied(data_dir)]
    assert skill(varied).mean() >= baseline(varied).mean() + 0.02


def test_shuffled_models_have_no_skill(cases):
    null = [case.shuffled_skill(seed) for case in cases for seed in range(6)]
    assert -0.01 <= np.mean(null) <= 0.002
