"""Runs a command and prints its seconds and its peak memory in MiB on standard error's last line.

A child starts with its parent's peak, so the benchmarks, which hold torch, measure through this
small process.
"""

import resource
import subprocess
import sys
import time
from pathlib import Path
from typing import NamedTuple


class Measured(NamedTuple):
    seconds: float
    mebibytes: float
    stdout: str


def measure(*command: object, codes: tuple[int, ...] = (0,)) -> Measured:
    wrapped = [sys.executable, "-S", __file__, *map(str, command)]
    done = subprocess.run(
        wrapped, cwd=Path(__file__).parent, capture_output=True, text=True, check=False
    )
    if done.returncode not in codes:
        raise RuntimeError(done.stderr)
    seconds, mebibytes = map(float, done.stderr.splitlines()[-1].split())
    return Measured(seconds, mebibytes, done.stdout)


if __name__ == "__main__":
    start = time.perf_counter()
    code = subprocess.call(sys.argv[1:])
    print(
        f"\n{time.perf_counter() - start} "
        f"{resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss / 1024}",
        file=sys.stderr,
    )
    sys.exit(code)
