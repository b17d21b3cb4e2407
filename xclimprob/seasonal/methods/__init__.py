"""The downscaling methods."""
