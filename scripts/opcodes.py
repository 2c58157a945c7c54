"""Write crates/core/src/bytecode/opcodes.txt from real interpreters.

usage: opcodes.py PYTHON...

Each interpreter given replaces its own section, so adding CPython 3.16 needs only that one.
This file also runs inside each of them, so it keeps to the syntax of Python 3.6.
"""

import dis
import opcode
import subprocess
import sys
from pathlib import Path

TABLE = Path(__file__).resolve().parent.parent / "crates/core/src/bytecode/opcodes.txt"
HEADER = (
    "# Written by scripts/opcodes.py. `op NUMBER NAME CACHES JUMP`, `constant INDEX NAME`, "
    "`intrinsic INDEX NAME`.\n"
)


def describe() -> None:
    print("python", sys.version_info[1])
    caches = getattr(opcode, "_inline_cache_entries", {})
    for name, number in sorted(dis.opmap.items(), key=lambda entry: entry[1]):
        if number > 255 or name.startswith("INSTRUMENTED") or name == "CACHE":
            continue
        jump = "-"
        if number in dis.hasjabs:
            jump = "absolute"
        elif number in dis.hasjrel:
            jump = "backward" if "BACKWARD" in name or (name == "END_ASYNC_FOR") else "forward"
        print(
            "op",
            number,
            name,
            caches[number] if isinstance(caches, list) else caches.get(name, 0),
            jump,
        )
    for index, constant in enumerate(getattr(opcode, "_common_constants", [])):
        print("constant", index, getattr(constant, "__name__", repr(constant)))
    for index, name in enumerate(getattr(opcode, "_intrinsic_1_descs", [])):
        print("intrinsic", index, name)


def main() -> None:
    texts = TABLE.read_text().split("\npython ")[1:] if TABLE.exists() else []
    for python in sys.argv[1:]:
        texts.append(
            subprocess.check_output([python, __file__, "--describe"]).decode()[len("python ") :]
        )
    sections = {int(text.split()[0]): text.strip() for text in texts}
    TABLE.write_text(HEADER + "".join(f"python {sections[minor]}\n" for minor in sorted(sections)))


if __name__ == "__main__":
    describe() if sys.argv[1:] == ["--describe"] else main()
