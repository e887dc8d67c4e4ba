"""JAX's arrays are immutable, and it narrows the 64-bit arrays that it imports."""

import subprocess
import sys

# In a process of its own: once JAX has started its threads, it warns of every fork.
PROGRAM = """
import jax, jax.numpy as jnp, numpy as np, pytest
from foldsmith import reduce, reduce_stream, segment_reduce, softmax

large = jnp.int32([2**31 - 1, 1])
for call in [
    lambda: reduce(large, "sum"),
    lambda: reduce(large, ["min", "sum"]),
    lambda: segment_reduce(large, [0, 0, 2], "sum"),
    lambda: reduce_stream([large], "sum"),
]:
    with pytest.raises(ValueError, match="i32, which cannot hold the value 2147483648.*jax_enable_x64"):
        call()
with pytest.raises(ValueError, match="u32, which cannot hold the value 4294967296"):
    reduce(jnp.uint32([2**32 - 1, 1]), "sum")
for factor in (1e30, 1e-30):
    with pytest.raises(ValueError, match="f32, which cannot hold"):
        reduce(jnp.float32([factor, factor]), "prod", dtype="float64")

small = jnp.int32([-5, 4, 0])
found = [reduce(small, op) for op in ("sum", "argmax", "mean")]
assert all(isinstance(result, jax.Array) for result in found)
assert found == [-1, 1, np.float32(-1 / 3)]
assert reduce(np.from_dlpack(large), "sum") == 2**31
with jax.enable_x64():
    assert reduce(large, "sum").item() == 2**31

out = jnp.zeros(2)
for call in (lambda: reduce(jnp.ones((3, 2)), "sum", 0, out=out), lambda: softmax(out, out=out)):
    with pytest.raises(ValueError, match="read-only"):
        call()
assert out.tolist() == [0, 0]
"""


def test_results_keep_their_values_and_arrays_are_not_written_to(monkeypatch):
    monkeypatch.setenv("JAX_PLATFORMS", "cpu")
    subprocess.run([sys.executable, "-c", PROGRAM], check=True, timeout=300)
