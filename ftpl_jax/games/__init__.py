"""Zero-sum games, solved by two learners in self-play. x minimises the payoff, and y maximises it."""

from ftpl_jax.games.self_play import Game, solve
from ftpl_jax.games.solution import Solution, Strategy

__all__ = ["Game", "Solution", "Strategy", "solve"]
