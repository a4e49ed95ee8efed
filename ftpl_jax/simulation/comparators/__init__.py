"""The best actions in hindsight."""
