"""Records of one or several variables on one even time axis."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from typing import Any

import xarray as xr

from xclimprob.cube.quantities import quantity_of
from xclimprob.cube.roles import as_cube, data_variables
from xclimprob.cube.space.places import place_of
from xclimprob.cube.time.timeline import Timeline, on_timeline, timeline_of
from xclimprob.errors import InputError

_NOT_PLACES = ("time", "variable", "model", "member", "lead", "scenario")


@dataclass(frozen=True)
class Panel:
    """Cubes with the same dimensions. ``several`` says that results have a ``variable`` axis."""

    cubes: dict[Hashable, xr.DataArray]
    timeline: Timeline
    several: bool

    @property
    def first(self) -> xr.DataArray:
        return next(iter(self.cubes.values()))

    @property
    def record(self) -> xr.DataArray:
        return self.stack(list(self.cubes.values()))

    @property
    def place_dims(self) -> tuple[Hashable, ...]:
        """The dimensions whose cells inform one another. Unnamed places count, scenarios do not."""
        others = [dim for dim in self.first.dims if dim not in _NOT_PLACES]
        return place_of(self.first).dims or (tuple(others) if len(others) == 1 else ())

    def stack(self, arrays: Sequence[xr.DataArray]) -> xr.DataArray:
        """One array per variable, as one. Their units become a coordinate."""
        if not self.several:
            return arrays[0]
        stacked = xr.concat(arrays, "variable", coords="minimal", compat="override", join="exact")
        quantities = [quantity_of(cube) for cube in self.cubes.values()]
        labels: dict[str, Any] = {"variable": [str(name) for name in self.cubes]}
        labels["units"] = "variable", [quantity.units for quantity in quantities]
        if any(quantity.is_difference for quantity in quantities):
            labels["quantity_difference"] = "variable", [q.difference for q in quantities]
        return stacked.assign_coords(labels).drop_attrs(deep=False).rename(None)


def panel_of(obj: xr.Dataset | xr.DataArray, variable: str | Sequence[str] | None = None) -> Panel:
    """A DataArray, or the chosen variables of a Dataset; by default all its records."""
    if not isinstance(obj, xr.Dataset | xr.DataArray):
        raise InputError(f"The record must be an xarray object, not a {type(obj).__name__}")
    if isinstance(obj, xr.DataArray) or isinstance(variable, str):
        cube = as_cube(obj, variable=variable if isinstance(obj, xr.Dataset) else None)
        cubes = {cube.name: cube}
    else:
        names = data_variables(obj) if variable is None else variable
        cubes = {name: as_cube(obj, variable=name) for name in names}
        if variable is None:
            # Fixed fields, such as a land mask, have nothing to forecast.
            cubes = {name: cube for name, cube in cubes.items() if "time" in cube.dims} or cubes
    if not cubes:
        raise InputError("There is no numeric variable to forecast")
    timeline = timeline_of(next(iter(cubes.values())))
    if len({frozenset(cube.dims) for cube in cubes.values()}) > 1:
        shapes = ", ".join(f"{name} {cube.dims}" for name, cube in cubes.items())
        raise InputError(f"The variables' dimensions differ: {shapes}. Choose some with variable=")
    cubes = {name: on_timeline(cube, timeline) for name, cube in cubes.items()}
    return Panel(cubes, timeline, len(cubes) > 1)
