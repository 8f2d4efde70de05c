"""Running on for several relaxation times: a simulation as a check, and a mixture as an answer."""

from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Bool, Float, Int, PyTree

from ..model import Draw, Model, Step
from ..model.coordinates import Coordinates
from ..results import Reason
from ..results.base import MAX_COVARIANCE_SIZE
from ..simulation.devices import local_devices
from ..simulation.kernel import Job, Run
from ..simulation.layout import choose_layout
from ..simulation.simulate import as_key
from . import accuracy
from .accuracy import Reference
from .dynamics import Dynamics, either, first_fault
from .gaussians import Gaussians
from .lyapunov import Linearised
from .matrices import size_of
from .mixture import Carry, Mixture

MAX_STEPS = 2**20
_RUNS = 1024
# A round lasts ten relaxation times. The first is left out, as the transient.
_RELAXATIONS, _LOOKS, _MOST_ROUNDS = 10, 40, 32
_SHORTEST_RELAXATION = 20
_BLOCKS, _BLOCK_STEPS = 128, 128


@eqx.filter_jit
def reference(
    model: Model,
    coordinates: Coordinates,
    t: Step,
    linear: Linearised,
    start: Float[Array, " p"] | None,
    rtol: float,
    effort: float,
) -> Reference:
    """What to judge a stationary state by. Nothing is simulated if there is no single one."""
    relaxation_time = linear.relaxation_time
    affordable = (linear.fault == 0) & (2 * _RELAXATIONS * relaxation_time <= MAX_STEPS)
    cov, point = linear.by_state.cov[0], linear.point
    # Noise can vanish at the rest point. What is left of it is then judged by its former size.
    is_quiet = size_of(cov) <= (100 * jnp.finfo(cov.dtype).eps * size_of(point)) ** 2
    noise = jnp.where(is_quiet, jnp.inf, accuracy.WANTED_NOISE * rtol)
    held = _Held(model, t, start)
    found, peak = _simulated(held, coordinates, relaxation_time, affordable, noise, effort)
    faded = jnp.where(is_quiet, peak / 10, 0).astype(found.floor.dtype)
    floor, floors = jnp.maximum(found.floor, faded), jnp.maximum(found.floors, faded)
    unchecked = first_fault({Reason.UNCHECKED: ~affordable}, linear.fault)
    return found._replace(floor=floor, floors=floors, fault=either(unchecked, found.fault))


def _simulated(
    model: "_Held",
    coordinates: Coordinates,
    relaxation_time: Float[Array, ""],
    affordable: Bool[Array, ""],
    wanted_noise: Float[Array, ""],
    effort: float,
) -> tuple[Reference, Float[Array, ""]]:
    """Time averages over many runs, and the peak of their variance on the way."""
    dynamics, t = Dynamics(model), model.t
    shapes = dynamics.shapes
    layout = choose_layout(shapes, _RUNS, local_devices()[0].platform, _RUNS)
    sites = shapes.init_sites, shapes.step_sites
    job = Job(
        dynamics.model, coordinates, None, None, as_key(accuracy.SEED), shapes.dtype, sites, layout
    )
    move = job.tile_mover()
    length = _RELAXATIONS * jnp.maximum(relaxation_time, _SHORTEST_RELAXATION)
    gap = jnp.where(affordable, length / _LOOKS, 0).astype(jnp.int32)
    most = jnp.clip(MAX_STEPS // jnp.maximum(gap * _LOOKS, 1) - 1, 1, _MOST_ROUNDS) * effort
    size, least = len(coordinates.names), jnp.asarray(accuracy.least_scales(dynamics, coordinates))

    def look(tile: Run) -> Float[Array, "d runs"]:
        seen = layout.over_runs(lambda run: coordinates(t, run.params, run.state))(tile)
        return jnp.moveaxis(seen, layout.run_axis, -1)

    def products(rows: Array) -> Array:
        if size > MAX_COVARIANCE_SIZE:
            return rows**2
        return (rows[:, None] * rows).reshape(size**2, -1)

    def run_round(carry: tuple) -> tuple:
        def run_gap(index: Array, carry: tuple) -> tuple:
            now, tile, first, second, peak = carry
            # Uneven gaps, so that a periodic state is seen in every phase.
            later = now + gap + index.astype(jnp.int32) % 3 // 2
            tile = lax.fori_loop(now, later, move, tile)
            seen = look(tile) - centre[:, None]
            peak = jnp.maximum(peak, seen.var(-1).sum())
            return later, tile, first + seen, second + products(seen), peak

        count, now, tile, centre, first, second, peak = carry
        inner = now, tile, first, second, peak
        now, tile, first, second, peak = lax.fori_loop(0, _LOOKS, run_gap, inner)
        centre = jnp.where(count < 0, look(tile).mean(-1), centre)
        first, second = (jnp.where(count < 0, 0, sums) for sums in (first, second))
        return count + 1, now, tile, centre, first, second, peak

    def summary(carry: tuple) -> Reference:
        count, _, tile, centre, first, second, _ = carry
        first, second = (sums / (count * _LOOKS).astype(sums.dtype) for sums in (first, second))
        shift = first.mean(-1, keepdims=True)
        spread = (second - products(shift)).mean(-1)
        faults = {
            Reason.INVALID_PROBABILITIES: (tile.valid == 0).any(),
            Reason.NON_FINITE: ~jnp.isfinite(spread).all(),
        }
        return Reference(
            mean=centre + shift[:, 0],
            mean_noise=first.var(-1) / _RUNS,
            spread=spread,
            spread_noise=second.var(-1) / _RUNS,
            floor=least.min(),
            floors=least,
            fault=first_fault(faults),
        )

    def unfinished(carry: tuple) -> Array:
        noisy = summary(carry).uncertainty > wanted_noise
        return affordable & ((carry[0] < 1) | (noisy & (carry[0] < most)))

    tile = layout.over_runs(job.begin)(jnp.arange(_RUNS, dtype=jnp.uint32))
    seen = look(tile)
    sums = jnp.zeros_like(seen), jnp.zeros_like(products(seen)), seen.var(-1).sum()
    carry = lax.while_loop(
        unfinished, run_round, (jnp.int32(-1), jnp.int32(0), tile, seen.mean(-1), *sums)
    )
    return summary(carry), carry[-1]


class _Held(Model):
    """`model`, held at step `t` and begun at `start` if that is given."""

    model: Model
    t: Step
    start: Float[Array, " p"] | None

    @property
    def n_states(self) -> int:
        return self.model.n_states

    def init(self, draw: Draw) -> tuple[PyTree, Any]:
        params, state = self.model.init(draw)
        return params if self.start is None else Dynamics(self.model).unflatten(self.start), state

    def step(self, t: Step, params: PyTree, state: Any, draw: Draw) -> tuple[PyTree, Any]:
        return self.model.step(self.t, params, state, draw)


def relaxed(
    mixture: Mixture, dynamics: Dynamics, t: Step, linear: Linearised
) -> tuple[Gaussians, Int[Array, ""]]:
    """The components that `mixture` settles to from the linear theory, and any fault."""
    mixture.check(dynamics, 0)
    relaxation_time = lax.stop_gradient(jnp.where(linear.fault == 0, linear.relaxation_time, 0))

    @jax.checkpoint
    def step(carry: Carry, _: None) -> tuple[Carry, None]:
        return mixture.advance(dynamics, t, carry), None

    @jax.checkpoint
    def run_block(carry: Carry, begin: Array) -> tuple[Carry, None]:
        wanted = accuracy.anywhere(begin < _RELAXATIONS * relaxation_time + 1)
        run = lambda carry: lax.scan(step, carry, length=_BLOCK_STEPS)[0]  # noqa: E731
        return lax.cond(wanted, run, lambda carry: carry, carry), None

    copies = jax.tree.map(lambda leaf: leaf.repeat(mixture.n, 0), linear.by_state)
    carry = copies._replace(weight=copies.weight / mixture.n), jnp.int32(0)
    components, fault = lax.scan(run_block, carry, _BLOCK_STEPS * jnp.arange(_BLOCKS))[0]
    unsettled = {Reason.NOT_CONVERGED: 4 * relaxation_time > _BLOCKS * _BLOCK_STEPS}
    return mixture.by_state(components), first_fault(unsettled, fault)
