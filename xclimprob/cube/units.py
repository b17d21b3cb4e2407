"""Units as people spell them, and the factors between them."""

import functools
import re
import unicodedata
from typing import Any, NamedTuple

from xclimprob.errors import InputError

TEMPERATURES = ("K", "degC", "degF")
_YEAR_DAYS = 365.25
_DEGREES = r"(°|o|deg(re|ree)?s?|grad(os?)?|graus?)?"
_SPELLINGS = {
    "K": rf"{_DEGREES}(k|kelvins?)(scale)?",
    "degC": rf"{_DEGREES}(c|cel[sc]ius|centigrad(e|os?))(scale)?",
    "degF": rf"{_DEGREES}(f|fahrenheit)(scale)?",
    "m": r"mofwaterequivalent",
    "mm": r"(mm|mill?imet(er|re|ro)s?)((/|per|por|par|pro)(season|saison|temporada|estacao))?",
    "mm/day": r"mm(/|per)d(ay)?|mmd(ay)?\^?-1",
    "inch": r"in|inch|inches|pulgadas|polegadas|pouces|zoll",
    "m3/s": r"cumecs?",
    "ft3/s": r"cfs|cusecs?",
    "hPa": r"mb|millibars|hpa",
    "%": r"per ?cent(age)?|porcentaje|porcentagem|pourcent(age)?|prozent",
    "": r"unitless|none|unknown|dimensionless|n/a|-",
}
# Lengths as (days, months), since months and years have no fixed number of days.
_PERIODS = {
    r"s|secs?|seconde?s?|segundos?|sekunden?": (1 / 86400, 0),
    r"mins?|minute[sn]?|minutos?": (1 / 1440, 0),
    r"h|hrs?|hours?|heures?|horas?|stunden?|std": (1 / 24, 0),
    r"d|dy|days?|dias?|j|jours?|tage?": (1.0, 0),
    r"pentad[ae]?s?": (5.0, 0),
    r"wk|weeks?|semaines?|semanas?|wochen?": (7.0, 0),
    r"dekade?s?": (10.0, 0),
    r"mo|mon|mth|months?|mois|mes|meses|monate?": (0.0, 1),
    r"a|y|yrs?|years?|annum|ans?|annees?|anos?|jahre?": (0.0, 12),
    r"decades?|decadas?|decennies?|jahrzehnte?": (0.0, 120),
    r"century|siecle|siglo|seculo|jahrhundert": (0.0, 1200),
}
_PER = r"(?:/|\b(?:per|por|par|pro|al|ao)\b)\s*"
_INVERSE = r"\s*(?:\*\*|\^)?[({]?-1[)}]?"
_PERIOD = rf"(?P<count>\d{{1,3}})?[ -]?(?P<word>{'|'.join(_PERIODS)})"
_RATES = [
    re.compile(pattern, re.IGNORECASE)
    for pattern in (
        rf"(?P<amount>.+?)\s*{_PER}\(?{_PERIOD}\)?(?P<rest>\s*/\s*m\W*2)?",
        rf"(?P<amount>.+?(?=[ .*])|mm|m(?=s))[ .*]*\(?(?<![\d-]){_PERIOD}\)?{_INVERSE}"
        r"(?P<rest>[ .*]+m\W*2)?",
        rf"(?P<amount>[^()]+/)\s*\(?(?P<rest>m\W*2)[ .*]*{_PERIOD}\)?",
    )
]
WATTS = re.compile(r"(W|[Ww]atts?)[ .*]*(/ ?m\W*|m\W*-)2\W?")
_MILLIMETRES = {
    r"mm|(kg|l|litres?|liters?)\s*(/|per|[ .*]*)\s*m(\W*-|(?<=[/ ]m)\W*)2": 1.0,
    r"cm|centimet(er|re|ro)s?": 10.0,
    r"m|met(er|re|ro)s?": 1000.0,
    r"inch": 25.4,
    r"0\.1 ?mm|1/10 ?mm|tenths of (a )?mm": 0.1,
}


class Rate(NamedTuple):
    """So much of ``amount`` in a number of ``days``, or else of ``months``."""

    amount: str
    days: float
    months: int

    def length(self, days: Any = None, months: int | None = None) -> Any:
        """The days in the rate's period, for values that last ``days`` and so many ``months``."""
        if not self.months:
            return self.days
        if days is not None and months and (self.months == 1 or months % 12 == 0):
            return days * self.months / months
        return self.months * _YEAR_DAYS / 12


def plain(text: object) -> str:
    """The text without accents, raised digits or typographic signs."""
    signs = str.maketrans({"−": "-", "–": "-", "·": " ", "⋅": " ", "˚": "°"})
    letters = unicodedata.normalize("NFKD", str(text).translate(signs)).translate(signs)
    return "".join(letter for letter in letters if not unicodedata.combining(letter))


def canonical(units: object) -> str:
    """One spelling of the usual units; empty for none."""
    return "" if units is None else _canonical(str(units).strip())


@functools.lru_cache(1024)
def _canonical(text: str) -> str:
    key = re.sub(r"[\s_.]|^[(\[](?=.*[)\]]$)|[)\]]$", "", plain(text).lower())
    return next((name for name, words in _SPELLINGS.items() if re.fullmatch(words, key)), text)


def rate_of(units: object) -> Rate | None:
    """The amount and the period in the units, or None if they are not those of a rate."""
    return _rate_of(canonical(units))


@functools.lru_cache(1024)
def _rate_of(units: str) -> Rate | None:
    text = plain(units).replace("_", " ")
    if WATTS.fullmatch(text):
        return Rate("J m-2", 1 / 86400, 0)
    match = next(filter(None, (rate.fullmatch(text) for rate in _RATES if len(text) < 80)), None)
    if match is None or (count := int(match["count"] or 1)) == 0:
        return None
    word = match["word"].lower()
    days, months = next(length for words, length in _PERIODS.items() if re.fullmatch(words, word))
    amount = canonical(match["amount"] + (match["rest"] or ""))
    return Rate(amount, days * count, months * count)


def millimetres_in(units: object) -> float | None:
    """The depth of water in one of these units. A kilogram on a square metre is a millimetre."""
    text = plain(canonical(units)).lower()
    return next((mm for words, mm in _MILLIMETRES.items() if re.fullmatch(words, text)), None)


def conversion(
    source: object,
    to: object,
    days: Any = None,
    months: int | None = 1,
    *,
    difference: bool = False,
) -> tuple[Any, float]:
    """The scale and offset that take values from one unit to another.

    Amounts and rates convert if ``days`` gives the length of each value's period, which spans
    ``months`` (None if it is shorter than one). A ``difference`` takes no offset.
    """
    own, wanted = canonical(source), canonical(to)
    if own == wanted:
        return 1.0, 0.0
    rates = rate_of(own), rate_of(wanted)
    refusal = f"Cannot convert {str(source or 'no units')!r} to {str(to or 'no units')!r}"
    if rates[0] and rates[1] and (rate_of(rates[0].amount) or rate_of(rates[1].amount)):
        # The trend of a rate, as in mm/day per decade.
        factors = conversion(rates[0].amount, rates[1].amount, days, months, difference=True)
        return factors[0] * rates[1].length() / rates[0].length(), 0.0
    amounts = (rate.amount if rate else u for rate, u in zip(rates, (own, wanted), strict=True))
    found = _amount_conversion(*amounts)
    if found is None or (own in TEMPERATURES) != (wanted in TEMPERATURES):
        if (found := _amount_conversion(own, wanted)) is None:  # Knots hide their hour.
            raise InputError(
                f"{refusal}. If a label is wrong or missing, correct the 'units' attribute"
            )
        rates = None, None
    if not any(rates):
        return found[0], 0.0 if difference else found[1]
    if rates[0] and rates[1] and rates[0].months and rates[1].months:
        return found[0] * rates[1].months / rates[0].months, 0.0
    lengths = [rate.length(days, months) if rate else days for rate in rates]
    if lengths[0] is None or lengths[1] is None:
        raise InputError(
            f"{refusal} without the length of each value's period. State it, as in "
            '.prob.season("JJA") or .assign_coords(months=3)'
        )
    return found[0] * lengths[1] / lengths[0], 0.0


@functools.lru_cache(1024)
def _amount_conversion(source: str, to: str) -> tuple[float, float] | None:
    if source == to:
        return 1.0, 0.0
    if (own := millimetres_in(source)) and (wanted := millimetres_in(to)):
        return own / wanted, 0.0
    if (
        not source
        or not to
        or max(len(source), len(to)) > 40
        or re.search(r"\d{3}|\d\W*[*^]", source + " " + to)
    ):
        return None
    from cf_xarray.units import units

    try:
        zero, one = (units.Quantity(value, source) for value in (0.0, 1.0))
        water = units.Quantity(1000.0, "kg/m**3")
        if not one.is_compatible_with(to):
            to_depth = (one / water).is_compatible_with(to)
            zero, one = (q / water if to_depth else q * water for q in (zero, one))
        offset = float(zero.to(to).magnitude)
        return float(f"{one.to(to).magnitude - offset:.12g}"), offset
    except Exception:  # pint's parser raises many kinds of error for text it cannot read
        return None
