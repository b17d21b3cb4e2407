"""Sorting models into families or institutes."""

import functools
import os
import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np
import pandas as pd
import xarray as xr

from xclimprob.errors import InputError
from xclimprob.projection.family_table import FAMILIES

Families: TypeAlias = (
    Mapping[str, Any] | xr.DataArray | pd.Series | pd.DataFrame | str | os.PathLike | None
)


@dataclass(frozen=True)
class Groups:
    """Each model's group: its name, its number, and whether any table listed the model."""

    names: np.ndarray
    codes: np.ndarray
    known: np.ndarray

    @property
    def count(self) -> int:
        return int(self.codes.max(initial=-1)) + 1


def spelling_key(model: object) -> str:
    """One key for ``inmcm4`` and ``INM-CM4``, or ``ACCESS1.0`` and ``ACCESS1-0``."""
    return re.sub(r"[\W_]", "", str(model)).casefold()


def groups_of(cube: xr.DataArray, families: Families = None, by: str = "family") -> Groups:
    """Look in ``families``, then in the cube's own coordinate, then in the built-in table."""
    if by not in ("family", "institute", "model"):
        raise InputError(f'Models are grouped by "family", "institute" or "model", not {by!r}.')
    models = [str(name) for name in cube["model"].values]
    if by == "model":
        return Groups(np.array(models), np.arange(len(models)), np.ones(len(models), bool))
    keys = [spelling_key(name) for name in models]
    listed = dict(_built_in(by))
    drivers = _drivers(cube, keys)
    if by in cube.coords and cube[by].dims == ("model",):
        listed |= _keyed(zip(models, cube[by].values, strict=True))
    given = _given(families, by, cube)
    if given and given.keys().isdisjoint(set(keys).union(*(own for _, own in drivers.values()))):
        raise InputError(
            f"families= names none of the models ({', '.join(models[:3])}, ...). "
            'Pass {"model": "family", ...} or {"family": ["model", ...], ...}.'
        )
    # {"my copy": "CESM2"} joins the family of CESM2.
    relatives = dict(zip(keys, models, strict=True)) | listed
    for key, label in given.items():
        relative = spelling_key(label)
        listed[key] = label if relative in given else relatives.get(relative, label)
    known = {*listed}
    for key, (driver, spellings) in drivers.items():
        if own := [listed[spelling] for spelling in spellings if spelling in listed]:
            known.add(key)
        listed.setdefault(key, own[0] if own else driver)
    names = np.array([listed.get(key, name) for key, name in zip(keys, models, strict=True)])
    codes = pd.factorize(np.char.lower(names))[0]
    return Groups(names, codes, np.array([key in known for key in keys]))


def _drivers(cube: xr.DataArray, keys: list[str]) -> dict[str, tuple[str, list[str]]]:
    """Each regional model's driver, and that one's keys with less and less of a prefix."""
    if "driving_model" not in cube.coords or cube["driving_model"].dims != ("model",):
        return {}
    found = {}
    for key, driver in zip(keys, cube["driving_model"].values, strict=True):
        if isinstance(driver, str) and driver:
            words = driver.split("-")
            found[key] = driver, [spelling_key("".join(words[at:])) for at in range(len(words))]
    return found


def family_frame(families: pd.DataFrame | str | os.PathLike) -> pd.DataFrame:
    """The table itself, read from its file if need be."""
    from xclimprob.io.tables.reader import read_table

    return families if isinstance(families, pd.DataFrame) else read_table(families)


def text_column(frame: pd.DataFrame, *names: str) -> list[str]:
    """The stripped cells of the first of these columns that the table has."""
    from xclimprob.io.tables.reader import find_column

    column = find_column(frame, *names)
    if column is None:
        raise InputError(f"The table of families needs a column {names[0]!r}.")
    return list(frame[column].fillna("").astype(str).str.strip())


def listed_names(frame: pd.DataFrame) -> list[list[str]]:
    """For each row of a genealogy, the entries of its columns such as "CMIP6 names"."""
    columns = [name for name in frame.columns if str(name).lower().endswith("names")]
    cells = frame[columns].fillna("").astype(str).to_numpy()
    return [[name.strip() for name in ",".join(row).split(",") if name.strip()] for row in cells]


@functools.cache
def _built_in(by: str) -> dict[str, str]:
    return {
        spelling_key(model): family if by == "family" else institute
        for family, institutes in FAMILIES.items()
        for institute, models in institutes.items()
        for model in models.split()
    }


def _given(families: Any, by: str, cube: xr.DataArray) -> dict[str, str]:
    if families is None:
        return {}
    if isinstance(families, pd.DataFrame | str | os.PathLike):
        frame = family_frame(families)
        rows = zip(
            text_column(frame, "model", "source_id"),
            listed_names(frame),
            text_column(frame, by),
            strict=True,
        )
        return _keyed((name, label) for model, names, label in rows for name in names or [model])
    if isinstance(families, xr.DataArray) and "model" in families.indexes:
        families = families.to_series()
    if not isinstance(families, Mapping | pd.Series):
        if len(families) != cube.sizes["model"]:
            raise InputError(f"{len(families)} families for {cube.sizes['model']} models.")
        return _keyed(zip(cube["model"].values, np.asarray(families), strict=True))
    pairs: list[tuple[Any, Any]] = []
    for key, value in families.items():
        many = isinstance(value, list | tuple | set | np.ndarray)
        pairs += [(model, key) for model in value] if many else [(key, value)]
    return _keyed(pairs)


def _keyed(pairs: Any) -> dict[str, str]:
    return {
        spelling_key(model): str(label)
        for model, label in pairs
        if not pd.isna(label) and str(label)
    }
