"""Checks of a run's oracle or sampler against a stronger one, and the pilots that choose their effort."""
