"""Ensembles in which members nest in models and models in families."""

import numpy as np

from xclimprob.kernels.compiler.jit import Array, kernel


@kernel
def nested_weights(runs: Array, weight: Array, size: Array, codes: Array, groups: int) -> None:
    """Equal shares to groups, then models, then finite members; and Kish's number of models."""
    models, members, cells = runs.shape
    share = np.zeros((models, cells), weight.dtype)
    in_group = np.zeros((groups, cells), weight.dtype)
    present = np.zeros(cells, weight.dtype)
    for model in range(models):
        count, relatives = share[model], in_group[codes[model]]
        for member in range(members):
            row = runs[model, member]
            for cell in range(cells):
                count[cell] += row[cell] - row[cell] == 0
        for cell in range(cells):
            present[cell] += (count[cell] > 0) & (relatives[cell] == 0)
            relatives[cell] += count[cell] > 0
    size[:] = 0
    for model in range(models):
        each, relatives = share[model], in_group[codes[model]]
        for cell in range(cells):
            whole = 1 / (present[cell] * relatives[cell]) if each[cell] > 0 else 0.0
            size[cell] += whole * whole
            each[cell] = whole / max(each[cell], 1)
        for member in range(members):
            row, out = runs[model, member], weight[model, member]
            for cell in range(cells):
                out[cell] = each[cell] if row[cell] - row[cell] == 0 else 0
    for cell in range(cells):
        size[cell] = 1 / size[cell] if size[cell] > 0 else np.nan
