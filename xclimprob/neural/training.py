"""Training a quantile network, with early stopping on the latest part of the record."""

import copy
import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from xclimprob.errors import InputError
from xclimprob.neural.runtime import progress_bar, torch
from xclimprob.neural.windows import Inputs, Series, Windows

_VALIDATION_SHARE = 0.2
_VALIDATION_WINDOWS = 1024
_CHECK_EVERY = 25
_AVERAGING = 0.05
_WEIGHT_DECAY = 0.05
# Share of windows whose latest history is hidden, as it is for blocks after the first.
_HIDDEN_SHARE = 0.4
# Values' worth of belief that the trained spread is right.
_SPREAD_PRIOR = 30


@dataclass(frozen=True)
class Schedule:
    """``patience`` is the number of steps without a better validation loss that ends training."""

    max_steps: int
    batch_size: int
    learning_rate: float
    patience: int
    seed: int
    progress: bool | None


@dataclass(frozen=True)
class Outcome:
    """Validation losses by step, the factor for the spread, and the validation windows."""

    losses: dict[int, float]
    spread: float
    held_out: tuple[torch.Tensor, ...]


def pinball(
    quantiles: torch.Tensor, target: torch.Tensor, weight: torch.Tensor, levels: torch.Tensor
) -> torch.Tensor:
    error = target[..., None] - quantiles
    loss = (error * (levels * weight[..., None] - (error < 0) * weight[..., None])).sum()
    return loss / (weight.sum().clamp(min=1) * len(levels))


def train(
    network: torch.nn.Module,
    series: Series,
    inputs: Inputs,
    levels: Sequence[float],
    plan: Schedule,
) -> Outcome:
    """Leave ``network`` with the running average of its weights that validated best."""
    device = next(network.parameters()).device
    rng = np.random.default_rng(plan.seed)
    windows, tau = Windows(series, inputs, device), torch.tensor(levels, device=device)
    split, fitting, validating = _origins(series, rng)
    held_out, later, later_seen = windows.cut(_with_gaps(validating, inputs, rng))
    windows.table[:, inputs.context + split :, : windows.own] = 0

    learner = copy.deepcopy(network).train()
    _flatten_recurrent(learner)
    live, averaged = tuple(learner.parameters()), tuple(network.eval().parameters())
    optimiser = torch.optim.AdamW(live, plan.learning_rate, weight_decay=_WEIGHT_DECAY, fused=True)

    @torch.no_grad()
    def validate() -> float:
        return pinball(network(*held_out), later, later_seen, tau).item()

    losses, best, best_state = {0: validate()}, 0, copy.deepcopy(network.state_dict())
    with progress_bar(plan.max_steps, plan.progress) as bar:
        for step in range(1, plan.max_steps + 1):
            cases = fitting[:, rng.integers(fitting.shape[1], size=plan.batch_size)]
            arguments, target, seen = windows.cut(_with_gaps(cases, inputs, rng))
            optimiser.zero_grad()
            pinball(learner(*arguments), target, seen, tau).backward()
            optimiser.step()
            decay = 1 - max(_AVERAGING, 2 / (step + 1))
            torch.optim.swa_utils.get_ema_multi_avg_fn(decay)(averaged, live, step)
            bar.update()
            if step % _CHECK_EVERY == 0 or step == plan.max_steps:
                losses[step] = validate()
                bar.set_postfix(validation=losses[step], refresh=False)
                if losses[step] < losses[best]:
                    best, best_state = step, copy.deepcopy(network.state_dict())
                elif step - best >= plan.patience:
                    break
    network.load_state_dict(best_state)
    own = held_out[2][:, -1:] == 0
    with torch.no_grad():
        spread = _best_spread(network(*held_out), later, later_seen * own, tau)
    evidence = own.sum().item()
    return Outcome(losses, spread ** (evidence / (evidence + _SPREAD_PRIOR)), held_out)


def _flatten_recurrent(network: torch.nn.Module) -> None:
    """A copy's LSTM weights are scattered in memory, and cuDNN wants them in one piece."""
    for module in network.modules():
        if isinstance(module, torch.nn.LSTM):
            module.flatten_parameters()


def _origins(series: Series, rng: np.random.Generator) -> tuple[int, np.ndarray, np.ndarray]:
    """The first validation step, and the (series, origin) pairs before it and from it on.

    Auxiliary series make up half of the validation at most, unless the others are too short.
    """
    seen = series.history[..., 1] > 0
    own = seen & (series.static[:, -1:] == 0)
    totals = own.sum(axis=0).cumsum()
    split = int(np.searchsorted(totals, (1 - _VALIDATION_SHARE) * totals[-1], side="right"))
    later = np.arange(own.shape[1]) >= split
    fitting = np.array(np.nonzero(seen[:, :split]))
    mine, others = (rng.permutation(np.argwhere(part & later)) for part in (own, seen & ~own))
    if not (fitting.size and mine.size):
        raise InputError(
            "No series has enough values to fit a trend, a seasonal cycle and the covariates, and "
            "then train a network. Give a longer record, or fewer covariates."
        )
    mine = mine[: max(_VALIDATION_WINDOWS - len(others), _VALIDATION_WINDOWS // 2)]
    return split, fitting, np.vstack([mine, others])[:_VALIDATION_WINDOWS].T


def _with_gaps(cases: np.ndarray, inputs: Inputs, rng: np.random.Generator) -> np.ndarray:
    count = cases.shape[1]
    blocks = rng.integers(1, math.ceil(inputs.context / inputs.block) + 1, count)
    return np.vstack([cases, (rng.random(count) < _HIDDEN_SHARE) * blocks * inputs.block])


def _best_spread(
    quantiles: torch.Tensor, target: torch.Tensor, seen: torch.Tensor, levels: torch.Tensor
) -> float:
    median = quantiles[..., levels == 0.5]
    factors = np.geomspace(0.5, 2, 57).tolist()
    return min(
        factors,
        key=lambda f: pinball(median + f * (quantiles - median), target, seen, levels).item(),
    )
