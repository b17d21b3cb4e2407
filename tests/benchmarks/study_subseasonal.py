"""Skill on real forecasts of days and weeks, beside two baselines.

Run as ``python -m tests.benchmarks.study_subseasonal``. It takes about a minute.
"""

import numpy as np

import xclimprob  # noqa: F401
from tests.benchmarks import real_runs
from tests.benchmarks.real_runs import DAY, covered, crps, paired, quantiles_of, reference_crps

# For each lead, as given with the data: the reference's CRPS, and the skill of windowed EMOS and
# of one EMOS on standardised anomalies.
BASELINES = {
    "vietnam": [
        *((17.278, 0.184, 0.247), (17.306, 0.071, 0.135), (17.304, 0.019, 0.031)),
        *((16.881, -0.009, 0.014), (17.096, -0.041, 0.024), (17.244, 0.009, 0.028)),
    ],
    "rmm1": [
        *((0.582, 0.750, 0.747), (0.583, 0.551, 0.553), (0.584, 0.357, 0.359)),
        *((0.582, 0.202, 0.203), (0.583, 0.123, 0.132), (0.583, 0.070, 0.075)),
    ],
    "frankfurt": [(1.369, 0.427, 0.414)],
    "toulouse": [(2.049, 0.668, 0.677)],
    "india": [(18.330, 0.066, 0.133), (20.294, -0.006, 0.016)],
    "innsbruck": [(4.810, 0.088, 0.088)],
    "magdeburg": [(2.586, 0.673, 0.675), (2.586, 0.642, 0.641)],
}


def scores(case, method="shrinkage"):
    """For each lead: the mean CRPS, what 90 % intervals held, and the share with no forecast."""
    forecast = case.runs.prob.regress_downscale(case.obs, method=method).prob.mme_combine()
    for lead in case.rows.values():
        obs = paired(case, lead)
        yield _scored(forecast.sel(lead=lead * DAY, time=obs.time.values), obs)


def _scored(forecast, obs):
    quantiles, y = quantiles_of(forecast), obs.values.reshape(len(obs), -1)
    errors = crps(quantiles, y)
    both = np.isfinite(errors)
    lacking = 1 - both.sum() / np.isfinite(y).sum()
    return errors[both].mean(), covered(quantiles, y)[both].mean(), lacking


def toulouse_with_five_models():
    ((error, held, _),) = scores(real_runs.toulouse(["CWAO", "DEMS", "ECMF", "EGRR", "RKSL"]))
    return 1 - error / BASELINES["toulouse"][0][0], held


def pacific_northwest():
    """Fitted on January, and scored on February."""
    runs, obs = real_runs.pacific_northwest()
    forecast = runs.prob.regress_downscale(obs.sel(time="2004-01")).prob.mme_combine()
    return _scored(forecast.sel(time="2004-02"), obs.sel(time="2004-02"))


def main():
    print(
        "| Set | Lead | Default | `emos` | Windowed | Standardised | 90 % held | Reference, ours |"
    )
    print("|---" * 8 + "|")
    table = []
    for name, baselines in BASELINES.items():
        case = getattr(real_runs, name)()
        rows = zip(case.rows.items(), baselines, scores(case), scores(case, "emos"), strict=True)
        for (row, lead), (reference, *theirs), (error, held, lacking), (emos, *_) in rows:
            table.append([1 - error / reference, 1 - emos / reference, *theirs])
            skills = " | ".join(f"{skill:.3f}" for skill in table[-1])
            check = f"{reference:.3f}, {np.nanmean(reference_crps(case, lead)):.3f}"
            check += f"; {lacking:.1%} have no forecast" if lacking else ""
            print(f"| {name} | {row} | {skills} | {100 * held:.1f} | {check} |", flush=True)
    print("| Mean | | " + " | ".join(f"{skill:.4f}" for skill in np.mean(table, 0)) + " | | |\n")
    print("Toulouse, five models: CRPSS {:.3f}, {:.1%} held".format(*toulouse_with_five_models()))
    print("Pacific Northwest: {:.3f} K, {:.1%} held, {:.1%} lacking".format(*pacific_northwest()))


if __name__ == "__main__":
    main()
