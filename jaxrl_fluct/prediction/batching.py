"""Making `vmap` of a small solver put its members in vector lanes, a tile of them at a time.

`jax.vmap` leaves the tiny axes of a 4x4 problem innermost, where a CPU cannot vectorise them.
"""

from collections.abc import Callable, Sequence

import equinox as eqx
import jax
import jax.numpy as jnp
from jax import lax
from jax.core import eval_jaxpr
from jax.extend.core import JaxprEqn
from jaxtyping import Array, PyTree

from ..simulation.devices import local_devices
from ..simulation.fusion import pin
from ..simulation.lanes import Lanes, Value

# A tile stays in the second-level cache, and stops iterating when its own members have.
_TILE = 32
# XLA would otherwise repeat these for each entry that reads them, or stop vectorising at them.
_STORED = {
    "concatenate",
    "stack",
    "pad",
    "transpose",
    "div",
    "exp",
    "reduce_sum",
    "reduce_max",
    "gather",
}


def in_lanes_under_vmap(function: Callable[..., PyTree], *args: PyTree) -> PyTree:
    """`function(*args)`. Only the speed under `vmap` differs, and derivatives are left alone."""
    if local_devices()[0].platform != "cpu":
        return function(*args)
    arrays, static = eqx.partition(args, eqx.is_array)
    trace = jax.make_jaxpr(lambda arrays: function(*eqx.combine(arrays, static)), return_shape=True)
    closed, shapes = trace(arrays)
    # Traced numbers that a user's closure holds become arguments like the others.
    leaves = [*closed.consts, *jax.tree.leaves(arrays)]

    def plain(*leaves: Array) -> list[Array]:
        held = len(closed.consts)
        return eval_jaxpr(closed.jaxpr, leaves[:held], *leaves[held:])

    batchable = jax.custom_batching.custom_vmap(plain)

    @batchable.def_vmap
    def in_tiles(size: int, batched: Sequence[bool], *leaves: Array) -> tuple[list, list]:
        width = min(size, _TILE)
        members = jnp.minimum(jnp.arange(-(-size // width) * width), size - 1).reshape(-1, width)
        whole = jax.make_jaxpr(plain)(
            *(leaf[0] if own else leaf for leaf, own in zip(leaves, batched, strict=True))
        )

        def run_tile(tile: Array) -> list[Array]:
            lanes = _StoringLanes(width, pin)
            inputs = [
                Value(pin(jnp.moveaxis(leaf[tile], 0, -1)), -1) if own else Value(leaf, None)
                for leaf, own in zip(leaves, batched, strict=True)
            ]
            return [lanes.spread(value, 0) for value in lanes.evaluate(whole, inputs)]

        results = [out.reshape(-1, *out.shape[2:])[:size] for out in lax.map(run_tile, members)]
        return results, [True] * len(results)

    call = jax.custom_jvp(lambda *leaves: batchable(*leaves))
    call.defjvp(lambda values, tangents: jax.jvp(plain, values, tangents))
    return jax.tree.unflatten(jax.tree.structure(shapes), call(*leaves))


class _StoringLanes(Lanes):
    """Lanes for long chains of small matrix operations."""

    holds_loops = True

    def apply(self, equation: JaxprEqn, operands: Sequence[Value]) -> list[Value]:
        results = super().apply(equation, operands)
        if equation.primitive.name not in _STORED:
            return results
        return [v if v.axis is None else v._replace(array=pin(v.array)) for v in results]
