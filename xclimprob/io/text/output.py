"""What the CSV and CPT writers share: numbers as text, and reading a Dataset a slab at a time."""

import math
from collections.abc import Hashable, Iterator, Sequence

import numpy as np
import xarray as xr

_SLAB_VALUES = 500_000


def number_texts(values: np.ndarray, missing: str) -> list[str]:
    """Each number in all its digits: exact for float64, and seven digits for float32."""
    flat = values.ravel()
    if flat.dtype.kind != "f":
        return list(map(str, flat.astype(int).tolist()))
    spelling = "%r\n" if flat.dtype.itemsize > 4 else "%.7g\n"
    text = (spelling * flat.size) % tuple(flat.tolist())
    return text.replace("nan", missing).split("\n")[:-1]


def slabs(dataset: xr.Dataset, dims: Sequence[Hashable], whole: int = 0) -> Iterator[xr.Dataset]:
    """Consecutive pieces of a Dataset, in memory. The last ``whole`` of ``dims`` are never cut."""
    sizes = [dataset.sizes[dim] for dim in dims]
    if math.prod(sizes) <= _SLAB_VALUES or len(dims) <= whole:
        yield dataset.compute(scheduler="synchronous")
        return
    step = max(1, _SLAB_VALUES // math.prod(sizes[1:]))
    for start in range(0, sizes[0], step):
        piece = dataset.isel({dims[0]: slice(start, start + step)})
        yield from slabs(piece, dims[1:] if step == 1 else (), whole)
