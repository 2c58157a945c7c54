"""Schedules against real CPython, numpy and SB3.

This file runs in the oldest and in the newest release.
"""

import base64
import functools
import io
import operator
import sys
import zipfile
from pathlib import Path
from typing import Any, Callable

import cloudpickle
import gymnasium
import numpy as np
import pytest
import stable_baselines3 as sb3
import torch
from support import LEGACY, PROGRAMS, ROOT, Archive, migrate, run

sys.path.append(str(ROOT / "scripts"))
import differential
import random_calls

HAS_CLASSES = hasattr(sb3.common.utils, "LinearSchedule")
RELEASES = ["2.0", "2.7"] if HAS_CLASSES else ["2.0"]
PROGRESS = [1.0, 0.8, 0.5, 0.3, 0.01, 0.0]
# Of the seeds for one row, the first few are always tried, and the others until one agrees.
ALWAYS_TRIED = 2
MOST_TRIED = 16


def saved_with(folder: Path, **functions: Callable[..., Any]) -> Path:
    archive = Archive(LEGACY / "ppo-default.zip")
    del archive.data["lr_schedule"]
    for key, function in functions.items():
        archive.data[key] = {":serialized:": base64.b64encode(cloudpickle.dumps(function)).decode()}
    return archive.save(folder / "old.zip")


def pickle_of(path: Path, key: str) -> bytes:
    return base64.b64decode(Archive(path).data[key][":serialized:"])


def test_every_row_of_the_table_agrees_with_this_interpreter() -> None:
    judge = differential.Judge(PROGRAMS)
    pending = differential.rows_of(sys.executable)
    assert len(pending) > 300
    for first, last in (0, ALWAYS_TRIED), (ALWAYS_TRIED, MOST_TRIED):
        drawn = [
            (row, random_calls.source(row, seed)) for row in pending for seed in range(first, last)
        ]
        cases = differential.pickled(sys.executable, [source for _, source in drawn])
        for (row, source), case in zip(drawn, cases):
            verdict = judge.verdict(case, checks_view=False)
            assert verdict.kind != "WRONG", f"{verdict.why}\n{source}"
            if (
                verdict.kind == "agreed"
                and any(value is not None for value in case["values"])
                and row in pending
            ):
                pending.remove(row)
    assert pending == []


def test_an_empty_product_keeps_the_type_of_its_start() -> None:
    source = (
        "def schedule(p):\n    return float(isinstance(math.prod([], start=np.asarray(p)), "
        "np.ndarray))"
    )
    [case] = differential.pickled(sys.executable, [source])
    assert differential.Judge(PROGRAMS).verdict(case, checks_view=False).kind != "WRONG"


@pytest.mark.parametrize("release", RELEASES)
def test_a_table_gives_pythons_float_and_its_next_save_is_plain(
    release: str, tmp_path: Path
) -> None:
    new = migrate(
        saved_with(tmp_path, learning_rate=lambda p: max(1e-5, 3e-4 * p * p)),
        tmp_path,
        "--sb3",
        release,
    )
    model = sb3.PPO.load(new, device="cpu")
    assert type(model.learning_rate(0.5)) is float
    model.observation_space = gymnasium.make("CartPole-v1").observation_space
    model.save(tmp_path / "again.zip")
    model = sb3.PPO.load(tmp_path / "again.zip", gymnasium.make("CartPole-v1"), device="cpu").learn(
        8
    )
    model.save(tmp_path / "again.zip")
    with zipfile.ZipFile(tmp_path / "again.zip") as archive:
        optimizer = torch.load(io.BytesIO(archive.read("policy.optimizer.pth")), weights_only=False)
    assert type(optimizer["param_groups"][0]["lr"]) is float
    again = sb3.PPO.load(migrate(tmp_path / "again.zip", tmp_path), device="cpu")
    assert again.lr_schedule(0.5) == pytest.approx(7.5e-5, abs=3e-9)


@pytest.mark.parametrize(
    "function",
    [
        lambda step: 0.01 * (1 - step / 1e6),
        lambda reward: max(-10, min(10, reward)),
        functools.partial(np.clip, a_min=-10, a_max=10),
        functools.partial(operator.mul, 2),
        lambda progress_remaining: 10 if progress_remaining > 0.5 else 4,
    ],
)
def test_a_users_function_that_is_no_schedule_is_refused(
    function: Callable[..., Any], tmp_path: Path
) -> None:
    said = run(
        "ckpt-migrate", saved_with(tmp_path, own_schedule=function), "--dry-run", code=1
    ).stderr
    assert "--drop own_schedule" in said
    assert "--set 'own_schedule=lambda p: " in said


@pytest.mark.parametrize("release", RELEASES)
def test_a_users_schedules_keep_their_types_and_values(release: str, tmp_path: Path) -> None:
    functions = {
        "noise_schedule": lambda progress_remaining: 0.1 if progress_remaining > 0.5 else 0.02,
        "gain": functools.partial(operator.mul, 2.5),
        "transform": functools.partial(np.interp, xp=[0.0, 10.0], fp=[1.0, 3.0]),
    }
    new = migrate(saved_with(tmp_path, **functions), tmp_path, "--sb3", release)
    run("ckpt-lint", new)
    model = sb3.PPO.load(new, device="cpu")
    for key, function in functions.items():
        for argument in 0.2, 0.7, 5.0:
            ours = getattr(model, key)(argument)
            assert (type(ours), ours) == (type(function(argument)), function(argument))


def test_a_function_that_is_named_as_a_schedule_is_kept_with_a_line(tmp_path: Path) -> None:
    old = saved_with(tmp_path, noise_schedule=lambda p: 0.001 * min(max(p, 0.0), 1.0))
    lines = run("ckpt-migrate", old, tmp_path / "new.zip").stdout.splitlines()
    assert [
        line.split()[0] for line in lines if "above 1 it may now give other values" in line
    ] == ["changed"]
    assert sb3.PPO.load(tmp_path / "new.zip", device="cpu").noise_schedule(0.75) == pytest.approx(
        0.00075
    )


if HAS_CLASSES:

    def test_sb3s_class_under_a_users_key_has_a_line(tmp_path: Path) -> None:
        old = saved_with(tmp_path, mine=sb3.common.utils.LinearSchedule(1.0, 0.0, 0.5))
        assert (
            "changed mine keeps its values from progress 1 down"
            in run("ckpt-migrate", old, "--dry-run").stdout
        )


def test_a_change_of_type_has_a_line(tmp_path: Path) -> None:
    old = saved_with(
        tmp_path, noise_schedule=lambda progress_remaining: max(0, progress_remaining - 0.5)
    )
    lines = run("ckpt-migrate", old, "--dry-run").stdout.splitlines()
    assert [line.split()[0] for line in lines if "now always returns Python's float" in line] == [
        "changed"
    ]


@pytest.mark.parametrize(
    ("function", "is_whole"),
    [
        (lambda p: 3e-4 * p, True),
        (lambda p: 1e-5 + 3e-4 * p, True),
        (lambda p: max(1e-5, 3e-4 * p), True),
        (lambda p: 3e-4 * max(p, 0), True),
        (lambda p: 3e-4 * abs(p), False),
    ],
)
def test_a_line_is_one_of_sb3s_classes_from_2_7_on(
    function: Callable[[float], float], is_whole: bool, tmp_path: Path
) -> None:
    new = tmp_path / "new.zip"
    said = run(
        "ckpt-migrate", saved_with(tmp_path, learning_rate=function), new, "--sb3", "2.7"
    ).stdout
    run("ckpt-lint", new)
    assert b"LinearSchedule" in pickle_of(new, "learning_rate")
    assert b"partial" not in pickle_of(new, "learning_rate")
    assert ("differs below 0" not in said) == is_whole
    if HAS_CLASSES:
        schedule = sb3.PPO.load(new, device="cpu").lr_schedule
        points = [*PROGRESS, -0.3, -40.0] if is_whole else PROGRESS
        np.testing.assert_allclose(
            [schedule(at) for at in points], [function(at) for at in points], rtol=1e-12, atol=1e-18
        )
