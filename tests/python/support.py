"""Runs the built programs, and edits archives as older SB3 releases would have saved them."""

import base64
import io
import json
import os
import pickle
import subprocess
import zipfile
from pathlib import Path

import gymnasium
import numpy as np
import sb3_contrib
import stable_baselines3 as sb3
import torch

ROOT = Path(__file__).resolve().parents[2]
LEGACY = ROOT / "fixtures/legacy"
PROGRAMS = ROOT / os.environ.get("PROGRAMS", "target/release")
EXAMPLES = ROOT / "target/debug/examples"
os.environ["PATH"] = f"{PROGRAMS}{os.pathsep}{os.environ['PATH']}"
os.environ["PYTHONPATH"] = str(Path(__file__).parent)
torch.set_num_threads(1)


def run(*command, code=0, **options):
    done = subprocess.run(
        list(map(str, command)), capture_output=True, text=True, timeout=300, check=False, **options
    )
    assert done.returncode == code, done.stdout + done.stderr
    return done


def migrate(old, folder, *flags):
    run("ckpt-migrate", old, folder / "new.zip", "--force", *flags)
    return folder / "new.zip"


def truth_of(name):
    return json.loads((LEGACY / f"{name}.json").read_text())


def algorithm(name):
    return getattr(sb3, name, None) or getattr(sb3_contrib, name)


class Toy(gymnasium.Env):
    """Episodes of any spaces that depend on nothing but the actions.

    They end in turn by the task and by a time limit.
    """

    def __init__(self, observation_space, action_space):
        self.observation_space = observation_space
        self.action_space = action_space
        self.steps = self.episodes = 0

    def observe(self):
        self.observation_space.seed(100 * self.episodes + self.steps)
        sample = self.observation_space.sample()
        # An old CartPole's bounds are the largest floats.
        return sample.clip(-9, 9) if getattr(sample, "dtype", None) == np.float32 else sample

    def reset(self, seed=None, options=None):
        self.steps, self.episodes = 0, self.episodes + (self.steps > 0)
        return self.observe(), {}

    def step(self, action):
        self.steps += 1
        ends = self.steps == 5 and self.episodes % 2 == 0, self.steps == 7
        return (
            self.observe(),
            float(np.cos(np.sum(action) + self.steps)),
            *ends,
            {"is_success": ends[0]},
        )

    def compute_reward(self, achieved, desired, info):
        return -np.abs(achieved - desired).sum(-1)

    def action_masks(self):
        return np.ones(int(self.action_space.nvec.sum()), bool)


class Archive:
    """The members of a zip, to change and save under another name."""

    def __init__(self, path):
        with zipfile.ZipFile(path) as archive:
            self.members = {name: archive.read(name) for name in archive.namelist()}
        self.data = json.loads(self.members["data"])

    def pickle(self, key, value, protocol=4):
        self.data[key] = {":serialized:": base64.b64encode(pickle.dumps(value, protocol)).decode()}

    def state(self, member):
        return torch.load(io.BytesIO(self.members[member]), map_location="cpu")

    def set_state(self, member, state, **options):
        torch.save(state, buffer := io.BytesIO(), **options)
        self.members[member] = buffer.getvalue()

    def save(self, path):
        with zipfile.ZipFile(path, "w") as archive:
            for name, content in {**self.members, "data": json.dumps(self.data)}.items():
                archive.writestr(name, content)
        return path
