"""Four gloo processes on loopback, started once. Groups of one to four of them run each scenario."""

import multiprocessing
import os
import subprocess
import sys
from datetime import timedelta

import numpy as np
import pytest
import torch
import torch.distributed as dist

import foldsmith
import foldsmith.distributed

GROUPS = {1: [2], 2: [1, 3], 3: [0, 2, 3], 4: [0, 1, 2, 3]}
CUTS = {1: [0, 3000], 2: [0, 1, 3000], 3: [0, 1024, 1024, 3000], 4: [0, 700, 701, 2222, 3000]}
PROBLEMS = [("sum", 0), ("mean_var", (2, 0)), ("logsumexp", None), ("argmax", (0, 1)), ("l2", -3)]
PROBLEMS += [("max", np.array(0)), ("min", torch.tensor(0))]


def whole():
    return torch.from_numpy(np.random.default_rng(0).standard_normal((3000, 3, 4), np.float32))


def bits(result):
    return [(type(x), x.shape, np.asarray(x).tobytes()) for x in (result if isinstance(result, tuple) else [result])]


def outcome(call, *arguments, **options):
    try:
        return call(*arguments, **options)
    except (TypeError, ValueError, RuntimeError) as error:
        return f"{type(error).__name__}: {error}"


def scenarios(group, size):
    """What this rank sees. The failures come first, so that the rest shows that the group outlives them."""
    rank, x, reduce, merge = dist.get_rank(group), whole(), foldsmith.distributed.reduce, foldsmith.distributed.merge
    own, is_last = x[CUTS[size][rank] : CUTS[size][rank + 1]], rank == size - 1
    strewn = foldsmith.shard(x[:0], "var", 0, offset=0)
    for start in range(rank * 250, 3000, size * 250):
        strewn.merge(foldsmith.shard(x[start : start + 250], "var", 0, offset=start))
    columns = own.numpy().transpose(1, 0, 2)
    return {
        "no array": outcome(reduce, None if is_last else own, "sum", 0, group=group),
        "no reducer": outcome(reduce, own, "summ" if is_last else "sum", 0, group=group),
        "no state": outcome(merge, None if is_last else strewn, group=group),
        "mismatch": outcome(reduce, own.double() if is_last else own, "sum", 0, group=group),
        "overlap": outcome(lambda: merge(foldsmith.shard(x[:5], "sum", offset=0), group=group).end),
        "results": [bits(reduce(own, op, axis, group=group, correction=1)) for op, axis in PROBLEMS],
        "kept outside": bits(reduce(columns, "sum", 1, group=group, keepdims=True, dtype="f64")),
        "strewn": bits(merge(strewn, group=group).finish(like=x)),
    }


def run_rank(rank, rendezvous, reports):
    os.environ["GLOO_SOCKET_IFNAME"] = "lo0" if sys.platform == "darwin" else "lo"
    torch.set_num_threads(1)
    dist.init_process_group("gloo", init_method=rendezvous, rank=rank, world_size=4, timeout=timedelta(seconds=60))
    groups = {size: dist.new_group(ranks) if size < 4 else None for size, ranks in GROUPS.items()}
    report = {}
    for size, group in groups.items():
        if rank in GROUPS[size]:
            report[size] = outcome(scenarios, group, size)
        else:
            report[size] = outcome(foldsmith.distributed.reduce, whole(), "sum", group=group)
    dist.barrier()
    reports.put((rank, report))
    dist.destroy_process_group()


@pytest.fixture(scope="module")
def reports(tmp_path_factory):
    rendezvous = (tmp_path_factory.mktemp("gloo") / "rendezvous").as_uri()
    context = multiprocessing.get_context("spawn")
    queue = context.Queue()
    processes = [context.Process(target=run_rank, args=(rank, rendezvous, queue), daemon=True) for rank in range(4)]
    for process in processes:
        process.start()
    try:
        return dict(queue.get(timeout=180) for _ in processes)
    finally:
        for process in processes:
            process.kill()
            process.join()


@pytest.fixture(params=GROUPS)
def members(request, reports):
    seen = [reports[rank][request.param] for rank in GROUPS[request.param]]
    assert all(isinstance(report, dict) for report in seen), seen
    return seen


def test_every_rank_gets_the_bits_of_one_machine(members):
    x, reduce = whole(), foldsmith.reduce
    for seen in members:
        assert seen["results"] == [bits(reduce(x, op, axis, correction=1)) for op, axis in PROBLEMS]
        assert seen["kept outside"] == bits(reduce(x.numpy().transpose(1, 0, 2), "sum", 1, keepdims=True, dtype="f64"))
        assert seen["strewn"] == bits(reduce(x, "var", 0))


@pytest.mark.parametrize(
    ("scenario", "error"),
    [("no array", "TypeError"), ("no reducer", "ValueError: unknown reducer"), ("no state", "TypeError")],
)
def test_one_ranks_bad_input_raises_on_all(members, scenario, error):
    *others, culprit = (seen[scenario] for seen in members)
    assert culprit.startswith(error)
    assert others == [f"RuntimeError: rank {len(others)} of the group failed with {culprit}"] * len(others)


@pytest.mark.parametrize("size", [2, 3, 4])
def test_states_that_do_not_fit_raise_on_all(reports, size):
    for rank in GROUPS[size]:
        assert reports[rank][size]["mismatch"].startswith("ValueError: the states are of different problems")
        assert reports[rank][size]["overlap"] == "ValueError: the states overlap: rows 0..5 are in both"


def test_a_process_outside_the_group_is_told_so(reports):
    assert reports[0][2] == "ValueError: this process is not in the group"


def test_importing_foldsmith_leaves_this_module_out():
    program = "import sys, foldsmith; assert not {'foldsmith.distributed', 'torch'} & sys.modules.keys()"
    subprocess.run([sys.executable, "-c", program], check=True, timeout=60)
