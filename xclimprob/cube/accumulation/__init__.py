"""Turning totals that add up over time into the amount of each step."""
