"""A labelled distribution of any kind: a law, run over tiles of cells."""

import math
import secrets
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import xarray as xr

from xclimprob.engine.apply import In, Out, apply_kernel
from xclimprob.engine.tiles import run_plain
from xclimprob.forecast.laws import Law
from xclimprob.forecast.random import checked_seed, label_keys, uniforms
from xclimprob.forecast.scale import Scale
from xclimprob.kernels.compiler.jit import Array

_ROW = "xclimprob_row"
# A tile's temporaries multiply its size, and all of it should stay in the cache.
_TILE_VALUES = 2**18


@dataclass(frozen=True)
class Distribution:
    """Every method answers in the observations' units, lazily if any input is lazy.

    ``parameters`` and then ``constants`` are the law's arguments. ``scale`` is empty, or holds
    the power and the two bounds.
    """

    law: type[Law]
    parameters: tuple[In, ...]
    scale: tuple[In, ...] = ()
    constants: tuple[Any, ...] = ()

    @property
    def dtype(self) -> np.dtype:
        return np.dtype(self.parameters[0].dtype)

    @property
    def dims(self) -> set[Hashable]:
        """The dimensions along which there are separate distributions."""
        return {dim for spec in self.inputs for dim in spec.array.dims if dim not in spec.core}

    @property
    def inputs(self) -> tuple[In, ...]:
        return (*self.parameters, *self.scale)

    def cdf(self, x: xr.DataArray | float) -> xr.DataArray:
        """P(Y ≤ x)."""
        return self._at_rows(_cdf, x, self.dtype, False)

    def cdf_below(self, x: xr.DataArray | float) -> xr.DataArray:
        """P(Y < x)."""
        return self._at_rows(_cdf, x, self.dtype, True)

    def exceedance(self, x: xr.DataArray | float) -> xr.DataArray:
        """P(Y > x)."""
        return self._at_rows(_exceedance, x, self.dtype)

    def quantile(self, q: xr.DataArray | float) -> xr.DataArray:
        q = xr.DataArray(q)
        if q.chunks or self.dims.intersection(q.dims):
            return self._at_rows(_quantile, q, np.dtype(np.float64))
        # Levels that all cells share are worked out once.
        out = Out(self.dtype, {f"{_ROW}{k}": size for k, size in enumerate(q.shape)})
        (result,) = self.apply(shared_quantiles, [], [out], tuple(q.values.ravel().tolist()))
        return result.rename(dict(zip(out.core, q.dims, strict=True))).assign_coords(q.coords)

    def mean(self) -> xr.DataArray:
        return self.apply(_moment, [], [Out(self.dtype)], False)[0]

    def std(self) -> xr.DataArray:
        return self.apply(_moment, [], [Out(self.dtype)], True)[0]

    def crps(self, y: xr.DataArray | float, *, fair: bool = True) -> xr.DataArray:
        """The continuous ranked probability score; ``fair`` applies to ensembles."""
        return self.apply(_crps, [In(xr.DataArray(y), (), self.dtype)], [Out(self.dtype)], fair)[0]

    def sample(self, n: int, seed: int | None = None) -> xr.DataArray:
        """Independent draws, along ``member``."""
        main = self.parameters[0]
        arrays = [spec.array for spec in self.inputs]
        keys = label_keys(main.array, main.core)
        for dim in sorted(self.dims - set(main.array.dims), key=str):
            keys += label_keys(next(array[dim] for array in arrays if dim in array.dims))
        seed = secrets.randbits(63) if seed is None else checked_seed(seed)
        (draws,) = self.apply(_sample, keys, [Out(self.dtype, {_ROW: n})], seed)
        return draws.drop_vars("member", errors="ignore").rename({_ROW: "member"})

    def apply(
        self,
        function: Callable[..., None],
        inputs: Sequence[In],
        outputs: Sequence[Out],
        *arguments: Any,
    ) -> list[xr.DataArray]:
        """Call a module-level ``function(law, *inputs, *outputs, *arguments)`` on each tile."""
        arguments = (*arguments, self._plan(function))
        cells = self._tile_cells(max(math.prod(out.core.values()) for out in outputs))
        return apply_kernel(
            evaluate_law, [*self.inputs, *inputs], outputs, *arguments, tile_cells=cells
        )

    def apply_to_values(
        self,
        function: Callable[..., None],
        rows: int,
        arguments: tuple[Any, ...],
        *arrays: Array,
    ) -> Array:
        """As ``apply``, without the cost of labels, and with one output of so many ``rows``.

        ``arrays`` are pieces of ``inputs`` and then the function's own. All end in the same two
        axes of cells.
        """
        plan, cells = self._plan(function), self._tile_cells(rows)
        return run_plain(evaluate_law, arrays, self.dtype, rows, *arguments, plan, tile_cells=cells)

    def _plan(self, function: Callable[..., None]) -> "_Plan":
        return _Plan(function, self.law, len(self.parameters), len(self.scale), self.constants)

    def _tile_cells(self, results: int) -> int:
        main = self.parameters[0]
        depth = max(math.prod(main.array.sizes[dim] for dim in main.core), results, 4)
        return max(_TILE_VALUES * (1 if depth <= 4 else 2) // depth, 1)

    def _at_rows(
        self, function: Callable[..., None], x: xr.DataArray | float, dtype: np.dtype, *args: Any
    ) -> xr.DataArray:
        """A short dimension that only ``x`` has is handled within the tile, which is read once."""
        x = xr.DataArray(x)
        rows = [dim for dim in x.dims if dim not in self.dims and x.sizes[dim] <= 128][:1]
        out = Out(self.dtype, {dim: x.sizes[dim] for dim in rows})
        return self.apply(function, [In(x, rows, dtype)], [out], *args)[0]


@dataclass(frozen=True)
class _Plan:
    function: Callable[..., None]
    law: type[Law]
    parameters: int
    scale: int
    constants: tuple[Any, ...]


def evaluate_law(*items: Any) -> None:
    """Rebuild a tile's law from the leading arrays, and hand it on with the rest."""
    plan: _Plan = items[-1]
    used = plan.parameters + plan.scale
    scale = Scale(*items[plan.parameters : used]) if plan.scale else None
    with np.errstate(all="ignore"):
        law = plan.law(scale, *items[: plan.parameters], *plan.constants)
        plan.function(law, *items[used:-1])


def _cdf(law: Law, x: Array, out: Array, strict: bool) -> None:
    out[...] = law.cdf(np.atleast_2d(x), strict)


def _exceedance(law: Law, x: Array, out: Array) -> None:
    out[...] = 1 - law.cdf(np.atleast_2d(x))


def _quantile(law: Law, q: Array, out: Array) -> None:
    out[...] = law.quantile(np.atleast_2d(q))


def shared_quantiles(law: Law, out: Array, levels: tuple[float, ...]) -> None:
    out[...] = law.quantile(np.array(levels)[:, None]).reshape(out.shape)


def _moment(law: Law, out: Array, spread: bool) -> None:
    mean, variance = law.moments()
    out[...] = np.sqrt(np.maximum(variance, 0)) if spread else mean


def _crps(law: Law, y: Array, out: Array, fair: bool) -> None:
    law.crps(y, out, fair)


def _sample(law: Law, *items: Any) -> None:
    *keys, out, seed = items
    out[...] = law.draw(uniforms(keys, seed, len(out)))
