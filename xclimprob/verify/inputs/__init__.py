"""Lining up what is verified with what happened."""
