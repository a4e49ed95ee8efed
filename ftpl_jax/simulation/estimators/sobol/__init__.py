"""Randomised quasi-Monte Carlo over the noise, in two levels: a cheap search and its correction."""
