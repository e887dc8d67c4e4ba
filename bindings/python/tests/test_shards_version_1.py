"""States that the first release stored, in each case that opening them has to convert."""

from pathlib import Path

import numpy as np
import pytest

from foldsmith import ShardState, shard

# Release 0.1.0 wrote this file. If a test of it fails, users' stored states are at stake: never write it again.
# For each case it has the state of all rows but the last 600, that state's result, and the result for all rows.
STORED = Path(__file__).with_name("shards_version_1.npz")
LATER_ROWS = 600


def ordinary(op, shape, dtype):
    """From a formula, since no generator of random numbers promises to stay as it is."""
    fractions = (np.arange(np.prod(shape), dtype=np.int64) * 40503 % 65521 / 65536 - 0.5).reshape(shape)
    return (1 + fractions / 16 if op == "prod" else 100 + 8 * fractions).astype(dtype)


def special_products(shape, dtype):
    """Each result has one of these pairs of factors, in a closed block or in the loose rows, and otherwise ones."""
    least = np.finfo(dtype).smallest_subnormal
    pairs = [(least * 12345, -1), (least, 1), (0, 3), (-0.0, 3), (np.inf, -3), (np.nan, 3), (0, np.inf)]
    x = np.ones((shape[0], 2 * len(pairs), *shape[1:]), dtype)
    for column, pair in enumerate(pairs):
        for result, rows in [(2 * column, [5, 70]), (2 * column + 1, [1026, 1027])]:
            x.reshape(*x.shape[:2], -1)[rows, result, 0] = pair
    return x


def products_out_of_range(shape, dtype):
    """The release had rounded these to a subnormal, zero and infinity before it stored them."""
    root = np.sqrt(np.finfo(dtype).smallest_normal)
    x = np.ones((shape[0], 3, *shape[1:]), dtype)
    x.reshape(*x.shape[:2], -1)[[5, 70], :, 0] = [root / 77, root / 1e20, 1e3 / root]
    return x


def cases():
    for dtype in ("float32", "float64"):
        for inner, axis in [((), 0), ((2,), (0, 2))]:
            kind = f"{dtype}-{'runs' if inner else 'columns'}"
            for op in ("sum", "l2", "logsumexp", "prod", "var", "mean_var"):
                for loose in (33, 70) if inner else (33, 70, 140):
                    yield f"{op}-{kind}-{loose}", op, ordinary(op, (1536 + loose + LATER_ROWS, 1, *inner), dtype), axis
            for build in (special_products, products_out_of_range):
                yield f"{build.__name__}-{kind}", "prod", build((1024 + 70 + LATER_ROWS, *inner), dtype), axis


CASES = {name: case for name, *case in cases()}


def bits(result):
    return np.asarray(result).tobytes()


@pytest.fixture(scope="module")
def stored():
    with np.load(STORED) as arrays:
        return {name: array.tobytes() for name, array in arrays.items()}


@pytest.mark.parametrize("name", CASES)
def test_a_state_finishes_and_goes_on_with_the_bits_of_its_release(stored, name):
    op, x, axis = CASES[name]
    assert stored[f"{name} state"][8] == 1
    state = ShardState.from_bytes(stored[f"{name} state"])
    assert bits(state.finish()) == stored[f"{name} result"]
    if not name.startswith("products_out_of_range"):
        assert state.to_bytes() == shard(x[: state.end], op, axis, offset=0).to_bytes()

    for stream in (ShardState.from_bytes(state.to_bytes()), state):
        for rows in (1, 99, 500):
            stream.merge(shard(x[stream.end :][:rows], op, axis, offset=stream.end))
        assert bits(stream.finish()) == stored[f"{name} final result"]
