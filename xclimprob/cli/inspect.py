"""``xclimprob inspect``: what was understood of a file."""

from typing import Annotated, Any

import numpy as np
import xarray as xr
from typer import Argument, Option

from xclimprob.cli.inputs import Options, open_any
from xclimprob.cli.summary import print_rows

_MOST_VALUES_READ = 20_000_000


def inspect(
    files: Annotated[list[str], Argument(help="A file, or the files or globs of one record.")],
    variable: Annotated[str | None, Option(help="Which of several variables.")] = None,
    option: Options = None,
) -> None:
    """Show what xclimprob understands of a file."""
    from xclimprob.cube.quantities import is_rainfall
    from xclimprob.cube.space.places import describe_place, place_of
    from xclimprob.forecast.dataset import describe
    from xclimprob.forecast.kinds import main_variable

    found = open_any(files, [*(option or []), *([f"variable={variable}"] if variable else [])])
    name, units = describe(found)
    rows: dict[str, Any] = {"file": _labels(np.array(files)) if len(files) > 1 else files[0]}
    if isinstance(found, xr.Dataset):
        made = (
            f"{key} {found.attrs[key]}"
            for key in ("method", "combination", "validation")
            if key in found.attrs
        )
        rows |= {"forecast": f"of {name or 'an unnamed quantity'}; {', '.join(made)}"}
        cube = main_variable(found)
    else:
        cube = found
        rows["variable"] = f"{cube.name}" + f" ({name})" * (name != cube.name)
        units = cube.attrs.get("units", "")
        rows["rainfall"] = "yes" if is_rainfall(cube) else "no, or not stated"
    rows["units"] = units or "not stated"
    place = place_of(cube)
    for dim in (dim for dim in cube.dims if place.kind != "grid" or dim not in place.dims):
        rows[str(dim)] = _times(cube) if dim == "time" else _labels(cube[dim].values)
    if "lead" in cube.coords and "lead" not in cube.dims:
        rows["lead"] = f"{_labels(cube['lead'].values)} (months from the start)"
    grid = f"{' × '.join(str(cube.sizes[dim]) for dim in place.dims)} grid, " * (
        place.kind == "grid"
    )
    rows["place"] = grid + describe_place(place)
    print_rows(rows | {"values" if found is cube else str(cube.name): _values(cube)})


def _labels(values: np.ndarray) -> str:
    texts = [f"{x:g}" if isinstance(x, float) else str(x) for x in values.ravel().tolist()]
    shown = ", ".join(texts if len(texts) <= 8 else [*texts[:4], "...", texts[-1]])
    return f"{len(texts)}: {shown}" if values.ndim else shown


def _times(cube: xr.DataArray) -> str:
    from xclimprob.cube.time.calendars import is_submonthly, is_years
    from xclimprob.cube.time.periods import season_label

    time = cube["time"]
    if is_years(time):
        return f"{time.size} years, {time.values[0]} to {time.values[-1]}"
    daily = is_submonthly(time)
    first, last = (str(value)[: 10 if daily else 7] for value in time.values[[0, -1]])
    if daily:
        kind = "daily or finer"
    elif "months" in cube.coords:
        lengths = "/".join(map(str, np.unique(cube["months"])))
        kind = season_label(cube) or ("monthly" if lengths == "1" else f"{lengths} months each")
    else:
        kind = "the season's length is not stated"
    return f"{time.size}, from {first} to {last}; {kind}"


def _values(cube: xr.DataArray) -> str:
    """A large cube is judged by its start, so that inspecting stays quick."""
    part = cube
    for dim in cube.dims:
        keep = max(1, _MOST_VALUES_READ * part.sizes[dim] // part.size)
        part = part.isel({dim: slice(keep)})
    values = part.values.astype(float, copy=False)
    missing = np.isnan(values).mean()
    span = "" if missing == 1 else f"{np.nanmin(values):.5g} to {np.nanmax(values):.5g}, "
    return f"{span}{100 * missing:.1f} % missing" + " (in a first part)" * (part.size < cube.size)
