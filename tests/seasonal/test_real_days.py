"""The default keeps its skill on real forecasts of days and weeks."""

import numpy as np
import pytest

from tests.benchmarks import real_runs, study_subseasonal
from tests.benchmarks.study_subseasonal import BASELINES

pytestmark = pytest.mark.usefixtures("data_dir")


def test_it_beats_windowed_emos_and_its_intervals_hold():
    gains = []
    for name, baselines in BASELINES.items():
        found = study_subseasonal.scores(getattr(real_runs, name)())
        for (error, held, lacking), (reference, windowed, _) in zip(found, baselines, strict=True):
            gains.append(1 - error / reference - windowed)
            assert lacking == 0
            assert 0.88 < held < 0.92 or name in ("vietnam", "toulouse")  # of two years each
    assert np.mean(gains) > 0.025 and min(gains) > -0.003


def test_several_models_and_a_month_of_starts():
    assert study_subseasonal.toulouse_with_five_models()[0] > 0.70
    assert study_subseasonal.pacific_northwest()[0] < 1.65
