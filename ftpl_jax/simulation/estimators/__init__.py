"""The ways to estimate a learner's expected loss."""
