"""Noticing a file whose values cannot be in the units that it shares with the others."""

import contextlib
from collections.abc import Sequence

import numpy as np

from xclimprob.cube.quantities import Quantity, quantity_of
from xclimprob.cube.units import conversion
from xclimprob.errors import InputError
from xclimprob.io.cmip.series import Series

# Models differ by far less than these, and metres from millimetres, or Pa from hPa, by more.
_RAIN_RATIO, _RATIO = 300, 30
# In a desert any ratio is possible.
_DRY_MM_A_DAY = 0.3
_SAMPLED_STEPS = 25


def require_like_magnitudes(all_series: Sequence[Series]) -> None:
    """One step of each file is read, and more only if a file then stands out."""
    quantity = quantity_of(all_series[0].field)
    files = [(series, tile) for series in all_series for tile in series.mosaic.tiles]
    if len(files) < 2 or quantity.is_difference:
        return
    for count in (1, _SAMPLED_STEPS):
        samples = {tile.source: _sample(series, tile.rows, count) for series, tile in files}
        ranked = sorted((own, source) for source, own in samples.items() if own is not None)
        if not ranked:
            return
        usual = ranked[len(ranked) // 2]
        odd = next(
            (end for end in (ranked[0], ranked[-1]) if _apart(end[0], usual[0], quantity)), None
        )
        if odd is None:
            return
    assert odd is not None
    raise InputError(
        f"The values of {odd[1]} are about {odd[0][0]:.3g}, and those of {usual[1]} about "
        f"{usual[0][0]:.3g} {quantity.units}, so one of them misstates its units. Correct that "
        "file's units attribute, or leave its model out with models=."
    )


def _sample(series: Series, rows: np.ndarray, count: int) -> tuple[float, float] | None:
    """The mean magnitude of some steps, and the spread of the magnitudes."""
    # Irrational strides, so that the steps are not all of one season.
    picked = np.unique(rows[(np.arange(count) * 0.618034 % 1 * len(rows)).astype(int)])
    fields = (np.abs(series.steps(row, row + 1)) for row in picked)
    finite = (field[np.isfinite(field)].astype(float) for field in fields)
    moments = [(values.mean(), np.square(values).mean()) for values in finite if values.size]
    if not moments:
        return None
    mean, square = np.mean(moments, axis=0)
    return mean, np.sqrt(max(square - mean**2, 0))


def _apart(one: tuple[float, float], other: tuple[float, float], quantity: Quantity) -> bool:
    low, high = sorted((one[0], other[0]))
    if quantity.kind == "temperature":
        return low < 100 and 180 < high < 400  # Degrees beside kelvin.
    if quantity.is_rainfall:
        dry = 0.0
        with contextlib.suppress(InputError):
            dry = _DRY_MM_A_DAY * conversion("mm/day", quantity.units, 30)[0]
        return high > max(_RAIN_RATIO * low, dry)
    # Pressure, say. Snow and ice may be all but absent from one model.
    steady = all(0 < 2 * spread < mean for mean, spread in (one, other))
    return steady and high > _RATIO * low
