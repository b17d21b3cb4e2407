"""Validation schemes: which observed years each forecast may be fitted on."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from numbers import Integral
from typing import Any

import numpy as np
import xarray as xr

from xclimprob.cube.time.periods import Periods, periods_of
from xclimprob.engine.apply import In, Out, apply_kernel
from xclimprob.errors import InputError
from xclimprob.kernels.folds import Plan

FORWARD = "forward"


def validation_name(cv: int | str) -> str:
    """Check ``cv`` and spell it as a forecast's ``validation`` attribute does."""
    if cv == FORWARD or (isinstance(cv, Integral) and cv > 0 and cv % 2 == 1 and cv is not True):
        return str(cv)
    raise InputError(
        f"cv={cv!r} is not a validation scheme. Give the odd number of years to leave out "
        'around each target, such as 1 or 5, or "forward" to train on earlier years only.'
    )


@dataclass(frozen=True)
class Folds:
    """The folds of a forecast of months, seasons or years."""

    times: Periods
    training_times: Periods
    validation: str
    lead: xr.DataArray  # whole months, scalar or along ``lead``
    hindcast_times: Periods | None = None  # if given, only these years train
    baseline: tuple[int, int] | None = None  # likewise

    def __post_init__(self) -> None:
        self.times.require_seasons("a fit")

    def paired_with(self, hindcast_time: xr.DataArray) -> "Folds":
        return replace(self, hindcast_times=Periods(hindcast_time.values))

    @property
    def mask(self) -> np.ndarray:
        """Which training times each time may use at every lead, shaped (time, training_time)."""
        mask = np.zeros((len(self.times), len(self.training_times)), bool)
        *_, (_, plans) = self.by_lead()
        for plan in plans:
            mask[np.ix_(plan.times, plan.rows)] = plan.mask
        return mask

    def by_lead(self) -> Iterator[tuple[np.ndarray | None, tuple[Plan, ...]]]:
        """Positions along ``lead`` (None for all), each with one plan per calendar month."""
        if self.validation != FORWARD:
            yield None, self._plans(0)
            return
        # The latest target that has ended by the forecast's start is this many years back.
        gaps = np.maximum(-(-(np.atleast_1d(self.lead) + (self.times.months or 1)) // 12), 1)
        for gap in np.unique(gaps):
            yield None if (gaps == gap).all() else np.flatnonzero(gaps == gap), self._plans(gap)

    def apply(
        self,
        kernel: Callable[..., None],
        inputs: Sequence[In],
        outputs: Sequence[Out],
        *arguments: Any,
        **options: Any,
    ) -> list[xr.DataArray]:
        """``apply_kernel``, with the plans as the kernel's first plain argument."""
        parts = []
        for leads, plans in self.by_lead():
            if leads is None:
                return apply_kernel(kernel, inputs, outputs, plans, *arguments, **options)
            chosen = [
                replace(i, array=i.array.isel(lead=leads, missing_dims="ignore")) for i in inputs
            ]
            results = apply_kernel(kernel, chosen, outputs, plans, *arguments, **options)
            lead = self.lead.values[leads]
            parts.append([r if "lead" in r.dims else r.expand_dims(lead=lead) for r in results])
        return [
            xr.concat(pieces, "lead", coords="minimal", compat="override", join="exact").sel(
                lead=self.lead.values
            )
            for pieces in zip(*parts, strict=True)
        ]

    def _plans(self, gap: int) -> tuple[Plan, ...]:
        record = self.training_times
        in_hindcasts = record.positions_in(self.hindcast_times or record)
        usable = record.in_years(self.baseline) & (in_hindcasts >= 0)
        seasons, observed = self.times.time_of_year, self.times.positions_in(record)
        plans = []
        for season in np.unique(seasons):
            times = np.flatnonzero(seasons == season)
            rows = np.flatnonzero(usable & (record.time_of_year == season))
            rows = rows[np.argsort(record.years[rows])]
            targets, trained, own = self.times.years[times], record.years[rows], observed[times]
            if self.validation == FORWARD:
                before = np.searchsorted(trained, targets - gap, "right")
                own, after = np.full_like(own, -1), np.full_like(own, len(rows))
            else:
                reach = int(self.validation) // 2 + self.times.width - 1
                before = np.searchsorted(trained, targets - reach)
                after = np.where(
                    own < 0, before, np.searchsorted(trained, targets + reach, "right")
                )
                if self.times.width > 1:
                    # A target that is not observed whole still shares years with those that are.
                    after = np.searchsorted(trained, targets + reach, "right")
                    own = np.full_like(own, -1)
            plans.append(Plan(rows, in_hindcasts[rows], times, own, before, after))
        return tuple(plans)


def folds_of(forecast: xr.Dataset, baseline: tuple[int, int] | None = None) -> Folds:
    """The folds that a forecast records, for the times that it now holds."""
    validation = str(forecast.attrs.get("validation", ""))
    if "training_time" not in forecast.coords or not (
        validation == FORWARD or validation.isdigit()
    ):
        raise InputError(
            "This needs the training years that regress_downscale stores along training_time, "
            "and this forecast has none."
        )
    if "time" not in forecast.coords:
        raise InputError("The forecast has lost its time coordinate; select without drop=True.")
    return Folds(
        times=periods_of(forecast),
        training_times=periods_of(forecast, "training_time"),
        validation=validation,
        lead=forecast.coords.get("lead", xr.DataArray(0)),
        baseline=baseline,
    )


def along_time(function: Callable[[xr.Dataset], xr.Dataset], forecast: xr.Dataset) -> xr.Dataset:
    """Call a function that refits a forecast, also after its times were selected or joined."""
    folds_of(forecast)
    records = {
        name: array
        for name, array in forecast.data_vars.items()
        if "training_time" in array.dims or "hindcast_time" in array.dims
    }
    if "time" in forecast.dims:
        # xr.concat repeats the training data for every time.
        repeated = {name: a.max("time") for name, a in records.items() if "time" in a.dims}
        return function(forecast.assign(repeated) if repeated else forecast)
    timed = forecast.drop_vars(records).expand_dims("time")
    return function(timed.assign({n: a.drop_vars("time") for n, a in records.items()})).isel(time=0)
