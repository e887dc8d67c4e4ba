"""Runs the programs that the model relies on."""

import os
import subprocess
from collections.abc import Mapping, Sequence


class ModelError(Exception):
    """A problem to report without a traceback."""


def output_of(command: Sequence[str], text: str = "", variables: Mapping[str, str] | None = None) -> str:
    environment = {**os.environ, **(variables or {})}
    try:
        done = subprocess.run(command, check=False, input=text, env=environment, capture_output=True, encoding="utf-8")
    except OSError as error:
        raise ModelError(f"cannot run {command[0]}: {error.strerror}") from None
    # llvm-mca drops an instruction that it cannot parse, and may still exit with 0.
    if done.returncode != 0 or "error:" in done.stderr:
        raise ModelError(f"{' '.join(command)} failed:\n{done.stderr.strip()[:2000]}")
    return done.stdout
