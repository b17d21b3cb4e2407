"""Numbers that tables use for "missing" without saying so."""

from collections.abc import Iterable

import numpy as np

_NEGATIVE = (-9.9, -9.99, -99, -99.9, -99.99, -888, -999, -999.9, -999.99, -8888, -9999, -9999.9)
_POSITIVE = (99.9, 99.99, 999, 999.9, 999.99, 8888, 9999, 9999.9, 9999.99, 99999)
_CODES = np.array([*_NEGATIVE, -9999.99, -32767, -32768, -99999, -999999, *_POSITIVE])


def mask_codes(values: np.ndarray, declared: Iterable[float] = ()) -> list[float]:
    """Set missing values to NaN in place, and return the codes that were found.

    ``declared`` codes always count. A customary code such as -99.9 counts only if it lies well
    outside the other values, so that a real 99.9 mm or -9.9 °C is kept.
    """
    values[np.isinf(values)] = np.nan
    found = [float(code) for code in declared if mask_equal(values, code)]
    low, high = np.fmin.reduce(values, None, initial=0), np.fmax.reduce(values, None, initial=0)
    # A code is the smallest or the largest value, so most files need no further look.
    if not (_equal(_CODES, low) | _equal(_CODES, high)).any():
        return found
    within = _CODES[(low - 0.1 < _CODES) & (high + 0.1 > _CODES)]
    counts = {code: int(_equal(values, code).sum()) for code in within}
    present = [code for code, count in counts.items() if count]
    rest = values[~np.isnan(values) & ~np.any([_equal(values, code) for code in present], 0)]
    for code in present:
        if _stands_apart(code, counts[code], rest):
            mask_equal(values, code)
            found.append(float(code))
    return found


def negative_codes(rain: np.ndarray) -> np.ndarray:
    """Rain's one or two negative numbers, such as -1 or -88.8. Many would be anomalies."""
    negative = np.unique(rain[rain < 0])
    if not 0 < negative.size <= 2 or np.unique(rain[rain >= 0]).size < 10 * negative.size:
        return negative[:0]
    return negative[negative <= -1]


def _equal(values: np.ndarray, code: float) -> np.ndarray:
    """Codes that passed through single precision differ in the eighth digit."""
    slack = abs(code) * 2e-7
    return (values >= code - slack) & (values <= code + slack)


def mask_equal(values: np.ndarray, code: float) -> bool:
    """Set ``code`` to NaN in place, and say whether it was there."""
    hits = _equal(values, code)
    values[hits] = np.nan
    return bool(hits.any())


def _stands_apart(code: float, count: int, rest: np.ndarray) -> bool:
    if not rest.size:
        return code <= -99
    low, high = rest.min(), rest.max()
    gap, span = max(low - code, code - high), high - low
    if code <= -99:
        return low >= 0 or gap > (0 if code < -800 else span / 2)
    if code < 0:
        return gap > span or (low >= 0 and count > 1)
    return code > high and (gap > 2 * span or (count > 2 and code > 900 and gap > span / 10))
