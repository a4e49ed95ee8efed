"""What a run found, as data: estimates, results, their files, text and plots."""
