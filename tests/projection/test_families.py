import numpy as np
import pandas as pd
import pytest
import xarray as xr
from hypothesis import given
from hypothesis import strategies as st

import xclimprob as xcp
from tests.projection.cases import BASELINE, FUTURE, atlas, ensemble
from xclimprob import InputError
from xclimprob.projection.groups import groups_of, listed_names


def named(names):
    return xr.DataArray(np.ones(len(names)), {"model": list(names)})


@pytest.fixture(scope="module")
def kuma(data_dir):
    return data_dir / "cmip6_gsat" / "kuma2023"


def test_family_then_model_then_member():
    runs = xr.DataArray(
        [[1, 2], [3, np.nan], [4, np.inf], [np.nan, np.nan], [5, 6]],
        {"model": ["CESM2", "NorESM2-LM", "inm-cm5.0", "MIROC6", "Mine"]},
        ("model", "member"),
    )
    weights = runs.prob.family_weights()
    np.testing.assert_allclose(weights * 12, [[1, 1], [2, 0], [4, 0], [0, 0], [2, 2]])
    assert weights["effective_size"] == pytest.approx(1 / (2 / 36 + 2 / 9))
    assert weights.attrs["unknown_models"] == "Mine"
    assert weights["known"].values.tolist() == [True] * 4 + [False]
    by_institute = runs.prob.family_weights(by="institute").sum("member")
    np.testing.assert_allclose(by_institute, [0.25, 0.25, 0.25, 0, 0.25])


@pytest.mark.parametrize("label", ["CCM", "CESM2"])
def test_ten_copies_leave_the_familys_weight(label):
    names, copies = ["CESM2", "TaiESM1", "MIROC6", "CanESM5"], [f"copy{at}" for at in range(10)]
    before = named(names).prob.family_weights()
    after = named(names + copies).prob.family_weights(families=dict.fromkeys(copies, label))
    xr.testing.assert_allclose(
        after.groupby("family").sum().variable, before.groupby("family").sum().variable
    )


@given(st.integers(0, 999), st.integers(1, 5))
def test_copies_of_a_member_leave_its_models_weight(seed, copies):
    random = np.random.default_rng(seed)
    values = np.where(random.random((6, 3)) < 0.3, np.nan, random.normal(size=(6, 3)))
    values[0, 0] = 1
    extra = np.full((6, copies), np.nan)
    extra[0] = 1
    family, dims = random.integers(3, size=6), ("model", "member")
    before, after = (
        ensemble(x, family, dims).prob.family_weights().sum("member")
        for x in (values, np.hstack([values, extra]))
    )
    np.testing.assert_allclose(after, before)
    assert before.sum() == pytest.approx(1)


def test_every_way_to_give_families(tmp_path):
    models, labels = ensemble([1, 2, 3]), ["a", "a", "b"]
    table = pd.DataFrame({"Model": ["m0", "m1", "m2"], "Family": labels})
    table.to_csv(tmp_path / "families.csv", sep=";", index=False)
    forms = [{"m0": "a", "m1": "A"}, {"a": ["m0", "m1"]}, labels, table, tmp_path / "families.csv"]
    for families in forms:
        np.testing.assert_allclose(models.prob.family_weights(families=families), [0.25, 0.25, 0.5])
    with pytest.raises(InputError, match="names none of the models"):
        models.prob.family_weights(families={"other": "a"})


def test_combination_weighs_each_cell_by_what_it_has():
    values = [[1, 1, np.nan], [3, np.nan, np.nan], [10, 10, np.nan]]
    forecast = ensemble(values, ["a", "a", "b"], ("model", "cell")).prob.mme_combine("family")
    np.testing.assert_allclose(forecast.prob.mean(), [6, 5.5, np.nan])
    assert forecast["model_name"].values.tolist() == ["m0", "m1", "m2"]


def test_given_weights_are_matched_by_name_and_shared_among_members():
    runs = ensemble([[0, 2], [10, np.nan]], dims=("model", "member"))
    assert runs.prob.mme_combine("family", weights={"m1": 1, "m0": 3}).prob.mean() == 3.25
    for weights, message in (({"m0": 1}, "no entry for m1"), ([1, -1], "negative")):
        with pytest.raises(InputError, match=message):
            runs.prob.mme_combine("family", weights=weights)


def test_table_agrees_with_kuma_but_for_one_model(kuma):
    table = pd.read_csv(kuma / "models.csv").drop(columns="CMIP3 names")
    theirs = {
        n: f for names, f in zip(listed_names(table), table["Family"], strict=True) for n in names
    }
    ours = groups_of(named(theirs))
    assert len(theirs) > 160 and ours.known.all()
    # CMCC-CESM is CMCC's Carbon Earth System Model, built on ECHAM5, and no relative of CESM.
    assert [n for n, f in zip(theirs, ours.names, strict=True) if theirs[n] != f] == ["CMCC-CESM"]


def test_kumas_weights_from_his_genealogy(kuma):
    def compared(name):
        published = pd.read_csv(kuma / name).groupby("Model")["Weight"].sum()
        published = published[published > 0]
        ours = named(published.index).prob.family_weights(
            by="ancestry", families=kuma / "models.csv"
        )
        return ours.to_series() / published

    np.testing.assert_allclose(compared("model_weights_code_subset.csv"), 1)
    np.testing.assert_allclose(compared("model_weights_code.csv"), 1)


def test_kumas_weighted_climate_sensitivity(kuma):
    values = pd.read_csv(kuma / "ar6_cmip6.csv", index_col="Model")["ECS"].rename_axis("model")
    published = pd.read_csv(kuma / "model_stats_ar6_cmip6.csv", index_col="Type")["ECS mean"]
    models = values.to_xarray()
    weights = models.prob.family_weights(by="ancestry", families=kuma / "models.csv")
    assert (weights * models).sum() == pytest.approx(published["code"])


def test_counts_and_shared_models(data_dir):
    change = atlas(data_dir).prob.change(FUTURE, BASELINE)
    counts = change.prob.model_counts()
    np.testing.assert_array_equal(counts["models"], change.count(["model", "member"]))
    assert counts["models"].sel(scenario="ssp245") == 34
    assert counts["shared_models"] == change.dropna("model").sizes["model"] == 29
    assert (change.prob.shared_models().prob.model_counts()["models"] == 29).all()


def test_a_model_joins_the_family_of_a_relative_that_is_absent():
    change = xr.DataArray([1.0, 2.0, 3.0], {"model": ["CESM2", "mine", "MIROC6"]})
    weights = change.prob.family_weights(families={"mine": "NorESM2-LM"})
    np.testing.assert_allclose(weights, [0.25, 0.25, 0.5])


def test_the_default_combination_names_the_one_for_cmip():
    with pytest.raises(xcp.InputError, match=r'mme_combine\("family"\)'):
        xcp.tutorial.cmip()[0].prob.mme_combine()


def related():
    coords = {"model": ["A1", "A2", "B"], "family": ("model", ["A", "A", "B"])}
    return xr.DataArray([1.0, 2, 4], coords, "model")


def test_own_weights_multiply_those_by_family_and_ours_are_used_as_they_are():
    runs = related()
    for weights, expected in (
        ([1, 1, 1], [1, 1, 2]),
        ({"A1": 3, "A2": 0, "B": 1}, [3, 0, 2]),
        (runs.prob.family_weights(by="model"), [1, 1, 1]),
        (runs.prob.family_weights(by="model") * [1, 2, 3], [1, 2, 3]),
    ):
        found = runs.prob.mme_combine("family", weights=weights)["run_weight"]
        np.testing.assert_allclose(found, np.divide(expected, sum(expected)))


def test_the_chance_of_having_passed_a_level_is_weighted_by_family():
    paths = [[0, 2, 0, 0], [0, 0, 0, np.nan], [0, 0, 2, 0]]
    runs = related().expand_dims(time=range(2020, 2024), axis=1).copy(data=paths)
    for each in (runs, runs.chunk(time=1)):
        plain = each.prob.mme_combine("family", calibrate=False)
        chance = plain.prob.exceedance(1, over="time")
        np.testing.assert_allclose(chance, [0, 0.25, 0.75, 0.75])
