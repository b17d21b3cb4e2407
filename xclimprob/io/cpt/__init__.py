"""The Climate Predictability Tool's v10 text."""
