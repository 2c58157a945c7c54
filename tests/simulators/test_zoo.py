"""Agents that the real RL Zoo has trained, and our wrappers beside its own."""

import json
import os
import shutil
import sys

import ckpt_migrate
import gymnasium
import numpy as np
import pytest
import scripted  # noqa: F401
from ckpt_migrate import _recipes
from rl_zoo3 import enjoy, train, wrappers
from rl_zoo3.utils import ALGOS, create_test_env, get_saved_hyperparams
from support import ROOT, run

PPO = {"policy": "MlpPolicy", "n_timesteps": 128, "n_steps": 64, "n_epochs": 1}
OFF = {
    "n_timesteps": 120,
    "learning_starts": 50,
    "buffer_size": 500,
    "policy_kwargs": "dict(net_arch=[16])",
}
RUNS = {
    "time feature": (
        "ppo",
        "LunarLander-v3",
        {
            **PPO,
            "env_wrapper": "sb3_contrib.common.wrappers.TimeFeatureWrapper",
            "env_kwargs": {"gravity": -9.5},
        },
    ),
    "atari": (
        "ppo",
        "BreakoutNoFrameskip-v4",
        {
            **PPO,
            "policy": "CnnPolicy",
            "n_envs": 2,
            "frame_stack": 4,
            "env_wrapper": ["stable_baselines3.common.atari_wrappers.AtariWrapper"],
            "env_kwargs": {"max_episode_steps": 1200},
        },
    ),
    "normalised, then stacked": (
        "ppo",
        "Pendulum-v1",
        {**PPO, "normalize": True, "frame_stack": 3},
    ),
    "history": (
        "sac",
        "Pendulum-v1",
        {
            **OFF,
            "policy": "MlpPolicy",
            "env_wrapper": [{"rl_zoo3.wrappers.HistoryWrapper": {"horizon": 2}}],
        },
    ),
    "her": (
        "tqc",
        "Reach-v0",
        {
            **OFF,
            "policy": "MultiInputPolicy",
            "normalize": True,
            "replay_buffer_class": "HerReplayBuffer",
            "env_wrapper": "sb3_contrib.common.wrappers.TimeFeatureWrapper",
        },
    ),
    "ars": (
        "ars",
        "CartPoleNoVel-v1",
        {
            "policy": "LinearPolicy",
            "n_timesteps": 200,
            "n_delta": 2,
            "normalize": "dict(norm_obs=True, norm_reward=False)",
        },
    ),
}


def reward_in_zoo(name, env_id, agent, seed):
    settings, statistics = get_saved_hyperparams(str(agent.with_suffix("")), test_mode=True)
    env = create_test_env(
        env_id,
        1,
        statistics,
        seed,
        should_render=False,
        env_kwargs=settings.get("env_kwargs"),
        hyperparams=settings,
    )
    model = ALGOS[name].load(agent, env=env)
    env.seed(seed)
    observation, infos = env.reset(), [{}]
    while "episode" not in infos[0]:
        observation, _, _, infos = env.step(model.predict(observation, deterministic=True)[0])
    return infos[0]["episode"]["r"]


@pytest.mark.parametrize("kind", RUNS)
def test_a_run_evaluates_resumes_and_is_enjoyed(kind, tmp_path, monkeypatch):
    name, env_id, settings = RUNS[kind]
    (tmp_path / "settings.yml").write_text(json.dumps({env_id: settings}))
    common = ["zoo", "--algo", name, "--env", env_id, "-f", str(tmp_path)]
    monkeypatch.setattr(
        sys,
        "argv",
        [*common, "-conf", str(tmp_path / "settings.yml"), "--seed=0", "--eval-freq=-1"],
    )
    train.train()
    old, new = (tmp_path / name / f"{env_id}_{number}" / f"{env_id}.zip" for number in (1, 2))
    # Only its own module registers this one. Pendulum also runs without Python.
    flags = (
        []
        if kind.startswith("normalised")
        else ["--python", sys.executable, *(["--env=scripted:Reach-v0"] * (kind == "her"))]
    )
    with_tests = {**os.environ, "PYTHONPATH": str(ROOT / "tests/python")}

    def assert_plays_as_in_zoo(path, wanted):
        ranked = json.loads(
            run("ckpt-eval", path, "--episodes=2", "--json", *flags, env=with_tests).stdout
        )
        np.testing.assert_allclose(ranked["checkpoints"][0]["rewards"], wanted, 1e-4)

    wanted = [reward_in_zoo(name, env_id, old, seed) for seed in range(2)]
    assert_plays_as_in_zoo(old.parent, wanted)
    run("ckpt-migrate", old, tmp_path / "new.zip")
    (tmp_path / "far").mkdir()
    assert_plays_as_in_zoo(shutil.move(tmp_path / "new.zip", tmp_path / "far"), wanted)

    run("ckpt-resume", old, new, "--timesteps=128", *flags, env=with_tests)
    assert ckpt_migrate.inspect(new)["n_updates"] > ckpt_migrate.inspect(old)["n_updates"]
    assert_plays_as_in_zoo(new, [reward_in_zoo(name, env_id, new, seed) for seed in range(2)])
    monkeypatch.setattr(sys, "argv", [*common, "--exp-id=2", "--no-render", "-n", "20"])
    enjoy.enjoy()


@pytest.mark.parametrize(
    ("env_id", "name", "arguments"),
    [
        ("Pendulum-v1", "TimeFeatureWrapper", {"test_mode": True}),
        ("Reach-v0", "TimeFeatureWrapper", {}),
        ("Pendulum-v1", "HistoryWrapper", {"horizon": 3}),
        ("Reach-v0", "HistoryWrapperObsDict", {"horizon": 2}),
        ("Pendulum-v1", "FrameSkip", {"skip": 7}),
        ("LunarLander-v3", "MaskVelocityWrapper", {}),
        ("Pendulum-v1", "DelayedRewardWrapper", {"delay": 7}),
        ("Pendulum-v1", "ActionSmoothingWrapper", {"smoothing_coef": 0.7}),
        ("Pendulum-v1", "ActionNoiseWrapper", {"noise_std": 0.0}),
        ("Reach-v0", "TruncatedOnSuccessWrapper", {"reward_offset": 2.0}),
        ("CarRacing-v3", "YAMLCompatResizeObservation", {"shape": [8, 6]}),
    ],
)
def test_a_wrapper_is_the_zoos(env_id, name, arguments):
    ours = _recipes.make(
        {"id": env_id, "arguments": {}, "wrappers": [{"name": name, "arguments": arguments}]}
    )
    theirs = getattr(wrappers, name)(gymnasium.make(env_id), **arguments)
    assert ours.observation_space == theirs.observation_space
    ours.action_space.seed(0)
    np.testing.assert_equal(ours.reset(seed=0)[0], theirs.reset(seed=0)[0])
    for _ in range(5 if "Car" in env_id else 400):
        action = ours.action_space.sample()
        np.testing.assert_equal(outcome := ours.step(action)[:4], theirs.step(action)[:4])
        if any(outcome[2:]):
            np.testing.assert_equal(ours.reset()[0], theirs.reset()[0])


def test_save_records_an_environment_under_the_zoos_time_limit(tmp_path):
    model = ALGOS["ppo"]("MlpPolicy", "Pendulum-v1")
    assert "PatchedTimeLimit" in str(model.env.envs[0])
    ckpt_migrate.save(model, tmp_path / "agent.zip")
    assert ckpt_migrate.inspect(tmp_path / "agent.zip")["environment"]["id"] == "Pendulum-v1"
