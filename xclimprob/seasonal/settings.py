"""The settings of a fit, which a forecast states in its attributes."""

import zlib
from collections.abc import Mapping
from dataclasses import dataclass, field, fields
from typing import Any, Literal, Protocol


class Regressor(Protocol):
    """Anything with scikit-learn's two methods."""

    def fit(self, X: Any, y: Any) -> Any: ...

    def predict(self, X: Any) -> Any: ...


@dataclass(frozen=True)
class Settings:
    """All that was chosen, or read from names and attributes, when a fit was made."""

    method: str
    validation: str
    """The number of years left out, or "forward"."""
    rainfall: Literal["no", "declared", "detected"]
    slope: Literal["positive", "free"]
    neighbourhood: float
    """The size in degrees of the regions that pool their weights, or 0."""
    modes: str
    spread: str
    limits: str = ""
    """The quantity's own bounds ("auto"), or the two that the user gave."""
    blocks: str = ""
    """For days and weeks, the starts that a fold leaves out: "years from Jan", or "7 days"."""
    persistence: Literal["", "fitted"] = ""
    """Set for decadal targets, whose rows are not independent."""
    regressor: str = ""
    """A user's regressor in words."""
    places: Literal["", "together", "each"] = ""
    """How that regressor is fitted."""
    estimator: Regressor | None = field(default=None, compare=False, repr=False)
    """The regressor itself, which no file or forecast can hold."""

    @classmethod
    def stated_in(cls, attrs: Mapping[Any, Any]) -> "Settings":
        """Raises a TypeError if one is missing."""
        kinds = {f.name: float if f.type is float else str for f in fields(cls) if f.compare}
        found: dict[str, Any] = {n: kind(attrs[n]) for n, kind in kinds.items() if n in attrs}
        return cls(**found)

    @property
    def attrs(self) -> dict[str, str | float]:
        own = {f.name: getattr(self, f.name) for f in fields(self) if f.compare}
        return {name: value for name, value in own.items() if value != ""}

    @property
    def number(self) -> int:
        """A checksum that float32 can hold. Saved forecasts carry it, so it must not change."""
        return zlib.crc32(repr(sorted(self.attrs.items())).encode()) >> 8
