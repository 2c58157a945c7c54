"""One prediction of a default MLP on one core: in SB3, onnxruntime, exported C and `Policy`.

usage: PYTHONPATH=target/site .venvs/newest/bin/python benchmarks/prediction.py
"""

from __future__ import annotations

import subprocess
import tempfile
import timeit
from pathlib import Path
from typing import Callable

import ckpt_migrate
import numpy as np
import onnxruntime
import torch
from stable_baselines3 import PPO

PROGRAMS = Path(__file__).resolve().parent.parent / "target/release"
LOOP = r"""
#include <stdio.h>
#include <time.h>
#include "agent.h"

int main(void) {
    enum { CALLS = 200000 };
    volatile int sink = 0;
    const clock_t start = clock();
    for (int call = 0; call < CALLS; call++) {
        const float observation[] = {0.0f, 1e-6f * (float)call, -0.02f, 0.3f};
        int action[1] = {0};
        agent_predict(observation, action);
        sink = action[0];
    }
    printf("%g\n", (double)(clock() - start) / CLOCKS_PER_SEC / CALLS);
    return sink < 0;
}
"""


def seconds(call: Callable[[], object]) -> float:
    """Each side runs for as long, so that a short stall cannot hit all turns of a quick one."""
    calls, _ = timeit.Timer(call).autorange()
    return min(timeit.repeat(call, number=calls, repeat=5)) / calls


def main() -> None:
    torch.set_num_threads(1)
    model = PPO("MlpPolicy", "CartPole-v1", device="cpu")
    observation = np.array([[0.0, 0.1, -0.02, 0.3]], np.float32)
    times = {"SB3": seconds(lambda: model.predict(observation[0], deterministic=True))}
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        model.save(folder / "agent.zip")
        for output in "agent.onnx", "agent.h":
            subprocess.check_output(
                [PROGRAMS / "ckpt-export", "agent.zip", output, "--no-vecnormalize"], cwd=folder
            )
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = 1
        session = onnxruntime.InferenceSession(folder / "agent.onnx", options)
        times["onnxruntime"] = seconds(lambda: session.run(None, {"obs": observation}))
        policy = ckpt_migrate.Policy(folder / "agent.zip")
        one = observation[0]
        times["Policy from Python"] = seconds(lambda: policy.predict(one))
        (folder / "loop.c").write_text(LOOP)
        subprocess.check_call(["cc", "-O3", "-march=native", "loop.c", "-lm"], cwd=folder)
        times["C"] = float(subprocess.check_output([folder / "a.out"]))
        timer = PROGRAMS / "examples/time_predict"
        times["Policy"] = float(subprocess.check_output([timer, folder / "agent.zip"]))
    for side, taken in times.items():
        print(f"{side}: {taken * 1e6:.2f} µs, {times['SB3'] / taken:.0f} times as fast as SB3")


if __name__ == "__main__":
    main()
