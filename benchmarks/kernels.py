"""GFLOP/s of NatureCNN's layers beside torch's oneDNN, and of matmuls beside numpy's OpenBLAS.

usage: cargo build --release -p ckpt-kernels --example time_layer
       .venvs/newest/bin/python benchmarks/kernels.py THREADS
"""

from __future__ import annotations

import os
import subprocess
import sys
import time
import timeit
from collections.abc import Callable
from pathlib import Path

THREADS = int(sys.argv[1])
os.environ["OPENBLAS_NUM_THREADS"] = str(THREADS)

import numpy as np  # noqa: E402
import torch  # noqa: E402

PROGRAM = Path(__file__).resolve().parent.parent / "target/release/examples/time_layer"
#: The input's side, channels, filters, kernel and stride.
CONVOLUTIONS = [(84, 4, 32, 8, 4), (20, 32, 64, 4, 2), (9, 64, 64, 3, 1)]
MATMULS = [(64, 256, 256), (256, 256, 256), (32, 3136, 512), (256, 3136, 512), (3136, 256, 512)]


def ours(*sizes: int) -> list[float]:
    # The peer's threads spin for a while after their work.
    time.sleep(0.3)
    printed = subprocess.check_output([PROGRAM, *map(str, (THREADS, *sizes))])
    return [*map(float, printed.split())]


def best(work: Callable[[], object]) -> float:
    return min(timeit.repeat(work, number=1, repeat=30))


def report(name: str, multiplications: int, own: float, peer: float) -> None:
    print(f"| {name} | {2e-9 * multiplications / own:.0f} | {2e-9 * multiplications / peer:.0f} |")


def convolution(batch: int, side: int, channels: int, filters: int, size: int, stride: int) -> None:
    x, weight = torch.rand(batch, channels, side, side), torch.rand(filters, channels, size, size)
    y = torch.conv2d(x, weight, stride=stride)
    passes = {
        "forward": lambda: torch.conv2d(x, weight, stride=stride),
        "input gradient": lambda: torch.nn.grad.conv2d_input(x.shape, weight, y, stride),
        "weight gradient": lambda: torch.nn.grad.conv2d_weight(x, weight.shape, y, stride),
    }
    times = ours(batch, side, channels, filters, size, stride)
    for (name, work), own in zip(passes.items(), times):
        count = y.numel() * weight[0].numel()
        report(f"{size} by {size}, batch {batch}, {name}", count, own, best(work))


def matmul(rows: int, depth: int, columns: int) -> None:
    shapes = [(rows, depth), (depth, columns), (rows, columns)]
    left, right, out = (np.ones(shape, np.float32) for shape in shapes)
    [own], peer = ours(rows, depth, columns), best(lambda: np.matmul(left, right, out=out))
    report(f"{rows} by {depth} by {columns}", rows * depth * columns, own, peer)


def main() -> None:
    torch.set_num_threads(THREADS)
    for batch in (32, 256):
        for layer in CONVOLUTIONS:
            convolution(batch, *layer)
    for shape in MATMULS:
        matmul(*shape)


if __name__ == "__main__":
    main()
