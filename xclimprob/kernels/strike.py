"""How many storm paths pass close to each place."""

import numpy as np

from xclimprob.kernels.compiler.jit import Array, inline, kernel


@inline
def _squared_gap(point: Array, path: Array, leg: int) -> float:
    """From a point to the straight leg that starts at ``path[leg]``."""
    along, length, squared = 0.0, 1e-30, 0.0
    for axis in range(3):
        to_point = point[axis] - path[leg, axis]
        to_end = path[leg + 1, axis] - path[leg, axis]
        along += to_point * to_end
        length += to_end * to_end
        squared += to_point * to_point
    fraction = min(max(along / length, 0.0), 1.0)
    return squared - fraction * (2 * along - fraction * length)


@kernel
def strike_fraction(
    places: Array, out: Array, paths: Array, centres: Array, reaches: Array, radius: float
) -> None:
    """``places`` (3, cells) and ``paths`` (path, lead, 3) are unit vectors; lengths are chords.

    No path's leg comes within ``radius`` of a place that is over its ``reaches`` from ``centres``.
    """
    point = np.empty(3)
    struck = np.empty(len(paths), np.bool_)
    for cell in range(places.shape[1]):
        for axis in range(3):
            point[axis] = places[axis, cell]
        for path in range(len(paths)):
            struck[path] = False
        count = 0
        for leg in range(len(reaches)):
            if _squared_gap(point, centres, leg) <= reaches[leg] ** 2:
                for path in range(len(paths)):
                    if not struck[path] and _squared_gap(point, paths[path], leg) <= radius**2:
                        struck[path] = True
                        count += 1
        out[cell] = count / len(paths) + 0 * (point[0] + point[2])
