"""The ways to make one forecast of several models' forecasts."""
