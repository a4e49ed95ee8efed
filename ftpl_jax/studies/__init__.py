"""Study files: reading them, running them and writing what they find."""
