"""From labelled records and covariates to the plain series that a network trains on."""

import warnings
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import xarray as xr

from xclimprob.cube.panels import panel_of
from xclimprob.cube.space.places import place_of
from xclimprob.cube.time.timeline import Timeline, on_timeline
from xclimprob.errors import DataWarning, InputError
from xclimprob.neural.sphere import unit_vectors
from xclimprob.neural.windows import Inputs, Series, prepare
from xclimprob.timeseries.covariates import Covariates, align_covariates, stack_covariates

# Training draws on this many values at most, so that its cost does not grow with the grid.
_MOST_VALUES = 1_000_000


@dataclass(frozen=True)
class Source:
    """A record with its covariates, which go on for ``horizon`` steps after it."""

    record: xr.DataArray
    timeline: Timeline
    horizon: int
    covariates: dict[str, xr.DataArray]

    @classmethod
    def of(
        cls, record: xr.DataArray, timeline: Timeline, covariates: Covariates, horizon: int
    ) -> "Source":
        aligned = align_covariates(covariates, record, timeline, horizon)
        span = slice(-timeline.size - horizon, None)
        cut = {name: array.isel(time=span).drop_vars("time") for name, array in aligned.items()}
        return cls(record, timeline, horizon, cut)

    @property
    def season(self) -> int:
        return self.timeline.phase

    def stacked(self, inputs: Inputs) -> xr.DataArray:
        """The network's covariates, along ``covariate`` and ``span``."""
        names = [*inputs.known, *inputs.past_only]
        if lacking := [name for name in names if name not in self.covariates]:
            raise InputError(f"The network was trained with the covariates {lacking}; pass them.")
        sizes = {"time": self.timeline.size + self.horizon}
        return stack_covariates([self.covariates[n] for n in names], sizes).rename(time="span")

    def reaches_end(self, name: str) -> bool:
        return bool(np.isfinite(self.covariates[name].isel(time=-1)).any())

    def known_ahead(self) -> list[str]:
        """The covariates that have values up to the last forecast."""
        known = [name for name in self.covariates if self.reaches_end(name)]
        for name in self.covariates.keys() - known:
            if np.isfinite(self.covariates[name].isel(time=slice(-self.horizon, None))).any():
                warnings.warn(
                    f"The covariate '{name}' ends before the forecast does, so only its past is "
                    "used. Extend it, or shorten the horizon.",
                    DataWarning,
                    stacklevel=4,
                )
        return known

    def positions(self) -> xr.DataArray:
        """Unit vectors along ``label``, or NaN for a record without coordinates."""
        place = place_of(self.record)
        if place.lat is None or place.lon is None:
            return xr.DataArray(np.full(3, np.nan), dims="label")
        lat, lon = xr.broadcast(place.lat, place.lon)
        vectors = unit_vectors(lat.values.astype(float), lon.values.astype(float))
        return xr.DataArray(vectors, dims=(*lat.dims, "label"))

    def labels(self, frame: np.ndarray, auxiliary: bool = False) -> xr.DataArray:
        """Positions less ``frame[:3]`` and over ``frame[3]``, then the auxiliary flag."""
        scaled = (self.positions() - xr.DataArray(frame[:3], dims="label")) / frame[3]
        return scaled.fillna(0).clip(-3, 3).pad(label=(0, 1), constant_values=float(auxiliary))

    def sampled(self, seed: int) -> "Source":
        """The series that hold data, or a random share of them, in memory along ``series``."""
        dims = sorted((dim for dim in self.record.dims if dim != "time"), key=str)
        if not dims:
            return self
        held = xr.ufuncs.isfinite(self.record).any("time").transpose(*dims).values
        cells = np.argwhere(held)
        most = max(_MOST_VALUES // self.timeline.size, 1)
        cells = cells[np.sort(np.random.default_rng(seed).permutation(len(cells))[:most])]
        picks = {dim: xr.Variable("series", at) for dim, at in zip(dims, cells.T, strict=True)}
        covariates = {
            name: array.isel(picks, missing_dims="ignore").reset_coords(drop=True)
            for name, array in self.covariates.items()
        }
        return replace(self, record=self.record.isel(picks), covariates=covariates)

    def series(self, inputs: Inputs, frame: np.ndarray, auxiliary: bool = False) -> Series:
        """Of a sampled source."""
        count = self.record.sizes.get("series", 1)

        def rows(array: xr.DataArray, *dims: str) -> np.ndarray:
            sizes = {"series": count} | {dim: array.sizes[dim] for dim in dims}
            return array.variable.set_dims(sizes).values.astype(float)

        covariates = rows(self.stacked(inputs), "span", "covariate")
        labels = rows(self.labels(frame, auxiliary), "label")
        return prepare(rows(self.record, "time"), covariates, labels, self.season, inputs)[0]


def frame_of(source: Source) -> np.ndarray:
    """The centre of a source's places, and their spread about it."""
    points = source.positions().values.reshape(-1, 3)
    points = points[np.isfinite(points).all(axis=1)]
    if not points.size:
        return np.array([0, 0, 0, np.inf])
    return np.append(points.mean(axis=0), np.maximum(np.linalg.norm(points.std(axis=0)), 0.02))


def auxiliary_sources(
    auxiliary: xr.DataArray | xr.Dataset | Sequence[xr.DataArray] | None,
    main: Source,
    covariates: Covariates,
) -> list[Source]:
    """Each auxiliary record, cut off where the main one ends."""
    records = [auxiliary] if isinstance(auxiliary, xr.DataArray | xr.Dataset) else auxiliary or []
    sources, step = [], main.timeline.step
    for panel in map(panel_of, records):
        size = main.timeline.steps_after(panel.timeline) + main.timeline.size
        if panel.timeline.step != step or size < 2:
            raise InputError(
                f"Auxiliary series must have a value every {step} month(s), as the record does, "
                "and start before it ends."
            )
        timeline = replace(panel.timeline, size=size)
        sources.append(
            Source.of(on_timeline(panel.record, timeline), timeline, covariates, main.horizon)
        )
    return sources
