"""The chance that a storm passes close to each place, counted over its paths."""

import numpy as np
import xarray as xr

from xclimprob.engine.apply import In, Out, apply_kernel
from xclimprob.errors import InputError
from xclimprob.neural.sphere import EARTH_RADIUS_KM, unit_vectors


def strike_probability(
    paths: xr.Dataset, places: xr.Dataset | xr.DataArray | None, radius_km: float
) -> xr.DataArray:
    from xclimprob.kernels.strike import strike_fraction

    if not 0 < radius_km < 5000:
        raise InputError(f"radius_km must be between 0 and 5000, not {radius_km}.")
    lat, lon = xr.broadcast(
        *(_grid_around(paths, radius_km) if places is None else _positions(places))
    )
    points = xr.DataArray(unit_vectors(lat.values, lon.values), lat.coords, (*lat.dims, "axis"))
    vectors = unit_vectors(paths["lat"].values, paths["lon"].values)
    radius = 2 * np.sin(radius_km / EARTH_RADIUS_KM / 2)
    centres = vectors.mean(axis=0)
    scatter = np.linalg.norm(vectors - centres, axis=-1).max(axis=0)
    reaches = radius + np.maximum(scatter[:-1], scatter[1:])
    (chance,) = apply_kernel(
        strike_fraction,
        [In(points, ["axis"], np.float64)],
        [Out(np.float64)],
        *(vectors, centres, reaches, radius),
        tile_cells=512,
    )
    hours = paths["lead_hours"].max().item()
    label = f"probability that the centre passes within {radius_km:g} km in {hours} hours"
    return chance.rename("strike_probability").assign_attrs(long_name=label, units="1")


def _positions(places: xr.Dataset | xr.DataArray) -> tuple[xr.DataArray, xr.DataArray]:
    from xclimprob.cube.space.places import place_of

    place = place_of(places)
    if place.lat is None or place.lon is None:
        raise InputError("The places have no latitudes and longitudes. Give a grid or stations.")
    return place.lat, place.lon


def _grid_around(paths: xr.Dataset, radius_km: float) -> tuple[xr.DataArray, xr.DataArray]:
    """Half degrees, with longitudes that run on past 180 where the paths cross it."""
    lon = np.unwrap(paths["lon"].values, period=360)
    margin = 2 + radius_km / 50
    axes = []
    for name, values, limit in (("lat", paths["lat"].values, 90), ("lon", lon, 540)):
        low, high = np.clip(
            np.quantile(values, [2e-4, 1 - 2e-4]) + np.array([-margin, margin]), -limit, limit
        )
        ticks = np.arange(np.floor(low), np.ceil(high) + 0.25, 0.5)
        axes.append(xr.Dataset(coords={name: (name, ticks, paths[name].attrs)})[name])
    return axes[0], axes[1]
