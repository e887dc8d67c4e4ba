"""Living with an OpenMP runtime that binds its threads."""

import os
import subprocess
import sys

import pytest


@pytest.mark.skipif(sys.platform != "linux", reason="only there do new threads inherit a binding")
@pytest.mark.parametrize("operator", ["torch.ones(1 << 22).sum()", ""])
def test_workers_start_on_all_cpus_when_openmp_binds_the_caller(operator):
    program = f"""
import os, pathlib, time
cpus = os.sched_getaffinity(0)
assert len(cpus) > 1, "this test needs two CPUs"
import torch, numpy, foldsmith
{operator}
bound = os.sched_getaffinity(0)
assert bound < cpus, "OpenMP did not bind the caller"
assert foldsmith.reduce(numpy.ones(1 << 23, "f4"), "sum", threads=2) == 1 << 23
assert os.sched_getaffinity(0) == bound

def workers():
    tasks = pathlib.Path("/proc/self/task").iterdir()
    return [os.sched_getaffinity(int(task.name)) for task in tasks if (task / "comm").read_text() == "foldsmith\\n"]

assert any(time.sleep(0.02) or workers() == [cpus] for _ in range(1000)), workers()
"""
    subprocess.run([sys.executable, "-c", program], check=True, timeout=300, env=os.environ | {"OMP_PROC_BIND": "true"})
