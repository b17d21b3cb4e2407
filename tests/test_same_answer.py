"""Promise 7: however the same data are written, they give the same answer or an InputError."""

from tests.spellings import outcome


def test_every_spelling_gives_the_truth_and_few_are_refused(tmp_path_factory):
    found = {seed: outcome(seed, tmp_path_factory.mktemp("spelling")) for seed in range(160)}
    assert not {seed: one for seed, one in found.items() if one[0].startswith("wrong")}
    assert sum(verdict == "same" for verdict, _ in found.values()) > 0.9 * len(found)
