"""The options that all verification calls share."""

from collections.abc import Hashable, Sequence
from typing import TypedDict

import xarray as xr

Subject = xr.Dataset | xr.DataArray
Dims = Hashable | Sequence[Hashable] | None
Names = str | Sequence[str] | None


class Options(TypedDict, total=False):
    """Described in the docstring of ``.prob.skill``."""

    climatology: str | None
    baseline: tuple[int, int] | None
    categories: Sequence[float] | None
    edges: Sequence[float | xr.DataArray] | None
    dry: float | None
    weights: xr.DataArray | bool
    fair: bool
    quantiles: Sequence[float]
    cost_loss: Sequence[float]
    bins: int
    variable: str | None
