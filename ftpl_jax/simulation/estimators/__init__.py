"""The ways to estimate a learner's expected loss, and the choice between them."""
