"""Archives and tables of CMIP output."""
