"""Random numbers as a pure function of (key, run, step, draw).

Nothing depends on how runs are grouped or which steps are saved, and no stream can repeat.
"""

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array, Float, PRNGKeyArray, UInt32

Word = UInt32[Array, "..."]

# Threefry-2x32 (Salmon, Moraes, Dror and Shaw, 2011). Its authors know of no statistical flaw
# from 13 rounds on; JAX runs 20, which would take half of a small game's time.
ROUNDS = 13
_ROTATIONS = 13, 15, 26, 6, 17, 29, 16, 24
_PARITY = np.uint32(0x1BD11BDA)


def threefry(key: tuple[Word, Word], counter: tuple[Word, Word], rounds: int) -> tuple[Word, Word]:
    """Two random words for each counter."""
    schedule = (*key, key[0] ^ key[1] ^ _PARITY)
    left, right = counter[0] + key[0], counter[1] + key[1]
    for done in range(1, rounds + 1):
        rotation = np.uint32(_ROTATIONS[(done - 1) % 8])
        left = lax.add(left, right)
        high, low = lax.shift_left(right, rotation), lax.shift_right_logical(right, 32 - rotation)
        right = lax.bitwise_xor(lax.bitwise_or(high, low), left)
        if done % 4 == 0:
            turn = done // 4
            left = left + schedule[turn % 3]
            right = right + (schedule[(turn + 1) % 3] + np.uint32(turn))
    return left, right


def stream_keys(key: PRNGKeyArray, phase: int, pairs: int) -> UInt32[Array, "pairs 2"]:
    """A key for each pair of numbers drawn in one phase of a run: `init` or `step`."""
    words = jax.random.key_data(key)
    counter = jnp.full(pairs, phase, jnp.uint32), jnp.arange(pairs, dtype=jnp.uint32)
    return jnp.stack(threefry((words[0], words[1]), counter, rounds=20), axis=-1)


def random_words(keys: UInt32[Array, "... 2"], run: Word, t: Array) -> tuple[Word, Word]:
    """Two words for each key, at step `t` of run number `run`."""
    return threefry((keys[..., 0], keys[..., 1]), (run, t.astype(jnp.uint32)), ROUNDS)


def to_uniform(word: Word, dtype: np.dtype) -> Float[Array, "..."]:
    """Midpoints of equal cells, so that neither zero nor one occurs."""
    if dtype == np.float64:
        return (word.astype(dtype) + 0.5) * 2.0**-32
    from_one_to_two = lax.bitcast_convert_type(word >> 9 | np.uint32(0x3F800000), dtype)
    return from_one_to_two - (1 - 2.0**-24)
