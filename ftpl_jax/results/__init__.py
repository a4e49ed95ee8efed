"""Measuring regret: the comparator, estimates, plots and storage."""
