"""The primitives of the four kinds of forecast."""
