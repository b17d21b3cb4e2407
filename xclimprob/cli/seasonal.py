"""``xclimprob seasonal``: from model and observation files to a forecast, maps and a report."""

import sys
from functools import partial
from pathlib import Path
from typing import Annotated, Any

import xarray as xr
from typer import Option

import xclimprob as xcp
from xclimprob.cli import arguments
from xclimprob.cli.advice import settled_by
from xclimprob.cli.inputs import Baseline, ObsOptions, loaded, open_observations
from xclimprob.cli.outputs import Names, write_outputs
from xclimprob.errors import InputError


def seasonal(
    out: Annotated[Path, Option(help="A folder, or the forecast file's name (.nc or .zarr).")],
    obs: Annotated[list[str] | None, Option(metavar="FILES", help="The observed record.")] = None,
    models: Annotated[
        list[str] | None,
        Option(metavar="FILES", help="Paths or globs; or NAME=hindcast.nc,forecast.nc."),
    ] = None,
    predictor: Annotated[
        list[str] | None,
        Option(metavar="[MONTHS=]FILE", help="Beside or instead of --models, as in Apr=nino34.nc."),
    ] = None,
    save_fit: Annotated[
        Path | None, Option(help="Also save the fit (.nc), for later runs with --fit.")
    ] = None,
    fit: Annotated[
        Path | None, Option(help="A saved fit, in place of --obs and the hindcasts.")
    ] = None,
    season: Annotated[str | None, Option(help="The target, such as JJA or Oct-Dec.")] = None,
    year: Annotated[
        str | None,
        Option(help="first or last: the month whose year labels a season that spans New Year."),
    ] = None,
    baseline: Baseline = None,
    districts: Annotated[
        Path | None, Option(help="Polygons (GeoJSON, shapefile) to forecast the means of.")
    ] = None,
    district_names: Annotated[
        str | None, Option(metavar="FIELD", help="The polygons' field of names.")
    ] = None,
    stations: Annotated[Path | None, Option(help="A table of the stations' positions.")] = None,
    method: Annotated[
        str | None, Option(help="shrinkage (the default), ols, pcr, cca, logistic or emos.")
    ] = None,
    combine: Annotated[str, Option(help="skill, mean, tpf, pmme, ...")] = "skill",
    weights: Annotated[
        list[str] | None,
        Option(metavar="NAME=WEIGHT", help="Every model's weight in --combine, as in A=2,B=1."),
    ] = None,
    cv: Annotated[
        str | None, Option(help="An odd number of years to leave out, or forward. [default: 1]")
    ] = None,
    neighbourhood: Annotated[
        float | None, Option(metavar="DEGREES", help="The reach of borrowing; 0 turns it off.")
    ] = None,
    modes: Annotated[
        str | None, Option(metavar="N", help="For pcr, a number; for cca, one or three, as 5,4,3.")
    ] = None,
    spread: Annotated[
        str | None, Option(help="student (the default), or apcc with --method ols.")
    ] = None,
    rainfall: Annotated[
        bool | None, Option(help="Whether this is rainfall. [default: from the metadata]")
    ] = None,
    model_option: Annotated[
        list[str] | None, Option(metavar="NAME=VALUE", help="How to read --models.")
    ] = None,
    predictor_option: Annotated[
        list[str] | None, Option(metavar="NAME=VALUE", help="How to read --predictor.")
    ] = None,
    obs_option: ObsOptions = None,
    format: Annotated[
        list[str] | None, Option(help="Further formats for the terciles: csv, cpt or zarr.")
    ] = None,
    maps: Annotated[bool, Option(help="Draw the tercile and skill maps.")] = True,
    report: Annotated[bool, Option(help="Write the HTML report.")] = True,
) -> None:
    """Calibrate and combine models, and write the forecast, maps and a report."""
    from xclimprob.io.save.atomic import note_input
    from xclimprob.io.save.progress import progress_bar

    if not (models or predictor):
        raise InputError("Give --models, or --predictor for a forecast from observations alone.")
    if weights and not models:
        raise InputError("--weights are for combining --models.")
    settings: dict[str, Any] = {
        "method": method and method.lower(),
        "cv": cv and (int(cv) if cv.isdecimal() else cv.lower()),
        "neighbourhood": neighbourhood,
        "modes": arguments.mode_counts(modes) if modes else None,
        "spread": spread and spread.lower(),
        "rainfall": rainfall,
    }
    settings = {name: value for name, value in settings.items() if value is not None}
    record = {"obs": obs, "obs-option": obs_option, "districts": districts, "stations": stations}
    if fit and (fixed := [*filter(record.get, record), *settings, *["save-fit"] * bool(save_fit)]):
        raise InputError(f"--{fixed[0]} belongs to making a fit. Leave it out with --fit.")
    if not (obs or fit):
        raise InputError("Give the observations with --obs, or a saved fit with --fit.")
    if save_fit and save_fit.suffix.lower() != ".nc":
        raise InputError(f"--save-fit {save_fit} should end in .nc.")
    years = arguments.period(baseline) if baseline else None
    shares = arguments.model_weights(weights) if weights else None
    paths = arguments.model_paths(models) if models else None
    reading = arguments.reader_options(model_option)
    names = Names(out, format, maps=maps, report=report, hindcasts=not fit)

    def predictors(targets: xr.DataArray | None, observed: xr.DataArray) -> list[xr.DataArray]:
        return [_predictor(entry, predictor_option, targets, observed) for entry in predictor or []]

    def combined(each: xr.Dataset) -> tuple[xr.Dataset, xr.Dataset | None]:
        each = each.squeeze("lead") if each.sizes.get("lead") == 1 else each
        if "model" not in each.dims:
            return each, None
        return each.prob.mme_combine(combine.lower(), weights=shares), each

    with names.publishing(save_fit) as outputs:
        if fit:
            note_input(fit)
            kept = xcp.Downscaler.load(fit)
            _check_weights(shares, kept.models)
            outputs.check(*names.chosen(kept.observed))
            runs = _real_time(kept, paths, reading, predictors(None, kept.observed), season, year)
            write_outputs(*combined(runs), names, outputs, baseline=years)
            return
        # In a log, a mistake should leave one line and no bar.
        with progress_bar("Calibrating", 3, sys.stderr.isatty()) as bar:
            with settled_by("--model-option"):
                hindcasts = xcp.open_models(paths, **reading) if paths else None
            _check_weights(shares, [] if hindcasts is None else hindcasts["model"].values.tolist())
            observed = open_observations(obs or [], obs_option, stations=stations)
            if not districts:
                outputs.check(*names.chosen(observed))
            hindcasts, observed = loaded(hindcasts, _as_declared(observed, rainfall))
            if season:
                hindcasts, observed = _in_season(hindcasts, observed, season, year)
            if districts:
                # The models are then averaged over the same outlines, before the fit.
                observed = observed.prob.area_mean(districts, name=district_names)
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
        if save_fit:
            kept = xcp.Downscaler.fit(first, observed, predictors=others, **settings)
            outputs.write(save_fit, kept.save)


def _real_time(
    fit: "xcp.Downscaler",
    models: Any,
    reading: dict[str, Any],
    predictors: list[xr.DataArray],
    season: str | None,
    year: str | None,
) -> xr.Dataset:
    """Each model's forecast from a saved fit, which knows its season."""
    from xclimprob.cube.time.periods import periods_of

    fitted = periods_of(fit.observed)
    if season and not fitted.by_year and fitted.next_season(season).label != fitted.label:
        raise InputError(f"The fit is for {fitted.label or 'other seasons'}, not {season}.")
    with settled_by("--model-option"):
        if models is None:
            models, *predictors = predictors
        elif season and periods_of(cube := xcp.open_models(models, **reading)).by_year:
            models, reading = cube.prob.season(season, year=year), {}
        return fit.forecast(models, combine=None, predictors=predictors, **reading)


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


def _in_season(
    hindcasts: xr.DataArray | None, observed: xr.DataArray, season: str, year: str | None
) -> tuple[xr.DataArray | None, xr.DataArray]:
    from xclimprob.cube.time.matching import in_observed_season
    from xclimprob.cube.time.periods import months_of

    observed = _season_of(observed, season, year, f"--obs with --season {season}", "--obs-option")
    if hindcasts is None:
        return None, observed
    if (months_of(hindcasts) or 1) > 1:
        # Models that average a longer or shorter window serve, as they do without --season.
        hindcasts = in_observed_season(hindcasts, observed)
    given = f"--models with --season {season}"
    return _season_of(hindcasts, season, year, given, "--model-option"), observed


def _season_of(
    cube: xr.DataArray, season: str, year: str | None, given: str, reader: str
) -> xr.DataArray:
    with settled_by(reader):
        try:
            return cube.prob.season(season, year=year)
        except InputError as error:
            raise InputError(f"{given}: {error}") from error


def _predictor(
    entry: str, options: list[str] | None, hindcasts: xr.DataArray | None, observed: xr.DataArray
) -> xr.DataArray:
    """A model's forecasts of the same targets, or the named months of a record before each."""
    from xclimprob.cube.time.matching import in_observed_season
    from xclimprob.cube.time.periods import periods_of, season_label

    months, paths = arguments.named_paths(entry)
    keywords = arguments.reader_options(options, xcp.open_cube)
    with settled_by("--predictor-option"):
        (cube,) = loaded(xcp.open_cube(paths, **keywords))
    if not months:
        if "lead" not in cube.coords and "time" in cube.coords and not periods_of(cube).by_year:
            # Its values for the target itself would not be known in time.
            raise InputError(
                f"--predictor {entry} has no start or lead, so it looks observed. Name the "
                f"earlier months to use, as in --predictor Apr={entry}."
            )
        return in_observed_season(cube, observed)
    targets = observed if hindcasts is None else in_observed_season(hindcasts, observed)
    if not (target := season_label(targets) if targets.sizes["time"] > 1 else ""):
        raise InputError(f"--predictor {entry} needs one target season. Give it with --season.")
    own = _season_of(cube, months, None, f"--predictor {entry}", "--predictor-option")
    return own.prob.as_predictor(target)
