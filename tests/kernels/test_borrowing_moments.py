"""The borrowing kernel's shortcuts against refitting everything from scratch."""

import numpy as np
import pytest
import xarray as xr

from xclimprob.cube.time.folds import folds_of
from xclimprob.kernels.borrowing import cells


def ridge_anomaly(features, y, trained, year):
    """Ridge regression with an intercept, in the primal form that the kernel never uses."""
    centred = features - features[trained].mean(axis=0)
    x = centred[trained]
    normal = x.T @ x + 3 * np.eye(x.shape[1])
    return centred[year] @ np.linalg.solve(normal, x.T @ y[trained])


def standard(values, years=None):
    return (values - values[:years].mean(axis=0)) / values[:years].std(axis=0)


def expected_moments(fields, y, place, trained, forward):
    years = np.arange(len(y))
    trend = years * 12 / 104 if forward else standard(years)
    known = trained & np.isfinite(y)
    filled = np.where(known, y, y[known].mean())
    pattern, own = np.zeros(len(y)), []
    for field in fields:
        anomalies = standard(field, 6 if forward else None).clip(-5, 5)
        features = np.c_[anomalies / np.sqrt(field.shape[1]), trend * 0.1**0.5]
        for year in years[known]:
            pattern[year] += ridge_anomaly(features, filled, trained & (years != year), year)
        own += [field[:, place], anomalies.mean(axis=1)]
    pattern = pattern[known] / len(fields)
    others = [standard(values[known]) for values in (years, *own)]
    table = np.array([standard(y[known]), (pattern - pattern.mean()) / y[known].std(), *others])
    moments = table @ table.T / known.sum()
    return np.r_[moments[np.tril_indices(len(table))], known.sum()]


@pytest.mark.parametrize("cv", [1, 5, "forward"])
def test_each_folds_moments_equal_a_nested_refit(monkeypatch, cv):
    random = np.random.default_rng(0)
    fields = random.standard_normal((2, 17, 5)).astype(np.float32)
    observed = fields.mean(axis=0) + random.standard_normal((17, 5)).astype(np.float32) + 280
    observed[[2, 9], 3] = np.nan
    coords = {"time": np.arange(2000, 2017), "region": list("abcde")}
    captured, run = [], cells.run

    def capture(inputs, outputs, *rest):
        run(inputs, outputs, *rest)
        captured.append(outputs.moments)

    models = xr.DataArray(fields, coords, ("model", "time", "region"))
    forecast = models.prob.regress_downscale(xr.DataArray(observed, coords), cv=cv)
    monkeypatch.setattr(cells, "run", capture)
    forecast.prob.mme_combine()
    for fold in (9, 12, 16):
        for place in (0, 3):
            y, trained = observed[:, place].astype(float), folds_of(forecast).mask[fold]
            expected = expected_moments(fields.astype(float), y, place, trained, cv == "forward")
            np.testing.assert_allclose(captured[0][0, fold, :-2, place], expected, atol=1e-5)
