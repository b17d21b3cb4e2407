"""The decadal method's skill, intervals and tests, on real hindcasts and with known truth."""

import xarray as xr

import xclimprob as xcp
from tests.support import DATA

WINDOWS = ((1, 1), (2, 5), (6, 9), (2, 9))


def fitted(runs: xr.DataArray, obs: xr.DataArray, years: tuple[int, int], cv: int | str = 1):
    return runs.prob.window(years=years).prob.regress_downscale(obs, cv=cv).prob.mme_combine()


def row(name: str, runs: xr.DataArray, obs: xr.DataArray, years: tuple[int, int]) -> None:
    cells = [name, "{}–{}".format(*years)]
    for cv in (1, "forward"):
        forecast = fitted(runs, obs, years, cv)
        if cv == 1:
            cells.append(f"{forecast.prob.skill(scores='crpss')['crpss'].item():.2f}")
        added = forecast.prob.skill(scores="crpss", reference="trend")["crpss"].item()
        held = forecast.prob.calibration(levels=0.9)["coverage"].item()
        cells += [f"{added:.2f}", f"{100 * held:.0f} %"]
    print("|", " | ".join(cells).replace("-", "−"), "|", flush=True)


def main() -> None:
    folder = DATA / "seasonal" / "decadal_global_sst"
    files = {"CESM": folder / "CESM*.nc", "MiKlip": folder / "MPIESM*.nc"}
    real = xcp.open_models(files).load(), xcp.open_cube(folder / "ERSST*.nc").load()
    for years in WINDOWS:
        row("Real", *real, years)
    runs, obs = xcp.tutorial.decadal(shape=(20, 30), members=4, seed=1)
    for name, own in {"Tutorial": runs, "Runs of another place": runs.roll(lon=1)}.items():
        for years in WINDOWS[1::2]:
            row(name, own, obs, years)
    for years in WINDOWS[1::2]:
        one, other = (fitted(runs.roll(lon=shift), obs, years) for shift in (1, 2))
        tests = {
            "against the trend": one.prob.significance(
                scores="crpss", reference="trend", dim="time", draws=20
            ),
            "between equals": one.prob.compare(other, scores="crpss", dim="time", draws=20),
        }
        for name, test in tests.items():
            share = (test["crpss"].sel(statistic="p_value") < 0.05).mean().item()
            print(f"Years {years}, false alarms at 5 % {name}: {100 * share:.0f} %")


if __name__ == "__main__":
    main()
