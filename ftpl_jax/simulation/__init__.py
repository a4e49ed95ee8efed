"""Runs learners on problems: the estimators, the comparators and the audits."""
