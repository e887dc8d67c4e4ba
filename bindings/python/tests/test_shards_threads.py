"""Threads share states."""

import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from foldsmith import ShardState, reduce, shard

X = np.random.default_rng(0).standard_normal((2400, 500), np.float32)


def part(start, end):
    return shard(X[start:end], "var", 0, offset=start)


def run_together(*jobs):
    barrier = threading.Barrier(len(jobs))

    def run(job):
        barrier.wait()
        return job()

    with ThreadPoolExecutor(len(jobs)) as pool:
        return list(pool.map(run, jobs))


def test_no_merge_is_lost_and_readers_see_whole_states():
    state, parts = part(0, 0), [part(start, start + 10) for start in range(0, len(X), 10)]

    def merge_and_read(own):
        for other in own:
            state.merge(other)
            assert any(other.end - 1 in rows for rows in state.rows)
            assert ShardState.from_bytes(state.to_bytes()).end >= other.end
            assert "var of f32" in repr(state)

    run_together(*(lambda first=first: merge_and_read(parts[first::8]) for first in range(8)))
    assert state.to_bytes() == part(0, len(X)).to_bytes()
    assert state.finish().tobytes() == reduce(X, "var", 0).tobytes()


def test_a_stream_can_be_finished_while_it_grows():
    state, ends = part(0, 100), range(100, len(X) + 1, 100)

    def grow():
        for start in ends[:-1]:
            state.merge(part(start, start + 100))

    _, seen = run_together(grow, lambda: {state.finish().tobytes() for _ in ends})
    assert seen <= {reduce(X[:end], "var", 0).tobytes() for end in ends}


def test_states_may_merge_each_other_and_themselves():
    def merge(into, other):
        try:
            into.merge(other)
        except ValueError as error:
            assert "are in both" in str(error)
            return False
        return True

    for _ in range(20):
        a, b = part(0, 300), part(300, 700)
        into_a, into_b, into_itself = run_together(*(lambda p=p: merge(*p) for p in [(a, b), (b, a), (a, a)]))
        assert (into_a or into_b) and not into_itself
        assert a.rows == [range(700 if into_a else 300)]
        assert b.rows == [range(0 if into_b else 300, 700)]


@pytest.mark.parametrize("method", ["merge", "finish", "to_arrays", "to_bytes", "from_arrays", "from_bytes"])
def test_the_work_runs_without_the_gil(method):
    state, rest = part(0, 400), part(400, 700)
    arrays, data = state.to_arrays(), state.to_bytes()
    call = {
        "merge": lambda copy: copy.merge(rest),
        "from_arrays": lambda _: ShardState.from_arrays(*arrays),
        "from_bytes": lambda _: ShardState.from_bytes(data),
    }.get(method, lambda copy: getattr(copy, method)())
    # With this interval the other thread runs only when a call lets go of the GIL.
    interval, go, has_run = sys.getswitchinterval(), threading.Event(), threading.Event()
    other = threading.Thread(target=lambda: go.wait() and has_run.set())
    copies = [part(0, 0) for _ in range(2000)]
    for copy in copies:
        copy.merge(state)
    call(copies.pop())
    sys.setswitchinterval(1000)
    try:
        other.start()
        go.set()
        while copies and not has_run.is_set():
            call(copies.pop())
        assert has_run.is_set()
    finally:
        sys.setswitchinterval(interval)
        other.join()
