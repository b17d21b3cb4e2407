"""Station and index tables, as delimited text or Parquet."""
