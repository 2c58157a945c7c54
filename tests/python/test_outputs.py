"""What worked with the input works with the output, in the SB3 that is installed."""

import functools
import json

import gymnasium
import numpy as np
import pytest
import stable_baselines3
import torch
from gymnasium.spaces import Box, Discrete
from sb3_contrib import QRDQN
from stable_baselines3 import A2C, DQN, PPO
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.vec_env import VecNormalize
from support import LEGACY, Archive, Toy, migrate, run
from torch import nn

IS_OLD = stable_baselines3.__version__.startswith("2.0")
SMALL = {"n_steps": 32, "batch_size": 32, "n_epochs": 1, "seed": 0}


@pytest.fixture(autouse=True)
def _in_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def test_a_legacy_cartpole_agent_loads_with_this_cartpole(tmp_path):
    flags = ["--sb3=2.0"] if IS_OLD else []
    PPO.load(migrate(LEGACY / "ppo-cartpole.zip", tmp_path, *flags), gymnasium.make("CartPole-v1"))
    new = migrate(LEGACY / "a2c-normalized.zip", tmp_path, *flags)
    A2C.load(new, VecNormalize.load("new.vecnormalize.pkl", make_vec_env("CartPole-v1")))


def test_dqn_keeps_the_layout_of_its_optimizer(tmp_path):
    model = DQN("MlpPolicy", "CartPole-v1", buffer_size=500, learning_starts=50).learn(100)
    model.save("old")
    model.set_parameters(str(migrate("old.zip", tmp_path)))
    run("ckpt-resume", "old.zip", "resumed.zip", "--env=CartPole-v1", "--timesteps=100")
    model.set_parameters("resumed.zip")


def test_the_target_update_interval_stays_in_steps(tmp_path):
    arguments = {"buffer_size": 100, "policy_kwargs": {"n_quantiles": 4, "net_arch": [8]}}
    model = QRDQN(
        "MlpPolicy", make_vec_env("CartPole-v1", 8), target_update_interval=800, **arguments
    )
    assert model.target_update_interval == (100 if IS_OLD else 800)
    model.save("old")
    run("ckpt-migrate", "old.zip", "once.zip", "--format=sb3")
    summary = json.loads(run("ckpt-inspect", migrate("once.zip", tmp_path), "--json").stdout)
    assert summary["attributes"]["target_update_interval"] == 800


@pytest.mark.parametrize(
    "activation",
    [
        functools.partial(nn.LeakyReLU, negative_slope=0.2),
        functools.partial(nn.Hardtanh, -0.1, 0.3),
        functools.partial(nn.ReLU, inplace=True),
        lambda: nn.LeakyReLU(0.2),
        lambda: torch.nn.ELU(alpha=1 / 2),
        lambda slope=2.0: nn.CELU(slope),
        lambda: nn.GELU(approximate="tanh"),
        lambda: nn.Softplus(3, 1),
        lambda: nn.Softshrink(0.1),
        lambda: nn.Hardshrink(0.1),
    ],
)
def test_an_activation_keeps_its_arguments(activation, tmp_path):
    model = PPO("MlpPolicy", "Pendulum-v1", policy_kwargs={"activation_fn": activation}, **SMALL)
    model.policy.action_net.weight.data *= 30
    model.save("old")
    new = migrate("old.zip", tmp_path)
    run("ckpt-lint", new, "--deny-warnings")
    observations = np.random.default_rng(0).normal(size=(20, 3)).astype(np.float32)
    wanted = model.predict(observations, deterministic=True)[0]
    np.testing.assert_array_equal(
        PPO.load(new).predict(observations, deterministic=True)[0], wanted
    )
    run("ckpt-resume", new, "resumed.zip", "--env=Pendulum-v1", "--timesteps=32")
    if not IS_OLD:
        import ckpt_migrate
        from exports import Graph, Header

        graph, header = Graph(new, tmp_path), Header(new, tmp_path)
        for got in (
            ckpt_migrate.Policy(new).predict(observations)[0],
            graph.in_tract(graph.feed(observations))[0],
            [header.predict(observation=row)[1]["action"] for row in observations],
        ):
            np.testing.assert_allclose(got, wanted, atol=1e-4)


def test_an_activation_that_is_not_plain_is_refused_and_can_be_typed(tmp_path):
    kwargs = {"activation_fn": lambda: nn.LeakyReLU(np.random.rand())}
    PPO("MlpPolicy", "Pendulum-v1", policy_kwargs=kwargs).save("old")
    run("ckpt-migrate", "old.zip", "new.zip", code=1)
    flag = "--set=policy_kwargs.activation_fn=torch.nn.LeakyReLU"
    run("ckpt-migrate", "old.zip", "new.zip", f"{flag}(slope=0.2)", code=2)
    assert (
        PPO.load(migrate("old.zip", tmp_path, f"{flag}(0.2)")).policy.activation_fn().negative_slope
        == 0.2
    )


def test_training_until_stopped_migrates(tmp_path):
    model = PPO("MlpPolicy", "Pendulum-v1", **SMALL)
    model.learn(int(1e100), callback=lambda *_: model.num_timesteps < 40).save("old")
    assert PPO.load(migrate("old.zip", tmp_path))._total_timesteps == 1e100


@pytest.mark.parametrize(("algorithm", "key"), [(PPO, "n_steps"), (DQN, "buffer_size")])
def test_a_huge_buffer_is_reported_and_slimmed(algorithm, key, tmp_path):
    model = algorithm("MlpPolicy", Toy(Box(0, 1, (2000,)), Discrete(2)), **{key: 64})
    setattr(model, key, 2**24)
    model.save("old")
    assert f"--set {key}=" in run("ckpt-lint", migrate("old.zip", tmp_path), "--per-file").stdout
    assert getattr(algorithm.load(migrate("old.zip", tmp_path, "--slim")), key) <= 2**17


def test_the_old_torch_format_fails_lint_and_migrates(tmp_path):
    archive = Archive(migrate(LEGACY / "ppo-default.zip", tmp_path, "--format=sb3"))
    state = archive.state("policy.pth")
    archive.set_state("policy.pth", state, _use_new_zipfile_serialization=False)
    old = archive.save(tmp_path / "old.zip")
    assert "before 1.6" in run("ckpt-lint", old, code=1).stdout
    run("ckpt-lint", migrate(old, tmp_path))
