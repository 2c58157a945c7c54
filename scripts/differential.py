"""Compares our reading of random schedules with what real interpreters compute.

usage: differential.py --bin target/release --count 1000 [--programs] PYTHON...

Each PYTHON needs numpy and cloudpickle, and gets COUNT functions of its own, which go round the
table of signatures. With --programs they are branches, loops and helpers around a few functions
instead. We must agree or refuse. A recovered formula must also parse back to the same record, and
its SB3 part must keep its values.
"""

from __future__ import annotations

import argparse
import collections
import json
import math
import subprocess
import sys
import tempfile
import zipfile
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import random_calls
import random_schedules

ROOT = Path(__file__).resolve().parent.parent
CARRIER = ROOT / "fixtures/legacy/ppo-default.zip"
VERSIONS = """
import importlib.util, json, sys, numpy
versions = {"python": "%d.%d" % sys.version_info[:2], "numpy": numpy.__version__}
if importlib.util.find_spec("stable_baselines3"):
    versions["sb3"] = __import__("importlib.metadata").metadata.version("stable_baselines3")
print(json.dumps(versions))
"""


@dataclass(frozen=True)
class Verdict:
    """`kind` is one of "agreed", "agreed, without a view", "refused" and "WRONG"."""

    kind: str
    why: str = ""


def versions_of(python: str) -> dict[str, tuple[int, ...]]:
    versions = json.loads(subprocess.check_output([python, "-c", VERSIONS]))
    return {
        library: tuple(map(int, version.split(".")[:2])) for library, version in versions.items()
    }


def rows_of(python: str) -> list[random_calls.Row]:
    versions = versions_of(python)
    return [row for row in random_calls.rows() if row.holds_for(versions)]


def pickled(python: str, sources: list[str]) -> list[dict[str, Any]]:
    """Each source's schedule as `python` pickles it, with its values."""
    with tempfile.NamedTemporaryFile("w") as forms:
        forms.write(
            "".join(f"# case {position}\n{source}\n" for position, source in enumerate(sources))
        )
        forms.flush()
        command = [python, str(ROOT / "fixtures/generate/pickle_schedules.py"), forms.name]
        cases = [
            json.loads(line) for line in subprocess.check_output(command, text=True).splitlines()
        ]
    assert len(cases) == len(sources)
    return cases


def carry(case: dict[str, Any], path: Path) -> None:
    """system_info.txt names only numpy, so that the pickle alone must tell its Python."""
    with zipfile.ZipFile(CARRIER) as source, zipfile.ZipFile(path, "w") as target:
        data = {
            **json.loads(source.read("data")),
            "learning_rate": {":serialized:": case["pickle"]},
        }
        del data["lr_schedule"]
        target.writestr("data", json.dumps(data))
        target.writestr("system_info.txt", f"- Numpy: {case['numpy']}")
        for name in source.namelist():
            if name.endswith(".pth"):
                target.writestr(name, source.read(name))


class Judge:
    """Runs the built programs on one case after another."""

    def __init__(self, programs: Path) -> None:
        self.programs = programs

    def run(self, name: str, *arguments: object) -> subprocess.CompletedProcess[str]:
        return subprocess.run(
            [self.programs / name, *map(str, arguments)],
            capture_output=True,
            text=True,
            timeout=120,
            check=False,
        )

    def inspect(self, path: Path, progress: list[float]) -> Any:
        return json.loads(
            self.run("ckpt-inspect", path, "--json", "--at", ",".join(map(repr, progress))).stdout
        )

    def verdict(self, case: dict[str, Any], checks_view: bool) -> Verdict:
        wanted = case["values"]
        scale = max((abs(value) for value in wanted if value is not None), default=0)
        with tempfile.TemporaryDirectory() as folder:
            old = Path(folder, "old.zip")
            carry(case, old)
            report = self.inspect(old, case["progress"])
            ours = report["schedules"].get("learning_rate")
            if not ours:
                return Verdict("refused", report["refused"][0]["message"])
            for progress, a, b in zip(case["progress"], ours["values"], wanted):
                if (a is None) != (b is None) or (
                    a is not None
                    and not math.isclose(a, b, rel_tol=1e-6, abs_tol=1e-9 * min(scale, 1e3))
                ):
                    return Verdict("WRONG", f"{a} at {progress}, not {b}: {ours['formula'][:300]}")
            if not checks_view:
                return Verdict("agreed")
            if report["refused"] or len(ours["formula"]) > 100_000:
                return Verdict("agreed, without a view")
            return self.verdict_on_outputs(case, old, ours, scale)

    def verdict_on_outputs(
        self, case: dict[str, Any], old: Path, ours: dict[str, Any], scale: float
    ) -> Verdict:
        again = old.with_name("again.zip")
        # This key takes any formula, where a learning rate must be in its usual range.
        edit = f"clip_range_vf={ours['formula']}"
        typed = self.run("ckpt-migrate", CARRIER, again, "--format", "portable", "--set", edit)
        if ours["record"]["kind"] != "constant" and (
            typed.returncode
            or self.inspect(again, [1.0])["schedules"]["clip_range_vf"]["record"] != ours["record"]
        ):
            return Verdict(
                "WRONG",
                f"the printed formula parses as another record: {typed.stderr} "
                f"{ours['formula'][:300]}",
            )
        view = old.with_name("view.zip")
        if self.run("ckpt-migrate", old, view, "--format", "sb3").returncode:
            return Verdict("agreed, without a view")
        in_view = self.inspect(view, case["progress"])["schedules"]["learning_rate"]["values"]
        for progress, a, b in zip(case["progress"], in_view, case["values"]):
            if (
                b is not None
                and abs(a - b) > 1e-5 * scale
                and abs(a - b) > 1e-5 * self.largest(old)
            ):
                return Verdict(
                    "WRONG", f"the view has {a} at {progress}, not {b}: {ours['formula'][:300]}"
                )
        return Verdict("agreed")

    def largest(self, path: Path) -> float:
        """Over a finer grid than the recorded one, which may miss a peak."""
        values = self.inspect(path, [step / 128 for step in range(129)])["schedules"][
            "learning_rate"
        ]["values"]
        return float(max(abs(value or 0) for value in values))


def main() -> int:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("pythons", nargs="+")
    parser.add_argument(
        "--bin", type=Path, required=True, help="the folder with the built programs"
    )
    parser.add_argument("--count", type=int, default=1000)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument(
        "--programs", action="store_true", help="draw control flow instead of calls"
    )
    parser.add_argument(
        "--view-every",
        type=int,
        default=1,
        metavar="N",
        help="check the formula's text and the view of every Nth",
    )
    options = parser.parse_args()
    judge = Judge(options.bin)
    totals: collections.Counter[str] = collections.Counter()
    for position, python in enumerate(options.pythons):
        first = options.seed + position * options.count
        seeds = range(first, first + options.count)
        if options.programs:
            sources = [random_schedules.Writer(seed).module() for seed in seeds]
        else:
            rows = rows_of(python)
            sources = [random_calls.source(rows[seed % len(rows)], seed) for seed in seeds]
        for seed, source, case in zip(seeds, sources, pickled(python, sources)):
            verdict = judge.verdict(case, checks_view=seed % options.view_every == 0)
            totals[verdict.kind] += 1
            if verdict.kind == "refused" and not any(value is not None for value in case["values"]):
                totals["refused, where Python has no value either"] += 1
            if verdict.why:
                body = (
                    " ".join(source.rpartition("def schedule(p):")[2].split())
                    if not options.programs
                    else ""
                )
                print(
                    f"{verdict.kind}: seed {seed} under {python}: {verdict.why} {body}", flush=True
                )
    print(f"{options.count * len(options.pythons)} functions: {dict(totals)}")
    return 1 if totals["WRONG"] else 0


if __name__ == "__main__":
    sys.exit(main())
