"""A loss, an action set and a source of data."""

from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import Any, Self

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from ftpl_jax._core import checks
from ftpl_jax._core.components import Component, PyTree, is_foreign, static
from ftpl_jax._core.interrupts import interruptible
from ftpl_jax._core.shapes import Key
from ftpl_jax._jax import fingerprints
from ftpl_jax._jax.tracing import traced
from ftpl_jax.problems.adversaries import Adversary, Fixed
from ftpl_jax.problems.domains import Domain
from ftpl_jax.problems.losses import Loss, RoundLoss
from ftpl_jax.problems.rehearsal import rehearse
from ftpl_jax.problems.setting import Setting


class Problem(Component):
    """An online learning problem.

    Args:
        loss: `loss(x, z) -> scalar` for one action and one round's data, written with `jax.numpy`.
            Or a `Features`.
        domain: The action set.
        data: A fixed sequence: an array, or a tuple or dict of arrays, whose leading axis is the round.
            A pandas frame or series, or a SciPy sparse matrix, counts as its dense array.
        adversary: A source of data, in place of `data`.
        rounds: The horizon. Required with an adversary; with `data`, it keeps the first so many rounds.
        context: A pytree that all rounds share. The loss is then `loss(x, z, context)`.
        lipschitz: One round's Lipschitz constant in the l1 norm, if known.

    Example:
        >>> fj.Problem(lambda x, y: (x[0] - y) ** 2, fj.Box(0, 1), data=[0.2, 0.9, 0.4]).rounds
        3
    """

    loss: Loss
    adversary: Adversary
    rounds: int = static()
    lipschitz: float | None
    _z_layout: Any = static()

    def __init__(
        self,
        loss: Callable[..., Any],
        domain: Domain,
        data: PyTree = None,
        *,
        adversary: Adversary | None = None,
        rounds: int | None = None,
        context: PyTree = None,
        lipschitz: float | None = None,
    ) -> None:
        if not callable(loss):
            raise TypeError(f"loss must be a function loss(x, z), got {type(loss).__name__}")
        checks.instance("domain", domain, Domain, "fj.Box(-1, 1, dim=2)")
        if (data is None) == (adversary is None):
            raise ValueError("give either data or an adversary, and not both")
        adversary = Fixed(data) if adversary is None else adversary
        if hasattr(data, "columns"):
            checks.holds_whole_numbers("data", jax.tree.leaves(adversary)[0], list(data.columns))
        checks.instance("adversary", adversary, Adversary, "fj.adversaries.IID(sample)")
        self._set(
            loss=Loss(loss, domain, checks.numeric_arrays("context", context)),
            adversary=adversary,
            rounds=_horizon(adversary, rounds),
            lipschitz=None if lipschitz is None else checks.positive("lipschitz", lipschitz),
            _z_layout=None,
        )
        try:
            self._set(**vars(self.checked()))
        except TypeError as error:
            if hasattr(data, "columns"):
                error.add_note("z is a vector of the frame's columns. For z['name'], give data=dict(frame).")
            raise

    def __repr__(self) -> str:
        loss = self.loss.function
        domain = self.domain
        return (
            f"Problem({getattr(loss, '__name__', type(loss).__name__)}, {type(domain).__name__} of dimension "
            f"{domain.dim}, {type(self.adversary).__name__}, rounds={self.rounds})"
        )

    @property
    def domain(self) -> Domain:
        return self.loss.domain

    @property
    def setting(self) -> Setting:
        """What to pass to `learner.init`."""
        return Setting(self.loss, self.rounds, self.lipschitz, z_layout=self._z_layout)

    @property
    def z_shapes(self) -> PyTree:
        """The shapes and types of one round's data."""
        return self.setting.z_shapes

    def round_loss(self, z: PyTree) -> RoundLoss:
        """The loss of a round whose data is `z`, as a function of the action."""
        return self.setting.round_loss(z)

    def replace(self, **changes: Any) -> Self:
        """A problem with some of the constructor's arguments changed. New `data` brings its own horizon."""
        return super().replace(**changes)

    def _arguments(self, changes: dict[str, Any]) -> dict[str, Any]:
        kept: dict[str, Any] = {
            "loss": self.loss.function,
            "domain": self.domain,
            "lipschitz": self.lipschitz,
            "context": self.loss.context,
        }
        if "data" not in changes:
            kept |= {"adversary": self.adversary, "rounds": self.rounds}
        return kept

    @interruptible()
    def checked(self) -> Self:
        """Check the problem against the precision in force and what the user's functions do now."""
        checks.fits_precision("data", self.adversary)
        checks.fits_precision("context", self.loss.context)
        checks.holds_whole_numbers("data", getattr(self.adversary, "data", self.adversary))
        checks.holds_whole_numbers("context", self.loss.context)
        _check_resolution(self.domain)
        arguments = _first_round, self.adversary, self.setting, jax.random.key(0)
        trace_adversary = partial(traced, "the adversary", "its state and a key", *arguments)
        source, z = trace_adversary()
        program = self.loss.program(z)
        known = [program.fingerprint, f"{self.adversary.one_sequence}"]
        if type(self.adversary) is not Fixed:  # whose program would only add the horizon
            known.append(source.fingerprint)
        if is_foreign(self.domain):
            geometry, _ = traced("the domain", "points", _geometry, self.domain, jax.random.key(0))
            known += [geometry.fingerprint, f"{self.domain.is_convex}"]
            _check_listed(self.domain)
        if (fingerprint := fingerprints.joined(*known)) != self.loss.fingerprint:
            if not isinstance(self.adversary, Fixed) and trace_adversary()[0] != source:
                raise _unsteady("the adversary", "draw with jax.random and the key that it is given")
            if self.loss.program(z) != program:
                raise _unsteady(self.loss.name, "put what is random in the data or in an adversary")
        leaves, structure = jax.tree.flatten(z)
        loss = self.loss._with(fingerprint=fingerprint)
        problem = self._with(loss=loss, _z_layout=(tuple(leaves), structure))
        rehearse(problem.adversary, problem.setting)
        return problem

    def _with_code(self, fingerprint: str) -> Self:
        """Add the fingerprint of more of the user's code, such as an oracle's, to that of the loss.

        Every compiled program takes the loss as an argument, so each then notices a change in that code.
        """
        if not fingerprint:
            return self
        whole = fingerprints.joined(self.loss.fingerprint, fingerprint)
        return self._with(loss=self.loss._with(fingerprint=whole))


def _unsteady(name: str, advice: str) -> ValueError:
    return ValueError(
        f"{name} changes each time it is traced, so one draw of numpy.random would serve all rounds and "
        f"seeds; {advice}"
    )


def _check_resolution(domain: Domain) -> None:
    """Refuse a domain so far from 0 that the precision in force has few numbers inside it."""
    checks.fits_precision("the domain", domain)
    middle = np.asarray(domain.middle)
    widths = np.asarray(domain.widths)
    coarse = (widths > 0) & (widths < 1000 * np.spacing(np.abs(middle)))
    if coarse.any():
        raise ValueError(
            f"{checks.float_type()} cannot resolve coordinate {coarse.argmax()} of the domain, which is "
            "narrow and far from 0; shift it, or run under jax.enable_x64(True)"
        )


def _check_listed(domain: Domain) -> None:
    """A learner could otherwise play an action that the comparator never tries."""
    if domain.listed_actions is None:
        return
    listed = np.asarray(domain.listed_actions, float)
    if listed.ndim != 2 or len(listed) != domain.dim:
        raise ValueError(f"listed_actions must be columns of length {domain.dim}, got shape {listed.shape}")
    between = listed[:, [0]] + np.array([0.2, 0.45, 0.8]) * (listed[:, [-1]] - listed[:, [0]])
    points = {"middle": domain.middle[:, None], "project": domain.project(jnp.asarray(between))}
    slack = 1e-5 * np.abs(listed).max(1, keepdims=True)
    for name, columns in points.items():
        for point in np.asarray(columns).T:
            if not (np.abs(listed - point[:, None]) <= slack).all(0).any():
                raise ValueError(f"the domain's {name} gives {point}, which is not among its listed_actions")


def _geometry(domain: Domain, key: Key) -> PyTree:
    """Call every method that a user's domain can define, so that one trace covers them all."""
    points = domain.sample(key, 2)
    results: list[PyTree] = [points, domain.middle, domain.widths, domain.l1_diameter, domain.reach]
    results += [domain.project(points), domain.listed_actions]
    with suppress(NotImplementedError):  # not every oracle needs these
        results += [domain.furthest(points), domain.bounds]
    with suppress(NotImplementedError):
        results.append(domain.face(points, -points)(2 * points))
    return results


def _horizon(adversary: Adversary, rounds: int | None) -> int:
    if rounds is None:
        if adversary.rounds is None:
            raise ValueError("an adversary needs rounds=T, the number of rounds to play")
        return adversary.rounds
    if checks.whole("rounds", rounds) > (adversary.rounds or rounds):
        raise ValueError(f"rounds is {rounds}, but data has only {adversary.rounds} rounds")
    return int(rounds)


def _first_round(adversary: Adversary, setting: Setting, key: Key) -> PyTree:
    """Round 1's data. Stepping under `scan` exposes a state that changes shape, and traces all of it."""

    def step(state: PyTree, t: Array) -> tuple[PyTree, PyTree]:
        return adversary.step(state, setting.domain.centre, t, key)

    _, sequence = jax.lax.scan(step, adversary.init(setting, None, key), jnp.arange(2))
    return jax.tree.map(lambda leaf: leaf[0], sequence)
