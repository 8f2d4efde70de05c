"""Compiling for the devices at hand, and running compiled calls on all cores."""

import contextlib
import functools
import os
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any

import equinox as eqx
import jax
import numpy as np
from jax.core import eval_context
from jax.extend.core import get_opaque_trace_state
from jaxtyping import PyTree

Devices = tuple[Any, ...]

_CPU_OPTIONS = {"xla_cpu_prefer_vector_width": 512}
# JAX's settings are per thread, and these change what a call computes or where.
_INHERITED_SETTINGS = [
    jax.enable_x64,
    jax.default_device,
    jax.default_matmul_precision,
    jax.threefry_partitionable,
    jax.numpy_rank_promotion,
    jax.numpy_dtype_promotion,
]


def is_tracing() -> bool:
    """Whether the caller is inside `jit`, `vmap`, `grad` or another transformation."""
    with eval_context():
        untraced = get_opaque_trace_state()
    return get_opaque_trace_state() != untraced


def local_devices(devices: Sequence[Any] | None = None) -> Devices:
    """The given devices, or the one that `jax.default_device` names, or all of this process's."""
    chosen = jax.default_device.value
    if devices is not None:
        if not isinstance(devices, Sequence) or not devices or set(devices) - _all_local(devices):
            raise ValueError(f"devices must be a list of this process's devices, got {devices}")
        return tuple(devices)
    if chosen is None or isinstance(chosen, str):
        return tuple(jax.local_devices(backend=chosen))
    return (chosen,)


def worker_count(devices: Devices) -> int:
    """How many calls to keep in flight. XLA runs a loop on one core of each CPU device."""
    if devices[0].platform != "cpu":
        return 1
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    return max(1, (cores or 1) // len(devices))


@functools.cache
def on_each(function: Callable[..., PyTree], devices: Devices) -> Callable[[tuple, tuple], PyTree]:
    """Compile `function(*shared, *own)`, to be called as `(shared, own)` outside any trace.

    The arrays in `own` and in the result have a leading axis with an entry for each device.
    """

    def on_one(shared: tuple, own: tuple) -> PyTree:
        result = function(*shared, *jax.tree.map(lambda leaf: leaf[0], own))
        return jax.tree.map(lambda leaf: leaf[None], result)

    def on_all(shared: tuple, own: tuple) -> PyTree:
        arrays, static = eqx.partition(shared, eqx.is_array)
        return jax.shard_map(
            lambda arrays, own: on_one(eqx.combine(arrays, static), own),
            mesh=jax.sharding.Mesh(np.array(devices), "devices"),
            in_specs=(jax.P(), jax.P("devices")),
            out_specs=jax.P("devices"),
            check_vma=False,
        )(arrays, own)

    first = devices[0]
    options: dict[str, Any] = {"compiler_options": _CPU_OPTIONS} if first.platform == "cpu" else {}
    compiled = eqx.filter_jit(on_all if len(devices) > 1 else on_one, **options)

    def call(shared: tuple, own: tuple) -> PyTree:
        with jax.default_device(first):
            return compiled(shared, own)

    return call


@contextlib.contextmanager
def threads(count: int) -> Iterator[Callable[..., Future]]:
    """Yield `submit(function, *args)` for threads that have the caller's JAX settings."""
    settings = [(setting, setting.value) for setting in _INHERITED_SETTINGS]

    def call(function: Callable[..., Any], *args: Any) -> Any:
        with contextlib.ExitStack() as stack:
            for setting, value in settings:
                stack.enter_context(setting(value))
            return jax.block_until_ready(function(*args))

    pool = ThreadPoolExecutor(count)
    try:
        yield functools.partial(pool.submit, call)
    finally:
        pool.shutdown(cancel_futures=True)


def _all_local(devices: Sequence[Any]) -> set[Any]:
    return set(jax.local_devices(backend=getattr(devices[0], "platform", None)))
