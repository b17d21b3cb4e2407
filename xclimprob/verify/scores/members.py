"""The fields of ensembles, whose scores allow for their size."""

from functools import cached_property
from operator import itemgetter

import numpy as np
import xarray as xr

from xclimprob.kernels.compiler.jit import Array
from xclimprob.kernels.scores.counting import count_members
from xclimprob.verify.inputs.subjects import is_deterministic
from xclimprob.verify.scores.stated import Deferred, Field, Outlook
from xclimprob.verify.scores.truth import finite_only


class WeightedMembers(Outlook):
    @property
    def fair_size(self) -> Field | None:
        return self._size if self.request.fair and not is_deterministic(self.data) else None

    @cached_property
    def pit_span(self) -> Field:
        """The observation counts as one more member, as in a rank histogram."""
        return Deferred(_as_one_more_member, self.cdf_span, self._size)

    @cached_property
    def _size(self) -> Field:
        weight = self.data["weight"].where(np.isfinite(self.data["sample"]))
        return weight.sum("member") ** 2 / (weight * weight).sum("member")


class EqualMembers(WeightedMembers):
    """Members that only need counting, which is done as the tiles are read."""

    @property
    def members(self) -> int:
        return self.data.sizes["member"]

    @cached_property
    def probs(self) -> Field:
        return Deferred(itemgetter(slice(-1)), self._shares)

    @cached_property
    def counted_size(self) -> Field | None:
        size, edges = self.fair_size, self._edges
        if size is None or not (edges.share.values < 1).any():
            return size
        return Deferred(_size_with_ties, self._sample, edges.values, edges.share)

    @cached_property
    def cdf_span(self) -> Field:
        return Deferred(_over_last, self._ranks)

    @cached_property
    def rank_span(self) -> Field:
        return Deferred(_stretched_ranks, self._ranks)

    @cached_property
    def _size(self) -> Field:
        return Deferred(itemgetter(-1), self._shares if "probs" in vars(self) else self._ranks)

    @cached_property
    def _shares(self) -> Deferred:
        return Deferred(_category_shares, self._sample, self._edges.values, self._edges.share)

    @cached_property
    def _ranks(self) -> Deferred:
        limits = self.observed.variable.set_dims({"edge": 2, **self.observed.sizes})
        ties = xr.DataArray([0.0, 1.0], dims="edge")
        return Deferred(_counts, self._sample, xr.DataArray(limits), ties)

    @cached_property
    def _sample(self) -> xr.DataArray:
        sample = self.data["sample"]
        if len(self.data) > 1:
            sample = abs(sample) ** (1 / self.data.get("power", 1)) * np.sign(sample)
            lowest = self.data.get("lower_bound", 0 if "power" in self.data else None)
            sample = finite_only(sample).clip(lowest, self.data.get("upper_bound"))
        return sample if "member" in sample.dims else sample.expand_dims("member")


def _counts(members: Array, limits: Array, share: Array, spare: int = 0) -> Array:
    out = np.empty((len(limits) + 1 + spare, *limits.shape[1:]), members.dtype)
    count_members(members, limits, share, out[spare:])
    return out


def _category_shares(members: Array, limits: Array, share: Array) -> Array:
    """Each category's share of the members, and last their number."""
    out = _counts(members, limits, share, spare=1)
    out[0] = out[1]
    for row in range(1, len(out) - 1):
        np.subtract(out[row + 1], out[row], out=out[row])
    out[:-1] /= out[-1]
    return out


def _size_with_ties(members: Array, limits: Array, share: Array) -> Array:
    """Dry members that are shared between categories add less noise than whole ones would."""
    counts = _counts(members, limits, share)
    size, below = counts[-1], counts[:-1] / counts[-1]
    noise = (_counts(members, limits, share * share)[:-1] / size - below * below).sum(axis=0)
    whole = (below * (1 - below)).sum(axis=0)
    return np.where(whole > 1e-6, 1 + (size - 1) * whole / np.maximum(noise, 1e-9), size)


def _stretched_ranks(counts: Array) -> Array:
    """Ranks, stretched to the place's largest ensemble in years that have a smaller one."""
    below, up_to, size = counts
    span, largest = np.empty_like(counts[:2]), np.fmax.reduce(size)
    span[0] = below
    np.add(up_to, 1, out=span[1])
    if (np.fmin.reduce(size) < largest).any():
        span *= (largest + 1) / (size + 1)
    return span


def _as_one_more_member(span: Array, size: Array) -> Array:
    return np.array([span[0] * size, span[1] * size + 1]) / (size + 1)


def _over_last(rows: Array) -> Array:
    return rows[:-1] / rows[-1]
