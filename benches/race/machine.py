"""What a report says of the machine and its packages."""

from __future__ import annotations

import os
import platform
import re
from importlib.metadata import PackageNotFoundError, version
from pathlib import Path


def describe_cpu() -> str:
    model = re.search(r"^model name\s*: (.+)$", Path("/proc/cpuinfo").read_text(), re.MULTILINE)
    return f"{model[1] if model else platform.machine()}, {len(os.sched_getaffinity(0))} CPUs"


def package_version(package: str) -> str:
    try:
        return version(package)
    except PackageNotFoundError:  # Imported from PYTHONPATH.
        return "(not installed)"
