"""Compares our reading of random schedules with what real interpreters compute.

usage: differential.py --bin target/release --count 1000 PYTHON...

Each PYTHON needs numpy and cloudpickle, and gets COUNT functions of its own. We must agree or refuse. A recovered
formula must also parse back to the same record, and its SB3 view must keep its values.
"""

import argparse
import collections
import json
import math
import subprocess
import sys
import tempfile
import zipfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

from random_schedules import forms

ROOT = Path(__file__).resolve().parent.parent
CARRIER = ROOT / "fixtures/legacy/ppo-default.zip"


def carry(case: dict[str, Any], path: Path) -> None:
    """system_info.txt names only numpy, so that the pickle alone must tell its Python."""
    with zipfile.ZipFile(CARRIER) as source, zipfile.ZipFile(path, "w") as target:
        data = json.loads(source.read("data")) | {"learning_rate": {":serialized:": case["pickle"]}}
        del data["lr_schedule"]
        target.writestr("data", json.dumps(data))
        target.writestr("system_info.txt", f"- Numpy: {case['numpy']}")
        for name in source.namelist():
            if name.endswith(".pth"):
                target.writestr(name, source.read(name))


def verdict(case: dict[str, Any], programs: Path) -> tuple[str, str]:
    def run(name: str, *arguments: object) -> "subprocess.CompletedProcess[str]":
        return subprocess.run([programs / name, *map(str, arguments)], capture_output=True, text=True, timeout=60, check=False)

    def inspect(path: Path) -> Any:
        return json.loads(run("ckpt-inspect", path, "--json", "--at", ",".join(map(repr, case["progress"]))).stdout)

    wanted = case["values"]
    scale = max((abs(value) for value in wanted if value is not None), default=0)
    with tempfile.TemporaryDirectory() as folder:
        old, again, view = (Path(folder, name) for name in ("old.zip", "again.zip", "view.zip"))
        carry(case, old)
        report = inspect(old)
        if not (ours := report["schedules"].get("learning_rate")):
            return "refused", report["refused"][0]["message"]
        for progress, a, b in zip(case["progress"], ours["values"], wanted, strict=True):
            if (a is None) != (b is None) or (a is not None and not math.isclose(a, b, rel_tol=1e-6, abs_tol=1e-9 * scale)):
                return "WRONG", f"{a} at {progress}, not {b}: {ours['formula'][:300]}"
        if report["refused"] or len(ours["formula"]) > 100_000:
            return "agreed, without a view", ""
        typed = run("ckpt-migrate", CARRIER, again, "--format", "portable", "--set", f"learning_rate={ours['formula']}")
        if typed.returncode or inspect(again)["schedules"]["learning_rate"]["record"] != ours["record"]:
            return "WRONG", f"the printed formula parses as another record: {typed.stderr} {ours['formula'][:300]}"
        if run("ckpt-migrate", old, view, "--format", "sb3").returncode:
            return "agreed, without a view", ""
        for progress, a, b in zip(case["progress"], inspect(view)["schedules"]["learning_rate"]["values"], wanted, strict=True):
            if b is not None and abs(a - b) > 1e-5 * scale and abs(a - b) > 1e-5 * largest(old, run):
                return "WRONG", f"the view has {a} at {progress}, not {b}: {ours['formula'][:300]}"
    return "agreed", ""


def largest(path: Path, run: Any) -> float:
    """Over a finer grid than the recorded one, which may miss a peak."""
    grid = ",".join(str(step / 128) for step in range(129))
    values = json.loads(run("ckpt-inspect", path, "--json", "--at", grid).stdout)["schedules"]["learning_rate"]["values"]
    return float(max(abs(value or 0) for value in values))


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("pythons", nargs="+")
    parser.add_argument("--bin", type=Path, required=True, help="the folder with the built programs")
    parser.add_argument("--count", type=int, default=1000)
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    totals: collections.Counter[str] = collections.Counter()
    for position, python in enumerate(options.pythons):
        with tempfile.NamedTemporaryFile("w") as sources, ThreadPoolExecutor(2) as pool:
            sources.write(forms(options.seed + position * options.count, options.count))
            sources.flush()
            lines = subprocess.check_output([python, ROOT / "fixtures/generate/pickle_schedules.py", sources.name], text=True)
            cases = [json.loads(line) for line in lines.splitlines()]
            for case, (kind, why) in zip(cases, pool.map(lambda case: verdict(case, options.bin), cases), strict=True):
                totals[kind] += 1
                if why:
                    print(f"{kind}: seed {case['name']} under {python}: {why}", flush=True)
    print(f"{totals.total()} functions: {dict(totals)}")
    return 1 if totals["WRONG"] or totals["refused"] >= 0.01 * totals.total() else 0


if __name__ == "__main__":
    sys.exit(main())
