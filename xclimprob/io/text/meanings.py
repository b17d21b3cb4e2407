"""What numbers mean beyond their name and units, as CSV and CPT text write and read it."""

from collections.abc import Sequence

import numpy as np
import xarray as xr

from xclimprob.cube.quantities import quantity_of

_ROUNDING = 0.011


def unnamed_difference(cube: xr.DataArray) -> str:
    """The kind of difference that the values are, such as an anomaly, if their name hides it."""
    quantity = quantity_of(cube)
    if quantity.kind == "probability" or quantity_of(xr.DataArray(name=cube.name)).difference:
        return ""
    return quantity.difference


def unequal_chances(cube: xr.DataArray) -> np.ndarray | None:
    """Each category's climatological probability, unless those are equal or unknown."""
    if "category" not in cube.dims or "levels" not in cube.attrs:
        return None
    chances = np.diff(np.r_[0, cube.attrs["levels"], 1]).round(12)
    return chances if len(chances) == cube.sizes["category"] and np.ptp(chances) > 1e-9 else None


def levels_of(chances: Sequence[float] | np.ndarray) -> dict[str, list[float]]:
    """The attribute that verification needs if categories, lowest first, are not equally likely."""
    shares = np.divide(chances, np.sum(chances) or np.nan)
    return {"levels": shares.cumsum()[:-1].round(9).tolist()} if np.ptp(shares) > _ROUNDING else {}
