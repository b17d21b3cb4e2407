"""What each column of a station or index table holds, judged from its name."""

import contextlib
import functools
import re
import unicodedata
from collections.abc import Hashable, Sequence

import numpy as np
import pandas as pd

from xclimprob.cube.time.calendars import month_named, parse_season
from xclimprob.errors import InputError
from xclimprob.io.text.cells import is_datum, is_number

# In English, French, Spanish, Portuguese and German, without accents. Earlier names win, so that
# "station_id" is the identifier and "name" only describes it.
_ROLE_NAMES = {
    "time": "date time datetime valid_time fecha datum timestamp year_month yyyymm yyyymmdd dates "
    "times fechas mess_datum zeitstempel zeit aaaamm aaaammjj data_medicao obs_datetime "
    "mess_datum_beginn data datas",
    "start": "start init init_date init_time initial_time start_date issue_date issued s "
    "forecast_reference_time",
    "year": "year yr yyyy years ano anos anio annee annees jahr jahre aaaa jjjj yy",
    "month": "month mon mo mes meses mois monat monate mm",
    "day": "day dy dd dia jour tag",
    "day_of_year": "doy day_of_year",
    "station": "station_id stations_id stn_id staid station_code station_no station_number wmo_id "
    "wmo site_id gauge_id id_station code_station num_poste id_estacion codigo_estacion "
    "bureau_of_meteorology_station_number recorded_from indicativo "
    "codigo_estacao station stn stations gauge id site code station_name gauge_name estacion "
    "estacao poste posto stationen estaciones estacoes postes sites gauges codigo stationsname "
    "location locations city cities ville ciudad cidade stadt ort name nom nome",
    "region": "region region_id district province basin zone regions districts provinces basins "
    "zones regiao regioes regiones regionen distrito provincia bassin cuenca bacia zona",
    "lat": "lat latitude latitud lat_deg lats latitudes breite breitengrad geobreite y",
    "lon": "lon long longitude longitud lng lon_deg lons longitudes lange laenge langengrad "
    "geolaenge x",
    "elevation": "elevation elev elv altitude alt alti altitud elevacion elevacao hohe hoehe "
    "stationshoehe stationshohe",
    "model": "model source_id modele modelo modell",
    "member": "member member_id realization ensemble_member membre miembro membro mitglied",
    "lead": "lead lead_months lead_month lead_time leads",
    "months": "months",
    "scenario": "scenario experiment_id scenarios escenario cenario szenario",
    "units": "units unit unite unites unidad unidades unidade einheit einheiten",
    **{name: name for name in ("category", "quantile", "nominal", "bound", "component")},
}
# Each may also be a count, so it has its role only where it tells repeated rows apart.
_PLURALS = {
    "month": "months",
    "day": "days jours dias tage",
    "model": "models modeles modelos modelle",
    "member": "members membres miembros membros mitglieder",
}
_ROMAN = ("I", "II", "III", "IV", "V", "VI", "VII", "VIII", "IX", "X", "XI", "XII")
_OBSERVED = re.compile(r"obs|observ(ed?|ations?|ad[oa]s?|acion|acao)|beobachtet|beobachtung")
_MEMBER = re.compile(r"(?:member|membre|miembro|membro|mem|m|ens|ensemble|realization|r)(\d{1,6})")
_UNIT = (
    r"(?:[°º℃%]|deg(?:rees?|[CFK])?\b|(?:[mck]?m|millimet[er]+s|in|inch|inches|[KCF]|celsius|kelvin"
    r"|fahrenheit|[hk]?Pa|mb|k?g|ppm|W|MJ|knots|kts?|days?|hours?)\b)[^()\[\]]*?"
)
_UNIT_CELL = re.compile(rf"(?i)[(\[].*[)\]]|-|s|units?|[ymd/-]{{4,}}|deg\w* ?\w*|{_UNIT}")
_WITH_UNITS = re.compile(rf"(?i)(.+?) *[(\[] *(?:[ie][nm] (?![/p]))?((?:0\.1 ?)?{_UNIT}) *[)\]]")
# Whole names, since stations such as Windhoek and Tempe begin as quantities do.
_QUANTITY = re.compile(
    r"pr|pp|rr|tp|ta|tas\w*|tn|tx|tg|t2m\w*|t(min|max|avg|mean)\w*|(total|mean|min|max|avg)?"
    r"(prec(ip|tot)\w*|prcp\w*|rain|rainfall\w*|rainmm|temp|temperatur\w*)|sst\w*|mean|total"
    r"|lluvias?|pluies?|chuvas?|niederschlag\w*|values?|valeurs?|valor(es)?|werte?"
    r"|anom|anomaly|index|nino\d\w*|oni|soi|dmi|iod|nao|pdo|amo|co2|djf|mam|jja|son|ond|jjas"
)


@functools.lru_cache(maxsize=2**16)
def name_key(name: Hashable) -> str:
    """A column's name without letter case, accents, spaces, punctuation or bracketed units."""
    text = re.sub("[\u0300-\u036f]", "", unicodedata.normalize("NFKD", str(name)).casefold())
    return re.sub(r"(?<=.)[(\[].*[)\]]|[\W_]", "", text)


_ROLES = {
    name_key(name): (role, rank)
    for role, names in _ROLE_NAMES.items()
    for rank, name in enumerate(names.split())
}


def is_key(cell: str) -> bool:
    """Whether a cell shows its row to be a header. "MO" and "Mon" may be a state or a weekday."""
    key = name_key(cell)
    doubtful = key in ("mo", "mon", "mm", "name", "data", "location", "city", "site", "zone")
    return not doubtful and role_of(key) in ("time", "year", "month", "station", "model", "region")


def is_unit(cell: str) -> bool:
    """Whether a cell looks as if it belongs in a row of units."""
    return _UNIT_CELL.fullmatch(cell) is not None


def role_of(name: str) -> str | None:
    """The role that a column of this name would play."""
    return _ROLES.get(name_key(name), (None, 0))[0]


def find_roles(frame: pd.DataFrame) -> dict[str, str]:
    """The column that plays each role."""
    known = {name: _ROLES[key] for name in frame if (key := name_key(name)) in _ROLES}
    roles: dict[str, str] = {}
    for name, (role, _) in sorted(known.items(), key=lambda item: item[1][1]):
        roles.setdefault(role, name)
    keys = {role: name_key(name) for role, name in roles.items()}
    doubtful = []
    if "lat" not in roles or "lon" not in roles:
        doubtful += [role for role, key in keys.items() if key in ("x", "y", "lange")]
    elif "station" not in roles and "region" not in roles and (name := _point_names(frame, roles)):
        roles["station"] = name
    if keys.get("month") == "mm" and not (
        "year" in roles and _counts_to(frame[roles["month"]], 12)
    ):
        doubtful.append("month")
    if keys.get("time") in ("data", "datas") and not _holds_dates(frame[roles["time"]]):
        doubtful.append("time")  # A date only in Portuguese.
    if "lead" not in roles:
        doubtful.append("start")
    doubtful += [r for r in ("station", "region") if r in roles and _measures(frame, roles, r)]
    if {"station", "region"} <= {*roles} - {*doubtful}:
        by_region = keys["station"] in ("name", "code") and "lat" not in roles
        doubtful.append("station" if by_region else "region")
    roles = {role: name for role, name in roles.items() if role not in doubtful}
    # As we save the length of days and weeks. Any other column of that name is a count.
    if roles.get("time") == "time" and "days" in frame.columns[:-1] and "months" not in roles:
        lengths = pd.to_numeric(frame["days"], errors="coerce")
        timed = "lead" in roles and durations(frame[roles["lead"]]) is not None
        distinct = (
            lengths.groupby(frame[roles["lead"]]).nunique().max() if timed else lengths.nunique()
        )
        roles |= {"days": "days"} if distinct == 1 and (lengths > 0).all() else {}
    return _with_plurals(frame, roles)


def durations(column: pd.Series) -> np.ndarray | None:
    """A column of cells such as ``7 days`` or ``30 hours``; None if it holds anything else."""
    codes, cells = pd.factorize(column, use_na_sentinel=False)
    if not all(re.fullmatch(r"[0-9]{1,4}(\.[0-9]+)? (day|hour)s?", str(cell)) for cell in cells):
        return None
    return pd.to_timedelta(list(cells)).to_numpy().astype("timedelta64[s]")[codes]


def _measures(frame: pd.DataFrame, roles: dict[str, str], role: str) -> bool:
    """Whether a column holds values in spite of its name, as for the towns of Cuenca and Nome."""
    column = frame[roles[role]]
    if not pd.api.types.is_numeric_dtype(column) or column.nunique() < 2:
        return False
    others = [name for other, name in roles.items() if other != role]
    needless = {"time", "year"} & {*roles} and not frame.duplicated(others).any()
    return bool((column % 1 > 0).any() or (needless and "lat" not in roles))


def _holds_dates(column: pd.Series) -> bool:
    first = str(column.iloc[0])
    return is_datum(first) and (not is_number(first) or re.fullmatch(r"\d{8}", first) is not None)


def _with_plurals(frame: pd.DataFrame, roles: dict[str, str]) -> dict[str, str]:
    for role, plurals in _PLURALS.items():
        name = next((name for name in frame if name_key(name) in plurals.split()), None)
        dated = "time" in roles and role in ("month", "day")
        if name is None or role in roles or dated or not {"time", "year", "start"} & set(roles):
            continue
        keys = [column for column in roles.values() if column != name]
        if frame.duplicated([*keys, name]).sum() < frame.duplicated(keys).sum():
            roles = {other: column for other, column in roles.items() if column != name}
            roles[role] = name
    return roles


def _point_names(frame: pd.DataFrame, roles: dict[str, str]) -> str | None:
    """A column of text that has one label for each position, whatever it is called."""
    point = [roles["lat"], roles["lon"]]
    for name in frame.select_dtypes(exclude="number"):
        if name not in roles.values() and not is_datum(str(frame[name].iloc[0])):
            pairs = frame[[name, *point]].drop_duplicates()
            if len(pairs) > 1 and pairs[name].is_unique and not pairs.duplicated(point).any():
                return name
    return None


def month_columns(names: Sequence[str]) -> dict[str, int]:
    """The columns of a table with a row for each year, and the month of each."""
    named = {name: month for name in names if (month := month_named(name_key(name)))}
    if len(named) > 1 and len(set(named.values())) == len(named) and 3 * len(named) > len(names):
        return named
    numbered = _numbered(names, "month|mes|mois|monat")
    numbered = numbered or {name: _ROMAN.index(name) + 1 for name in names if name in _ROMAN}
    return numbered if sorted(numbered.values()) == list(range(1, 13)) else {}


def season_of(name: str) -> tuple[int, int] | None:
    """The first month (0 is January) and the length of "DJF", "Jun-Sep" or the MEI's "DECJAN"."""
    for spelling in (without_units(name), key := name_key(name), f"{key[:3]}-{key[3:]}"):
        with contextlib.suppress(InputError):
            return parse_season(spelling)
    return None


def day_columns(names: Sequence[str]) -> dict[str, int]:
    """The columns of a table with a row for each month, and the day of each."""
    numbered = _numbered(names, "d|day|dia|j|jour|tag|val|value|valor|valeur|wert")
    return numbered if sorted(numbered.values()) == list(range(1, 32)) else {}


def _numbered(names: Sequence[str], prefixes: str) -> dict[str, int]:
    found = {
        name: re.fullmatch(rf"(?:{prefixes})?([0-9]{{1,2}})", name_key(name)) for name in names
    }
    return {name: int(match[1]) for name, match in found.items() if match}


def member_columns(names: Sequence[str]) -> dict[str, int]:
    """The columns ``member_1``, ``member_2``, ..., if there are several."""
    found = {name: int(m[1]) for name in names if (m := _MEMBER.fullmatch(name_key(name)))}
    return found if len(set(found.values())) == len(found) > 1 else {}


def observed_column(names: Sequence[str]) -> str | None:
    """The observations, in a table that has forecasts beside them."""
    return next((name for name in names if _OBSERVED.fullmatch(name_key(name))), None)


def are_quantities(names: Sequence[str]) -> bool:
    """Whether these columns are different quantities, as opposed to one at several stations."""
    known = sum(_QUANTITY.fullmatch(name_key(name)) is not None for name in names)
    return len(names) == 1 or 3 * known >= len(names)


def units_in(name: str) -> str:
    """The units of a column named like ``rain (mm)``."""
    return found[2] if (found := _WITH_UNITS.fullmatch(name)) else ""


def without_units(name: str) -> str:
    return found[1] if (found := _WITH_UNITS.fullmatch(name)) else name


def name_headerless(frame: pd.DataFrame, monthly: bool) -> list[str]:
    """Names for the customary layouts that have no header."""
    width, names = frame.shape[1], list(frame.columns)
    spaced = frame.attrs["separator"] == " "
    for note in frame.attrs["notes"]:
        if note[0] != "#" and role_of(re.split(r"[\s,;]", note)[0]) in ("time", "year", "station"):
            raise InputError(
                f"The header {note[:40]!r} does not match the {width} columns. Name each with one "
                "word, or pass columns=[...]."
            )
    if width > 2 and _counts_to(frame.iloc[:, 1], 12) and frame.iloc[:, 0].duplicated().any():
        daily = width > 3 and _counts_to(frame.iloc[:, 2], 31)
        daily = daily and frame.iloc[:, :2].duplicated().any()
        return ["year", "month", *(["day", *names[3:]] if daily else names[2:])]
    if monthly or (spaced and width in (13, 14)):
        if width not in (13, 14):
            raise InputError(f'columns="months" needs a year and 12 values, not {width} columns.')
        # The MEI's values are for two months each, as only a note under them says.
        listed = re.search(r"\b(DJF?(?: +[A-Z]{2,3}){10} +NDJ?)\b", " ".join(frame.attrs["notes"]))
        months = listed[1].split() if listed else [f"month {month}" for month in range(1, 13)]
        return ["year", *months, *names[13:]]
    if width in (13, 14):
        raise InputError(
            "The table has no header, and could hold twelve months or several models. Pass "
            'columns="months", or name each column, as in columns=["year", "obs", "CFSv2", ...].'
        )
    if width == 2:
        return ["time", "value"]
    return ["time", "obs", *(f"model_{number}" for number in range(1, width - 1))][:width]


def _counts_to(column: pd.Series, last: int) -> bool:
    return pd.api.types.is_numeric_dtype(column) and bool(np.isin(column, range(1, last + 1)).all())
