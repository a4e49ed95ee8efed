"""Randomised quasi-Monte Carlo over the noise, as a two-level estimator.

The first level is the loss under a cheap search, which solves every draw from the starts in a minimiser
cache. The second is a correction: on separate draws, the mean difference between a strong search and the
cheap one. An audit measures what the strong search misses in turn.
"""
