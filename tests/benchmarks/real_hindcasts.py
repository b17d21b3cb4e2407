"""The real hindcasts, and one way to score any method on them."""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
import xarray as xr
from scipy import signal, special

import xclimprob as xcp
from xclimprob.cube.time.periods import periods_of

THIRDS = np.array([1 / 3, 2 / 3])
# Folder, models, observations, and whether it is rainfall.
GRIDDED = {
    "South Asia": ("southasia_monsoon_members", "C*.nc", "UCSB.PRCP.nc", True),
    "Tanzania": ("tanzania_ond_nmme", "[cf][aol]*_hindcast.nc", "chirps_hindcast.nc", True),
    "India": ("india_ond_nmme", "*_hcst.nc", "observed_rainfall.nc", True),
    "North America": ("t2m_jja_nmme", "C*1982*.nc", "GHCN_JJA_1982_2021.nc", False),
}
# A third of the sets. No variant of the method was tried on them; they were scored once it stood.
SET_ASIDE = (
    *("India monsoon", "Iberia stations", "Niño3.4 DEMETER", "Norway tas", "Norway sfcWind"),
    *("Australia pr", "Australia wet_days", "Global SST, year 1"),
)
# Forward validation scores the years that have this many before them.
FORWARD_START = 15


def open_gridded(data, name, step=1):
    folder, models, obs, rain = GRIDDED[name]
    folder = data / "seasonal" / folder
    obs = xcp.open_cube(folder / obs).isel(lat=slice(None, None, step), lon=slice(None, None, step))
    return Case.of(xcp.open_models(str(folder / models)).load(), obs.load(), rain)


def open_others(data):
    """One more grid, a few stations, and three single series."""
    data = data / "seasonal"
    monsoon = xcp.open_cube(data / "zoo/SEASONAL_CANCM4I_PRCP_HCST_JUN-SEP_None_2021-05.tsv")
    gauges = xcp.open_cube(data / "zoo/IMD-PR-JJAS-1982-2018.nc").rename("rainfall")
    yield "India monsoon", Case.of(monsoon.expand_dims(model=["CanCM4i"]), gauges.load(), True)
    files = ("cfsv2_djf_total.nc", "stations_djf_total.nc")
    iberia = (xcp.open_cube(data / "stations_iberia_djf/derived" / name).load() for name in files)
    yield "Iberia stations", Case.of(*iberia, True)
    table = np.loadtxt(data / "bangladesh_jjas_nmme/NMME_data_BD.csv", delimiter=",")
    table = xr.DataArray(table[:, 1:], {"time": table[:, 0].astype(int)}, ("time", "model"), "rain")
    yield "Bangladesh", Case.of(table[:, 1:], table[:, 0], True)
    folder = data / "nmme_nino34_members"
    nmme = xcp.open_models(folder / "nmme_n34a_GMSTa_199106-202606.nc", variable="ssta")
    nmme = nmme.sel(lead=6).dropna("time", how="all").load()
    index = xcp.open_cube(folder / "obs_n34_GMSTa_185001-202605.nc", variable="n34").load()
    yield "Niño3.4 NMME", Case.of(nmme, index.sel(time=slice("1991", None)), False)
    path = data / "demeter_cnrm_nino34/derived/cnrm_nino34.csv"
    demeter = (xcp.open_cube(path, variable=name) for name in ("models", "obs"))
    yield "Niño3.4 DEMETER", Case.of(*demeter, False)


def open_varied(data):
    """Fifteen cases with several seasons, other quantities, or more observations than hindcasts."""
    data = data / "seasonal"
    models = xcp.open_models(str(data / "bengal_jjas/*_iniMay.tsv")).load()
    obs = xcp.open_cube(data / "bengal_jjas/obs_PRCP_Jun-Sep.tsv").load()
    yield "Bengal", Case.of(models, obs, True)
    for site, folder, lead in (
        ("Norway", "norway_system4", 0),
        ("Australia", "australia_seas5", 1),
    ):
        runs = xr.load_dataset(data / folder / "hindcast_monthly.nc")
        runs = runs.sel(lead=slice(lead, lead + 2)).mean("lead", keep_attrs=True)
        first = runs.indexes["start"].shift(lead, "MS")
        runs = runs.rename(start="time").assign_coords(time=first.values, months=3, lead=lead)
        monthly = xr.load_dataset(data / folder / "obs_monthly.nc")
        seasons = monthly.rolling(time=3).mean().shift(time=-2).assign_coords(months=3)
        for name in runs:
            yield f"{site} {name}", Case.of(runs[name], seasons[name], name == "pr")
    yield "Korea", Case.of(*_korea(data / "korea_seas5"), True)
    table = pd.read_csv(data / "europe_summer/cfsv2_jja_tas.csv", index_col="year")
    table = xr.DataArray(table.values, {"time": table.index.values}, ("time", "member"), "tas")
    yield "Europe", Case.of(table[:, 1:], table[:, 0], False)
    folder = data / "decadal_global_sst"
    files = {
        "CESM": "CESM-DP-LE.SST.global.nc",
        "MPI": "MPIESM_miklip_baseline1-hind-SST-global.nc",
    }
    runs = [xr.load_dataset(folder / name)["SST"] for name in files.values()]
    runs = xr.concat(runs, pd.Index(list(files), name="model"), join="inner").rename(init="time")
    obs = xr.load_dataset(folder / "ERSSTv4.global.mean.nc")["SST"]
    for year in (1, 5):
        ahead = runs.sel(lead=year, drop=True).assign_coords(time=runs["time"].astype(int) + year)
        yield f"Global SST, year {year}", Case.of(ahead, obs, False)


def _korea(folder):
    table = pd.read_csv(folder / "A_1_before_bc.csv", index_col="date").filter(like="sc_")
    coords = {"time": pd.to_datetime(table.index, format="%Y_%m").values, "months": 1, "lead": 0}
    models = xr.DataArray(table.values, coords, ("time", "member"), "pr", {"units": "mm"})
    daily = pd.read_csv(folder / "obsdata_tp.csv", index_col="date", parse_dates=True)["A"]
    totals = daily.resample("MS").sum(min_count=28)
    coords = {"time": totals.index.values, "months": 1}
    return models, xr.DataArray(totals.values, coords, "time", "pr", {"units": "mm"})


@dataclass
class Case:
    """Models and observations, with the cells that are scored: complete, and not too dry."""

    models: xr.DataArray
    obs: xr.DataArray
    rain: bool
    x: xr.DataArray  # ensemble means at the observed places, (model, time, ...)
    y: xr.DataArray  # the observations of the same years
    scored: np.ndarray

    @classmethod
    def of(cls, models, obs, rain):
        paired = models.prob.regress_downscale(obs, method="ols", rainfall=False)
        paired = paired.dropna("time", how="all", subset=["observed"])
        y = paired["observed"].transpose("time", ...)
        x = paired["fit_hindcast"].reset_coords(drop=True).rename(fit_time="time")
        x = x.sel(time=y["time"].values).assign_coords(y.coords)
        x = (x if "model" in x.dims else x.expand_dims("model")).transpose("model", *y.dims)
        scored = np.isfinite(y.values).all(axis=0) & np.isfinite(x.values).any(axis=0).all(axis=0)
        scored &= y.values.max(axis=0) > y.values.min(axis=0)
        if rain:
            lower = np.quantile(y.values, 1 / 3, axis=0, method="hazen")
            scored &= lower > 0.02 * np.nanmedian(y.values)
        return cls(models, obs, rain, x, y, np.asarray(scored))

    def cells(self, array):
        """The scored cells of an array with the observations' dimensions, on the last axis."""
        return array.sel(time=self.y["time"]).transpose(..., *self.y.dims).values[..., self.scored]

    def folds(self, cv):
        """Each scored time, with the times of its own season that it may be trained on."""
        times, seasons = np.arange(self.y.sizes["time"]), periods_of(self.y).time_of_year
        others = np.less if cv == "forward" else np.not_equal
        folds = [(time, others(times, time) & (seasons == seasons[time])) for time in times]
        return [fold for fold in folds if cv != "forward" or fold[1].sum() >= FORWARD_START]

    def edges(self, cv=1):
        """Each fold's Hazen terciles along ``edge``; NaN in years that are not scored."""
        edges = np.full((2, *self.y.shape), np.nan)
        for year, trained in self.folds(cv):
            edges[:, year] = np.quantile(self.y.values[trained], THIRDS, axis=0, method="hazen")
        return xr.DataArray(edges, self.y.coords, ("edge", *self.y.dims))

    def losses(self, below, cv=1):
        """Each year's ranked probability score and that of constant thirds, summed over cells."""
        years = [year for year, _ in self.folds(cv)]
        happened = self.cells(self.y <= self.edges(cv).transpose(..., "edge"))[:, years]
        forecasts = below[:, years], THIRDS[:, None, None]
        return np.array([np.square(p - happened).sum(axis=(0, 2)) for p in forecasts])

    def forecast(self, combination="skill", **options):
        downscaled = self.models.prob.regress_downscale(self.obs, **options)
        return downscaled.prob.mme_combine(combination).sel(time=self.y["time"])

    def below_edges(self, forecast, cv=1):
        """A forecast's probabilities below each edge, shaped (edge, time, cell)."""
        return self.cells(forecast.prob.cdf(self.edges(cv)))

    def cut(self, years, *, whole_record=False):
        """With only a slice of the years, or only the hindcasts cut to it."""
        kept = np.unique(periods_of(self.y).years)[years]
        models, y = (a.isel(time=np.isin(periods_of(a).years, kept)) for a in (self.models, self.y))
        obs = (
            self.obs
            if whole_record
            else y.drop_vars("lead", errors="ignore")
            .rename(self.obs.name)
            .assign_attrs(self.obs.attrs)
        )
        return Case(models, obs, self.rain, self.x.sel(time=y["time"]), y, self.scored)

    def after(self, years):
        """Observed in the first so many years, and scored on the rest."""
        return replace(
            self.cut(slice(years, None)), models=self.models, obs=self.cut(slice(years)).obs
        )

    def high_chances(self, forecast, least):
        """For each time: outer terciles given ``least`` or more, their chances, hits, and all."""
        probs = forecast.prob.tercile_probs()
        events = self.y <= probs["lower_edge"], self.y > probs["upper_edge"]
        chances, happened = self.cells(probs)[[0, 2]], np.stack([self.cells(e) for e in events])
        high = chances >= least
        terms = high, np.where(high, chances, 0), high & happened, np.isfinite(chances)
        return np.sum(terms, axis=(1, 3))

    def coverage(self, forecast, level=0.9):
        bounds = self.cells(forecast.prob.interval(level))
        return np.mean((bounds[0] <= self.cells(self.y)) & (self.cells(self.y) <= bounds[1]))

    def shuffled_skill(self, seed):
        """RPSS against the fitted climatology, with the years shuffled and the trend removed."""
        y = np.where(self.scored, self.y.values, 0)
        y = signal.detrend(np.sqrt(y.clip(0)) if self.rain else y, axis=0)
        obs = self.y.copy(data=np.where(self.scored, y, np.nan).astype(np.float32))
        order = np.random.default_rng(seed).permutation(len(y))
        models = self.x.copy(data=self.x.values[:, order].astype(np.float32))
        forecast = models.prob.regress_downscale(obs, rainfall=False, same_variable=True)
        return forecast.prob.mme_combine().prob.skill(scores="rpss", weights=False)["rpss"].item()

    def baseline(self, cv=1):
        """Least squares for each model, and the mean of their probabilities."""
        xs, y, edges = (self.cells(a).astype(float) for a in (self.x, self.y, self.edges(cv)))
        below = np.full((len(xs), *edges.shape), np.nan)
        for year, trained in self.folds(cv):
            for model, x in enumerate(xs):
                rows = trained & np.isfinite(x).any(axis=1)
                if rows.sum() > 2:
                    n, dx, dy = rows.sum(), x - x[rows].mean(axis=0), y[rows] - y[rows].mean(axis=0)
                    sxx = np.square(dx[rows]).sum(axis=0)
                    slope = (dx[rows] * dy).sum(axis=0) / sxx
                    variance = np.square(dy - slope * dx[rows]).sum(axis=0) / (n - 2)
                    scale = np.sqrt(variance * (1 + 1 / n + dx[year] ** 2 / sxx))
                    t = (edges[:, year] - y[rows].mean(axis=0) - slope * dx[year]) / scale
                    below[model, :, year] = special.stdtr(n - 2, t)
        return xr.DataArray(below).mean("dim_0").values


def rpss(losses):
    return 1 - losses[0].sum() / losses[1].sum()
