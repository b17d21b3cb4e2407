"""Kernels of the downscaling methods and of their combination."""
