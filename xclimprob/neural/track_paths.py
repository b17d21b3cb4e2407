"""The law of a track model's errors, learnt from held-out storms, and paths drawn from it."""

from dataclasses import dataclass

import numpy as np
import xarray as xr

from xclimprob.errors import InputError
from xclimprob.neural.sphere import displaced
from xclimprob.neural.track_cases import LEAD_HOURS
from xclimprob.neural.track_scores import checked_forecast

# Quantiles are tabulated against the radius of a standard normal in the plane, up to 99.9 %.
_NORMAL_RADII = np.linspace(0, 3.75, 76)
_FEWEST_STORMS = 10


@dataclass(frozen=True)
class ErrorLaw:
    """Track error in units of the forecast's ``spread_km``.

    ``radii`` (lead, level) are its quantiles, NaN at a lead that too few storms lived to see.
    ``correlation`` (lead, lead) ties the leads together into paths.
    """

    radii: np.ndarray
    correlation: np.ndarray

    @classmethod
    def fit(cls, errors: np.ndarray, storms: np.ndarray) -> "ErrorLaw":
        """From scaled (case, lead, 2) errors, NaN where unverified, and each case's storm."""
        length = np.hypot(errors[..., 0], errors[..., 1])
        radii = np.full((length.shape[1], _NORMAL_RADII.size), np.nan)
        normal = np.zeros_like(errors)
        for lead, known in enumerate(np.isfinite(length).T):
            if np.unique(storms[known]).size >= _FEWEST_STORMS:
                lengths = length[known, lead]
                levels = -np.expm1(-(_NORMAL_RADII**2) / 2)
                radii[lead] = np.quantile(lengths, levels, method="weibull")
                stretch = np.interp(lengths, radii[lead], _NORMAL_RADII) / (lengths + 1e-12)
                normal[known, lead] = errors[known, lead] * stretch[:, None]
        return cls(radii, _correlation(normal))

    def at_normal_radius(self, radius: np.ndarray, lead: int) -> np.ndarray:
        beyond = np.maximum(radius / _NORMAL_RADII[-1], 1)
        return np.interp(radius, _NORMAL_RADII, self.radii[lead]) * beyond

    def circles(self, nominal: np.ndarray) -> np.ndarray:
        """The (lead, nominal) radii that hold these fractions of the errors."""
        radius = np.sqrt(-2 * np.log1p(-nominal))
        return np.array([self.at_normal_radius(radius, lead) for lead in range(len(self.radii))])

    def draw(self, count: int, leads: np.ndarray, seed: int) -> np.ndarray:
        """(count, lead, 2) errors: correlated normals, stretched to each lead's own law."""
        noise = np.random.default_rng(seed).standard_normal((count, len(self.radii), 2))
        normal = (np.linalg.cholesky(self.correlation) @ noise)[:, leads]
        radius = np.hypot(normal[..., 0], normal[..., 1])
        lengths = [self.at_normal_radius(radius[:, at], lead) for at, lead in enumerate(leads)]
        return normal * (np.transpose(lengths) / radius)[..., None]


def _correlation(normal: np.ndarray) -> np.ndarray:
    """Each pair of leads uses the cases that reach both; the result is made positive definite."""
    rows = normal.transpose(1, 0, 2).reshape(normal.shape[1], -1)
    squares = rows**2 @ (rows != 0).T + 1e-12
    values, vectors = np.linalg.eigh(rows @ rows.T / np.sqrt(squares * squares.T))
    matrix = vectors * np.maximum(values, 1e-4) @ vectors.T
    return matrix / np.sqrt(np.outer(matrix.diagonal(), matrix.diagonal()))


def single_issue(forecast: xr.Dataset, *names: str) -> xr.Dataset:
    """The forecast of one storm from one time, along the leads that it has values for."""
    forecast = checked_forecast(forecast, "start_lat", "start_lon", *names)
    forecast = forecast.squeeze([d for d in ("storm", "step") if forecast.sizes.get(d) == 1])
    if forecast["lat"].dims != ("lead_hours",):
        raise InputError(
            "Select one storm and one issue time first, keeping lead_hours: "
            'forecast.sel(storm="AL122005", step=12), or model.forecast(storm, issued="latest").'
        )
    forecast = forecast.compute().dropna("lead_hours", subset=["lat"]).sortby("lead_hours")
    if not forecast.sizes["lead_hours"]:
        raise InputError("No forecast was issued at this step. It needs a fix, and one before it.")
    return forecast


def sample_paths(law: ErrorLaw, forecast: xr.Dataset, count: int, seed: int) -> xr.Dataset:
    forecast = single_issue(forecast, "spread_km")
    hours = forecast["lead_hours"].values
    errors = law.draw(count, np.searchsorted(LEAD_HOURS, hours), seed)
    east, north = np.moveaxis(errors * forecast["spread_km"].values[:, None], -1, 0)
    positions = displaced(forecast["lat"].values, forecast["lon"].values, east, north)
    paths = xr.Dataset(coords={"lead_hours": [0, *hours]})
    for name, values in zip(("lat", "lon"), positions, strict=True):
        start = np.full((count, 1), forecast[f"start_{name}"].item())
        paths[name] = (("member", "lead_hours"), np.hstack([start, values]), forecast[name].attrs)
    return paths
