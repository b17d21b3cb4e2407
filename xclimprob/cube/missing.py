"""Fill values that a file failed to declare."""

import re
from dataclasses import dataclass

import numpy as np
import xarray as xr

from xclimprob.cube.quantities import is_rainfall
from xclimprob.cube.units import canonical

_SENTINELS = (
    *(-99.9, -99.99, -999, -999.9, -999.99, -9999, -9999.9, -32767, -32768, -99999),
    *(-9999.99, -99999.9, -99999.99, -999999, -9999999, -9.99e8, 9.99e8, -1e10, 1e10),
)
_WEATHER_SENTINELS = (-99, -888, -1000, -8888, 9999, 9999.9, 32767)
_DECLARED = ("file_missing_value", "fmissing_value", "missing", "fill_value", "FillValue", "undef")
# Energies, areas, volumes and masses can be astronomical in their own right.
_VAST_UNITS = re.compile(r"\b(J|joules?|W|k?m\W*[23]|k?g|mol\w*)\b(?!.*(-[123]|/))|^J\b|\bm\W*-3")
# Beyond any rain or temperature: over three times the wettest year on record, in millimetres.
_MOST_WEATHER = 9e4
_SCAN_CELLS = 2**17


@dataclass(frozen=True)
class Fills:
    """Magnitudes from ``limit`` up, and the exact ``sentinels``, are not data."""

    limit: float
    sentinels: tuple[float, ...]

    def __call__(self, values: np.ndarray) -> np.ndarray:
        """The values with fills as NaN; a copy only if there are any."""
        suspects, limited = sorted(self.sentinels, key=abs), False
        # Masking the outermost code usually takes the others out of range, sparing their scans.
        while values.size:
            low, high = _range_of(values)
            slack = 1e-6 * min(max(-low, high), self.limit)
            suspects = [code for code in suspects if low - slack <= code <= high + slack]
            if not limited and max(-low, high) >= self.limit:
                absurd, limited = np.abs(values) >= self.limit, True
            elif suspects:
                code = suspects.pop()
                absurd = values == np.float32(code)
                if values.dtype != np.float32:
                    absurd |= values == code
            else:
                break
            if absurd.any():
                values = np.where(absurd, np.result_type(values, np.float32).type(np.nan), values)
        return values


def _range_of(values: np.ndarray) -> tuple[float, float]:
    """Piece by piece, so that the second pass finds the values in the cache."""
    pieces = np.nditer(values, ["external_loop", "buffered"], buffersize=_SCAN_CELLS)
    lows, highs = zip(*((np.fmin.reduce(p), np.fmax.reduce(p)) for p in pieces), strict=True)
    return float(np.fmin.reduce(lows)), float(np.fmax.reduce(highs))


def fills_of(array: xr.DataArray, extra: tuple[float, ...] = ()) -> Fills:
    """What cannot be a value of this variable."""
    declared = [array.attrs.get(key) for key in _DECLARED]
    numbers = [float(value) for value in declared if isinstance(value, int | float | np.number)]
    stated = [number for number in numbers if 9 <= abs(number) < 1e30]
    sentinels = (*_SENTINELS, *stated, *extra)
    if is_rainfall(array) or canonical(array.attrs.get("units")) in ("K", "degC", "degF"):
        return Fills(_MOST_WEATHER, (*sentinels, *_WEATHER_SENTINELS))
    if _VAST_UNITS.search(str(array.attrs.get("units", ""))):
        return Fills(1e30, (*sentinels, 1e15, 1e20))
    return Fills(1e14, sentinels)


def without_fills(array: xr.DataArray) -> xr.DataArray:
    """The array with absurd values as NaN; lazy if it is."""
    fills = fills_of(array)
    if array.chunks is None:
        values = array.values
        cleaned = fills(values)
        return array if cleaned is values else array.copy(deep=False, data=cleaned)
    data = array.data.astype(np.result_type(array.dtype, np.float32))
    return array.copy(deep=False, data=data.map_blocks(_masked, fills=fills, meta=data._meta))


def _masked(block: np.ndarray, fills: Fills) -> np.ndarray:
    return fills(block)
