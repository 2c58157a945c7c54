"""Checks that each corpus agent's C header, and its ONNX graph in tract, give the recorded actions.

usage: PYTHONPATH=tests/python python .ci/exported.py FOLDER...
"""

import json
import sys
import tempfile
from pathlib import Path
from typing import Any

import numpy as np
from exports import Graph, Header


def flat_observations(truth: dict[str, Any], inputs: list[dict[str, Any]]) -> Any:
    recorded = truth.get("observations")
    if recorded is None:
        shape = 4, *inputs[0]["shape"][1:]
        recorded = np.random.RandomState(truth["observation_seed"]).randint(0, 256, shape)
    parts = [recorded]
    if isinstance(recorded, dict):
        names = [port["name"] for port in inputs if port["name"].startswith("obs.")]
        parts = [recorded[name.removeprefix("obs.")] for name in names]
    return np.hstack([np.reshape(part, (len(part), -1)) for part in parts])


def difference(old: Path, truth: dict[str, Any], work: Path) -> float:
    # The actions were recorded without statistics.
    flags = ["--no-vecnormalize", *truth.get("flags", [])]
    graph = Graph(old, work, *flags)
    header = Header(old, work, *flags)
    observations = flat_observations(truth, graph.inputs)
    in_c = [header.predict(observation=row)[1]["action"] for row in observations]
    in_tract = graph.in_tract(graph.feed(observations))[0]
    wanted = np.ravel(truth["actions"])
    return float(np.abs(np.array([np.ravel(in_c), np.ravel(in_tract)]) - wanted).max())


def main() -> int:
    differences = {}
    for path in sorted(
        path for folder in sys.argv[1:] for path in Path(folder).glob("*.truth.json")
    ):
        truth = json.loads(path.read_text())
        name = path.name.removesuffix(".truth.json")
        if truth["expect"] == "migrate" and "actions" in truth and not truth.get("allowed"):
            with tempfile.TemporaryDirectory() as work:
                differences[name] = difference(path.with_name(f"{name}.zip"), truth, Path(work))
    wrong = {name: value for name, value in differences.items() if not value <= 1e-4}
    largest = max(differences.values())
    print(f"{len(differences)} agents, largest difference {largest:.2g}, wrong: {wrong}")
    return 1 if wrong else 0


if __name__ == "__main__":
    sys.exit(main())
