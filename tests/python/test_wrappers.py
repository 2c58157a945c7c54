"""An agent plays and trains on the environment that it knew, or is refused."""

import json
import sys
import textwrap

import ckpt_migrate
import gymnasium
import numpy as np
import pytest
from gymnasium.spaces import Box, Dict, Discrete
from sb3_contrib import MaskablePPO
from stable_baselines3 import DQN, PPO, SAC, HerReplayBuffer
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.envs import BitFlippingEnv
from stable_baselines3.common.evaluation import evaluate_policy
from stable_baselines3.common.vec_env import DummyVecEnv, VecEnvWrapper, VecMonitor, VecNormalize
from support import Toy, run

TASK = "Pendulum-v1"
SMALL = {"n_steps": 32, "batch_size": 32, "n_epochs": 1, "seed": 0}


@pytest.fixture(autouse=True)
def _in_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def factory(folder, source):
    (folder / "task.py").write_text(textwrap.dedent(source))
    return "--env-factory", "task:make", "--python", sys.executable


def test_a_new_wrappers_statistics_and_settings_are_saved(tmp_path):
    flags = factory(
        tmp_path,
        """
        from stable_baselines3.common.env_util import make_vec_env
        from stable_baselines3.common.vec_env import VecNormalize
        def make(n_envs):
            return VecNormalize(make_vec_env("Pendulum-v1", n_envs), clip_obs=5, gamma=0.9)
        """,
    )
    PPO("MlpPolicy", make_vec_env(TASK, 2), **SMALL).save("start")
    run("ckpt-resume", "start.zip", "new.zip", *flags, "--timesteps=128")
    saved = VecNormalize.load("new.vecnormalize.pkl", make_vec_env(TASK))
    assert (round(saved.obs_rms.count), saved.clip_obs, saved.gamma) == (130, 5, 0.9)
    assert ckpt_migrate.inspect("new.zip")["has_statistics"]
    ranking = json.loads(run("ckpt-eval", "new.zip", *flags, "--episodes=1", "--json").stdout)
    assert ranking["checkpoints"][0]["normalizes"]


def test_an_off_policy_agent_takes_its_wrappers_statistics_and_stores_raw_steps():
    env = VecNormalize(make_vec_env(TASK, seed=0))
    model = SAC("MlpPolicy", env, buffer_size=500, policy_kwargs={"net_arch": [8]}).learn(110)
    model.save("agent")
    env.training = False
    env.seed(3)
    wanted = evaluate_policy(model, env, 1)[0]
    got = ckpt_migrate.evaluate("agent.zip", env, 1, seed=3).mean_reward
    assert got == pytest.approx(wanted, rel=1e-3)

    ckpt_migrate.resume("agent.zip", "out/new.zip", env, 20)
    assert env.norm_obs
    assert ckpt_migrate.inspect("out/new.zip")["has_statistics"]
    model.load_replay_buffer("out/new.replay_buffer.pkl")
    cos, sin, _ = model.replay_buffer.observations[: model.replay_buffer.pos, 0].T
    np.testing.assert_allclose(cos**2 + sin**2, 1, atol=1e-5)
    with pytest.raises(ckpt_migrate.RefusedError):
        ckpt_migrate.evaluate("agent.zip", VecNormalize(make_vec_env(TASK)), 1)


class Clip(VecEnvWrapper):
    def reset(self):
        return self.venv.reset().clip(-1, 1)

    def step_wait(self):
        observations, *rest = self.venv.step_wait()
        return observations.clip(-1, 1), *rest


def test_only_wrappers_that_commute_may_be_above_vecnormalize():
    env = VecNormalize(make_vec_env(TASK, seed=0))
    model = PPO("MlpPolicy", env, **SMALL).learn(64)
    ckpt_migrate.save(model, "agent.zip")
    ckpt_migrate.evaluate("agent.zip", VecMonitor(env), 1)
    with pytest.raises(ckpt_migrate.RefusedError, match="Clip above its VecNormalize"):
        ckpt_migrate.evaluate("agent.zip", Clip(env), 1)
    with pytest.raises(ckpt_migrate.RefusedError, match="Clip above its VecNormalize"):
        ckpt_migrate.resume("agent.zip", "new.zip", Clip(env), 32, vecnormalize=False)

    env.training = False
    env.seed(0)
    wanted = evaluate_policy(model, Clip(env), 1)[0]
    got = ckpt_migrate.evaluate("agent.zip", Clip(env), 1, vecnormalize=False).mean_reward
    assert got == pytest.approx(wanted, rel=1e-3)


def test_other_observation_bounds_are_refused_with_the_edit_that_accepts_them():
    ones = np.ones(3, np.float32)
    rescaled = gymnasium.wrappers.RescaleObservation(gymnasium.make(TASK), 0 * ones, ones)
    PPO("MlpPolicy", rescaled, **SMALL).save("agent")
    for command in ("ckpt-eval agent.zip", "ckpt-resume agent.zip new.zip --timesteps 32"):
        said = run(*command.split(), "--env", TASK, code=2).stderr
        assert "spaces do not match" in said
        run("bash", "-c", said.splitlines()[-1])
    env = gymnasium.make(TASK)
    for call in ckpt_migrate.load, ckpt_migrate.evaluate:
        with pytest.raises(ckpt_migrate.SpaceError, match="observation_space"):
            call("agent.zip", env)
        call("agent.zip", env, set={"observation_space": env.observation_space})


def test_maskable_ppo_is_refused_without_masks():
    MaskablePPO("MlpPolicy", "CartPole-v1", **SMALL).save("agent")
    for command in ("ckpt-eval agent.zip", "ckpt-resume agent.zip new.zip --timesteps 32"):
        assert "--no-masking" in run(*command.split(), "--env=CartPole-v1", code=1).stderr
        run(*command.split(), "--env=CartPole-v1", "--no-masking")
    with pytest.raises(ckpt_migrate.RefusedError, match="use_masking=False"):
        ckpt_migrate.evaluate("agent.zip", gymnasium.make("CartPole-v1"))
    ckpt_migrate.evaluate("agent.zip", gymnasium.make("CartPole-v1"), use_masking=False)


def test_normalised_images_play_and_train():
    def camera():
        parts = {"image": Box(0, 255, (6, 6, 1), np.uint8), "speed": Box(-1, 1, (2,))}
        return Toy(Dict(parts), Box(-1, 1, (1,)))

    env = VecNormalize(DummyVecEnv([camera]))
    model = PPO("MultiInputPolicy", env, **SMALL).learn(32)
    ckpt_migrate.save(model, "agent.zip")
    frozen = VecNormalize.load("agent.vecnormalize.pkl", DummyVecEnv([camera]))
    frozen.training = frozen.norm_reward = False
    wanted = evaluate_policy(model, frozen, 1)[0]
    assert ckpt_migrate.evaluate("agent.zip", camera(), 1).mean_reward == pytest.approx(
        wanted, 1e-4
    )
    ckpt_migrate.resume("agent.zip", "new.zip", camera(), 32)
    ckpt_migrate.load("new.zip", camera()).learn(32)


@pytest.mark.parametrize("method", ["seed", "has_attr", "env_is_wrapped", "get_attr"])
@pytest.mark.parametrize("error", [NotImplementedError, AttributeError])
def test_a_vec_env_may_lack_what_sb3_does_not_call(method, error):
    def fail(*_):
        raise error

    env = make_vec_env("CartPole-v1", 2)
    PPO("MlpPolicy", env, **SMALL).save("agent")
    setattr(env, method, fail)
    assert ckpt_migrate.resume("agent.zip", "new.zip", env, 64).num_timesteps == 64
    assert len(ckpt_migrate.evaluate("agent.zip", env, 3).rewards) == 3


def test_an_episode_without_an_end_is_named_and_can_be_cut(tmp_path):
    flags = factory(
        tmp_path,
        """
        import gymnasium, numpy as np
        class make(gymnasium.Env):
            observation_space = gymnasium.spaces.Box(0, 1, (1,))
            action_space = gymnasium.spaces.Discrete(2)
            def reset(self, seed=None, options=None):
                return np.zeros(1, np.float32), {}
            def step(self, action):
                return np.zeros(1, np.float32), 1.0 if action else -1.0, bool(action), False, {}
        """,
    )
    model = PPO("MlpPolicy", Toy(Box(0, 1, (1,)), Discrete(2)), policy_kwargs={"net_arch": []})
    for name, bias in {"waits": -1.0, "leaves": 1.0}.items():
        model.policy.action_net.bias.data[1] = bias
        model.save(f"run/{name}")
    ranking = json.loads(run("ckpt-eval", "run", *flags, "--max-steps=7", "--json").stdout)
    assert [entry["rewards"] for entry in ranking["checkpoints"]] == [[1.0] * 10, [-7.0] * 10]

    done = run("ckpt-eval", "run", *flags, code=2)
    assert "waits.zip: an episode is still going on" in done.stderr
    assert "leaves.zip" in done.stdout


def test_the_advice_for_her_works_in_sb3():
    env = BitFlippingEnv(n_bits=12, max_steps=12)
    arguments = {"replay_buffer_class": HerReplayBuffer, "buffer_size": 500, "learning_starts": 30}
    DQN("MultiInputPolicy", env, seed=0, **arguments).learn(60).save("old")
    assert ckpt_migrate.resume("old.zip", "new.zip", env, 52, seed=1).num_timesteps == 112
    # Its buffer has an episode with the same reward and length, and is not the old agent's.
    with pytest.warns(UserWarning, match=r"learning_starts .* past step 60"):
        model = ckpt_migrate.load("old.zip", env)
    model.learning_starts = 60 + 12
    model.learn(50, reset_num_timesteps=False)
