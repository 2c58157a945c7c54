"""Checks that Python's Policy and examples/predict.rs give the recorded actions of every migratable
corpus agent without a user's class.
"""

import json
import subprocess
import sys
import tempfile
import zipfile
from pathlib import Path
from typing import Any

import ckpt_migrate
import numpy as np

PROGRAMS = Path(__file__).resolve().parent.parent / "target/release"


def difference(old: Path, truth: dict[str, Any], new: Path) -> float:
    # The actions were recorded without statistics, so none are given.
    subprocess.run(
        [PROGRAMS / "ckpt-migrate", old, new, "--force", *truth.get("flags", [])],
        check=True,
        capture_output=True,
    )
    observations = truth.get("observations")
    if observations is None:
        shape = json.loads(zipfile.ZipFile(new).read("manifest.json"))["network"]["actor"][
            "inputs"
        ][0]["shape"]
        observations = (
            np.random.RandomState(truth["observation_seed"]).randint(0, 256, (4, *shape)).tolist()
        )
    # Without flags of its own, the example must read the legacy file as well.
    paths = [new] if truth.get("flags") else [new, old]
    actions = []
    for path in paths:
        example = [str(PROGRAMS.parent / "debug/examples/predict"), str(path), "--no-vecnormalize"]
        printed = subprocess.check_output(example, input=json.dumps(observations), text=True)
        actions.append(np.array(json.loads(printed), float))
        actions.append(ckpt_migrate.Policy(path, vecnormalize=False).predict(observations)[0])
    wanted = np.array(truth["actions"], float)
    return max(float(np.abs(each.reshape(wanted.shape) - wanted).max()) for each in actions)


def main() -> int:
    differences = {}
    with tempfile.TemporaryDirectory() as work:
        for path in sorted(
            path for folder in sys.argv[1:] for path in Path(folder).glob("*.truth.json")
        ):
            truth = json.loads(path.read_text())
            name = path.name.removesuffix(".truth.json")
            if truth["expect"] == "migrate" and "actions" in truth and not truth.get("allowed"):
                differences[name] = difference(
                    path.with_name(f"{name}.zip"), truth, Path(work, "new.zip")
                )
    wrong = {name: value for name, value in differences.items() if not value <= 1e-4}
    print(
        f"{len(differences)} agents, largest difference {max(differences.values()):.2g}, "
        f"wrong: {wrong}"
    )
    return 1 if wrong else 0


if __name__ == "__main__":
    sys.exit(main())
