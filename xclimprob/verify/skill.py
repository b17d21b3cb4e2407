"""Scores of skill."""

from typing import Unpack

import xarray as xr

from xclimprob.verify.inputs.arguments import set_up
from xclimprob.verify.inputs.choosing import choose
from xclimprob.verify.inputs.options import Dims, Names, Options, Subject
from xclimprob.verify.results import evaluate
from xclimprob.verify.scores.skill import SKILL


def skill(
    obj: Subject,
    obs: Subject | None = None,
    *,
    scores: Names = None,
    dim: Dims = None,
    reference: Subject | str | None = None,
    **options: Unpack[Options],
) -> xr.Dataset:
    """See ``.prob.skill``."""
    setup = set_up(obj, obs, dim, options, others={"reference": reference})
    return evaluate(setup, choose(scores, SKILL, setup))
