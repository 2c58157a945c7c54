"""One command line that a scheduler runs again and again."""

import json
import random
import re
import signal
import subprocess
import time

import ckpt_migrate
import pytest
from stable_baselines3 import PPO, SAC
from support import LEGACY, run

JOB = [
    "ckpt-resume",
    LEGACY / "ppo-cartpole.zip",
    "out.zip",
    "--env=CartPole-v1",
    "--set=n_steps=100",
    "--n-envs=1",
]
KILLS = 50


def steps_in(path):
    return ckpt_migrate.inspect(path)["num_timesteps"]


def numbered(folder):
    return sorted(int(path.name.split("_")[1]) for path in folder.glob("out_*_steps.zip"))


@pytest.mark.parametrize("name", ["PPO", "SAC"])
def test_a_job_that_is_killed_again_and_again_ends_at_its_total(name, tmp_path):
    small = {"learning_rate": lambda left: 1e-3 * left, "policy_kwargs": {"net_arch": [16]}}
    settings, every = (
        ({"n_steps": 100, "batch_size": 50}, 2000)
        if name == "PPO"
        else ({"buffer_size": 70_000, "batch_size": 32}, 400)
    )
    {"PPO": PPO, "SAC": SAC}[name]("MlpPolicy", "Pendulum-v1", **small, **settings).save(
        tmp_path / "old.zip"
    )
    # A start is killed within two saves, so the kills come before the end on any machine.
    total = (3 * KILLS + 10) * every
    job = [
        "ckpt-resume",
        "old.zip",
        "out.zip",
        "--env=Pendulum-v1",
        f"--timesteps={total}",
        f"--save-every={every}",
        "--keep=2",
        "--continue",
    ]
    draws, first, interval = random.Random(0), 0, 0.05
    for _ in range(KILLS):
        saved = max([first, *numbered(tmp_path)])
        with subprocess.Popen(job, cwd=tmp_path, stderr=subprocess.PIPE, text=True) as process:
            deadline = time.monotonic() + draws.uniform(0, 4 * interval)
            while time.monotonic() < deadline and max([0, *numbered(tmp_path)]) <= saved + every:
                time.sleep(0.001)
            process.send_signal(draws.choice([signal.SIGKILL, signal.SIGTERM]))
            said = process.stderr.read()
        assert process.returncode in (0, 143, -signal.SIGKILL, -signal.SIGTERM), said
        assert "refilling" not in said
        if began := re.search(r"resuming at step (\d+) of (\d+)", said):
            first = int(began[1])
            assert first >= saved and int(began[2]) == total, said
    assert first > every

    twins = [subprocess.Popen(job, cwd=tmp_path, stderr=subprocess.DEVNULL) for _ in range(2)]
    assert [twin.wait() for twin in twins] == [0, 0]
    report = ckpt_migrate.inspect(tmp_path / "out.zip")
    assert (report["num_timesteps"], report["total_timesteps"]) == (total, total)
    assert report["n_updates"] == (total // 10 if name == "PPO" else total - 100)
    assert numbered(tmp_path) == [total - every, total] and (tmp_path / "out_best.zip").exists()
    if name == "SAC":
        assert ckpt_migrate.inspect(report["replay_buffer_file"])["transitions"] == total

    before = {path: path.stat().st_mtime_ns for path in tmp_path.iterdir()}
    run(*job, cwd=tmp_path)
    assert {path: path.stat().st_mtime_ns for path in tmp_path.iterdir()} == before


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        (["--timesteps=300"], "further steps"),
        (["--set=gamma=0.5"], "gamma"),
        (["--env=CartPole-v0"], "CartPole-v0"),
        (["--n-envs=2"], "number of environments"),
    ],
)
def test_another_runs_save_is_refused(flags, words, tmp_path):
    run(*JOB, "--timesteps=200", cwd=tmp_path)
    assert words in run(*JOB, "--timesteps=200", "--continue", *flags, code=1, cwd=tmp_path).stderr


def test_progress_is_not_lost_without_continue(tmp_path):
    run(*JOB, "--timesteps=500", cwd=tmp_path)
    further = steps_in(tmp_path / "out.zip")
    assert "--continue" in run(*JOB, "--timesteps=100", code=2, cwd=tmp_path).stderr
    run(*JOB, "--timesteps=100", "--force", cwd=tmp_path)
    assert steps_in(tmp_path / "out.zip.bak") == further


def test_sigusr1_saves_and_stops(tmp_path):
    with subprocess.Popen(
        [*JOB, "--timesteps=999999999"], cwd=tmp_path, stderr=subprocess.PIPE, text=True
    ) as process:
        next(line for line in process.stderr if "resuming" in line)
        process.send_signal(signal.SIGUSR1)
        assert "saved out.zip" in process.stderr.read()
    assert process.returncode == 128 + signal.SIGUSR1


def test_evaluation_chooses_the_best_save(tmp_path):
    run(*JOB, "--timesteps=3000", "--save-every=300", "--eval-episodes=3", "--seed=1", cwd=tmp_path)
    ranked = json.loads(run("ckpt-eval", tmp_path, "--episodes=3", "--json").stdout)["checkpoints"]
    rewards = {entry["path"]: entry["mean_reward"] for entry in ranked}
    assert rewards[str(tmp_path / "out_best.zip")] == max(rewards.values()) > min(rewards.values())


def test_a_best_save_that_force_has_kept_does_not_stop_continue(tmp_path):
    run(*JOB, "--timesteps=200", "--save-every=200", cwd=tmp_path)
    best = (tmp_path / "out_best.zip").read_bytes()
    run(*JOB, "--timesteps=300", "--force", cwd=tmp_path)
    next(tmp_path.glob("out_*_steps.zip")).unlink()
    assert "finished" in run(*JOB, "--timesteps=300", "--continue", cwd=tmp_path).stderr
    assert (tmp_path / "out_best.zip").read_bytes() == best
