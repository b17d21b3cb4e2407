"""Forecasts of days and weeks: one regression for all seasons, on plain arrays."""
