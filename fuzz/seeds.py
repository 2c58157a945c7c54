"""Fills fuzz/corpus from the fixtures.

Then run `cargo fuzz run -s none -O -a TARGET -- -max_total_time=900`.
"""

import base64
import hashlib
import io
import json
import pickletools
import zipfile
from pathlib import Path

HERE = Path(__file__).resolve().parent
FIXTURES = HERE.parent / "fixtures"
LARGEST = 50_000
FORMULAS = [
    "max(1e-05, 0.0003 * p)",
    "lambda x: 0.1 if x > 0.3 and not x >= 0.9 else round(x, 2) // 0.5 % 3",
    "t = 1 - p; 1e-4 * (1 + cos(pi * t)) ** 2 / sqrt(sum(abs(t), p, 1, 2))",
    "np.clip(np.float32(p), 0, 1) + interp(p, [0, 0.5, 1], [3, 1, 2]) + pick(int(p * 2), 1, 2, 3)",
    "{'a': [1, -2.5, None, True], 'b': (torch.nn.ReLU, 'text\\n', inf)}",
    "Dict(a=Box([0, -1], 1, (2,), float32), b=Discrete(3), c=MultiDiscrete([2, 3]))",
]
LISTS = ["2,new,0:2\n!0,new", "[1, 0, NEW,]", "!1,new\n!1=new,0:2", "a=0,new\nvector=1,0"]
BASELINE = """version = 1

[files]
"a.zip" = { rules = ["bytecode", "gym-space"], sha256 = "00ff" }
"old/\\u00e9.zip" = { rules = [], sha256 = "" }
"""


def add(target: str, content: bytes) -> None:
    if len(content) <= LARGEST:
        (folder := HERE / "corpus" / target).mkdir(parents=True, exist_ok=True)
        (folder / hashlib.sha256(content).hexdigest()[:16]).write_bytes(content)


def unframed(pickle: bytes) -> bytes:
    """A frame states its length, so it would reject every mutation that inserts or deletes."""
    for start in reversed(
        [
            start
            for opcode, _, start in pickletools.genops(pickle)
            if opcode.name == "FRAME" and start
        ]
    ):
        pickle = pickle[:start] + pickle[start + 9 :]
    return pickle


def main() -> None:
    for path in [*FIXTURES.glob("*/*.zip"), *FIXTURES.glob("*/*.pkl")]:
        add("archive", path.read_bytes())
        if path.suffix == ".pkl":
            add("pickle", unframed(path.read_bytes()))
        elif path.stat().st_size:
            archive = zipfile.ZipFile(path)
            for value in json.loads(archive.read("data")).values():
                if isinstance(value, dict) and ":serialized:" in value:
                    add("pickle", pickle := unframed(base64.b64decode(value[":serialized:"])))
                    for _, argument, _ in pickletools.genops(pickle):
                        if isinstance(argument, bytes) and argument.startswith(b"\x80\x02\x8a"):
                            add("torch", argument)
            for name in archive.namelist():
                if name.endswith(".pth") and "/" not in name:
                    add(
                        "torch",
                        zipfile.ZipFile(io.BytesIO(archive.read(name))).read("archive/data.pkl"),
                    )
    for view in [b"I0\n(I8\nt(I1\nt", b"I1\n(I2\nI3\nt(I1\nI2\nt"]:
        storage = b"(Vstorage\nctorch\nFloatStorage\nV0\nVcpu\nI8\ntQ"
        add("torch", b"(Vx\nctorch._utils\n_rebuild_tensor_v2\n(" + storage + view + b"I00\n(dtRd.")
    for which, name in enumerate(["ppo-dict-gsde", "ppo-sym", "recurrent-cuda"]):
        manifest = json.loads(
            zipfile.ZipFile(FIXTURES / f"format-1/{name}.zip").read("manifest.json")
        )
        add("manifest", bytes([which]) + json.dumps(manifest, separators=(",", ":")).encode())
    for path in FIXTURES.glob("schedules/*.jsonl"):
        for row in map(json.loads, path.read_text().splitlines()):
            if not row["name"].startswith("bomb"):
                add("bytecode", unframed(base64.b64decode(row["pickle"])))
    for path in FIXTURES.glob("networks/*.txt"):
        add("network", unframed(base64.b64decode(path.read_text())))
    manifest = json.loads(
        zipfile.ZipFile(FIXTURES / "format-2/ppo-recovered.zip").read("manifest.json")
    )
    kwargs = manifest["policy_kwargs"]["features_extractor_kwargs"]["dict"]
    add(
        "description",
        json.dumps(kwargs["ckpt_migrate_network"]["network"], separators=(",", ":")).encode(),
    )
    for which in range(5):
        for lists in LISTS:
            add("list", bytes([which]) + lists.encode())
    add("baseline", BASELINE.encode())
    for formula in FORMULAS:
        add("formula", formula.encode())
        add("setting", formula.encode())


if __name__ == "__main__":
    main()
