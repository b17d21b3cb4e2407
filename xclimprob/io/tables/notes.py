"""What a table says of its values in the text around them: their units, meaning and place."""

import re
from collections.abc import Sequence
from typing import Any

import xarray as xr

from xclimprob.cube.quantities import quantity_of
from xclimprob.io.tables.columns import units_in, without_units

_SCALE = re.compile(r"\bin (0\.0*1) ?(degrees? Celsius|deg.?C|°C|mm)")
_BRACKETED = re.compile(r"(?<![\w,])(?:.*?)[(\[][^()\[\]]*[)\]]")
_STATED = re.compile(r"(?i)(?:units?|unités?|unidad(?:es?)?|einheit) *[:=,;\t] *(.+)")
_OF_VALUES = re.compile(r"(?i)mm\b.*|millim.*|inch(es)?|([°º] ?|deg\w* ?)[CF].*|℃|K|[hk]Pa")
# Signed decimal degrees only: a word after the longitude may be "West".
_POSITION = re.compile(
    r"(?i)\blat(?:itude)?[ :=]+(-?\d+\.\d+)[ ,;]+"
    r"lon(?:g|gitude)?[ :=]+(-?\d+\.\d+)(?![\d°]| *[a-z])"
)


def described(name: str, notes: Sequence[str]) -> dict[str, str]:
    """The attributes in a line such as NASA POWER's ``T2M   Temperature at 2 Meters (C)``."""
    for note in _bare(notes):
        found = re.fullmatch(rf"(?i){re.escape(name)}[\s:=]+(.+?) *\(([^()]+)\)", note)
        if found and ("  " in note or units_in(note)):
            return {"long_name": found[1], "units": found[2]}
    return {}


def titled(notes: Sequence[str]) -> dict[str, str]:
    """The attributes of a table's one quantity in a title such as ``Monthly rainfall (mm)``."""
    found: dict[str, str] = {}
    notes = _bare(notes)
    for note in notes:
        if stated := _STATED.fullmatch(note):
            found.setdefault(stated[1], "")
        for words in _BRACKETED.findall(note):
            found.setdefault(units_in(words), note.replace(words, without_units(words)))
    # Metres and degrees are left out, since they may be the station's height and position.
    known = [units for units in found if _OF_VALUES.fullmatch(units)]
    if len(known) != 1:
        return {}
    # Anomalies convert without an offset, so their units must not come without that word.
    anomalies = (x for x in notes if quantity_of(xr.DataArray(name=x)).difference == "anomaly")
    name = without_units(next(anomalies, found[known[0]]))
    return {"units": known[0]} | ({"long_name": name} if name else {})


def unscaled(cube: xr.DataArray, notes: Sequence[str]) -> xr.DataArray:
    """Apply a title such as GISTEMP's "in 0.01 degrees Celsius, base period: 1951-1980"."""
    if not (found := _SCALE.search(text := " ".join(notes))):
        return cube
    attrs = cube.attrs | {"units": "mm" if found[2] == "mm" else "degC"}
    if base := re.search(r"(?i)base period\W+(\d{4}-\d{4})", text):
        attrs["anomaly_baseline"] = base[1]
    return (cube / round(1 / float(found[1]))).assign_attrs(attrs)


def noted_position(notes: Sequence[str]) -> dict[str, Any]:
    """The ``lat`` and ``lon`` of a single site; its last, if it has moved."""
    found = _POSITION.findall("\n".join(notes))
    return dict(zip(("lat", "lon"), map(float, found[-1]), strict=True)) if found else {}


def _bare(notes: Sequence[str]) -> list[str]:
    return [note.strip('#,;|" \t')[:300] for note in notes[:200]]
