"""Sums and rank statistics over verification cases."""
