"""Fill values that a file failed to declare, and flags outside its valid range."""

import re
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import xarray as xr

from xclimprob.cube.quantities import Quantity, quantity_of
from xclimprob.cube.units import TEMPERATURES, canonical, conversion, millimetres_in

_SENTINELS = (
    *(-99.9, -99.99, -999, -999.9, -999.99, -9999, -9999.9, -32767, -32768, -99999),
    *(-9999.99, -99999.9, -99999.99, -999999, -9999999, -9.99e8, 9.99e8, -1e10, 1e10),
    *(-(2**31), 1 - 2**31),
)
_WEATHER_SENTINELS = (-99, -888, -1000, -8888, 9999, 9999.9, 32767)
_PACKED_SENTINELS = (-9999, -32767, -32768)
_DECLARED = re.compile(r"(file_|f)?missing(_value)?|fill_?value|undef|no_?data(_?value)?", re.I)
_NUMBER = re.compile(r"\s*-?\d+\.?\d*([eE][+-]?\d+)?\s*")
# Energies, areas, volumes and masses can be astronomical in their own right.
_VAST_UNITS = re.compile(r"\b(J|joules?|W|k?m\W*[23]|k?g|mol\w*)\b(?!.*(-[123]|/))|^J\b|\bm\W*-3")
# Beyond any rain or temperature: over three times the wettest year on record, in millimetres.
_MOST_WEATHER = 9e4
_SCAN_CELLS = 2**17
_ANYTHING = (-np.inf, np.inf)
_MOST_FLAGS = 16
_HAIR_MM = 0.05


@dataclass(frozen=True)
class Fills:
    """Magnitudes from ``limit`` up, and the exact ``sentinels``, are not data."""

    limit: float
    sentinels: tuple[float, ...]
    valid: tuple[float, float] = _ANYTHING
    packed: bool = False
    check: Callable[[np.ndarray], np.ndarray] | None = None
    """Sees the values that are left, and may refuse them."""

    def __call__(self, values: np.ndarray) -> np.ndarray:
        """The values with fills as NaN; a copy only if there are any."""
        suspects, limited = sorted(self.sentinels, key=abs), False
        # Masking the outermost code usually takes the others out of range, sparing their scans.
        while values.size:
            low, high = range_of(values)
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
        if values.size and (low < self.valid[0] or high > self.valid[1]):
            values = self._without_flags(values)
        return self.check(values) if self.check else values

    def _without_flags(self, values: np.ndarray) -> np.ndarray:
        """Flags are a few round numbers. Other values outside show that the range is stale."""
        outside = (values < self.valid[0]) | (values > self.valid[1])
        codes = np.unique(values[outside]).astype(float)
        if not self.packed:
            # Whole numbers, and the likes of -9.9 and 99.99.
            nearest = np.where((codes < 0) | (codes % 10 >= 9.89), codes.round(2), codes.round())
            rounded = np.isclose(codes, nearest, rtol=1e-6, atol=0)
            if (~rounded).sum() > _MOST_FLAGS:
                return values
            codes = codes[rounded]
        if not 0 < codes.size <= _MOST_FLAGS:
            return values
        return np.where(np.isin(values, codes), np.result_type(values, "f4").type(np.nan), values)


@dataclass(frozen=True)
class Dry:
    """Packing and spectral models leave "no rain" a little below zero, down to ``-hair``."""

    hair: float

    @classmethod
    def of(cls, quantity: Quantity) -> "Dry":
        rate = quantity.rate
        depth = millimetres_in(rate.amount if rate else quantity.units)
        return cls(_HAIR_MM / depth * (rate.length() if rate else 1) if depth else 1e-9)

    def __call__(self, values: np.ndarray) -> np.ndarray:
        """The values with those as zero; a copy only if there are any."""
        if not (negative := values < 0).any():
            return values
        return np.where(negative & (values >= -self.hair), values.dtype.type(0), values)


def range_of(values: np.ndarray) -> tuple[float, float]:
    """Piece by piece, so that the second pass finds the values in the cache."""
    pieces = np.nditer(values, ["external_loop", "buffered"], buffersize=_SCAN_CELLS)
    lows, highs = zip(*((np.fmin.reduce(p), np.fmax.reduce(p)) for p in pieces), strict=True)
    return float(np.fmin.reduce(lows)), float(np.fmax.reduce(highs))


def fills_of(array: xr.DataArray, extra: tuple[float, ...] = ()) -> Fills:
    """What cannot be a value of this variable."""
    declared = [value for key, value in array.attrs.items() if _DECLARED.fullmatch(str(key))]
    if isinstance(text := array.encoding.get("missing_value"), str):  # xarray masks only numbers.
        declared.append(text)
    numbers = [float(value) for value in declared if _NUMBER.fullmatch(str(value))]
    stated = [number for number in numbers if 9 <= abs(number) < 1e30]
    sentinels = (*_SENTINELS, *stated, *extra, *_unpacked_sentinels(array))
    quantity = quantity_of(array)
    valid = _valid_range(array, quantity)
    if quantity.is_rainfall or canonical(quantity.units) in TEMPERATURES:
        ordinary = quantity.kind not in ("running total", "unknown")
        limit = _MOST_WEATHER if ordinary and quantity.difference != "range" else 1e14
        return Fills(limit, (*sentinels, *_WEATHER_SENTINELS), *valid)
    if _VAST_UNITS.search(quantity.units):
        return Fills(1e30, (*sentinels, 1e15, 1e20), *valid)
    return Fills(1e14, sentinels, *valid)


def _unpacked_sentinels(array: xr.DataArray) -> list[float]:
    """Codes among tenths or hundredths. Other packings use every integer for data."""
    scale = np.ravel(array.encoding.get("scale_factor", 1))[0]
    if np.any(array.encoding.get("add_offset", 0)) or round(float(scale), 6) not in (0.1, 0.01):
        return []
    return [float(kind(c) * kind(scale)) for c in _PACKED_SENTINELS for kind in (np.float32, float)]


def _valid_range(array: xr.DataArray, quantity: Quantity) -> tuple[tuple[float, float], bool]:
    """CF's valid range as unpacked values, unless it is plainly wrong; and if they were packed."""
    attrs, encoding = array.attrs, array.encoding
    given = np.ravel(attrs.get("valid_range", [])).tolist()
    ends = [attrs.get("valid_min"), attrs.get("valid_max")]
    ends = list(np.ravel(attrs["valid_range"])) if len(given) == 2 else ends
    stated = [np.asarray(end) for end in ends if end is not None]
    if not stated or any(end.dtype.kind not in "fiu" or end.size != 1 for end in stated):
        return _ANYTHING, False
    pair = np.array(
        [e if end is None else np.ravel(end)[0] for end, e in zip(ends, _ANYTHING, strict=True)],
        float,
    )
    if not pair[0] < pair[1]:
        return _ANYTHING, False
    scale, offset = (
        float(np.ravel(encoding.get("scale_factor", 1))[0]),
        float(np.ravel(encoding.get("add_offset", 0))[0]),
    )
    stored = np.dtype(encoding.get("dtype", array.dtype))
    packed = (scale, offset) != (1, 0)
    if packed and (stated[0].dtype.kind in "iu" or stored.kind == "f"):
        # CF gives the range in the packed type. NCEP gives it as unpacked floats, and where the
        # type does not tell which is meant, only what is outside both readings is invalid.
        unpacked = np.sort(pair * scale + offset)
        sure = stored.kind in "iu" and stated[0].dtype.itemsize == stored.itemsize
        pair = (
            unpacked if sure else np.array([min(pair[0], unpacked[0]), max(pair[1], unpacked[1])])
        )
    slack = abs(scale) / 2 if packed and stored.kind in "iu" else 0.0
    low, high = pair + np.array([-1, 1]) * np.maximum(slack, 1e-6 * abs(pair))
    return _credible(float(low), float(high), array, quantity), packed and stored.kind in "iu"


def _credible(
    low: float, high: float, array: xr.DataArray, quantity: Quantity
) -> tuple[float, float]:
    """A range outlives the changes of units and the sums that make it wrong."""
    actual, units = np.ravel(array.attrs.get("actual_range", [])), canonical(quantity.units)
    if actual.size == 2 and actual.dtype.kind in "fiu" and (actual[0] > high or actual[1] < low):
        return _ANYTHING
    if quantity.is_difference:
        return (low, high) if low < 0 < high or quantity.difference == "range" else _ANYTHING
    if units in TEMPERATURES:
        scale, offset = conversion("K", units)
        return (low, high) if low < 285 * scale + offset < high else _ANYTHING
    rate = quantity.rate
    if quantity.is_rainfall and (depth := millimetres_in(rate.amount if rate else units)):
        too_low = high * depth / (rate.length() if rate else 1) < 20
        return low, np.inf if too_low else high
    return low, high


def without_fills(array: xr.DataArray) -> xr.DataArray:
    """The array with absurd values as NaN, and no rain as zero; lazy if it is."""
    quantity = quantity_of(array)
    if array.chunks is not None:
        array = array.copy(deep=False, data=array.data.astype(np.result_type(array.dtype, "f4")))
    array = each_block(array, fills_of(array))
    return each_block(array, Dry.of(quantity)) if quantity.is_rainfall else array


def each_block(array: xr.DataArray, function: Callable[[np.ndarray], np.ndarray]) -> xr.DataArray:
    """The array after a function of single values, which may hand its argument back."""
    if array.chunks is None:
        values = array.values
        result = function(values)
        return array if result is values else array.copy(deep=False, data=result)
    data = array.data.map_blocks(
        _applied, function=function, meta=np.empty((0,) * array.ndim, array.dtype)
    )
    return array.copy(deep=False, data=data)


def _applied(block: np.ndarray, function: Callable[[np.ndarray], np.ndarray]) -> np.ndarray:
    return function(block)
