import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
import torch
from cuda_support import LONG, assert_as_on_cpu, assert_same_bits, stall

from foldsmith import cache_stats, reduce, set_cache_capacity


def test_work_goes_on_the_current_stream_and_is_not_waited_for():
    x, stream = torch.zeros(LONG, device="cuda"), torch.cuda.Stream()
    torch.cuda.synchronize()
    with torch.cuda.stream(stream):
        # Loading a kernel and growing the allocator may wait.
        reduce(x.fill_(0), "sum")
        stall()
        total = reduce(x.fill_(1), "sum")
        assert not stream.query()
        assert total.item() == LONG


def test_a_new_kernel_is_loaded_without_the_gil():
    # Many lengths share a kernel, but a short one is compiled in. No other test has this one.
    x, gate, seen = torch.ones(5, 23, device="cuda"), threading.Lock(), []
    out = reduce(x, "max", 1)

    def witness():
        with gate:
            seen.append(True)

    # With this interval the witness can run only while a call gives the GIL up.
    interval, compiles = sys.getswitchinterval(), cache_stats()["compiles"]
    sys.setswitchinterval(1000)
    try:
        with gate:
            threading.Thread(target=witness).start()
        # An `out` of the wrong shape is found only after the kernel is loaded, so no launch gives the GIL up.
        with pytest.raises(ValueError, match="out has shape"):
            reduce(x, "nanstd", 1, keepdims=True, out=out)
        assert seen and cache_stats()["compiles"] > compiles
    finally:
        sys.setswitchinterval(interval)


def test_two_streams_at_once():
    inputs, streams = torch.randn(2, 4 * LONG, device="cuda"), [torch.cuda.Stream(), torch.cuda.Stream()]
    expected = [reduce(x.cpu(), "sum") for x in inputs]
    reduce(inputs[0], "sum")
    # Both queues fill while the gate is shut, and then run side by side.
    stall()
    gate = torch.cuda.current_stream().record_event()
    found = [[], []]
    for _ in range(50):
        for x, stream, totals in zip(inputs, streams, found, strict=True):
            if not totals:
                stream.wait_event(gate)
            with torch.cuda.stream(stream):
                totals.append(reduce(x, "sum"))
    torch.cuda.synchronize()
    for totals, total in zip(found, expected, strict=True):
        assert_same_bits(torch.stack(totals), total.repeat(50))


def test_a_graph_replays_on_new_data():
    x, out = torch.zeros(3, LONG, device="cuda"), torch.zeros(3, device="cuda")
    reduce(x, "mean_var", 1)
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        moments = reduce(x, "mean_var", 1)
        # This one is compiled during the capture.
        reduce(x, "l1", 1, out=out)
    for _ in range(2):
        x.normal_()
        graph.replay()
        assert_same_bits(moments, reduce(x.cpu(), "mean_var", 1))
        assert_same_bits(out, reduce(x.cpu(), "l1", 1))


def test_a_graph_outlives_the_kernel_cache():
    x, graph = torch.zeros(777, device="cuda"), torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        total = reduce(x, "sum")
    before = cache_stats()
    set_cache_capacity(0)
    set_cache_capacity(before["capacity"])
    after = cache_stats()
    assert after["evictions"] > before["evictions"] and after["problems"] == after["code"] == 0
    x.fill_(1)
    graph.replay()
    assert total.item() == 777


def test_fresh_threads_have_no_context_yet():
    x = torch.randn(LONG, device="cuda")
    for call in (lambda: reduce(x, "sumsq"), lambda: reduce(x, "sumsq", out=torch.empty((), device="cuda"))):
        with ThreadPoolExecutor(1) as thread:
            assert_same_bits(thread.submit(call).result(), reduce(x.cpu(), "sumsq"))


@pytest.mark.skipif(torch.cuda.device_count() < 2, reason="needs a second GPU")
def test_each_device_keeps_its_own():
    for device in range(torch.cuda.device_count()):
        assert_as_on_cpu(torch.randn(LONG, device=f"cuda:{device}"), "sum")
        assert torch.cuda.current_device() == 0
