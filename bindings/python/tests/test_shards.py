import copy
import itertools
import pickle
import zlib

import array_api_strict
import numpy as np
import pytest
import torch
from manual import run_page

from foldsmith import ShardState, reduce, reduce_stream, shard, targets

X = np.random.default_rng(0).standard_normal((2100, 3, 5), np.float32)
OPS = ["sum", "mean", "prod", "min", "max", "absmax", "argmin", "argmax", "l1", "l2", "sumsq", "logsumexp", "var"]
OPS += ["mean_var", "std", "mean_std", "any", "all", "bitand", "bitor", "bitxor"]
OPS += ["nansum", "nanmean", "nanmin", "nanmax", "nanvar", "nanstd"]


def assert_same(actual, expected):
    assert type(actual) is type(expected)
    actual, expected = np.asarray(actual), np.asarray(expected)
    assert (actual.shape, actual.dtype, actual.tobytes()) == (expected.shape, expected.dtype, expected.tobytes())


@pytest.mark.parametrize("op", OPS)
@pytest.mark.parametrize("axis", [None, 0, (-1, 0)])
def test_shards_finish_with_the_bits_of_reduce(op, axis):
    x = (X * 1000).astype(np.int32) if op.startswith("bit") else X
    x = np.where(x > 1, np.nan, x) if op.startswith("nan") else x
    first, *others = (
        shard(np.asarray(x[start:end], order=order), op, axis, offset=start, correction=1, target=target)
        for (start, end), order, target in zip(
            [(1500, 2100), (0, 77), (77, 77), (77, 1500)], "CFCF", itertools.cycle(targets())
        )
    )
    first.merge(*others)
    assert (first.rows, first.end) == ([range(2100)], 2100)
    for keepdims in (False, True):
        assert_same(first.finish(keepdims=keepdims), reduce(x, op, axis, correction=1, keepdims=keepdims))


def test_the_result_is_numpys_unless_another_library_is_named():
    x = torch.from_numpy(X).bfloat16()
    state = shard(x, "sum", 0, offset=0, dtype=torch.float32)
    assert_same(state.finish(like=x), reduce(x, "sum", 0, dtype="f32"))
    assert_same(state.finish(), reduce(x, "sum", 0, dtype="f32").numpy())
    other = array_api_strict.asarray(X)
    assert type(state.finish(like=other)) is type(other)


def test_a_stream_may_reuse_its_buffer():
    x = X.reshape(3, -1)

    def chunks():
        buffer = torch.empty(3, 777)
        for start in range(0, x.shape[1], 777):
            part = torch.from_numpy(x[:, start : start + 777])
            yield buffer[:, : part.shape[1]].copy_(part)

    assert_same(reduce_stream(chunks(), "var", 1, keepdims=True), reduce(torch.from_numpy(x), "var", 1, keepdims=True))


def test_bad_streams_are_refused():
    with pytest.raises(ValueError, match="no chunks"):
        reduce_stream([], "sum")
    with pytest.raises(TypeError, match="one array"):
        reduce_stream(X, "sum", 0)
    with pytest.raises(ValueError, match=r"rows 9\.\.13 of sum of f32 \[rows, 2, 5\]"):
        reduce_stream([X[:9], X[:4, :2]], "sum", 0)


def test_a_state_survives_every_way_of_storing_it(tmp_path):
    state = shard(X[700:], "logsumexp", 0, offset=700, total=2100)
    header, payload = state.to_arrays()
    assert (header.dtype, payload.dtype) == (np.int64, np.uint8)
    np.savez(tmp_path / "state.npz", header=header, payload=payload)
    with np.load(tmp_path / "state.npz") as stored:
        from_file = ShardState.from_arrays(**stored)
    for rebuilt in [
        from_file,
        ShardState.from_arrays(torch.from_numpy(header), np.repeat(payload, 2)[::2]),
        ShardState.from_bytes(header.tobytes() + payload.tobytes()),
        ShardState.from_bytes(bytearray(state.to_bytes())),
        pickle.loads(pickle.dumps(state)),
        copy.copy(state),
    ]:
        rebuilt.merge(shard(X[:700], "logsumexp", 0, offset=0))
        assert_same(rebuilt.finish(), reduce(X, "logsumexp", 0))
    assert repr(state) == "ShardState(rows 700..2100 out of 2100 of logsumexp of f32 [rows, 3, 5] over axes [0] as f32)"
    with pytest.raises(TypeError, match="header must be a 1-D array of int64"):
        ShardState.from_arrays(payload, header)
    with pytest.raises(ValueError, match="checksum"):
        ShardState.from_arrays(header, payload[:-1])


def test_a_failed_merge_takes_in_none_of_the_states():
    first, second, third = (shard(X[start:end], "sum", offset=start) for start, end in [(0, 9), (9, 20), (15, 30)])
    with pytest.raises(ValueError, match=r"rows 15\.\.20 are in both"):
        first.merge(second, third)
    with pytest.raises(ValueError, match=r"rows 0\.\.9 are in both"):
        first.merge(first)
    with pytest.raises(TypeError, match="ShardState"):
        first.merge(second, X)
    assert_same(first.finish(), reduce(X[:9], "sum"))
    first.merge(third)
    with pytest.raises(ValueError, match=r"rows 9\.\.15 are missing"):
        first.finish()


@pytest.mark.parametrize(
    ("options", "error", "words"),
    [
        ({"offset": -1}, ValueError, "offset must be from 0"),
        ({"offset": 2**70}, ValueError, "offset must be from 0"),
        ({"offset": 0.5}, TypeError, "offset must be an int"),
        ({"offset": 1, "total": 2100}, ValueError, "past the total"),
        ({"offset": 0, "axis": ()}, ValueError, "no axis is reduced"),
    ],
)
def test_bad_arguments_are_refused(options, error, words):
    with pytest.raises(error, match=words):
        shard(X, "sum", **options)


def test_the_manual_is_enough_to_read_a_state():
    x, start = X[:, :, 0].astype(np.float64).round(), 300
    data = shard(x, "sum", 0, offset=start).to_bytes()
    header = np.frombuffer(data, "<i8", 16)
    assert header[2:].tolist() == [zlib.crc32(data[24:]), 0, 1, 1, 0, 1, -1, 2400, 2, 1, 0, 3, 300, 2400]
    expected = b""
    for kind, size in run_page("docs/shards.md")["entries"](start, start + len(x)):
        part, x = x[:size], x[size:]
        if kind == "state":
            part = part.sum(0) + 0.0
        elif start % 512 == 0 and size > 32:
            part = np.array([part[lane::32].sum(0) for lane in range(32)]) + 0.0
        expected += part.tobytes()
        start += size
    assert data[header.nbytes :] == expected


def test_the_lanes_of_a_variance_are_those_of_the_manual():
    x = np.arange(200) % 8 * np.array([[2.0**-70], [1], [2.0**70]])  # Every sum of these is exact.
    k = x[:, :64].mean(1)
    expected = [k]
    for lane in range(32):
        for c in (1, 2.0**-96, np.array([[2.0**96], [1], [1]])):
            d = (x[:, lane::32] - k[:, None]) * c
            expected += [d.sum(1), (d * d).sum(1)]
    _, payload = shard(x.astype(np.float32), "std", 1, offset=512).to_arrays()
    with np.errstate(over="ignore"):
        assert payload.tobytes() == (np.array(expected).astype(np.float32) + 0.0).tobytes()


@pytest.mark.parametrize(
    ("element", "for_argmax", "for_argmin"),
    [
        (np.int8(-5), -5, 4),
        (np.uint16(5), 5 - 2**15, 2**15 - 6),
        (np.True_, -127, 126),
        (np.float16(-1), -1 - 0x3C00, 0x3C00),
        (np.float32(1), 0x3F800000, -1 - 0x3F800000),
        (np.float64(-0.0), 0, -1),
        (np.float32("nan"), 2**31 - 1, 2**31 - 1),
    ],
)
def test_keys_are_those_of_the_manual(element, for_argmax, for_argmin):
    for op, key in [("argmax", for_argmax), ("argmin", for_argmin)]:
        _, payload = shard(np.full((200, 40), element), op, 0, offset=7).to_arrays()
        assert payload.view("<i8").tolist() == [key] * 40 + [7] * 40
