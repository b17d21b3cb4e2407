"""The habits of files from ECMWF and the Copernicus Climate Data Store."""

from dataclasses import replace

import numpy as np
import xarray as xr

from xclimprob.cube.time.calendars import is_submonthly, month_starts
from xclimprob.cube.time.timing import Timing, nominal_starts
from xclimprob.io.open.pieces import Piece

_ACCUMULATED = "tp cp lsp sf e pev ro sro ssro ssr ssrd str strd tsr ttr sshf slhf".split()  # noqa: SIM905
_DAY = np.timedelta64(1, "D")
_PROBED_STEPS, _PROBED_CELLS = 72, 16


def versions(array: xr.DataArray) -> list[xr.DataArray]:
    """ERA5 splits final and preliminary data along ``expver``; the final come first."""
    if "expver" not in array.dims:
        return [array]
    return [array.isel(expver=i, drop=True) for i in np.argsort(array["expver"].values)]


def untangle(piece: Piece, history: str) -> list[Piece]:
    """Separate runs that share a time axis, and undo accumulation since each run's start."""
    timing = piece.timing
    if timing is None or timing.time.dtype.kind != "M":
        return [piece]
    if timing.start is None and not is_submonthly(timing.time[~np.isnat(timing.time)]):
        return [_daily_rate(piece, timing)]
    runs = (
        _split_runs(piece, timing) if "grib_to_netcdf" in history else _split_starts(piece, timing)
    )
    if piece.array.name in _ACCUMULATED and timing.dims:
        runs = [_increments(run) for run in runs]
    return runs if len(runs) == 1 else [_on_nominal_start(run) for run in runs]


def _daily_rate(piece: Piece, timing: Timing) -> Piece:
    """ERA5's monthly means of accumulations are per day, although their units do not say so."""
    attrs = piece.array.attrs
    monthly_mean = attrs.get("GRIB_stepType") in ("avgad", "avgas") or timing.time.size > 1
    metres = attrs.get("units") in ("m", "m of water equivalent")
    summed = "sum" in str(attrs.get("cell_methods")) or attrs.get("GRIB_stepType") == "accum"
    if piece.array.name in _ACCUMULATED and metres and monthly_mean and not summed:
        return replace(piece, array=piece.array.assign_attrs(units="m/day"))
    return piece


def _split_runs(piece: Piece, timing: Timing) -> list[Piece]:
    """Older downloads put runs started hours apart end to end; those are members."""
    if timing.time.ndim != 1 or "member" in piece.array.dims:
        return [piece]
    firsts = np.flatnonzero(np.diff(timing.time) < np.timedelta64(0, "s")) + 1
    runs = np.split(np.arange(timing.time.size), firsts)
    if not firsts.size or min(map(len, runs)) < 2:
        return [piece]
    if np.ptp(timing.time[[run[0] for run in runs]]) >= 27 * _DAY:
        return [piece]
    pieces = []
    for member, run in enumerate(runs):
        array = piece.array.isel({timing.dims[0]: slice(run[0], run[-1] + 1)})
        own = replace(timing, time=timing.time[run])
        pieces.append(replace(piece, array=array, timing=own).labelled(member=member))
    return pieces


def _split_starts(piece: Piece, timing: Timing) -> list[Piece]:
    """Seasonal runs started in the weeks before a month are members of that month's forecast."""
    if timing.start is None or timing.time.ndim != 2 or np.ptp(timing.time[0]) < 55 * _DAY:
        return [piece]
    nominal = nominal_starts(timing.start[:, 0])
    if np.unique(nominal).size == nominal.size:
        return [piece]
    count = piece.array.sizes.get("member", 1)
    pieces = []
    for position, month in enumerate(nominal):
        first = count * np.count_nonzero(nominal[:position] == month)
        labels = first + np.arange(count) if "member" in piece.array.dims else first
        array = piece.array.isel({timing.dims[0]: position}).assign_coords(member=labels)
        own = replace(
            timing, dims=timing.dims[1:], time=timing.time[position], start=timing.start[position]
        )
        pieces.append(replace(piece, array=array, timing=own))
    return pieces


def _on_nominal_start(run: Piece) -> Piece:
    """Lagged members share their days, whatever hour each was started at."""
    timing = run.timing
    assert timing is not None
    time, start = timing.time, timing.start
    if (np.diff(time[~np.isnat(time)]) >= _DAY).all():
        time = time.astype("datetime64[D]").astype(time.dtype)
    start = None if start is None else month_starts(nominal_starts(start))
    return replace(run, timing=replace(timing, time=time, start=start))


def _increments(piece: Piece) -> Piece:
    """Each step's own amount, stamped at the step's beginning, if the values keep growing."""
    timing = piece.timing
    assert timing is not None
    time = timing.time.reshape(-1, timing.time.shape[-1])
    gaps = np.diff(time)
    if (
        gaps.shape[1] < 2
        or (step := np.median(gaps.astype(np.int64)).astype(gaps.dtype)) <= step * 0
    ):
        return piece
    follows = np.pad(gaps == step, ((0, 0), (1, 0)))
    growth = _probe(piece)
    # ERA5-Land starts again every midnight, where seasonal forecasts never do.
    after_midnight = (time - step) == (time - step).astype("datetime64[D]")
    for continues in (follows, follows & ~after_midnight):
        if _accumulates(growth, continues[0, : len(growth)]):
            break
    else:
        return piece
    previous = np.where(continues, np.arange(time.size).reshape(time.shape) - 1, -1)
    begins = time - step
    if timing.start is not None:
        unknown = ~continues & (begins != timing.start.reshape(time.shape))
    elif continues is follows:
        unknown = ~continues & (growth[0].mean() > 3 * np.diff(growth.mean(1)).max())
    else:
        unknown = ~continues & ~after_midnight
    # A download that skips the first steps begins with a sum over all of them.
    begins = np.where(unknown, np.datetime64("NaT", "s"), begins).reshape(timing.time.shape)
    array = piece.array.assign_attrs(cell_methods="time: sum")
    return replace(
        piece, array=array, timing=replace(timing, time=begins), previous=previous.ravel()
    )


def _probe(piece: Piece) -> np.ndarray:
    """Magnitudes over the first steps of one run, at a few cells; shaped ``(step, cell)``."""
    variable, along = piece.array.variable, piece.temporal_dims[-1]
    index: dict = dict.fromkeys(variable.dims, 0)
    index |= {d: slice(None, None, -(-variable.sizes[d] // _PROBED_CELLS)) for d in piece.place}
    index[along] = slice(_PROBED_STEPS)
    values = variable.isel(index).compute().transpose(along, ...).values
    return np.nan_to_num(np.abs(values.reshape(len(values), -1)))


def _accumulates(growth: np.ndarray, continues: np.ndarray) -> bool:
    changes = np.diff(growth, axis=0)[continues[1:]]
    rises, falls = changes[changes > 0].sum(), -changes[changes < 0].sum()
    return bool(len(changes) >= 2 and falls < 0.1 * rises)
