"""What commands print about a forecast and its skill."""

from typing import Any

import numpy as np
import xarray as xr


def print_rows(rows: dict[str, Any]) -> None:
    """Aligned labels and values. Control characters from a file never reach the terminal."""
    width = max(map(len, rows))
    for label, value in rows.items():
        line = f"{label:<{width}}  {value}"
        print("".join(letter if letter.isprintable() else "?" for letter in line))


def print_scores(scores: xr.Dataset) -> None:
    """One line for each score, and for each label along a score's remaining dimensions."""
    rows = {}
    for name, score in scores.data_vars.items():
        for index in np.ndindex(score.shape):
            one = score[index]
            labels = ", ".join(
                f"{dim} {one[dim].values}" for dim in score.dims if dim in one.coords
            )
            value = one.item()
            text = f"{value:,.0f}" if name == "count" else _figure(value, score.attrs.get("units"))
            rows[f"{name} ({labels})" if labels else str(name)] = text
    print_rows(rows)


def _figure(value: float, units: str | None) -> str:
    """Three decimals would show the errors of rain in m/s as zero."""
    return f"{value:.3g}" if units not in (None, "1") and abs(value) < 0.1 else f"{value:.3f}"


def print_verdict(
    forecast: xr.Dataset, models: xr.Dataset | None, baseline: tuple[int, int] | None
) -> None:
    """What was forecast, skill and coverage on the left-out years, and any cautions."""
    from xclimprob.plot.cautions import cautions
    from xclimprob.plot.labels import latest, subject

    skill = forecast.prob.skill(scores=["rpss", "crpss"], baseline=baseline)
    coverage = forecast.prob.calibration(scores="coverage", levels=0.9)["coverage"]
    figures = skill.assign(coverage=100 * coverage.squeeze("nominal", drop=True)).compute()
    now = latest(forecast)
    rows = {"Forecast": subject(now)}
    if "lead" in figures.dims:
        rows["At lead"] = _each(figures["lead"], "{:>6}")
    rows["Tercile skill (RPSS)"] = _each(figures["rpss"], "{:+.3f}")
    rows["Distribution skill (CRPSS)"] = _each(figures["crpss"], "{:+.3f}")
    rows["90 % intervals held"] = _each(figures["coverage"], "{:.1f} %")
    print_rows(rows)
    for caution in cautions(now, models):
        print_rows({"Take care": caution})


def _each(figure: xr.DataArray, spelling: str) -> str:
    return "  ".join(map(spelling.format, figure.values.ravel()))
