"""One synthetic truth, written in the many ways that files and arrays spell it."""

import itertools
from dataclasses import dataclass

import cftime
import numpy as np
import pandas as pd
import xarray as xr

import xclimprob as xcp

GRID = {"lat": [10.0, 11.0], "lon": [30.0, 31.0]}
SEASONS = {"JJA": (6, 3), "DJF": (12, 3), "OND": (10, 3), "Feb": (2, 1), "JJAS": (6, 4)}
# Millimetres in each unit, and the days that a rate is per.
AMOUNTS = {"mm": 1, "kg m-2": 1, "kg/m^2": 1, "cm": 10, "inches": 25.4, "millimeters": 1}
RATES = {
    "mm/day": (1, 1),
    "mm d-1": (1, 1),
    "mm/dia": (1, 1),
    "mm/hr": (1, 1 / 24),
    "kg m-2 s-1": (1, 1 / 86400),
    "kg/m2/s": (1, 1 / 86400),
    "m s**-1": (1000, 1 / 86400),
    "in/day": (25.4, 1),
}
DEGREES = {"K": (1, 273.15), "Kelvin": (1, 273.15), "degC": (1, 0), "°C": (1, 0), "degF": (1.8, 32)}
ROUTES = ("open_cube", "open_cube", "zarr", "open_models", "open_cmip", "csv")
ROUTES += ("dataset", "array", "xarray's file", "dask")


@dataclass
class Spelling:
    """``data`` as written, and the seasons' totals in mm or means in °C that it stands for.

    For runs in days, ``season`` is a first and a last day.
    """

    data: xr.Dataset
    name: str
    season: str | tuple
    truth: xr.DataArray
    route: str
    cuts: list
    along: str
    said: str


def pick(random, options):
    options = list(options)
    return options[random.integers(len(options))]


def draw(seed):
    """A record half of the time, and otherwise seasonal hindcasts or runs in days."""
    random = np.random.default_rng(seed)
    return (_record, _record, _runs, _hindcasts)[seed % 4](random)


def _record(random):
    rain, season = random.random() < 0.7, pick(random, SEASONS)
    step = pick(random, ["hour", "6 hours", "day", "day", "month", "month", "month", "season"])
    other = step != "hour" and random.random() < 0.4
    calendar = pick(random, ["noleap", "360_day", "all_leap"]) if other else "standard"
    years = 2 if "hour" in step else 4
    hours = {"hour": 1, "6 hours": 6}.get(step, 24)
    span = {"start": "2003-01-01", "end": f"{2003 + years}-01-01", "freq": f"{hours}h"}
    edges = xr.date_range(**span, calendar=calendar, use_cftime=other)
    size = (len(edges) - 1, 2, 2)
    fine = 15 + 5 * random.normal(size=size)
    if rain:
        fine = random.gamma(0.6, hours / 3, size) * (random.random(size) < 0.5)
        fine[: pick(random, [0, 0, 5, 100]) * 24 // hours] = 0
    month = 12 * np.asarray(edges.year[:-1]) + np.asarray(edges.month[:-1]) - 1
    first, length = SEASONS[season]
    wanted = [
        np.flatnonzero((month >= begin) & (month < begin + length))
        for begin in range(2003 * 12 + first - 1, (2003 + years) * 12 - length + 1, 12)
    ]
    reduce = np.sum if rain else np.mean
    labels = pd.date_range(f"2003-{first}", periods=len(wanted), freq="12MS")
    truth = xr.DataArray([reduce(fine[rows], 0) for rows in wanted], {"time": labels, **GRID})

    values, begin, end = fine, np.arange(len(fine)), np.arange(len(fine)) + 1
    if step in ("month", "season"):
        groups = [np.flatnonzero(month == one) for one in np.unique(month)]
        groups = wanted if step == "season" else groups
        values = np.array([reduce(fine[rows], 0) for rows in groups])
        begin, end = np.array([(rows[0], rows[-1] + 1) for rows in groups]).T
    days = (end - begin)[:, None, None] * hours / 24
    bounds, stamp = random.random() < 0.5, pick(random, ["start", "middle", "end"])
    form = pick(random, ["amount", "rate"]) if rain else "temperature"
    if rain and "hour" in step and not other and random.random() < 0.7:
        form = pick(random, ["wrf", "era5", "era5-land", "era5-land"][: 4 if hours == 1 else 1])
        bounds, stamp = False, "close"
    name, values, attrs = _in_units(random, form, values, days, step)
    if form == "wrf":
        values, begin, end = np.r_[0 * values[:1], values], np.r_[-1, begin], np.r_[0, end]

    # Without bounds, a period's end can only be told from the next one's start by falling short.
    last = 0 if bounds or stamp == "close" else 24 if step in ("month", "season") else 0.5
    at = {"start": begin * hours, "middle": (begin + end) * hours / 2}.get(
        stamp, end * hours - last
    )
    origin = pick(random, ["2003-01-01", "1950-01-01", "1850-1-1 00:00:00"])
    unit, per = pick(random, [("days", 24), ("hours", 1)])
    encoding = {"units": f"{unit} since {origin}", "calendar": calendar}
    zero = cftime.date2num(cftime.datetime(2003, 1, 1, calendar=calendar), encoding["units"])
    time = "valid_time" if "era5" in form else "time"
    data = xr.Dataset(
        {name: ((time, "lat", "lon"), values, attrs)},
        {time: (time, zero + at / per, encoding), **GRID},
    )
    if bounds:
        data["time_bnds"] = (time, "bnds"), zero + np.c_[begin, end] * hours / per
        data[time].attrs["bounds"] = "time_bnds"
    route = pick(random, ROUTES)
    if (route == "csv" and (other or bounds or stamp == "close")) or (
        route == "open_cmip" and (step not in ("day", "month"))
    ):
        route = "open_cube"
    if route == "array" and bounds and stamp == "end" and step != "month":
        route = "dataset"  # An array alone cannot hold the bounds that would place these.
    cuts = np.unique(random.integers(1, max(len(values), 2), pick(random, [0, 0, 1, 3]))).tolist()
    said = f"{form} in {attrs['units']}, by {step}, at its {stamp}, {calendar}, {bounds=}"
    return Spelling(data, name, season, truth, route, cuts, time, said)


def _in_units(random, form, values, days, step):
    """The name, values and attributes of the variable."""
    if form == "temperature":
        scale, offset = DEGREES[units := pick(random, DEGREES)]
        return pick(random, ["tas", "t2m", "tmean"]), values * scale + offset, {"units": units}
    name = pick(random, ["pr", "precip", "rainfall", "PRCP"])
    if form == "rate":
        size, per = RATES[units := pick(random, RATES)]
        return name, values / days * per / size, {"units": units}
    if form == "amount":
        units = pick(random, [*AMOUNTS, *["mm/month"] * (step == "month")])
        attrs = {"units": units} | pick(random, [{}, {"cell_methods": "time: sum"}])
        return name, values / AMOUNTS.get(units, 1), attrs
    if form == "wrf":
        attrs = {"units": "mm", "description": "ACCUMULATED TOTAL GRID SCALE PRECIPITATION"}
        return "RAINNC", values.cumsum(0), attrs
    if form == "era5-land":
        values = values.reshape(-1, 24, 2, 2).cumsum(1).reshape(values.shape)
    attrs = {"units": "m", "long_name": "Total precipitation", "GRIB_stepType": "accum"}
    return "tp", values / 1000, attrs


def _hindcasts(random):
    """May starts of monthly rain or temperature, in the layouts of the centres and of our peers."""
    rain, years, leads = random.random() < 0.7, np.arange(2003, 2007), np.arange(5)
    days = np.array([31, 30, 31, 31, 30])[:, None, None]
    monthly = random.gamma(4, 20 if rain else 4, (len(years), len(leads), 2, 2))
    summer = monthly[:, 1:4].sum(1) if rain else (monthly * days)[:, 1:4].sum(1) / 92
    labels = pd.to_datetime([f"{year}-06" for year in years])
    truth = xr.DataArray(summer, {"time": labels, **GRID})
    form = pick(random, ["amount", "rate"]) if rain else "temperature"
    name, values, attrs = _in_units(random, form, monthly, days, "month")
    starts = pd.to_datetime([f"{year}-05" for year in years])
    counted = {"units": "months since 1960-01-01", "calendar": "360"}
    layouts = {
        "IRI": (
            ("S", (years - 1960) * 12 + 4.0, counted),
            ("L", leads + 0.5, {"units": "months", "pointwidth": 1.0}),
        ),
        "C3S": (("forecast_reference_time", starts), ("forecastMonth", leads + 1)),
        "old C3S": (("time", starts), ("leadtime_month", leads + 1)),
        "climpred": (("init", starts), ("lead", leads, {"units": "months"})),
        "cfgrib": (
            ("time", starts, {"standard_name": "forecast_reference_time"}),
            ("step", pd.to_timedelta(days.ravel().cumsum(), "D")),
        ),
        "middles": (
            ("reftime", starts),
            ("leadtime", 24 * (days.ravel().cumsum() - days.ravel() / 2), {"units": "hours"}),
        ),
    }
    start, lead = layouts[layout := pick(random, layouts)]
    data = xr.Dataset(
        {name: ((start[0], lead[0], "lat", "lon"), values, attrs)},
        {start[0]: start, lead[0]: lead, **GRID},
    )
    if random.random() < 0.5:
        data = data.transpose(lead[0], "lon", "lat", start[0]).isel(lat=slice(None, None, -1))
    along = pick(random, [start[0], lead[0]])
    cuts = np.unique(random.integers(1, 4, pick(random, [0, 1, 2]))).tolist()
    route = pick(random, [one for one in ROUTES if one not in ("csv", "open_cmip")])
    return Spelling(data, name, "JJA", truth, route, cuts, along, f"{layout}, {attrs['units']}")


def _runs(random):
    """Sixteen days from each start, as the S2S database, SubX, GRIB and CF write them."""
    layout = pick(random, ["CF", "SubX", "bounds", "valid", "GRIB", "S2S", "hdate", "climpred"])
    rain, window = random.random() < 0.6, pick(random, [(1, 7), (8, 14), (2, 2), (3, 16)])
    first, yearly = (
        pick(random, ["2004-02-23", "2004-12-27", "2004-06-01"]),
        layout in ("S2S", "hdate"),
    )
    gap = pd.DateOffset(years=1) if yearly else pick(random, ["1D", "3D", "7D", "30D"])
    starts = pd.date_range(first, periods=pick(random, [1, 4, 6]), freq=gap)
    per_day = 1 if layout in ("SubX", "hdate", "climpred") or not rain else pick(random, [1, 4])
    size = (starts.size, 16 * per_day, 2, 2)
    fine = 15 + 5 * random.normal(size=size)
    if rain:
        fine = random.gamma(0.6, 8 / per_day, size) * (random.random(size) < 0.6)
        fine[:, : pick(random, [0, 0, 6]) * per_day] = 0
    inside = fine[:, (window[0] - 1) * per_day : window[1] * per_day]
    labels = starts + pd.Timedelta(days=window[0] - 1)
    truth = xr.DataArray(inside.sum(1) if rain else inside.mean(1), {"time": labels, **GRID})
    form = pick(random, ["amount", "rate"]) if rain else "temperature"
    name, values, attrs = _in_units(random, form, fine, 1 / per_day, "day")
    hours = np.arange(size[1]) * 24 // per_day
    ends = hours + 24 // per_day
    if layout in ("GRIB", "S2S"):
        name, values, attrs, hours = "t2m", fine + 273.15, {"units": "K"}, ends
        if rain:
            # Each step is packed by itself, so the totals also fall a little.
            values = np.insert(fine.cumsum(1) + 2e-3 * random.random(size) - 1e-3, 0, 0, axis=1)
            name, hours = "tp", np.insert(ends, 0, 0)
            attrs = {"units": "kg m**-2", "long_name": "Total Precipitation"}
        attrs |= {"GRIB_stepType": "accum" if rain else "avg"} if layout == "GRIB" else {}
    steps, issued = pd.to_timedelta(hours, "h"), {"standard_name": "forecast_reference_time"}
    middles = hours / 24 + 0.5, {"units": "days", "pointwidth": 1.0}
    start, lead = {
        "SubX": (("S", starts), ("L", *middles)),
        "hdate": (("hdate", starts.year), ("LA", *middles)),
        "climpred": (("init", starts), ("lead", hours // 24, {"units": "days"})),
        "GRIB": (("time", starts, issued), ("step", steps)),
        "bounds": (("reftime", starts), ("leadtime", ends, {"units": "hours", "bounds": "edges"})),
    }.get(layout, (("reftime", starts), ("forecast_period", hours, {"units": "hours"})))
    dims, valid = (start[0], lead[0]), starts.values[:, None] + steps.values
    data = xr.Dataset(
        {name: ((*dims, *GRID), values, attrs)}, {start[0]: start, lead[0]: lead, **GRID}
    )
    if layout == "bounds":
        data["edges"] = (lead[0], "two"), np.c_[hours, ends]
    elif layout in ("valid", "GRIB"):
        data.coords["valid_time"] = dims, valid
    elif layout == "hdate":
        data.coords["S"] = starts[0].replace(year=2021)
    along, route = (
        pick(random, dims),
        pick(random, [r for r in ROUTES if r not in ("csv", "open_cmip")]),
    )
    cuts = np.unique(random.integers(1, 4, pick(random, [0, 1, 2]) * (data.sizes[along] > 3)))
    if layout == "S2S":
        flat = {name: (("time", *GRID), values.reshape(-1, 2, 2), attrs)}
        marks = {"history": "by grib_to_netcdf", "file": f"s2s_{starts[0]:2021%m%d}_cf.nc"}
        data = xr.Dataset(flat, {"time": valid.ravel(), **GRID}, marks)
        along, route, cuts = "time", pick(random, ["open_cube", "open_models"]), cuts[:0]
    said = (
        f"{layout}, {name} in {attrs['units']}, {per_day} a day, {starts.size} starts every {gap}"
    )
    return Spelling(data, name, window, truth, route, cuts.tolist(), along, said)


def opened(spelling, folder):
    """The data, as a user gets hold of them by the spelling's route."""
    data, route, name = spelling.data, spelling.route, spelling.name
    if route in ("dataset", "array", "dask", "csv"):
        decodable = not any(
            "months since" in str(c.attrs.get("units")) for c in data.coords.values()
        )
        data = xr.decode_cf(data, decode_times=decodable, decode_timedelta=False)
        if route != "csv":
            return {"dataset": data, "array": data[name], "dask": data.chunk(lat=1)}[route]
    if route == "xarray's file":
        data.to_netcdf(folder / "own.nc")
        return xr.load_dataset(folder / "own.nc", decode_times=False)
    ends = [0, *spelling.cuts, None]
    paths = []
    for number, (begin, end) in enumerate(itertools.pairwise(ends)):
        part = data.isel({spelling.along: slice(begin, end)})
        path = folder / f"{name}_Amon_CESM2_historical_r1i1p1f1_gn_{2003 + number}.nc"
        path = folder / data.attrs["file"] if "file" in data.attrs else path
        if route == "csv":
            column = f"{name} ({part[name].units})"
            part[name].to_dataframe(column).to_csv(path := path.with_suffix(".csv"))
        elif route == "zarr":
            part.to_zarr(path := path.with_suffix(".zarr"), zarr_format=2)
        else:
            part.to_netcdf(path)
        paths.insert(number // 2, path)
    if route == "open_models":
        return xcp.open_models({"one": paths})
    return xcp.open_cmip(paths) if route == "open_cmip" else xcp.open_cube(paths)


def outcome(seed, folder):
    """ "same", "refused: ..." or "wrong: ...", and how the truth was spelt."""
    spelling = draw(seed)
    said = f"{spelling.said}; {spelling.season} through {spelling.route}, cut at {spelling.cuts}"
    rain = spelling.name not in ("tas", "t2m", "tmean")
    try:
        data = opened(spelling, folder).prob
        take = data.season if isinstance(spelling.season, str) else data.window
        seasons = take(spelling.season, how="total" if rain else None)
        found = seasons.prob.convert("mm" if rain else "degC").compute()
    except xcp.InputError as error:
        return f"refused: {error}", said
    found = found if "time" in found.dims else found.expand_dims("time")
    found = found.squeeze([dim for dim in found.dims if dim not in spelling.truth.dims])
    found = found.sortby("lat").transpose(*spelling.truth.dims)
    dates = [str(date)[:10] for date in found.time.values]
    if dates != [str(date)[:10] for date in spelling.truth.time.values]:
        return f"wrong: the seasons begin on {dates}", said
    if not np.allclose(
        found.values,
        spelling.truth.values,
        rtol=2e-4,
        atol=2e-3 if isinstance(spelling.season, str) else 0.03,
    ):
        return f"wrong: {found.values[:, 0, 0]} for {spelling.truth.values[:, 0, 0]}", said
    return "same", said
