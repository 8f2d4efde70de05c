"""The second-order closure of Galstyan & Saakian, for any model."""

import dataclasses
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array, Bool, Float, Int

from ..model import Step
from ..results import Reason
from .dynamics import Dynamics, either, first_fault, require_within
from .expansion import einsum, expand
from .gaussians import Gaussians, fitted_by_state, ratio
from .method import Course, Method
from .readout import Readout
from .stepping import recorded

MAX_TERMS = 2**26


class Sums(NamedTuple):
    """For each state: its probability, times 1, `q - centre` and the square of that."""

    mass: Float[Array, " n"]
    first: Float[Array, "n d"]
    second: Float[Array, "n d d"]

    def conditional(self) -> Gaussians:
        mean = ratio(self.first, self.mass[:, None])
        cov = ratio(self.second, self.mass[:, None, None]) - mean[:, :, None] * mean[:, None]
        return Gaussians(self.mass, mean, cov)


class _Carry(NamedTuple):
    # Means are kept as offsets from a centre, so that rounding loses no step, however small.
    centre: Float[Array, " d"]
    offsets: Gaussians
    fault: Int[Array, ""]


@dataclasses.dataclass(frozen=True)
class Taylor(Method):
    """The paper's closure: each expectation is expanded to second order about the mean.

    It is quick, and good while the spread is small beside the scale on which the policy changes.
    It does not estimate its own error. `contracted` chooses between forming each Hessian whole
    and contracting it as it is formed; both give the same answer, and by default size decides.
    """

    contracted: bool | None = None

    def __repr__(self) -> str:
        return "Taylor()" if self.contracted is None else f"Taylor(contracted={self.contracted})"

    def check(self, dynamics: Dynamics, steps: int) -> None:
        dynamics.refuse_stopping("Taylor()")
        require_within("the terms in one step of Taylor()", self.cost(dynamics), MAX_TERMS)

    def cost(self, dynamics: Dynamics) -> int:
        n, size = dynamics.n_states, dynamics.size
        each = dynamics.n_branches * (1 + dynamics.n_changed) ** 2 + size + n
        return n * size * each * (size if self.contracted is False else 1)

    def keeps_small_steps(self, dynamics: Dynamics) -> bool:
        return dynamics.has_exact_amounts

    def follow(self, dynamics: Dynamics, readout: Readout, saves: np.ndarray) -> Course:
        def step(t: Step, carry: _Carry) -> _Carry:
            sums, fault = self.advance(dynamics, t, carry.centre, carry.offsets)
            after = sums.conditional()
            total = after.weight.sum()
            centre = carry.centre + lax.stop_gradient(sums.first.sum(0) / total)
            offsets = Gaussians(
                after.weight / total, after.mean - (centre - carry.centre), after.cov
            )
            negative = {Reason.NEGATIVE_PROBABILITY: (after.weight < -_slack(after.weight)).any()}
            return _Carry(centre, offsets, first_fault(negative, either(carry.fault, fault)))

        def record(t: Step, carry: _Carry) -> tuple[Course, Gaussians]:
            by_state = carry.offsets._replace(mean=carry.centre + carry.offsets.mean)
            course = Course(readout.expanded(t, by_state), carry.centre, carry.fault)
            return course, lax.stop_gradient(by_state).pooled()

        starts = dynamics.starts()
        centre = lax.stop_gradient(starts.values[0])
        begun = fitted_by_state(
            starts.weight, starts.values - centre, starts.state, dynamics.n_states
        )
        carry = _Carry(centre, begun, dynamics.fault(starts, starts.weight))
        course, params = recorded(step, record, carry, saves)
        observed = lax.stop_gradient(course.by_state).pooled()
        faults = {
            Reason.NOT_SMOOTH: dynamics.jumps & (saves > 0),
            Reason.NEGATIVE_VARIANCE: (jnp.cumsum(is_indefinite(params)) > 0)
            | (observed.var < -_allowance(observed)[:, None]).any(-1),
        }
        return course._replace(fault=first_fault(faults, course.fault))

    def advance(
        self, dynamics: Dynamics, t: Step, centre: Float[Array, " d"], offsets: Gaussians
    ) -> tuple[Sums, Int[Array, ""]]:
        """The moments about `centre` one step later (Eqs. 10-12), and any fault on the way."""
        states = jnp.arange(dynamics.n_states, dtype=jnp.int32)

        def for_state(own: Gaussians, state: Array) -> tuple:
            def moments(values: Array) -> tuple[Array, Array, Array]:
                weight, _, amounts, *_ = dynamics.branches(t, values, state)
                first = weight * amounts.T
                return weight, first, first[:, None] * amounts.T

            value, mean, tilt = expand(moments, centre + own.mean, own.cov, self.contracted)
            scaled = jax.tree.map(lambda term: own.weight * term, (value[0], mean, tilt[:2]))
            return dynamics.branches(t, centre + own.mean, state), *scaled

        # A run lands at `offset + deviation + change`, and only `change` needs the operator.
        # Axes: s and n are the states before and after, b the branch, and i and j coordinates.
        branch, weight, (mass, change, square), tilt = jax.vmap(for_state)(offsets, states)
        offset, goes = offsets.mean, (branch.state[:, None] == states[:, None]).astype(centre.dtype)
        flow, carried = ((goes * part[:, None]).sum(-1) for part in (mass, weight))
        lean, moved = einsum("snb,sib->sni", goes, tilt[0]), flow[..., None] * offset[:, None]
        after, entries = branch.state[:, None], branch.entries.mT
        rows = jnp.moveaxis(tilt[1], 1, -1) + change[..., None] * offset[:, None, None]
        half = einsum("sni,sj->nij", lean + moved / 2, offset)
        half += einsum("sn,sij->nij", carried / 2, offsets.cov)
        half = half.at[after, entries].add(rows)
        half = half.at[after[:, None], entries[:, None], entries[:, :, None]].add(square / 2)
        first = (lean + moved).sum(0).at[after, entries].add(change)
        return Sums(flow.sum(0), first, half + half.mT), dynamics.fault(branch, weight)


def is_indefinite(moments: Gaussians) -> Bool[Array, " S"]:
    """Whether some direction has a negative variance, beyond what rounding explains."""
    padding = _allowance(moments)[:, None, None] * jnp.eye(moments.mean.shape[-1])
    root = jnp.linalg.cholesky(moments.cov + padding.astype(moments.cov.dtype))
    return jnp.isnan(root).any((-2, -1)) & jnp.isfinite(moments.cov).all((-2, -1))


def _allowance(moments: Gaussians) -> Float[Array, " S"]:
    info = jnp.finfo(moments.mean.dtype)
    peak = lax.cummax(jnp.nan_to_num(abs(moments.var)).max(-1))
    return _slack(peak) * peak + info.eps * (moments.mean**2).max(-1) + info.tiny**0.5


def _slack(values: Array) -> float:
    return float(jnp.finfo(values.dtype).eps) ** 0.5
