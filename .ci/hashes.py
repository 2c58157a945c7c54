"""Checks that every corpus file still migrates to the recorded bytes.

usage: hashes.py PROGRAMS CORPUS [--record]
"""

from __future__ import annotations

import hashlib
import subprocess
import sys
import tempfile
from pathlib import Path

RECORD = Path(__file__).with_name("hashes.txt")


def outcome(program: Path, old: Path) -> str:
    """The start of the output's SHA-256, or the exit code if there is no output."""
    with tempfile.TemporaryDirectory() as folder:
        new = Path(folder) / old.name
        done = subprocess.run([program, old, new], capture_output=True, check=False)
        if done.returncode != 0:
            return f"exit-{done.returncode}"
        return hashlib.sha256(new.read_bytes()).hexdigest()[:16]


def main() -> int:
    program = Path(sys.argv[1]) / "ckpt-migrate"
    corpus = Path(sys.argv[2])
    if "--record" in sys.argv:
        paths = sorted(path for path in corpus.rglob("*") if path.suffix in (".zip", ".pkl"))
        lines = [f"{outcome(program, path)} {path.relative_to(corpus)}\n" for path in paths]
        RECORD.write_text("".join(lines))
        return 0

    recorded = [line.split(" ", 1) for line in RECORD.read_text().splitlines()]
    changed = [name for before, name in recorded if outcome(program, corpus / name) != before]
    for name in changed:
        print(f"changed: {name}")
    print(f"{len(changed)} of {len(recorded)} outputs changed; --record accepts them")
    return 1 if changed else 0


if __name__ == "__main__":
    sys.exit(main())
