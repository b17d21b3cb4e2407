"""Periods, calendars, starts and leads, aggregation, matching and folds."""
