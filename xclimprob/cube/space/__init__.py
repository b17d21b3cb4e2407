"""Places, regridding, area means and polygons."""
