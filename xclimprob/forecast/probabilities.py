"""Recognising category probabilities, however their makers labelled them."""

import re
from collections.abc import Hashable, Sequence

import numpy as np
import xarray as xr

from xclimprob.cube.units import plain
from xclimprob.errors import InputError

_DIMS = ("category", "categories", "tercile", "terciles", "quintile", "quintiles", "cat")
# Tried in order, since "below normal" is not "normal".
_WORDS = {
    -1: (
        r"below|^low|lower|^p?bn?$|dry|drier|cold|cool|inferi|dessous|deficit|\bsec(he|o|a)?\b|"
        r"baj[oa]|baix[oa]|\bfri[oa]|froid|\bunter|trocken|kalt"
    ),
    1: (
        r"above|upper|^high|^p?an?$|wet|warm|hot|superi|dessus|exce[ds]|h?umid[eoa]|humed|encima|"
        r"arriba|sobre|acima|\balt[oa]\b|calid|quente|chaud|\bue?ber|nass|feucht"
    ),
    0: r"norm|^mid|near|neutr|^p?nn?$|average|moyen|medi([oa]|um)|dentro|mittel",
}
_OUTER = re.compile(r"\b(much|well|far|very|extreme\w*|tres|muy|mucho|muito|sehr|weit|deutlich)\b")
_SPAN = re.compile(r"(\d+(?:\.\d+)?) ?%? ?- ?[\d.]+ ?%?")
_NUMBERED = re.compile(
    r"(?:(?:[cpqt]|cat\w*?|tercile?|quintile?|prob\w*?)[ _-]?)?([-+]?\d+(?:\.\d+)?)"
)


def category_cube(
    obj: xr.Dataset | xr.DataArray, variable: str | None = None
) -> xr.DataArray | None:
    """Probabilities along ``category``, lowest first; None if the object holds something else."""
    from xclimprob.cube.roles import data_variables, pick_variable

    if isinstance(obj, xr.Dataset) and variable is None:
        names = data_variables(obj)
        if len(names) > 1 and _order(names) is not None:
            units = {k: v for k, v in obj[names[0]].attrs.items() if k == "units"}
            obj = obj[names].to_dataarray("category").assign_attrs(units)
    dim = next((dim for dim in obj.dims if _holds_categories(obj, dim)), None)
    if dim is None or dim not in (cube := pick_variable(obj, variable)).dims:
        return None
    cube = cube if dim == "category" else cube.rename({dim: "category"})
    labels = cube["category"].values.tolist()
    order = _order(labels) if len(labels) > 1 else [0]
    if order is None:
        raise InputError(
            f"The categories {labels} do not say which is the lowest. Number them from lowest to "
            f"highest, as in .assign_coords({dim}={list(range(1, len(labels) + 1))}) if they "
            "are in that order"
        )
    return cube if order == sorted(order) else cube.isel(category=order)


def _holds_categories(obj: xr.Dataset | xr.DataArray, dim: Hashable) -> bool:
    # CPT and the IRI Data Library call their terciles C.
    if str(dim).lower() in _DIMS or (dim == "C" and obj.sizes[dim] == 3):
        return True
    named = obj.sizes[dim] == 3 and dim in obj.coords and obj[dim].dtype.kind in "USO"
    labels = obj[dim].values.tolist() if named else []
    return all(any(word in _text(x) for x in labels) for word in ("below", "above"))


def _text(label: Hashable) -> str:
    return (
        plain(label.decode(errors="replace") if isinstance(label, bytes) else label).lower().strip()
    )


def _order(labels: Sequence[Hashable]) -> list[int] | None:
    """The positions of the lowest to the highest category, if the labels tell."""
    texts = [_text(label) for label in labels]
    numbers = [_NUMBERED.fullmatch(text) or _SPAN.fullmatch(text) for text in texts]
    if all(numbers):
        ranks = [float(match[1]) for match in numbers if match]
    else:
        words = [re.sub(r"^(p|prob\w*?)_", "", text).replace("_", " ") for text in texts]
        sides = [next((k for k in _WORDS if re.search(_WORDS[k], w)), np.nan) for w in words]
        ranks = [
            side * (2 if _OUTER.search(w) else 1) for side, w in zip(sides, words, strict=True)
        ]
        if sum(ranks) != 0:  # Unknown words are NaN.
            return None
    return np.argsort(ranks).tolist() if len(set(ranks)) == len(ranks) else None
