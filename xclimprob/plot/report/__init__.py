"""The HTML reports, of a seasonal forecast and of a projection."""
