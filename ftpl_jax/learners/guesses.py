"""Guesses g_t of the coming loss, for OFTPL."""

from abc import ABC, abstractmethod

from jax import Array, lax

from ftpl_jax.components import Component
from ftpl_jax.cumulative import History, Objective


class Guess(Component, ABC):
    """A function made from past losses alone, and 0 in round 1."""

    @abstractmethod
    def added_to(self, past: History) -> Objective:
        """F_{t-1} + g_t."""

    @abstractmethod
    def next_gradients(self, guessed: Array, observed: Array, t: Array) -> Array:
        """The gradients of g_{t+1} at some fixed points, from those of g_t and f_t; t counts from 0.

        A learner measures the guess's error with them.
        """


class Last(Guess):
    """The coming loss will repeat the last one: g_t = f_{t-1}."""

    def added_to(self, past: History) -> Objective:
        return lax.cond(past.rounds > 0, lambda: past.plus(past.latest), lambda: past)

    def next_gradients(self, guessed: Array, observed: Array, t: Array) -> Array:
        return observed
