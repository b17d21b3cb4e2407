"""Writers of files in the layouts that the data centres use."""

import numpy as np
import pandas as pd
import xarray as xr

IRI = {"units": "months since 1960-01-01", "calendar": "360"}


def noise(coords, name, **attrs):
    coords = xr.Dataset(coords=coords).coords
    shape = tuple(coords.sizes.values())
    values = np.random.default_rng(sum(shape)).uniform(1, 9, shape).astype(np.float32)
    return xr.DataArray(values, coords, dims=list(coords.sizes), name=name, attrs=attrs)


def iri(years, *, start=5, lead=2.5, width=3, members=2, step=1.0, units="mm/day"):
    coords = {
        "S": ("S", (np.array(years, np.float32) - 1960) * 12 + start - 1, IRI),
        "L": ("L", [np.float32(lead)], {"units": "months", "pointwidth": width}),
        "M": np.arange(1.0, members + 1),
        "Y": ("Y", np.arange(0, 4.1, step), {"units": "degree_north"}),
        "X": ("X", np.arange(60, 66.1, step), {"units": "degree_east"}),
    }
    return noise(coords, "prec", units=units)


def copernicus(name, units, **outer):
    coords = {**outer, "latitude": [2.0, 1.0, 0.0], "longitude": [10.0, 11.0]}
    return noise(coords, name, units=units)


def starts(count, first="1993-11-01"):
    return pd.date_range(first, periods=count, freq="12MS")


def save(array, path, **options):
    array.to_netcdf(path, **options)
    return path


def write_grib(path, messages, edition=1):
    """Each message is a dict of keys, and the constant that its 2 × 3 field holds."""
    import eccodes

    place = {
        **{"Ni": 3, "Nj": 2, "iDirectionIncrementInDegrees": 1, "jDirectionIncrementInDegrees": 1},
        **{"latitudeOfFirstGridPointInDegrees": 1, "latitudeOfLastGridPointInDegrees": 0},
        **{"longitudeOfFirstGridPointInDegrees": 0, "longitudeOfLastGridPointInDegrees": 2},
    }
    with path.open("wb") as file:
        for keys, value in messages:
            message = eccodes.codes_grib_new_from_samples(f"regular_ll_sfc_grib{edition}")
            for key, setting in {**place, **keys}.items():
                eccodes.codes_set(message, key, setting)
            eccodes.codes_set_values(message, np.full(6, float(value)))
            eccodes.codes_write(message, file)
            eccodes.codes_release(message)
    return path
