"""``xclimprob seasonal``: from model and observation files to a forecast, maps and a report."""

import sys
from functools import partial
from pathlib import Path
from typing import Annotated

import xarray as xr
from typer import Option

import xclimprob as xcp
from xclimprob.cli import arguments
from xclimprob.cli.advice import settled_by
from xclimprob.cli.inputs import Baseline, ObsOptions, loaded, open_observations
from xclimprob.cli.outputs import Names, write_outputs
from xclimprob.errors import InputError


def seasonal(
    obs: Annotated[list[str], Option(metavar="FILES", help="The observed record.")],
    out: Annotated[Path, Option(help="A folder, or the forecast file's name (.nc or .zarr).")],
    models: Annotated[
        list[str] | None,
        Option(metavar="FILES", help="Paths or globs; or NAME=hindcast.nc,forecast.nc."),
    ] = None,
    predictor: Annotated[
        list[str] | None,
        Option(metavar="[MONTHS=]FILE", help="Beside or instead of --models, as in Apr=nino34.nc."),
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
        str, Option(help="shrinkage, ols, pcr, cca, logistic or emos.")
    ] = "shrinkage",
    combine: Annotated[str, Option(help="skill, mean, tpf, pmme, ...")] = "skill",
    weights: Annotated[
        list[str] | None,
        Option(metavar="NAME=WEIGHT", help="Every model's weight in --combine, as in A=2,B=1."),
    ] = None,
    cv: Annotated[str, Option(help="An odd number of years to leave out, or forward.")] = "1",
    neighbourhood: Annotated[
        float | None, Option(metavar="DEGREES", help="The reach of borrowing; 0 turns it off.")
    ] = None,
    modes: Annotated[
        str | None, Option(metavar="N", help="For pcr, a number; for cca, one or three, as 5,4,3.")
    ] = None,
    spread: Annotated[str, Option(help="student, or apcc with --method ols.")] = "student",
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
    from xclimprob.io.save.progress import progress_bar

    if not (models or predictor):
        raise InputError("Give --models, or --predictor for a forecast from observations alone.")
    if weights and not models:
        raise InputError("--weights are for combining --models.")
    years = arguments.period(baseline) if baseline else None
    counts = arguments.mode_counts(modes) if modes else None
    shares = arguments.model_weights(weights) if weights else None
    names = Names(out, format)
    with names.publishing() as outputs:
        # In a log, a mistake should leave one line and no bar.
        with progress_bar("Calibrating", 3, sys.stderr.isatty()) as bar:
            hindcasts = _open_models(models, model_option, shares) if models else None
            observed = _as_declared(open_observations(obs, obs_option, stations=stations), rainfall)
            if not districts:
                outputs.check(*names.chosen(observed, maps=maps, report=report))
            hindcasts, observed = loaded(hindcasts, observed)
            if season:
                hindcasts, observed = _in_season(hindcasts, observed, season, year)
            if districts:
                # The models are then averaged over the same outlines, before the fit.
                observed = observed.prob.area_mean(districts, name=district_names)
                outputs.check(*names.chosen(observed, maps=maps, report=report))
            others = [_predictor(p, predictor_option, hindcasts, observed) for p in predictor or []]
            first, *others = others if hindcasts is None else [hindcasts, *others]
            bar.update()
            each = first.prob.regress_downscale(
                observed,
                method=method.lower(),
                cv=int(cv) if cv.isdecimal() else cv.lower(),
                predictors=others,
                neighbourhood=neighbourhood,
                modes=counts,
                spread=spread.lower(),
                rainfall=rainfall,
            )
            each = each.squeeze("lead") if each.sizes.get("lead") == 1 else each
            bar.update()
            several = "model" in each.dims
            forecast = each.prob.mme_combine(combine.lower(), weights=shares) if several else each
            bar.update()
        write_outputs(
            forecast,
            names,
            outputs,
            models=each if several else None,
            absent=partial(_absent, first, observed),
            baseline=years,
            maps=maps,
            report=report,
        )


def _absent(hindcasts: xr.DataArray, observed: xr.DataArray, forecast: xr.Dataset) -> list[str]:
    """The models without values for the latest forecast, from a reading of that one time."""
    from xclimprob.cube.time.matching import in_observed_season
    from xclimprob.plot.cautions import absent_models
    from xclimprob.plot.labels import latest

    if hindcasts.sizes.get("model", 0) < 2:
        return []
    return absent_models(in_observed_season(hindcasts, observed), latest(forecast))


def _open_models(
    entries: list[str], options: list[str] | None, weights: dict[str, float] | None
) -> xr.DataArray:
    paths, keywords = arguments.model_paths(entries), arguments.reader_options(options)
    with settled_by("--model-option"):
        hindcasts = xcp.open_models(paths, **keywords)
    names = hindcasts["model"].values.tolist()
    if weights and set(weights) != set(names):
        raise InputError(f"--weights must name just these models: {', '.join(names)}.")
    return hindcasts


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
