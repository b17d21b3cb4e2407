"""What a table says of its values in the text around them: their units, meaning and place."""

import re
from collections.abc import Sequence
from typing import Any

import xarray as xr

from xclimprob.io.tables.columns import units_in, without_units

_SCALE = re.compile(r"\bin (0\.0*1) ?(degrees? Celsius|deg.?C|°C|mm)")
_BRACKETED = re.compile(r"(?<![\w,])(?:.*?)[(\[][^()\[\]]*[)\]]")
_STATED = re.compile(r"(?i)(?:units?|unités?|unidad(?:es?)?|einheit) *[:=,;\t] *(.+)")
_OF_VALUES = re.compile(r"(?i)mm\b.*|millim.*|inch(es)?|([°º] ?|deg\w* ?)[CF].*|℃|K|[hk]Pa")
_NUMBER = r"\W{1,3}?(-?\d+\.\d+)(?![\d°]| ?[NSEW]\b)"
_POSITION = re.compile(rf"(?i)\blat(?:itude)?{_NUMBER}\W+lon(?:g|gitude)?{_NUMBER}")


def described(name: str, notes: Sequence[str]) -> dict[str, str]:
    """The attributes in a line such as NASA POWER's ``T2M   Temperature at 2 Meters (C)``."""
    for note in _bare(notes):
        found = re.fullmatch(rf"{re.escape(name)}[\s:=]+(.+?) *\(([^()]+)\)", note)
        if found and ("  " in note or units_in(note)):
            return {"long_name": found[1], "units": found[2]}
    return {}


def titled(notes: Sequence[str]) -> dict[str, str]:
    """The attributes of a table's one quantity in a title such as ``Monthly rainfall (mm)``."""
    found = {}
    for note in _bare(notes):
        if stated := _STATED.fullmatch(note):
            found.setdefault(stated[1], _bare(notes)[0] if note != _bare(notes)[0] else "")
        for words in _BRACKETED.findall(note):
            found.setdefault(units_in(words), note.replace(words, without_units(words)))
    # Metres and degrees are left out, since they may be the station's height and position.
    known = [units for units in found if _OF_VALUES.fullmatch(units)]
    if len(known) != 1:
        return {}
    return {"units": known[0]} | ({"long_name": found[known[0]]} if found[known[0]] else {})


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
    found = _POSITION.findall(" ".join(notes))
    return dict(zip(("lat", "lon"), map(float, found[-1]), strict=True)) if found else {}


def _bare(notes: Sequence[str]) -> list[str]:
    return [note.strip('#,;|" \t')[:300] for note in notes[:200]]
