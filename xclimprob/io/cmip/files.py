"""What each CMIP NetCDF file holds, from its name, attributes and time axis."""

import contextlib
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import xarray as xr

from xclimprob.cube.names import find_roles
from xclimprob.cube.roles import data_variables
from xclimprob.cube.space.places import place_of
from xclimprob.cube.time.calendars import month_numbers
from xclimprob.cube.time.dates import decode_times
from xclimprob.errors import InputError
from xclimprob.io.cmip.runs import Run, experiment_name
from xclimprob.io.open.gridded import format_of, open_gridded, reading_values
from xclimprob.io.open.netcdf_bytes import read_values
from xclimprob.io.text.lines import reading

_NAMED = (
    # As ESMValTool writes them, and as the archive does.
    r"CMIP\d_(?P<model>[^_]+)_(?P<table>[^_]+)_(?P<experiment>[^_]+)_(?P<variant>{0})_(?P<variable>[^_]+)",
    r"(?P<variable>[^_]+)_(?P<table>[^_]+)_(?P<model>[^_]+)_(?P<experiment>[^_]+)_(?P<variant>{0})(_(?P<grid>g[^_]*))?",
)
_PATTERNS = [re.compile(text.format(r"r\d+i\d+p\d+(?:f\d+)?") + r"(_|$)") for text in _NAMED]
_ATTRIBUTES = {
    "model": ("source_id", "model_id"),
    "experiment": ("experiment_id",),
    "variant": ("variant_label",),
    "variable": ("variable_id",),
    "grid": ("grid_label",),
}
_PACKING = ("_FillValue", "missing_value", "scale_factor", "add_offset")
_FEWEST_DAYS = 28


@dataclass(frozen=True)
class Name:
    """A file's place in the archive."""

    path: Path
    variable: str
    run: Run
    grid: str


@dataclass(frozen=True, eq=False)
class Form:
    """What files on one grid share: a blank field, and how the stored variable is laid out."""

    template: xr.DataArray
    variable: str
    dims: tuple[Any, ...]
    time: Any
    packing: dict[str, Any]
    is_hdf5: bool


@dataclass(frozen=True)
class Piece:
    """A file's whole months or years: each one's first month number and range of steps."""

    name: Name
    months: np.ndarray
    starts: np.ndarray
    stops: np.ndarray
    span: int
    form: Form

    @property
    def template(self) -> xr.DataArray:
        return self.form.template

    @property
    def steps_per_value(self) -> int:
        return int((self.stops - self.starts).max(initial=1))


def open_raw(path: Path | str) -> xr.Dataset:
    """A file with undecoded times, refused if it is truncated."""
    with reading(path):
        return open_gridded(str(path), format_of(str(path)))


def name_of(path: Path) -> Name | None:
    """From the file's name if that follows a convention, else its attributes; None if not CMIP."""
    found = next(filter(None, (pattern.match(path.stem) for pattern in _PATTERNS)), None)
    facts = found.groupdict() if found else _stated(path)
    if not facts.get("model") or not facts.get("experiment") or facts.get("table") in ("fx", "Ofx"):
        return None
    run = (experiment_name(facts["experiment"]), facts["model"], facts["variant"] or "r1")
    return Name(path, facts["variable"], run, facts.get("grid") or "")


def _stated(path: Path) -> dict[str, str]:
    with open_raw(path) as dataset:
        attrs, names = dataset.attrs, data_variables(dataset)
        if find_roles(dataset, ("model",)).get("model") in dataset.dims or not names:
            return {}
    facts = {
        fact: next((str(attrs[key]) for key in keys if key in attrs), "")
        for fact, keys in _ATTRIBUTES.items()
    }
    if not facts["variant"] and "realization" in attrs:
        numbers = (
            attrs.get(k, 1) for k in ("realization", "initialization_method", "physics_version")
        )
        facts["variant"] = "r{}i{}p{}".format(*numbers)
    return facts | {"variable": facts["variable"] or str(names[0])}


@contextlib.contextmanager
def _stored(path: Path | str) -> Iterator[Any]:
    """The file's variables as they are stored, which is several times quicker than a Dataset."""
    try:
        store = xr.backends.NetCDF4DataStore.open(path)
    except OSError:
        open_raw(path).close()
        raise
    with contextlib.closing(store):
        file = store.ds
        with store.lock:
            file.set_auto_maskandscale(False)
            yield file


def read_steps(path: str, form: Form, steps: slice) -> np.ndarray:
    """Some time steps of a file, with time first and NaN for its fill values."""
    sizes, attrs = form.template.sizes, form.packing
    region = tuple(steps if dim == form.time else slice(0, sizes[dim]) for dim in form.dims)
    wanted = [np.arange(part.start, part.stop) for part in region]
    with reading_values(path):
        stored = read_values(Path(path), form.variable, wanted) if form.is_hdf5 else None
        if stored is None:
            with _stored(path) as file:
                stored = file.variables[form.variable][region]
    values = np.asarray(stored, np.result_type(form.template.dtype, np.float32))
    codes = np.r_[attrs.get("_FillValue", []), attrs.get("missing_value", [])]
    for code in np.unique(codes[~np.isnan(codes)].astype(stored.dtype)):
        if (missing := stored == code).any():
            values[missing] = np.nan
    if "scale_factor" in attrs or "add_offset" in attrs:
        values = values * attrs.get("scale_factor", 1) + attrs.get("add_offset", 0)
    order = (form.time, *form.template.dims)
    values = values.transpose([form.dims.index(dim) for dim in order if dim in form.dims])
    return values if form.time else values[None]


def _form_of(name: Name) -> Form:
    with open_raw(name.path) as dataset:
        names = [name.variable] if name.variable in dataset else data_variables(dataset)
        if len(names) != 1:
            raise InputError(f"{name.path} has no variable {name.variable!r}.")
        array = dataset[names[0]]
    with _stored(name.path) as file:
        packing, is_hdf5 = _packing(file.variables[array.name]), file.disk_format == "HDF5"
    time = find_roles(array, ("time",)).get("time")
    time = time if time in array.dims else None
    sizes = {dim: size for dim, size in array.sizes.items() if dim != time}
    coords = {k: c for k, c in array.coords.variables.items() if c.ndim and time not in c.dims}
    blank = np.broadcast_to(np.zeros((), array.dtype), tuple(sizes.values()))
    template = xr.DataArray(blank, coords, tuple(sizes), attrs=array.attrs)
    template = template.transpose(..., *place_of(template).dims)
    return Form(template, str(array.name), array.dims, time, packing, is_hdf5)


def _packing(variable: Any) -> dict[str, Any]:
    return {key: variable.getncattr(key) for key in _PACKING if key in variable.ncattrs()}


def _signature(file: Any, variable: str) -> Any:
    """Equal for files that have the same form."""
    if variable not in file.variables:
        return file.filepath()
    stored = file.variables[variable]
    names = [*stored.dimensions, *getattr(stored, "coordinates", "").split()]
    fixed = [file.variables[n] for n in names if n in file.variables and n != "time"]
    shape = [(d, n) for d, n in zip(stored.dimensions, stored.shape, strict=True) if d != "time"]
    facts = (stored.dimensions, shape, stored.dtype, getattr(stored, "units", ""))
    packing = [(key, np.ravel(value).tolist()) for key, value in _packing(stored).items()]
    return str((facts, packing, file.disk_format)), *(
        np.asarray(one[...]).tobytes() for one in fixed if one.ndim
    )


def pieces_of(names: Sequence[Name]) -> list[Piece]:
    """Read each file's coordinates. File names misstate their periods, so those are not used."""
    forms: dict[Any, Form] = {}
    months: dict[Any, np.ndarray] = {}
    pieces = []
    for name in names:
        with _stored(name.path) as file:
            signature, classic = _signature(file, name.variable), file.disk_format == "NETCDF3"
            known = forms.get(signature)
            time = _time_axis(file, known.time) if known else None
        if known is None:
            forms[signature] = _form_of(name)
            with _stored(name.path) as file:
                time = _time_axis(file, forms[signature].time)
        elif classic:
            open_raw(name.path).close()  # Only this notices that one is truncated.
        key = None if time is None else (time.values.tobytes(), str(time.attrs))
        if time is not None and key not in months:
            months[key] = month_numbers(decode_times(time))
        pieces.append(_piece(name, months.get(key), forms[signature]))
    return [piece for piece in pieces if piece.months.size]


def _time_axis(file: Any, dim: Any) -> xr.Variable | None:
    """The middle of each step, since some models stamp a month with its end."""
    if dim is None:
        return None
    if dim not in file.variables:
        raise InputError(f"{file.filepath()} does not say what its times are.")
    time = file.variables[dim]
    values, attrs = time[:], time.__dict__
    bounds = file.variables.get(attrs.get("bounds"))
    if bounds is not None and bounds.shape == (len(values), 2):
        middle = bounds[:].mean(1)
        alike = getattr(bounds, "units", attrs.get("units")) == attrs.get("units")
        values = middle if alike and (np.diff(middle) > 0).all() else values
    return xr.Variable("time", values, {k: attrs[k] for k in ("units", "calendar") if k in attrs})


def _piece(name: Name, numbers: np.ndarray | None, form: Form) -> Piece:
    if numbers is None:
        return Piece(name, np.array([0]), np.array([0]), np.array([1]), 0, form)
    if (np.diff(numbers) < 0).any():
        raise InputError(f"The times in {name.path} are out of order; sort or replace the file.")
    months, starts, counts = np.unique(numbers, return_index=True, return_counts=True)
    gaps = np.diff(months)
    if gaps.size and gaps.min() > 1:
        if gaps.min() < 11:
            raise InputError(f"{name.path} is neither daily, monthly nor annual; move it away.")
        return Piece(name, months // 12 * 12, starts, starts + 1, 12, form)
    daily = counts.max(initial=0) > 2
    whole = counts >= (_FEWEST_DAYS * max(counts.max() // 30, 1) if daily else 1)
    return Piece(name, months[whole], starts[whole], (starts + counts)[whole], 1, form)


def one_variable(names: Sequence[Name], variable: str | None) -> list[Name]:
    held = sorted({name.variable for name in names})
    if variable is None and len(held) > 1:
        raise InputError(
            f"The files hold {', '.join(held)}; choose one with variable={held[-1]!r}."
        )
    if variable is not None and variable not in held:
        raise InputError(f"No file holds {variable!r}; there are {', '.join(held)}.")
    return [name for name in names if variable in (None, name.variable)]
