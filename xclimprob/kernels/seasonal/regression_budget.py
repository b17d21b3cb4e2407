"""The parts of a regression's predictive variance."""

from typing import Any

from xclimprob.kernels.compiler.jit import Array, kernel
from xclimprob.kernels.compiler.lanes import (
    LANES,
    at_least,
    at_most,
    finite,
    load,
    splat,
    store,
    where,
)
from xclimprob.kernels.folds import Plan
from xclimprob.kernels.seasonal.pairs import (
    Space,
    for_each_plan,
    prepare,
    sum_pairs,
    sums_of,
)
from xclimprob.kernels.seasonal.regression import Options, fit


def split_variance(*arguments: Any) -> None:
    for_each_plan(_split, arguments)


@kernel
def _split(
    predictor: Array,
    hindcast: Array,
    noise: Array,
    observed: Array,
    power: Array,
    dry_share: Array,
    sampling: Array,
    terms: Array,
    plan: Plan,
    options: Options,
    space: Space,
) -> None:
    for cell in range(0, observed.shape[-1] - LANES + 1, LANES):
        prepare(observed, power, cell, plan, space)
        for model in range(len(predictor)):
            origin = sum_pairs(hindcast[model], cell, plan, space)
            for fold in range(len(plan.times)):
                time = plan.times[fold]
                sums, x = sums_of(space.raw, fold, origin), load(predictor, model, time, cell)
                dry = load(dry_share, time, cell) if options.rain else splat(0.0)
                sign = splat(1.0 if options.positive else 0.0)
                fitted = fit(sums, x, load(noise, model, time, cell), dry, sign, options)
                # The residuals already hold the ensemble mean's error, so it is carved out.
                both = at_least(fitted.residual + fitted.ensemble_error, 0.0)
                error = load(sampling, model, time, cell)
                ensemble = at_most(
                    fitted.slope * fitted.slope * where(finite(error), error, 0.0), both
                )
                store(terms, both - ensemble, 0, model, time, cell)
                store(terms, fitted.intercept_error, 1, model, time, cell)
                store(terms, fitted.slope_error, 2, model, time, cell)
                store(terms, ensemble + 0.0 * both, 3, model, time, cell)
