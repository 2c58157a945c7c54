"""Races two `--in-place` runs, and sends timed signals, and counts what is lost or left behind.

usage: python3 scripts/stress_writes.py [FOLDER_OF_PROGRAMS]
"""

from __future__ import annotations

import random
import shutil
import signal
import subprocess
import sys
import tempfile
import time
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
ORIGINAL = (ROOT / "fixtures/legacy/ppo-cartpole.zip").read_bytes()
FILES = 200
ROUNDS = 20
SIGNALS = 100


def fill(folder: Path) -> None:
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir()
    for number in range(FILES):
        (folder / f"{number}.zip").write_bytes(ORIGINAL)


def start(program: Path, folder: Path) -> subprocess.Popen[bytes]:
    def hear_interrupts() -> None:
        # A shell's background job inherits an ignored SIGINT.
        signal.signal(signal.SIGINT, signal.SIG_DFL)

    return subprocess.Popen(
        [program, folder, "--in-place"], stdout=subprocess.DEVNULL, preexec_fn=hear_interrupts
    )


def damage(folder: Path) -> tuple[int, int]:
    """How many originals are gone, and how many files are neither a model nor its one backup."""
    lost = 0
    strays = {path.name for path in folder.iterdir()}
    for number in range(FILES):
        paths = [folder / f"{number}.zip", folder / f"{number}.zip.bak"]
        lost += not any(path.exists() and path.read_bytes() == ORIGINAL for path in paths)
        strays -= {path.name for path in paths}
    return lost, len(strays)


def main() -> int:
    program = Path(sys.argv[1] if len(sys.argv) > 1 else ROOT / "target/release") / "ckpt-migrate"
    draw = random.Random(0)
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch, "runs")
        races = []
        for _ in range(ROUNDS):
            fill(folder)
            codes = [run.wait() for run in [start(program, folder), start(program, folder)]]
            races.append((*damage(folder), sum(code != 0 for code in codes)))
        lost, strays, failed = map(sum, zip(*races))
        print(
            f"{ROUNDS * FILES} originals under two runs: {lost} lost, {strays} stray files, "
            f"{failed} runs failed"
        )

        fill(folder)
        began = time.monotonic()
        start(program, folder).wait()
        duration = time.monotonic() - began
        stops = []
        for _ in range(SIGNALS):
            fill(folder)
            run = start(program, folder)
            time.sleep(draw.uniform(0, 0.8 * duration))
            run.send_signal(draw.choice([signal.SIGINT, signal.SIGTERM, signal.SIGHUP]))
            was_stopped = run.wait() < 0
            stops.append((*damage(folder), was_stopped))
        lost_to_signals, left, stopped = map(sum, zip(*stops))
        print(
            f"{SIGNALS} signals, of which {stopped} stopped a run: {lost_to_signals} lost, {left} "
            "stray files"
        )
    return int(bool(lost or strays or failed or lost_to_signals or left))


if __name__ == "__main__":
    sys.exit(main())
