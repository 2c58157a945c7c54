"""ckpt-export beside real SB3, and the examples of its manual."""

import re
import sys

import ckpt_migrate
import gymnasium
import numpy as np
import pytest
import torch
from exports import STRICT, Graph, Header, export
from stable_baselines3 import PPO
from stable_baselines3.common.vec_env import DummyVecEnv, VecNormalize
from support import LEGACY, ROOT, run

ACTIVATIONS = (
    "CELU ELU GELU Hardshrink Hardsigmoid Hardswish Hardtanh Identity LeakyReLU LogSigmoid "
    "LogSoftmax Mish RReLU ReLU ReLU6 SELU SiLU Sigmoid Softmax Softmin Softplus Softshrink "
    "Softsign Tanh Tanhshrink"
)


class Spaces(gymnasium.Env):
    def __init__(self, observation_space):
        self.observation_space = observation_space
        self.action_space = gymnasium.spaces.Box(-9, 9, (2,))


def assert_all_act(old, folder, observations, wanted, *flags):
    graph = Graph(old, folder, *flags)
    header = Header(old, folder, *flags)
    feed = graph.feed(observations)
    in_c = [header.predict(observation=row)[1]["action"] for row in observations]
    for got in graph.in_onnxruntime(feed)[0], graph.in_tract(feed)[0], in_c:
        np.testing.assert_allclose(np.reshape(got, wanted.shape), wanted, 1e-4, 1e-4)


@pytest.mark.parametrize("name", ACTIVATIONS.split())
def test_every_activation(name, tmp_path):
    arguments = {"activation_fn": getattr(torch.nn, name), "net_arch": [7]}
    env = Spaces(gymnasium.spaces.Box(-9, 9, (3,)))
    model = PPO("MlpPolicy", env, policy_kwargs=arguments, seed=0)
    model.policy.action_net.weight.data *= 30
    model.save(tmp_path / "old.zip")
    observations = np.random.default_rng(0).uniform(-9, 9, (8, 3)).astype(np.float32)
    wanted = model.predict(observations, deterministic=True)[0]
    assert_all_act(tmp_path / "old.zip", tmp_path, observations, wanted)


def test_a_large_mean_does_not_swamp_a_small_deviation_and_a_key_stays_text(tmp_path):
    key = "*/ #error \\\n??/"
    space = gymnasium.spaces.Dict({key: gymnasium.spaces.Box(0, 2e5, (2,))})
    env = VecNormalize(DummyVecEnv([lambda: Spaces(space)]))
    env.obs_rms[key].mean[:] = 100_000.003
    env.obs_rms[key].var[:] = 1e-4
    env.save(tmp_path / "statistics.pkl")
    model = PPO("MultiInputPolicy", env, seed=0)
    model.policy.action_net.weight.data *= 100
    model.save(tmp_path / "old.zip")
    raw = np.float32([[100_000.0, 100_000.02], [99_999.98, 0.0]])
    wanted = model.predict(env.normalize_obs({key: raw}), deterministic=True)[0]
    flags = ["--vecnormalize", tmp_path / "statistics.pkl"]
    assert_all_act(tmp_path / "old.zip", tmp_path, raw, wanted, *flags)


def test_c_remembers_an_episode_as_sb3_does(tmp_path):
    model = ckpt_migrate.load(LEGACY / "recurrent-cuda.zip")
    header = Header(LEGACY / "recurrent-cuda.zip", tmp_path)
    theirs = None
    ours = header.zeros("state")
    for observation in np.random.default_rng(0).uniform(-1, 1, (5, 4)):
        _, theirs = model.predict(observation, theirs, deterministic=True)
        ours = header.predict(observation=observation, state=ours)[1]["state"]
        np.testing.assert_allclose(ours, np.stack(theirs, 1).ravel(), atol=1e-5)


def test_c_keeps_to_a_mask_and_refuses_what_is_no_input(tmp_path):
    header = Header(LEGACY / "maskable.zip", tmp_path)
    for mask, action in ([1, 0, 0, 0, 1], [0, 1]), ([0, 0, 1, 1, 0], [2, 0]):
        assert header.predict(observation=1, mask=mask)[1]["action"].tolist() == action
    assert header.predict(observation=1, mask=[1, 1, 1, 0, 0])[0] == -1
    assert [header.predict(observation=index)[0] for index in (4, -1, 0.5, np.nan)] == [-1] * 4


def test_two_agents_link_into_one_program(tmp_path):
    export(LEGACY / "td3.zip", tmp_path / "left arm.h")
    export(LEGACY / "crossq.zip", tmp_path / "2.h")
    main = "int main(void) { return left_arm_self_test() || agent_2_self_test(); }\n"
    (tmp_path / "main.c").write_text(f'#include "left arm.h"\n#include "2.h"\n{main}')
    run("cc", "-std=c99", *STRICT, "main.c", "-lm", cwd=tmp_path)
    run(tmp_path / "a.out")


@pytest.mark.parametrize(
    ("name", "output", "code", "words"),
    [
        ("ppo-opaque", "agent.h", 1, "__main__.Opaque"),
        ("ppo-default", "agent.zip", 2, ".onnx or .h"),
    ],
)
def test_what_cannot_be_exported_is_named(name, output, code, words, tmp_path):
    assert words in run("ckpt-export", LEGACY / name, tmp_path / output, code=code).stderr
    assert not list(tmp_path.iterdir())


def test_the_manuals_examples_run(tmp_path):
    export(LEGACY / "ppo-cartpole.zip", tmp_path / "agent.onnx")
    export(LEGACY / "ppo-cartpole.zip", tmp_path / "agent.h")
    export(LEGACY / "recurrent-cuda.zip", tmp_path / "recurrent.onnx")
    manual = (ROOT / "docs/deploying.md").read_text()
    plain, recurrent, in_c = re.findall(r"```(?:python|c)\n(.*?)```", manual, re.DOTALL)
    (tmp_path / "main.c").write_text(in_c)
    run("cc", "-std=c99", *STRICT, "main.c", "-lm", cwd=tmp_path)
    assert run(tmp_path / "a.out").stdout == run(sys.executable, "-c", plain, cwd=tmp_path).stdout
    assert run(sys.executable, "-c", recurrent, cwd=tmp_path).stdout in ("0\n", "1\n")


def test_what_may_act_otherwise_is_warned_of(tmp_path):
    (warning,) = export(LEGACY / "td3.zip", tmp_path / "td3.onnx")["warnings"]
    assert "cannot show" in warning
    assert not export(LEGACY / "td3.zip", tmp_path / "td3.h", "--no-vecnormalize")["warnings"]
    export(LEGACY / "a2c-normalized.zip", tmp_path / "a2c.h", "--no-vecnormalize")
    assert "normalised by you" in (tmp_path / "a2c.h").read_text()


def test_a_header_takes_double_where_float_is_too_coarse(tmp_path):
    clock = gymnasium.spaces.Box(0, 2e9, (1,), np.float64)
    env = VecNormalize(DummyVecEnv([lambda: Spaces(clock)]))
    env.obs_rms.mean[:], env.obs_rms.var[:] = 1.7e9, 100
    model = PPO("MlpPolicy", env, policy_kwargs={"ortho_init": False}, seed=0)
    model.save(tmp_path / "clock")
    env.save(tmp_path / "clock.vecnormalize.pkl")
    header = Header(tmp_path / "clock.zip", tmp_path)
    for time in np.array([[1.7e9 - 20], [1.7e9 + 3]]):
        wanted = model.predict(env.normalize_obs(time), deterministic=True)[0]
        np.testing.assert_allclose(header.predict(observation=time)[1]["action"], wanted, atol=1e-5)
