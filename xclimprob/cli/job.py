"""What ``seasonal`` and ``subseasonal`` share: options, and the way from files to outputs."""

import sys
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Annotated, Any

import xarray as xr
from typer import Option

import xclimprob as xcp
from xclimprob.cli import arguments
from xclimprob.cli.advice import settled_by
from xclimprob.cli.inputs import Baseline, ObsOptions, open_observations
from xclimprob.cli.outputs import Names, write_outputs
from xclimprob.errors import InputError

Cube = xr.DataArray


@dataclass(frozen=True)
class Job:
    """Each field is an option of both commands."""

    out: Annotated[Path, Option(help="A folder, or the forecast file's name (.nc or .zarr).")]
    obs: Annotated[list[str] | None, Option(metavar="FILES", help="The observed record.")] = None
    models: Annotated[
        list[str] | None,
        Option(metavar="FILES", help="Paths or globs; or NAME=hindcast.nc,forecast.nc."),
    ] = None
    save_fit: Annotated[
        Path | None, Option(help="Also save the fit (.nc), for later runs with --fit.")
    ] = None
    fit: Annotated[
        Path | None, Option(help="A saved fit, in place of --obs and the hindcasts.")
    ] = None
    baseline: Baseline = None
    districts: Annotated[
        Path | None, Option(help="Polygons (GeoJSON, shapefile) to forecast the means of.")
    ] = None
    district_names: Annotated[
        str | None, Option(metavar="FIELD", help="The polygons' field of names.")
    ] = None
    stations: Annotated[Path | None, Option(help="A table of the stations' positions.")] = None
    method: Annotated[
        str | None,
        Option(help="shrinkage (the default), ols, logistic or emos; for seasons, pcr or cca."),
    ] = None
    combine: Annotated[str, Option(help="skill, mean, tpf, pmme, ...")] = "skill"
    weights: Annotated[
        list[str] | None,
        Option(metavar="NAME=WEIGHT", help="Every model's weight in --combine, as in A=2,B=1."),
    ] = None
    cv: Annotated[
        str | None, Option(help="An odd number of years to leave out, or forward. [default: 1]")
    ] = None
    rainfall: Annotated[
        bool | None, Option(help="Whether this is rainfall. [default: from the metadata]")
    ] = None
    model_option: Annotated[
        list[str] | None, Option(metavar="NAME=VALUE", help="How to read --models.")
    ] = None
    obs_option: ObsOptions = None
    format: Annotated[
        list[str] | None, Option(help="Further formats for the terciles: csv, cpt or zarr.")
    ] = None
    maps: Annotated[bool, Option(help="Draw the tercile and skill maps.")] = True
    report: Annotated[bool, Option(help="Write the HTML report.")] = True


def run(
    job: Job,
    *,
    targets: Callable[[Cube | None, Cube], tuple[Cube | None, Cube]],
    real_time: Callable[["xcp.Downscaler", Any, dict[str, Any]], xr.Dataset],
    predictors: Callable[[Cube | None, Cube], list[Cube]] = lambda hindcasts, observed: [],
    **more: Any,
) -> None:
    """Fit or load, combine, and write.

    ``targets`` brings the opened models and observations to what is forecast. ``real_time`` gives
    each model's forecast from a saved fit, the models' paths and how to read them.
    """
    from xclimprob.io.save.atomic import note_input
    from xclimprob.io.save.progress import progress_bar

    settings = _settings(job, more)
    years = arguments.period(job.baseline) if job.baseline else None
    shares = arguments.model_weights(job.weights) if job.weights else None
    paths = arguments.model_paths(job.models) if job.models else None
    reading = arguments.reader_options(job.model_option)
    names = Names(job.out, job.format, maps=job.maps, report=job.report, hindcasts=not job.fit)

    def combined(each: xr.Dataset) -> tuple[xr.Dataset, xr.Dataset | None]:
        each = each.squeeze("lead") if each.sizes.get("lead") == 1 else each
        if "model" not in each.dims:
            return each, None
        return each.prob.mme_combine(job.combine.lower(), weights=shares), each

    with names.publishing(job.save_fit) as outputs:
        if job.fit:
            note_input(job.fit)
            kept = xcp.Downscaler.load(job.fit)
            _check_weights(shares, kept.models)
            outputs.check(*names.chosen(kept.observed))
            runs = real_time(kept, paths, reading)
            write_outputs(*combined(runs), names, outputs, baseline=years)
            return
        # In a log, a mistake should leave one line and no bar.
        with progress_bar("Calibrating", 3, sys.stderr.isatty()) as bar:
            with settled_by("--model-option"):
                hindcasts = xcp.open_models(paths, **reading) if paths else None
            _check_weights(shares, [] if hindcasts is None else hindcasts["model"].values.tolist())
            observed = open_observations(job.obs or [], job.obs_option, stations=job.stations)
            if not job.districts:
                outputs.check(*names.chosen(observed))
            hindcasts, observed = targets(hindcasts, _as_declared(observed, job.rainfall))
            if job.districts:
                # The models are then averaged over the same outlines, before the fit.
                observed = observed.prob.area_mean(job.districts, name=job.district_names)
                outputs.check(*names.chosen(observed))
            others = predictors(hindcasts, observed)
            first, *others = others if hindcasts is None else [hindcasts, *others]
            bar.update()
            each = first.prob.regress_downscale(observed, predictors=others, **settings)
            bar.update()
            forecasts = combined(each)
            bar.update()
        absent = partial(_absent, first, observed)
        write_outputs(*forecasts, names, outputs, absent=absent, baseline=years)
        if job.save_fit:
            kept = xcp.Downscaler.fit(first, observed, predictors=others, **settings)
            outputs.write(job.save_fit, kept.save)


def _settings(job: Job, more: dict[str, Any]) -> dict[str, Any]:
    """The arguments of ``regress_downscale``, once the options are known to go together."""
    if job.weights and not job.models:
        raise InputError("--weights are for combining --models.")
    settings: dict[str, Any] = {
        "method": job.method and job.method.lower(),
        "cv": job.cv and (int(job.cv) if job.cv.isdecimal() else job.cv.lower()),
        **more,
        "rainfall": job.rainfall,
    }
    settings = {name: value for name, value in settings.items() if value is not None}
    given = [name for name in ("obs", "obs_option", "districts", "stations") if getattr(job, name)]
    if job.fit and (fixed := [*given, *settings, *["save_fit"] * bool(job.save_fit)]):
        option = fixed[0].replace("_", "-")
        raise InputError(f"--{option} belongs to making a fit. Leave it out with --fit.")
    if not (job.obs or job.fit):
        raise InputError("Give the observations with --obs, or a saved fit with --fit.")
    if job.save_fit and job.save_fit.suffix.lower() != ".nc":
        raise InputError(f"--save-fit {job.save_fit} should end in .nc.")
    return settings


def _absent(hindcasts: xr.DataArray, observed: xr.DataArray, forecast: xr.Dataset) -> list[str]:
    """The models without values for the latest forecast, from a reading of that one time."""
    from xclimprob.cube.time.matching import in_observed_season
    from xclimprob.plot.cautions import absent_models
    from xclimprob.plot.labels import latest

    if hindcasts.sizes.get("model", 0) < 2:
        return []
    return absent_models(in_observed_season(hindcasts, observed), latest(forecast))


def _check_weights(weights: dict[str, float] | None, models: list[Any]) -> None:
    if weights and set(weights) != set(models):
        raise InputError(f"--weights must name just these models: {', '.join(map(str, models))}.")


def _as_declared(observed: xr.DataArray, rainfall: bool | None) -> xr.DataArray:
    """Named as rainfall, so that months are summed and the maps have rain's colours."""
    from xclimprob.cube.quantities import quantity_of

    if rainfall and not quantity_of(observed).is_rainfall:
        return observed.rename("rainfall").assign_attrs(long_name="rainfall")
    return observed
