"""Reads the arrays that a study names from the user's files."""

from ftpl_jax.studies.data_files.arrays import read_array

__all__ = ["read_array"]
