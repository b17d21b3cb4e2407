"""From cumulative probabilities to those of categories."""

from xclimprob.kernels.compiler.jit import Array, kernel


@kernel
def differences(cumulative: Array, probs: Array) -> None:
    """One more row than there are edges, none negative, and all NaN if any edge's is."""
    edges, cells = cumulative.shape
    zero, one = probs.dtype.type(0), probs.dtype.type(1)
    for c in range(cells):
        probs[edges, c] = zero
    for k in range(edges):
        for c in range(cells):
            probs[edges, c] += zero * cumulative[k, c]
    # The last row holds the probability so far, until it is the last category's turn.
    for k in range(edges):
        for c in range(cells):
            before = probs[edges, c]
            reached = cumulative[k, c] if cumulative[k, c] > before else before
            probs[k, c], probs[edges, c] = reached - before, reached
    for c in range(cells):
        probs[edges, c] = one - probs[edges, c]
