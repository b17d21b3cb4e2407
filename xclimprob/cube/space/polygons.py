"""Reading users' polygons: GeoJSON, shapefiles, GeoDataFrames and lists of corners."""

import json
import re
from collections.abc import Hashable, Mapping
from pathlib import Path
from typing import Any

from xclimprob.cube.names import plain
from xclimprob.cube.space.outlines import Rings, closed_ring
from xclimprob.errors import InputError, require

_NAME_COLUMNS = ("name", "region", "district", "shapename", "label", "names")


def polygon_rings(shape: Any) -> Rings:
    """The rings of a shapely or GeoJSON geometry, or of a list of (lon, lat) corners."""
    shape = getattr(shape, "__geo_interface__", shape)
    if not isinstance(shape, Mapping):
        shape = {"type": "Polygon", "coordinates": [shape]}
    kind = shape.get("type")
    if kind == "Feature":
        return polygon_rings(shape["geometry"]) if shape.get("geometry") else []
    if kind in ("GeometryCollection", "FeatureCollection"):
        parts = shape.get("geometries") or shape.get("features") or []
        areas = [part for part in parts if not re.search("Point|Line", str(part.get("type")))]
        return [ring for part in areas for ring in polygon_rings(part)]
    if kind not in ("Polygon", "MultiPolygon"):
        raise InputError(f"A region must be a polygon, not {kind or list(shape)}")
    polygons = [shape["coordinates"]] if kind == "Polygon" else shape["coordinates"]
    return [
        closed_ring(ring, outer=i == 0) for polygon in polygons for i, ring in enumerate(polygon)
    ]


def read_polygons(path: Path) -> Any:
    """A GeoJSON mapping, or a GeoDataFrame for a shapefile or GeoPackage."""
    if not path.exists():
        raise FileNotFoundError(f"No file matches {path}")
    try:
        if path.suffix.lower() in (".json", ".geojson"):
            content = json.loads(path.read_text(encoding="utf-8-sig"))
            if not re.search(r"^None$|CRS84|4326", str(content.get("crs"))):
                return require("geopandas", "maps").read_file(path)
            return content
        frame = require("geopandas", "maps").read_file(path)
        if not hasattr(frame, "crs"):
            raise ValueError("it has no geometry")
        return frame
    except (ValueError, RuntimeError, AttributeError) as error:
        raise InputError(f"{path}: cannot read polygons from this file ({error})") from error


def named_rings(collection: Any, name: str | None) -> dict[Hashable, Rings]:
    """The polygons of a GeoDataFrame or feature collection. Those that share a name are joined."""
    if getattr(collection, "crs", None) is not None:
        collection = collection.to_crs(4326)
    features = getattr(collection, "__geo_interface__", collection)["features"]
    properties = [feature.get("properties") or {} for feature in features]
    column = _name_column(properties, name)
    regions: dict[Hashable, Rings] = {}
    for position, (feature, own) in enumerate(zip(features, properties, strict=True)):
        label = str(feature.get("id", position) if column is None else own.get(column))
        regions.setdefault(label, []).extend(polygon_rings(feature))
    return regions


def _name_column(properties: list[dict], name: str | None) -> str | None:
    columns = list(dict.fromkeys(key for own in properties for key in own))
    if name is not None:
        matches = [column for column in columns if plain(column) == plain(name)]
        if not matches:
            raise InputError(f"The polygons have no column {name!r}; choose name= from {columns}")
        return matches[0]
    distinct = [c for c in columns if len({str(p.get(c)) for p in properties}) == len(properties)]
    texts = [c for c in distinct if all(isinstance(p.get(c), str) for p in properties)]
    usual = [c for c in texts if plain(c) in _NAME_COLUMNS]
    likely = [c for c in texts if re.search(r"name|nom|_en$", c.lower())]
    return next(iter(usual or likely or texts or distinct), None)
