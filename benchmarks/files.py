"""Times lint, migration and prediction, each beside its peer in the same run.

usage: .venvs/newest/bin/python benchmarks/files.py FOLDER [--zip64]

FOLDER holds the checkpoints to lint, such as RL Zoo's. --zip64 also writes an archive above 4 GiB
and loads it in SB3.
Large files go under the temporary folder, which needs 6 GB, or 20 GB with --zip64, and should be on
a disk.
"""

from __future__ import annotations

import argparse
import io
import json
import shutil
import statistics
import sys
import tempfile
import timeit
import zipfile
from pathlib import Path

import numpy as np
import torch
from measure import Measured, measure
from stable_baselines3 import PPO

PROGRAMS = Path(__file__).resolve().parent.parent / "target/release"
MIGRATE = PROGRAMS / "ckpt-migrate"
LINT = PROGRAMS / "ckpt-lint"


def medians(
    *commands: list[object], repeats: int = 5, codes: tuple[int, ...] = (0,)
) -> list[Measured]:
    """The commands take turns, so that a slow moment of the machine hits all of them."""
    rounds = [[measure(*command, codes=codes) for command in commands] for _ in range(repeats)]
    return [
        Measured(
            statistics.median(run.seconds for run in runs), max(run.mebibytes for run in runs), ""
        )
        for runs in zip(*rounds)
    ]


def report(work: str, ours: float, peer: str, theirs: float) -> None:
    print(
        f"{work}: {ours:.4g} s; {peer}: {theirs:.4g} s; ours / theirs {ours / theirs:.3g}, "
        f"theirs / ours {theirs / ours:.3g}",
        flush=True,
    )


def agent(path: Path, width: int) -> Path:
    """After one update, so that the optimizer has state.

    Two layers of this width take 24 * width ** 2 bytes.
    """
    kwargs = {"net_arch": [width, width], "ortho_init": False}
    PPO(
        "MlpPolicy",
        "CartPole-v1",
        n_steps=2,
        batch_size=2,
        n_epochs=1,
        policy_kwargs=kwargs,
        device="cpu",
    ).learn(1).save(path)
    return path


def with_tensors(source: Path, path: Path, count: int) -> Path:
    torch.save(
        {f"tensor{index}": torch.zeros(16) for index in range(count)}, buffer := io.BytesIO()
    )
    with zipfile.ZipFile(shutil.copy(source, path), "a") as archive:
        archive.writestr("extra.pth", buffer.getvalue())
    return path


def copies(source: Path, folder: Path, count: int) -> Path:
    folder.mkdir()
    for index in range(count):
        shutil.copy(source, folder / f"{index}.zip")
    return folder


def small_files(typical: Path, folder: Path, work: Path) -> None:
    scanner = Path(sys.executable).with_name("picklescan")
    # picklescan ends with 2 where it cannot parse an old .pth member.
    ours, theirs = medians(
        [LINT, "--no-config", folder], [scanner, "--path", folder], repeats=11, codes=(0, 1, 2)
    )
    report("lint the folder", ours.seconds, "picklescan", theirs.seconds)
    script = (
        "import sys, stable_baselines3 as sb3; "
        "sb3.PPO.load(sys.argv[1], device='cpu').save(sys.argv[2])"
    )
    ours, theirs = medians(
        [MIGRATE, typical, work / "new.zip", "--force"],
        [sys.executable, "-c", script, typical, work / "sb3.zip"],
    )
    report("migrate a typical agent", ours.seconds, "load and save with SB3", theirs.seconds)
    warm = timeit.repeat(lambda: PPO.load(typical).save(work / "warm.zip"), number=1, repeat=11)
    report(
        "migrate a typical agent",
        ours.seconds,
        "the same in a running Python",
        statistics.median(warm),
    )

    torch.set_num_threads(1)
    model = PPO.load(typical, device="cpu")
    observation = np.zeros(4, np.float32)
    seconds = (
        statistics.median(
            timeit.repeat(lambda: model.predict(observation, deterministic=True), number=1000)
        )
        / 1000
    )
    report(
        "predict",
        json.loads(measure(PROGRAMS / "examples/time_predict", typical).stdout),
        "SB3's predict",
        seconds,
    )


def large_files(typical: Path, work: Path) -> None:
    def migration(old: Path) -> list[object]:
        return [MIGRATE, old, work / f"{old.name}.new", "--force"]

    large = agent(work / "large.zip", 6456)
    tenth = agent(work / "tenth.zip", 2042)
    copy: list[object] = ["dd", f"if={large}.new", f"of={work / 'copy'}", "bs=1M", "conv=fsync"]
    ours, theirs, smaller = medians(migration(large), copy, migration(tenth))
    report(
        f"migrate {large.stat().st_size / 1e9:.2f} GB in {ours.mebibytes:.0f} MiB",
        ours.seconds,
        "dd of the output",
        theirs.seconds,
    )
    report("ten times the bytes", ours.seconds, "a tenth", smaller.seconds)
    for what, inputs in [
        (
            "tensors",
            [with_tensors(typical, work / f"{count}.zip", count) for count in (20_000, 2_000)],
        ),
        ("files", [copies(typical, work / f"{count}-files", count) for count in (1_000, 100)]),
    ]:
        ours, smaller = medians(*map(migration, inputs))
        report(f"ten times the {what}", ours.seconds, "a tenth", smaller.seconds)


def zip64(work: Path) -> None:
    old = agent(work / "huge.zip", 9700)
    new = work / "huge.new.zip"
    measured = measure(MIGRATE, old, new)
    weights = [PPO.load(path, device="cpu").policy.state_dict() for path in (old, new)]
    if new.stat().st_size <= 1 << 32 or not all(
        torch.equal(tensor, weights[1][name]) for name, tensor in weights[0].items()
    ):
        raise RuntimeError("the archive is too small to need ZIP64, or its weights differ")
    print(
        f"wrote {new.stat().st_size / (1 << 30):.2f} GiB in {measured.mebibytes:.0f} MiB, and SB3 "
        "loaded the same weights"
    )


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("folder", type=Path)
    parser.add_argument("--zip64", action="store_true")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        typical = agent(Path(folder, "typical.zip"), 64)
        small_files(typical, options.folder.resolve(), Path(folder))
        large_files(typical, Path(folder))
    if options.zip64:
        with tempfile.TemporaryDirectory() as folder:
            zip64(Path(folder))


if __name__ == "__main__":
    main()
