import io
import socket

import numpy as np
import pytest
import xarray as xr
from matplotlib import pyplot
from matplotlib.collections import LineCollection
from matplotlib.colors import to_hex
from scipy import integrate

import xclimprob as xcp
from tests.verify.samples import hindcasts

CATEGORIES = ["below", "normal", "above"]


@pytest.fixture(autouse=True)
def offline_and_tidy(monkeypatch):
    monkeypatch.setattr(socket.socket, "connect", lambda *_: pytest.fail("a plot used the network"))
    yield
    pyplot.close("all")


@pytest.fixture(scope="module")
def models():
    cube, obs = xcp.tutorial.seasonal(
        "rainfall", models=2, members=5, shape=(5, 6), correlation=0.8
    )
    return cube.prob.regress_downscale(obs)


@pytest.fixture(scope="module")
def forecast(models):
    return models.prob.mme_combine()


def drawn(ax):
    ax.figure.savefig(io.BytesIO(), format="png", dpi=30)
    return ax


def probabilities(rows, name, lon=None):
    values = np.array([rows, rows], float)
    coords = {
        "lat": [10.0, 11.0],
        "lon": lon or 70.0 + np.arange(len(rows)),
        "category": CATEGORIES,
    }
    return xr.DataArray(values, coords, list(coords), attrs={"quantity": name})


def cell_colours(ax):
    mesh = ax.collections[0]
    return [to_hex(colour, keep_alpha=True) for colour in mesh.to_rgba(mesh.get_array())[0]]


ROWS = [[0.8, 0.1, 0.1], [0.41, 0.3, 0.29], [0.1, 0.2, 0.7], [0.25, 0.5, 0.25], [0.39, 0.3, 0.31]]


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("Precipitation", ["#543005ff", "#f3e0b0ff", "#003c30ff"]),
        ("", ["#7f3b08ff", "#fee0b6ff", "#2d004bff"]),
        ("2 m temperature", ["#053061ff", "#c3ddeeff", "#67001fff"]),
    ],
)
def test_tercile_colours_follow_the_conventions(name, expected):
    ax = drawn(probabilities([*ROWS, [np.nan] * 3], name).prob.plot())
    assert cell_colours(ax) == [*expected, "#949494ff", "#ffffffff", "#00000000"]
    assert any(isinstance(c, LineCollection) and c.get_segments() for c in ax.collections)


def test_percentages_and_reordered_categories_draw_the_same():
    probs = probabilities(ROWS, "rain")
    foreign = (100 * probs).isel(category=[2, 0, 1]).assign_attrs(quantity="rain", units="%")
    assert cell_colours(foreign.prob.plot()) == cell_colours(probs.prob.plot())
    numbered = (100 * probs).assign_coords(category=[1, 2, 3]).rename(category="C")[::-1]
    assert cell_colours(numbered.prob.plot()) == cell_colours(probs.prob.plot())
    with pytest.raises(xcp.InputError, match="missing-value codes"):
        probs.where(probs > 0.2, -999).prob.plot()


def test_dry_places_are_masked():
    probs = probabilities(ROWS, "rain").assign_coords(lower_edge=("lon", [0, 1, 300, 200, 250.0]))
    probs.attrs["levels"] = [1 / 3, 2 / 3]
    assert cell_colours(probs.prob.plot()).count("#f5cfe6ff") == 2
    assert cell_colours(probs.prob.plot(dry=0)).count("#f5cfe6ff") == 1
    assert "#f5cfe6ff" not in cell_colours(probs.prob.plot(rainfall=False))


@pytest.mark.parametrize("lon", [[-180, -179, 177, 178, 179], [0, 1, 357, 358, 359]])
def test_a_domain_across_a_seam_is_drawn_in_one_piece(lon):
    ax = probabilities(ROWS, "rain", lon).prob.plot()
    assert np.ptp(ax.get_xlim()) == 5
    assert cell_colours(ax)[3] == "#543005ff"


def test_maps_show_the_latest_season_on_the_given_axes(forecast, models):
    _, ax = pyplot.subplots()
    assert forecast.prob.plot(ax=ax) is ax
    assert ax.get_title().startswith("Rainfall, JJA 2021")
    assert [one.get_title() for one in models.prob.plot()] == ["model_1", "model_2"]
    with pytest.raises(xcp.InputError, match=r"2 pictures.*isel\(model=0\)"):
        models.prob.plot(ax=ax)


def test_a_tercile_map_takes_a_baseline(forecast):
    early = (1991, 2000)
    expected = cell_colours(forecast.prob.tercile_probs(early).prob.plot())
    assert cell_colours(forecast.prob.plot(baseline=early)) == expected
    assert cell_colours(forecast.prob.plot()) != expected


def test_with_leads_the_latest_start_is_shown():
    time = xr.date_range("2020-06", periods=4, freq="MS")
    probs = probabilities(ROWS, "rain").expand_dims(time=time, lead=[0, 1]).assign_coords(months=1)
    # Starts in June and July, and a last time that is only padding.
    start = probs.time.dt.month - probs.lead
    titles = [ax.get_title() for ax in probs.where(start.isin([6, 7])).prob.plot()]
    assert titles == ["Jul 2020, lead 0", "Aug 2020, lead 1"]


def test_cartopy_axes_work(forecast):
    crs = pytest.importorskip("cartopy.crs")
    ax = pyplot.figure().add_subplot(projection=crs.Mercator())
    assert drawn(forecast.prob.plot(ax=ax)).get_xlim()[0] > 1e6


def test_stations_are_points_or_bars_and_their_names_are_only_text(forecast):
    picks = {dim: xr.DataArray([0, 2, 1], dims="station") for dim in ("lat", "lon")}
    stations = forecast.isel(picks).assign_coords(station=["$\\no$", "_b", "c"])
    points = drawn(stations.prob.plot()).collections[0].get_offsets()
    np.testing.assert_allclose(points, np.column_stack([stations.lon, stations.lat]))
    bars = drawn(stations.drop_vars(["lat", "lon"]).prob.plot())
    expected = 100 * stations.isel(time=-1).prob.tercile_probs()
    np.testing.assert_allclose(
        [b.get_height() for b in bars.patches], expected.values.ravel(), 1e-6
    )


def test_districts_are_polygons():
    cube, obs = xcp.tutorial.seasonal(models=1, members=3, shape=(8, 8))
    boxes = {
        "coast": {"lat": (10, 25), "lon": (62, 78)},
        "hills": {"lat": (10, 30), "lon": (80, 95)},
    }
    forecast = cube.prob.area_mean(boxes).prob.regress_downscale(obs.prob.area_mean(boxes))
    paths = drawn(forecast.prob.plot()).collections[0].get_paths()
    assert [path.get_extents().extents.tolist() for path in paths] == [
        [62, 10, 78, 25],
        [80, 10, 95, 30],
    ]
    drawn(forecast.prob.plot.skill())


def test_skill_maps_stipple_what_is_significant(forecast):
    tested = forecast.prob.significance(scores="rpss", dim="time")
    significant = tested.prob.field_significance()["rpss"]
    for ax in (forecast.prob.plot.skill(), tested.prob.plot()):
        np.testing.assert_allclose(
            ax.collections[0].get_array(), tested.rpss.sel(statistic="estimate")
        )
        assert len(ax.collections[-1].get_offsets()) == significant.sum() > 0
    assert len(forecast.prob.skill(scores="roc_area", dim="time").prob.plot()) == 3


def test_diagrams_draw_the_verification_numbers(forecast):
    table, curves = (
        forecast.prob.calibration(),
        forecast.prob.skill(scores=["roc_curve", "roc_area"]),
    )
    reliability = drawn(table.prob.plot())
    np.testing.assert_allclose(
        reliability.lines[1].get_ydata(), 100 * table.reliability[0].dropna("probability")
    )
    assert len(reliability.child_axes[0].patches) == table.reliability.size
    roc = drawn(forecast.prob.plot.roc())
    area = abs(integrate.trapezoid(roc.lines[3].get_ydata(), roc.lines[3].get_xdata())) / 1e4
    assert area == pytest.approx(curves.roc_area[2].item(), abs=0.01)
    np.testing.assert_allclose(
        [b.get_height() for b in table.prob.plot.pit().patches], 100 * table.pit
    )
    np.testing.assert_allclose(
        table.prob.plot.coverage().lines[1].get_ydata(), 100 * table.coverage
    )


def test_error_budget_shares_add_up(models):
    widths = [bar.get_width() for bar in drawn(models.prob.error_budget().prob.plot()).patches]
    assert sum(widths) == pytest.approx(200, rel=1e-4)


def test_one_place(forecast):
    cell = forecast.isel(lat=0, lon=4)
    density = drawn(cell.isel(time=-1).prob.plot())
    assert density.get_xlabel() == "Rainfall (mm)"
    assert integrate.trapezoid(*density.lines[1].get_data()[::-1]) == pytest.approx(1, abs=0.01)
    x, chance = cell.prob.plot.exceedance().lines[1].get_data()
    np.testing.assert_allclose(chance, 100 * cell.isel(time=-1).prob.exceedance(x), atol=1e-3)
    median, observed = drawn(cell.prob.plot()).lines
    np.testing.assert_allclose(median.get_ydata(), cell.prob.quantile(0.5))
    np.testing.assert_allclose(observed.get_ydata(), cell.training_observed)


def test_mistakes_are_named(forecast):
    for call, message in [
        (forecast.prob.plot.fan, "shows one place"),
        (forecast.isel(lat=0, lon=0, time=0).prob.plot.fan, "several times"),
        (forecast.isel(lat=0, lon=0).prob.plot.map, "A map needs"),
        ((np.nan * forecast.isel(lat=0, lon=0)).prob.plot.density, "no forecast at this place"),
        (forecast.prob.mean().sel(lat=slice(35, 5)).prob.plot, "along 'lat' is empty"),
        (forecast.prob.skill(scores="rpss").prob.plot, "dim='time'"),
    ]:
        with pytest.raises(xcp.InputError, match=message):
            call()


def test_scores_without_a_map_are_drawn_along_what_they_vary_with():
    ensemble, obs = hindcasts()
    yearly = ensemble.prob.skill(obs, scores="rpss", dim=["lat", "lon"])
    np.testing.assert_allclose(yearly.prob.plot().lines[0].get_ydata(), yearly["rpss"])
    value = ensemble.prob.skill(obs, scores="value")
    np.testing.assert_allclose(value.prob.plot().lines[2].get_ydata(), value["value"][2])
    ranks = ensemble.prob.calibration(obs, scores="rank_histogram")
    heights = [bar.get_height() for bar in ensemble.prob.plot.rank_histogram(obs).patches]
    np.testing.assert_allclose(heights, 100 * ranks["rank_histogram"])


def test_maps_of_scores_are_not_taken_for_probabilities_and_differences_centre_on_zero():
    ensemble, obs = hindcasts()
    assert ensemble.prob.skill(obs, scores="brier", dim="time").prob.plot().size == 3
    gain = ensemble.prob.compare(ensemble[:2], obs, scores="groc", dim="time", draws=20)
    norm = gain.prob.plot().collections[0].norm
    assert norm.vmin == -norm.vmax


def test_a_first_station_without_data_is_left_blank():
    where = {"lat": ("station", [1.0, 2, 3]), "lon": ("station", [5.0, 6, 8])}
    points = xr.DataArray([np.nan, 1, 2], where, "station").prob.plot().collections[0]
    assert points.get_array().count() == 2
