"""REINFORCE on an episodic process, with Algorithm 1 setting its step size and exploration."""

import operator
from collections.abc import Callable
from typing import Any, Literal, NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
import optax
from jax import lax
from jaxtyping import Array, Float, Int, PRNGKeyArray

from .. import checks, fdr
from ..environments.corridors import GamblersRuin
from ..environments.episodic import Episodic, Policy
from ..environments.rollout import Episodes, play
from ..fdr.exploration import EXPLORATION_STEP
from ..fdr.scheduler import find_schedulers
from ..model import (
    FRACTION,
    NON_NEGATIVE,
    POSITIVE,
    REAL,
    Domain,
    Draw,
    Model,
    Step,
    float_dtype,
    setting,
)
from .optimizers import base_optimizer, is_ready_made, with_scheduler
from .preferences import checked_preferences, log_policy, preference_table
from .readings import readings

Params = dict[str, Any]

_DEFAULT_STEP_SIZE = 0.01


class Training(NamedTuple):
    """The state of one run of `Reinforce`."""

    opt_state: optax.OptState
    truncated: Int[Array, ""]
    """The episodes cut off at `max_steps` so far."""


class Reinforce(Model):
    """Policy gradient from whole-episode returns. One step of the model is one update.

    `params` is a dict of what is learned: "preferences", and "temperature" or "epsilon".

    Args:
        environment: an `EpisodicMDP`, a `ShortCorridor`, or by default `GamblersRuin()`.
        step_size: the initial step, 0.01 by default.
        batch: the episodes in each update.
        temperature: of the Boltzmann policy. It is 1 unless only `epsilon` is given.
        epsilon: the chance of a uniform action. Without a temperature the policy is otherwise
            greedy, and its preferences, which then have no gradient, are frozen.
        exploration: how epsilon, or else the temperature, changes: "fixed"; "scheduled", moved at
            each cut of the step; or "trained" at every step. By default it is trained if the
            preferences are frozen, and otherwise scheduled if there is a scheduler.
        exploration_step: the paper's Y, as in `schedule_exploration`.
        preferences: the initial table or weights, or an Equinox module from features to one
            preference for each action.
        features: a row for each observation, by default one-hot.
        freeze_preferences: learn only the exploration parameter.
        optimizer: "sgd", "momentum", "adam", a function from the step size to an Optax
            transformation, or a finished transformation, which may include `scale_by_fdr`.
        scheduler: whether to add `scale_by_fdr()` to an optimiser that lacks it.
        clip: the greatest length of an update, or None. It keeps early steps in their basin.
        baseline: subtract from each return the mean of the others in its batch.
        penalty: subtracts `penalty * |preferences|^2` from the objective.
        discount: per step, or None for none.
        max_steps: where episodes are cut off. The "truncated" observable counts them.
    """

    environment: Episodic = eqx.field(default_factory=GamblersRuin)
    step_size: Any = setting(POSITIVE, default=None)
    batch: int = eqx.field(static=True, default=16)
    temperature: Any = setting(POSITIVE, default=None)
    epsilon: Any = setting(Domain(0, 1, open_low=True), default=None)
    exploration: str | None = eqx.field(static=True, default=None)
    exploration_step: Any = setting(NON_NEGATIVE, default=EXPLORATION_STEP)
    preferences: Any = 0.0
    features: Any = setting(REAL, ndim=2, default=None)
    freeze_preferences: bool = eqx.field(static=True, default=False)
    optimizer: Any = "sgd"
    scheduler: bool = eqx.field(static=True, default=True)
    clip: Any = setting(POSITIVE, default=0.05)
    baseline: bool = eqx.field(static=True, default=True)
    penalty: Any = setting(NON_NEGATIVE, default=0.0)
    discount: Any = setting(FRACTION, default=None)
    max_steps: int = eqx.field(static=True, default=256)

    n_states = None

    def __post_init__(self) -> None:
        checks.instance_of("environment", self.environment, Episodic, "an episodic process")
        for name in ("freeze_preferences", "scheduler", "baseline"):
            checks.instance_of(name, getattr(self, name), bool, "True or False")
        self.batch = checks.as_count("batch", self.batch, least=1)
        if self.baseline and self.batch == 1:
            raise ValueError("batch must be at least 2 for a baseline, got 1; pass baseline=False")
        self.max_steps = checks.as_count("max_steps", self.max_steps, least=1)
        if is_ready_made(self.optimizer) and self.step_size is not None:
            raise ValueError(
                "step_size must be left out with a finished optimizer, which has its own, "
                f"got {self.step_size}"
            )
        if self.step_size is None and not is_ready_made(self.optimizer):
            self.step_size = _DEFAULT_STEP_SIZE

        if self.temperature is None and self.epsilon is None:
            self.temperature = 1.0
        self.freeze_preferences |= self.temperature is None
        if self.features is not None:
            self.features = checks.as_floats("features", self.features, 2)
        shape = self.environment.policy_shape
        self.preferences = checked_preferences(self.preferences, self.features, shape)
        self.exploration = self._checked_exploration()
        base_optimizer(self.optimizer, _DEFAULT_STEP_SIZE)  # a bad one should fail here

    def init(self, draw: Draw) -> tuple[Params, Training]:
        params = self.initial_params()
        return params, Training(self._optimizer(params).init(params), jnp.int32(0))

    def step(self, t: Step, params: Params, state: Training, draw: Draw) -> tuple[Any, Training]:
        (value, episodes), grads = jax.value_and_grad(self.loss, has_aux=True)(params, draw.key())
        optimizer = self._optimizer(params)
        updates, opt_state = optimizer.update(grads, state.opt_state, params, value=value)
        following = Training(opt_state, state.truncated + episodes.truncated)
        return optax.apply_updates(params, updates), following

    def initial_params(self) -> Params:
        """What is learned, at its initial values."""
        params = {}
        if not self.freeze_preferences:
            params["preferences"] = eqx.filter(self.preferences, eqx.is_inexact_array)
        if self.exploration != "fixed":
            params[self.explorer] = getattr(self, self.explorer)
        return jax.tree.map(lambda leaf: leaf.astype(float_dtype(self)), params)

    def loss(self, params: Params, key: PRNGKeyArray) -> tuple[Float[Array, ""], Episodes]:
        """The penalty minus one batch's mean return. Its gradient is REINFORCE's estimate."""
        logs = self._log_policy(params)
        policy = jnp.exp(lax.stop_gradient(logs))
        episodes = play(self.environment, policy, key, self.batch, self.max_steps, self.discount)
        credit = episodes.weighted_visits
        if self.baseline:
            credit = (credit - episodes.mean_return * episodes.visits) / (1 - 1 / self.batch)
        score = jnp.sum(credit * (logs - lax.stop_gradient(logs)))
        size = optax.tree.norm(params.get("preferences"), squared=True)
        return self.penalty * size - episodes.mean_return - score, episodes

    def policy(self, params: Params) -> Policy:
        """The probabilities `[observation, action]`."""
        return jnp.exp(self._log_policy(params))

    def expected_return(self, params: Params) -> Float[Array, ""]:
        """The exact J, with no penalty and no cap on episodes."""
        return self.environment.expected_return(self.policy(params), self._discount)

    def regret(self, params: Params) -> Float[Array, ""]:
        """How far J falls short of the best policy's."""
        return self.environment.best_return(self._discount) - self.expected_return(params)

    def recommended(self, params: Params, state: Training) -> Params:
        """The parameters to deploy: the scheduler's average, or without one the last."""
        scheduled = find_schedulers(state.opt_state)
        return fdr.read_schedule(state.opt_state).averaged_params if scheduled else params

    @property
    def observables(self) -> dict[str, Callable[..., Any]]:
        """Each of "policy", "p", "return" and "regret" also comes as "recommended_...".

        "p" is there for a blind agent with two actions, and "regret" where the best policy is
        known. Others are "temperature" or "epsilon", "truncated", and the scheduler's "scale",
        "cuts" and "statistic". "summary" gathers every single number.
        """
        return readings(self)

    @property
    def explorer(self) -> Literal["temperature", "epsilon"]:
        """The name of the exploration parameter."""
        return "temperature" if self.epsilon is None else "epsilon"

    @property
    def _discount(self) -> Any:
        return 1.0 if self.discount is None else self.discount

    def _log_policy(self, params: Params) -> Policy:
        preferences = self.preferences
        if "preferences" in params:
            preferences = eqx.combine(params["preferences"], preferences)
        table = preference_table(preferences, self.features, self.environment.policy_shape[0])
        temperature = params.get("temperature", self.temperature)
        return log_policy(table, temperature, params.get("epsilon", self.epsilon))

    def _optimizer(self, params: Params) -> optax.GradientTransformationExtraArgs:
        optimizer = base_optimizer(self.optimizer, self.step_size)
        if self.scheduler:
            optimizer = with_scheduler(optimizer, params)
        if self.clip is not None:
            optimizer = optax.chain(optimizer, optax.clip_by_global_norm(self.clip))
        if self.exploration == "fixed":
            return optax.with_extra_args_support(optimizer)
        return fdr.schedule_exploration(
            optimizer,
            where=operator.itemgetter(self.explorer),
            kind=self.explorer,
            step_size=self.exploration_step,
            every_step=self.exploration == "trained",
        )

    def _checked_exploration(self) -> str:
        if self.freeze_preferences:
            options, case = ["trained"], " with frozen preferences"
        elif self.scheduler:
            options, case = ["scheduled", "fixed", "trained"], ""
        else:
            options, case = ["fixed", "trained"], " without a scheduler"
        if self.exploration is not None:
            checks.one_of(f"exploration{case}", self.exploration, options)
        return self.exploration or options[0]
