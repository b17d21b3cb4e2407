"""Running kernels over tiles, threads and dask chunks."""
