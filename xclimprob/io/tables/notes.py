"""What a table says of its values in the text around them: their units, meaning and place."""

import html
import re
from collections.abc import Sequence
from typing import Any

import xarray as xr

from xclimprob.cube.quantities import quantity_of
from xclimprob.cube.units import plain
from xclimprob.cube.vocabulary import SUBJECTS
from xclimprob.io.tables.columns import units_in, without_units

_SCALE = re.compile(
    r"(?i)(?:\b(?P<said>in|en|em) [(\[]?|[(\[])(?:0[.,](?P<zeros>0*)1|1/10|tenths(?: of(?: a)?)?) ?"
    r"(?:(?P<mm>mm|millimet)|degrees? C|deg.?C|°C)"
)
_IN_UNITS = re.compile(r"(?i)\b(?:in|en|em) (mm(?:/\w+)?|mill?im\w+|inches|° ?[CF]) *(?:$|[,;])")
_MISSING = re.compile(
    r"(?i)(?:(?:.*\W)?(?:missing|manquant|faltante|ausente|fehlwert)\D{0,30}[ :=]|(?=-?9))"
    r"(-\d+(?:\.\d*)?|99+(?:\.\d*)?)[):. ]*"
)
_BRACKETED = re.compile(r"(?<![\w,])(?:.*?)[(\[][^()\[\]]*[)\]]")
_STATED = re.compile(r"(?i)(?:units?|unités?|unidad(?:es?)?|einheit) *[:=,;\t] *(.+)")
_OF_VALUES = re.compile(r"(?i)mm\b.*|millim.*|inch(es)?|([°º] ?|deg\w* ?)[CF].*|℃|K|[hk]Pa")
# Signed decimal degrees only: a word after the longitude may be "West".
_POSITION = re.compile(
    r"(?i)\blat(?:itude)?[ :=]+(-?\d+\.\d+)[\s,;]+"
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
        if stated := _IN_UNITS.search(note):
            found.setdefault(stated[1], note.replace(stated[0], "").strip())
        for words in _BRACKETED.findall(note):
            found.setdefault(units_in(words), note.replace(words, without_units(words)))
    # Metres and degrees are left out, since they may be the station's height and position.
    known = [units for units in found if _OF_VALUES.fullmatch(units)]
    if len(known) != 1:
        return {}
    # Anomalies convert without an offset, so their units must not come without that word.
    name = without_units(_about_anomalies(notes) or found[known[0]])
    return {"units": known[0]} | ({"long_name": name} if name else {})


def rain_title(notes: Sequence[str]) -> dict[str, str]:
    """A name for unnamed values, if the notes speak of rain and of no other quantity."""
    notes = _bare(notes)
    text = re.sub(r"\b\w\b", "", plain(" ".join(notes)).lower())  # "U.S." is not the wind u.
    if [of for of, words in SUBJECTS.items() if re.search(words, text)] != ["rain"]:
        return {}
    title = next((x for x in notes if quantity_of(xr.DataArray(name=x)).of == "rain"), "")
    return {"long_name": _about_anomalies(notes) or title} if title else {}


def _about_anomalies(notes: Sequence[str]) -> str:
    return next((x for x in notes if quantity_of(xr.DataArray(name=x)).difference == "anomaly"), "")


def unscaled(cube: xr.DataArray, columns: Sequence[str], notes: Sequence[str]) -> xr.DataArray:
    """Apply "in 0.1 mm" from the column's line in a legend, or else from a title."""
    notes = _bare(notes)
    legend = {x: m[1] for x in notes if (m := re.match(r"(?:\d+-\d+ +)?(\w+) *[:=]", x))}
    own = [x for x in legend if legend[x] == cube.name]
    text = " ".join(own or [x for x in notes if legend.get(x) not in columns])
    scales = [x for x in _SCALE.finditer(text) if x["said"] or not (cube % 1).fillna(0).any()]
    quantity = quantity_of(cube)
    if not own:  # A title may cover rain and temperature.
        scales = [x for x in scales if quantity.kind != ("temperature" if x["mm"] else "amount")]
    if not scales or quantity.kind == "count":
        return cube
    attrs = cube.attrs | {"units": "mm" if scales[0]["mm"] else "degC"}
    if own:
        attrs["long_name"] = re.split("[:=]", text[: scales[0].start()])[-1].strip(" (")
    if base := re.search(r"(?i)base period\W+(\d{4}-\d{4})", text):
        attrs["anomaly_baseline"] = base[1]
    if "-1 for <" in text:  # KNMI's trace.
        cube = cube.where(cube != -1, 0)
    return (cube / 10 ** (1 + len(scales[0]["zeros"] or ""))).assign_attrs(attrs)


def noted_codes(notes: Sequence[str]) -> list[float]:
    """The codes in a line such as ``Missing: -1``, or alone on one, as NOAA's indices have."""
    return [float(found[1]) for note in _bare(notes) if (found := _MISSING.fullmatch(note))]


def noted_position(notes: Sequence[str]) -> dict[str, Any]:
    """The ``lat`` and ``lon`` of a single site; its last, if it has moved."""
    found = _POSITION.findall("\n".join(notes))
    return dict(zip(("lat", "lon"), map(float, found[-1]), strict=True)) if found else {}


def _bare(notes: Sequence[str]) -> list[str]:
    return [html.unescape(note[:300]).strip('#,;|" \t') for note in notes[:200]]
