"""Weekly forecasts, from members to tercile probabilities, beside EMOS in scipy."""

import tempfile

import numpy as np
from scipy import optimize

from tests.benchmarks.bench_seasonal import chain, in_new_process
from tests.benchmarks.harness import compare, extra_bytes, report, seconds
from tests.seasonal.weather import weather

FIRST_CALL = """
import time, xclimprob as xcp
runs, obs = xcp.tutorial.subseasonal("rainfall", years=4, shape=(3, 4))
start = time.process_time()
runs.prob.window(days=(8, 14)).prob.regress_downscale(obs).prob.mme_combine().prob.tercile_probs()
print(time.process_time() - start)
"""


def hindcast(years=20, leads=4, places=1000, rain=False):
    """Starts every four days, with 11 members."""
    skill = np.linspace(0.8, 0.2, leads)
    return weather(years, places, skill=skill, members=11, every=4, rain=rain)


def emos(mean, log_spread, y, censored):
    """By maximum likelihood: a normal, or a logistic that is censored at zero."""

    def loss(theta):
        log_scale = theta[2] + theta[3] * log_spread
        r = (y - theta[0] - theta[1] * mean) / np.exp(log_scale)
        if not censored:
            return np.mean(log_scale + r * r / 2)
        below = np.logaddexp(0, -r)
        return np.mean(np.where(y > 0, log_scale + r + 2 * below, below))

    return optimize.minimize(loss, [0, 1, np.log(np.std(y - mean)), 0]).x


def scipy_seconds(runs, obs, rain):
    """For one forecast value: with a fit for each of 24 dates a year, and with one for the year."""
    members = runs.isel(model=0, lead=1, station=0).astype(float)
    y = obs.isel(station=0).rolling(time=7).sum().shift(time=-6).sel(time=members.time).values
    members, y = (members**0.5, y**0.5) if rain else (members - 285, y / 7 - 285)
    mean, spread = members.mean("member").values, np.log(members.std("member").values + 0.01)
    year, day = members.time.dt.year.values, members.time.dt.dayofyear.values
    other = year != 2002

    def fit(rows):
        return emos(mean[rows], spread[rows], y[rows], rain)

    dates = np.arange(24) * 365 / 24
    windows = [other & (abs((day - date + 182) % 365 - 182) <= 30) for date in dates]
    windowed = seconds(lambda: [fit(rows) for rows in windows], repeats=2)
    return windowed / (~other).sum(), seconds(lambda: fit(other)) / (~other).sum()


def main():
    for rain in (True, False):
        runs, obs = hindcast(rain=rain)
        name, values = "Rainfall" if rain else "Temperature", runs.size / runs.sizes["member"]
        windowed, whole = scipy_seconds(runs, obs, rain)
        ours = seconds(chain(runs, obs), repeats=2)
        compare(f"{name}, a value", ours / values, "windowed EMOS", windowed, at_least=1000)
        compare(f"{name}, a value", ours / values, "one EMOS for all seasons", whole)
        own = seconds(chain(runs, obs, method="emos"), repeats=1, warm=False)
        compare(f'{name}, a value with "emos"', own / values, "windowed EMOS", windowed)
    memory = extra_bytes(chain(runs, obs))
    report("Extra memory over the input", memory / runs.nbytes, "×")
    for what, smaller in (("starts", {"years": 5}), ("leads", {"leads": 1})):
        run = chain(*hindcast(**smaller))
        report(f"Time at four times the {what}", ours / seconds(run, repeats=2), "×", at_most=4.8)
        report(f"Memory at four times the {what}", memory / extra_bytes(run), "×", at_most=4.4)
    with tempfile.TemporaryDirectory() as cache:
        first = in_new_process(FIRST_CALL, NUMBA_CACHE_DIR=cache)
        report("First call, compiling", first, " s", at_most=20)
