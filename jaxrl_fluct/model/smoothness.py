"""Finding where a model jumps. Derivatives see nothing of a jump, so they would mislead there."""

from collections.abc import Callable, Sequence
from typing import Any

import jax
import jax.numpy as jnp
from jax.custom_derivatives import SymbolicZero
from jax.extend.core import Jaxpr, JaxprEqn, Literal, jaxprs_in_params
from jaxtyping import Array, ArrayLike, DTypeLike, Float, PyTree

from . import transition
from .base import Model
from .survey import Survey, SurveyDraw

_JUMPS = {
    **dict.fromkeys(["argmax", "argmin", "top_k"], "a greedy choice"),
    **dict.fromkeys(["floor", "ceil", "round", "rem"], "rounding"),
    "sign": "a sign",
    "bitcast_convert_type": "a sign or a bit pattern",
}
# Apart from these, every operation that turns floats into booleans or integers jumps.
_HARMLESS_TESTS = {"is_finite", "lu"}
# What may lie between a softmax's `stop_gradient` and its subtraction.
_BEFORE_SHIFT = {"broadcast_in_dim", "convert_element_type", "reduce_max", "reshape", "squeeze"}
# Their authors supplied a derivative, whatever comparisons guard the arithmetic inside.
_DECLARED_SMOOTH = {"custom_jvp_call", "custom_vjp_call", "custom_linear_solve"}
# Library functions whose inner comparisons only guard against overflow or division by zero.
_CONTINUOUS = {"_interp", "solve", "inv", "det", "norm", "sinc"}
_CALLS = {"jit", "closed_call", "core_call", "checkpoint", "remat2"}


class BiasedGradient(ValueError):
    """A derivative was asked for that would leave out the effect of a jump."""


def find_jump(function: Callable[..., Any], *args: PyTree) -> str | None:
    """How `function` jumps as the floats in `args` move ("a comparison"), or None if it cannot."""
    jaxpr = jax.make_jaxpr(function)(*args).jaxpr
    return _follow(jaxpr, [False] * len(jaxpr.constvars) + [True] * len(jax.tree.leaves(args)))[1]


def refuse_biased_gradients(
    model: Model, shapes: Survey, *functions: Callable[..., Any], runs: int | None = None
) -> Float[Array, ""]:
    """Zero. Differentiating it raises if a run, or a function of it, jumps with those inputs.

    Each of `functions` takes `(t, params, state)`. `runs` is how many will share a baseline.
    """

    def life(params: PyTree, state: Any) -> Any:
        t, draw = jnp.int32(0), SurveyDraw(shapes.dtype)
        first = transition.start(model, draw)
        later = transition.advance(model, t, params, state, draw)
        watched = [function(t, params, state) for function in (model.done, *functions)]
        return first, later, watched, draw.options

    # Traced numbers become the constants, even those that a user's closure holds.
    closed = jax.make_jaxpr(life)(shapes.params, shapes.state)
    carried = len(jax.tree.leaves((shapes.params, shapes.state)))

    def derivative(numbers: Sequence[Array], tangents: dict[int, Array]) -> ArrayLike:
        varied = [i in tangents for i in range(len(numbers))]
        jump = _follow_for_ever(closed.jaxpr, varied, carried)
        if jump:
            raise BiasedGradient(
                f"no unbiased gradient exists: {jump} depends on a number being differentiated; "
                "use jaxrl_fluct.sensitivity, which takes differences with common random numbers"
            )
        if runs is not None and runs < 3:
            raise BiasedGradient(f"a gradient's baseline needs at least 3 runs, got {runs}")
        # Linear in the tangents, so that a NaN added downstream reaches their gradients.
        return 0 * sum(tangent.sum() for tangent in tangents.values())

    return zero_with_derivative(derivative, closed.consts, shapes.dtype)


def zero_with_derivative(
    derivative: Callable[[Sequence[Array], dict[int, Array]], ArrayLike],
    numbers: Sequence[Array],
    dtype: DTypeLike,
) -> Float[Array, ""]:
    """Zero, whose tangent is `derivative(numbers, tangents)`, given those that vary by position."""

    @jax.custom_jvp
    def zero(*numbers: Array) -> Float[Array, ""]:
        return jnp.zeros((), dtype)

    def rule(numbers: Sequence[Array], tangents: Sequence[Any]) -> tuple[Array, Array]:
        varied = {i: t for i, t in enumerate(tangents) if not isinstance(t, SymbolicZero)}
        return zero(*numbers), jnp.asarray(derivative(numbers, varied), dtype)

    zero.defjvp(rule, symbolic_zeros=True)
    return zero(*numbers)


def _follow_for_ever(jaxpr: Jaxpr, varied: list[bool], carried: int) -> str | None:
    moving = [False] * carried
    while True:
        outputs, jump = _follow(jaxpr, varied + moving)
        grown = [moving[i] or outputs[i] or outputs[carried + i] for i in range(carried)]
        if jump or grown == moving:
            return jump
        moving = grown


def _follow(jaxpr: Jaxpr, inputs: Sequence[bool]) -> tuple[list[bool], str | None]:
    """Which outputs move continuously with the flagged inputs, and the first jump on the way."""
    variables = [*jaxpr.constvars, *jaxpr.invars]
    # Constants of an inner jaxpr are concrete, and so stand still.
    flags = [False] * (len(variables) - len(inputs)) + list(inputs)
    moving = {var for var, flag in zip(variables, flags, strict=True) if flag and _is_float(var)}

    def moves(atom: Any) -> bool:
        return not isinstance(atom, Literal) and atom in moving

    needed = _needed(jaxpr)
    for equation in needed:
        operands = [moves(atom) for atom in equation.invars]
        if any(operands) and not _is_always_true(equation, needed):
            results, jump = _follow_equation(equation, operands)
            # It hides a dependence from our derivatives too, which then mislead as at a jump.
            if equation.primitive.name == "stop_gradient" and not _is_shift(equation, needed):
                jump = "a stop_gradient"
            if jump:
                return [False] * len(jaxpr.outvars), jump
            flagged = zip(equation.outvars, results, strict=True)
            moving |= {var for var, flag in flagged if flag and _is_float(var)}
    return [moves(atom) for atom in jaxpr.outvars], None


def _follow_equation(equation: JaxprEqn, operands: list[bool]) -> tuple[list[bool], str | None]:
    name, everything = equation.primitive.name, [True] * len(equation.outvars)
    if name in _DECLARED_SMOOTH or equation.params.get("name") in _CONTINUOUS:
        return everything, None
    inner = list(jaxprs_in_params(equation.params))
    if name in _CALLS:
        return _follow(inner[0], operands)
    # Loops and branches mix their inputs, so all of them are taken to move.
    jumps = [_follow(jaxpr, [True] * len(jaxpr.invars))[1] for jaxpr in inner]
    return everything, next(filter(None, jumps), None) if inner else _own_jump(equation)


def _own_jump(equation: JaxprEqn) -> str | None:
    name = equation.primitive.name
    if name == "sort":
        return "a ranking" if len(equation.outvars) > 1 else None
    is_nan_test = name in ("eq", "ne") and equation.invars[0] is equation.invars[1]
    if is_nan_test or name in _HARMLESS_TESTS:
        return None
    if name in _JUMPS or all(map(_is_float, equation.outvars)):
        return _JUMPS.get(name)
    return "rounding" if name == "convert_element_type" else "a comparison"


def _is_always_true(test: JaxprEqn, equations: Sequence[JaxprEqn]) -> bool:
    """Whether it asks if a sum of exponentials is at least zero, as JAX 0.10's logsumexp does."""
    if test.primitive.name != "ge" or getattr(test.invars[1], "val", None) != 0:
        return False
    positive = []
    for equation in equations:
        name = equation.primitive.name
        if name == "exp" or (name == "reduce_sum" and equation.invars[0] in positive):
            positive += equation.outvars
    return test.invars[0] in positive


def _is_shift(stop: JaxprEqn, equations: Sequence[JaxprEqn]) -> bool:
    """Whether the stopped value is subtracted before `exp`, as in a softmax, where it cancels."""
    stopped, shifted = set(stop.outvars), set()
    for equation in equations:
        name, last = equation.primitive.name, equation.invars[-1] if equation.invars else None
        if isinstance(last, Literal):
            continue
        if name == "exp" and last in shifted:
            return True
        if name in (*_BEFORE_SHIFT, "sub") and last in stopped:
            (shifted if name == "sub" else stopped).update(equation.outvars)
    return False


def _needed(jaxpr: Jaxpr) -> list[JaxprEqn]:
    """The equations that the outputs depend on."""
    live = {atom for atom in jaxpr.outvars if not isinstance(atom, Literal)}
    needed = []
    for equation in reversed(jaxpr.eqns):
        if live.intersection(equation.outvars):
            needed.append(equation)
            live |= {atom for atom in equation.invars if not isinstance(atom, Literal)}
    return needed[::-1]


def _is_float(variable: Any) -> bool:
    return jnp.issubdtype(variable.aval.dtype, jnp.inexact)
