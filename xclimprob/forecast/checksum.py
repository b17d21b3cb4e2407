"""The ``checksum`` variable, by which a forecast shows that xarray has computed with it.

``forecast + 1`` and ``forecast.mean("lat")`` act on ``sigma``, ``dof`` and ``power`` too, and give
a distribution that means nothing. Selecting, masking and joining move each cell's checksum with
the numbers that it was made from, and anything else makes the two disagree.

Saved forecasts hold these numbers, so the formula is part of the file format.
"""

from typing import Any

import numpy as np
import xarray as xr

from xclimprob.engine.deferred import unread_together
from xclimprob.errors import InputError
from xclimprob.kernels.compiler.jit import Array

CHECKSUM = "checksum"
EDITED = (
    "This forecast's numbers were changed by arithmetic, averaging or interpolation, which xarray "
    "applies to its spread, weights and record too. Use .prob.convert(units), .prob.shift(amount) "
    "or .prob.scale(factor). To average or interpolate, do that to the data before forecasting, or "
    "to a product such as .prob.mean(). If you set its variables on purpose, or packed them in a "
    f"file, call .drop_vars({CHECKSUM!r})"
)
CHECKSUM_ATTRS = {"long_name": "checksum, by which products notice arithmetic on the forecast"}
_ODD = np.uint32(0x9E3779B1)
# Large numbers of both signs, and never whole, so that clip, abs and round change them.
_OFFSET = np.float32(57343.5)


def sealed(forecast: xr.Dataset) -> xr.Dataset:
    """The forecast with a checksum of the numbers that it now holds."""
    return forecast.assign({CHECKSUM: checksum_of(forecast)}) if _guarded(forecast) else forecast


def checksum_of(forecast: xr.Dataset) -> xr.Variable:
    """A fresh checksum of each cell; NaN where there is no forecast."""
    found = _apply(_checksum, _guarded(forecast), np.float32)
    found.attrs = dict(CHECKSUM_ATTRS)
    return found


def unsealed(forecast: xr.Dataset, with_record: bool = True) -> xr.Dataset:
    """The forecast without its checksum, which must agree. Lazy values check it in their tasks.

    Arithmetic on equally weighted paths is right, and can only put their record out of step; so
    they are checked only for a caller who reads the record.
    """
    if CHECKSUM not in forecast.data_vars:
        return forecast
    stated, guarded = forecast.variables[CHECKSUM], _guarded(forecast)
    plain = forecast.drop_vars(CHECKSUM)
    name = next((n for n in ("mu", "value", "weight") if n in forecast), "training_observed")
    if not guarded or (name == "training_observed" and not with_record):
        return plain
    if unread_together(forecast, "mu", "sigma", CHECKSUM):
        return plain
    if stated.chunks and getattr(checksum_of(forecast).data, "name", "") == stated.data.name:
        return plain  # The same tasks would only give the same numbers.
    checked = _apply(_first_if_agreed, [*guarded, stated], guarded[0].dtype)
    if checked.chunks is None:
        return plain
    own = forecast.variables[name]
    if name == "training_observed":
        checked = own + (0 * checked).sum().astype(own.dtype)
    checked.attrs = own.attrs
    return plain.assign({name: checked})


def _guarded(forecast: xr.Dataset) -> list[xr.Variable]:
    for names in (("mu", "sigma"), ("value",), ("weight",)):
        if all(name in forecast for name in names):
            return [forecast.variables[name] for name in names]
    if "training_observed" in forecast and "time" in forecast.coords:
        from xclimprob.cube.time.periods import periods_of

        time = forecast.variables["time"]
        return [xr.Variable(time.dims, periods_of(forecast).decimal_years.reshape(time.shape))]
    return []


def _apply(function: Any, variables: list[xr.Variable], dtype: Any) -> xr.Variable:
    return xr.apply_ufunc(
        function, *variables, dask="parallelized", output_dtypes=[dtype], keep_attrs=False
    )


@np.errstate(all="ignore")
def _checksum(*arrays: Array) -> Array:
    """Sixteen bits from the float32 values of each cell; NaN where any is missing."""
    # A stretch at a time, which stays in the cache.
    flags: Any = ["external_loop", "buffered", "zerosize_ok"]
    dtypes = [np.float32] * (len(arrays) + 1)
    with np.nditer(
        [*arrays, None], flags, op_dtypes=dtypes, casting="unsafe", buffersize=2**15
    ) as stretches:
        for *parts, out in stretches:
            state, missing = np.zeros(out.shape, np.uint32), 0
            for part in parts:
                state += (part + 0).view(np.uint32)  # Adding makes -0.0 into 0.0.
                state *= _ODD
                missing = missing + 0 * part
            state >>= np.uint32(16)
            out[...] = state.view(np.int32).astype(np.float32) - _OFFSET + missing
        return stretches.operands[-1]


def _first_if_agreed(*arrays: Array) -> Array:
    """A missing checksum agrees: joining a forecast that has none leaves such gaps."""
    *guarded, stated = arrays
    found = _checksum(*guarded)
    if (found < stated).any() or (found > stated).any():
        raise InputError(EDITED)
    first, shape = np.asarray(guarded[0]), np.broadcast_shapes(found.shape, np.shape(stated))
    return first if first.shape == shape else np.broadcast_to(first, shape).copy()
