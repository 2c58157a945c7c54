"""The Python module beside live SB3 models: Policy, save, and training on a VecEnv."""

import io
import threading

import agents
import ckpt_migrate
import environments
import numpy as np
import pytest
import stable_baselines3 as sb3
from gymnasium import spaces
from own_classes import Outer
from stable_baselines3.common.evaluation import evaluate_policy
from stable_baselines3.common.vec_env import DummyVecEnv, VecNormalize
from support import LEGACY, Toy

IMAGE = spaces.Box(0, 255, (36, 36, 3), np.uint8)


def assert_same(ours, theirs):
    assert (ours.shape, ours.dtype) == (theirs.shape, theirs.dtype)
    np.testing.assert_allclose(ours, theirs, atol=1e-5)


def batch_of(space, count):
    if isinstance(space, spaces.Dict):
        return {key: batch_of(part, count) for key, part in reversed(space.spaces.items())}
    return np.stack([space.sample() for _ in range(count)])


def assert_predicts_alike(model, space):
    ckpt_migrate.save(model, archive := io.BytesIO())
    policy = ckpt_migrate.Policy(archive)
    for observation in space.sample(), batch_of(space, 1), batch_of(space, 5):
        ours, theirs = (each.predict(observation, deterministic=True) for each in (policy, model))
        assert_same(ours[0], theirs[0])
        assert (ours[1] is None) == (theirs[1] is None)


@pytest.mark.parametrize("kind", agents.KINDS)
def test_a_saved_model_predicts_as_sb3_does(kind):
    model = agents.trained(kind)
    assert_predicts_alike(model, model.observation_space)


@pytest.mark.parametrize(
    ("policy", "observations", "actions"),
    [
        ("CnnPolicy", IMAGE, spaces.MultiBinary(3)),
        ("MlpPolicy", spaces.Discrete(4), spaces.Box(-1e-3, 1e-3, (2, 2), np.float64)),
        ("MlpPolicy", spaces.MultiDiscrete([2, 3]), spaces.MultiDiscrete([2, 3])),
        ("MultiInputPolicy", spaces.Dict(a=IMAGE, b=spaces.Discrete(3)), agents.TORQUE),
    ],
)
def test_every_space_has_sb3s_shapes_and_types(policy, observations, actions):
    assert_predicts_alike(sb3.PPO(policy, Toy(observations, actions), device="cpu"), observations)


def test_the_lstm_state_is_sb3s(tmp_path):
    model = agents.trained("recurrent", policy_kwargs={"n_lstm_layers": 2})
    policy = ckpt_migrate.Policy(agents.saved(model, tmp_path))
    ours = theirs = None
    for starts in [True] * 3, [False] * 3, [False, True, False]:
        observations = batch_of(agents.VECTOR, 3)
        _, ours = policy.predict(observations, ours, np.array(starts))
        _, theirs = model.predict(observations, theirs, np.array(starts))
        assert_same(np.array(ours), np.array(theirs))
    assert evaluate_policy(policy, agents.environment("recurrent"), 2, warn=False)[0] != 0


def test_masks_are_obeyed(tmp_path):
    policy = ckpt_migrate.Policy(agents.saved(agents.trained("maskable"), tmp_path))
    masks = [[True, False, False, True], [False, True, True, False]]
    for deterministic in True, False:
        actions, _ = policy.predict(np.zeros((2, 3)), None, None, deterministic, masks)
        assert actions.tolist() == [[0, 1], [1, 0]]


def test_statistics_are_saved_and_applied_to_doubles(tmp_path):
    env = VecNormalize(DummyVecEnv([lambda: environments.Sloppy("box-float64")]))
    model = agents.trained("ppo", env=env)
    env.obs_rms.mean[:], env.obs_rms.var[:] = 1e9, 1
    ckpt_migrate.save(model, tmp_path / "agent")
    raw = 1e9 + np.array([0.5, -0.25])
    wanted = model.predict(env.normalize_obs(raw), deterministic=True)[0]
    assert_same(ckpt_migrate.Policy(tmp_path / "agent.zip").predict(raw)[0], wanted)


def declining(progress):
    return 1e-3 * progress**2


def test_save_takes_the_callers_classes_and_functions(tmp_path):
    extractor = {"features_extractor_class": Outer.Inner}
    model = agents.trained("ppo", learning_rate=declining, policy_kwargs=extractor)
    ckpt_migrate.save(model, tmp_path / "new.zip")
    assert ckpt_migrate.lint(tmp_path / "new.zip", allow=[Outer.Inner]) == []
    loaded = sb3.PPO.load(tmp_path / "new.zip")
    assert loaded.lr_schedule(0.5) == pytest.approx(declining(0.5), rel=1e-4)


@pytest.mark.parametrize(
    ("value", "advice"),
    [(threading.Lock(), r"exclude=\['helper'\]"), (lambda: print(1), r"drop=\['helper'\]")],
)
def test_a_failed_save_names_the_attribute_and_leaves_the_old_file(tmp_path, value, advice):
    model, path = agents.trained("ppo"), tmp_path / "new.zip"
    ckpt_migrate.save(model, path)
    before = path.read_bytes()
    model.helper = value
    with pytest.raises(ckpt_migrate.RefusedError, match=advice):
        ckpt_migrate.save(model.learn(16), path)
    assert [*tmp_path.iterdir()] == [path]
    assert path.read_bytes() == before
    ckpt_migrate.save(model, path, exclude=["helper"])
    assert path.read_bytes() != before


def test_resume_leaves_a_vec_normalize_as_it_was(tmp_path):
    env = VecNormalize(environments.box())
    old = agents.saved(agents.trained("ppo", env=env), tmp_path)
    count = env.obs_rms.count
    ckpt_migrate.resume(old, tmp_path / "new.zip", env, 32)
    assert (env.obs_rms.count, env.norm_obs, env.norm_reward, env.training) == (count, *[True] * 3)
    saved = VecNormalize.load(tmp_path / "new.vecnormalize.pkl", environments.box())
    assert saved.obs_rms.count == pytest.approx(count + 34)


def test_load_takes_a_replay_buffer_and_a_subclass(tmp_path):
    class Mine(sb3.SAC):
        pass

    model = agents.trained("sac")
    model.save_replay_buffer(buffer := io.BytesIO())
    old = agents.saved(model, tmp_path)
    loaded = ckpt_migrate.load(old.read_bytes(), replay_buffer=buffer, cls=Mine)
    assert type(loaded) is Mine
    assert_same(loaded.replay_buffer.actions, model.replay_buffer.actions)
    with pytest.raises(ckpt_migrate.Error, match="holds SAC, and TD3 is not"):
        ckpt_migrate.load(old, cls=sb3.TD3)
    with pytest.raises(ckpt_migrate.SpaceError, match="the buffer"):
        ckpt_migrate.load(LEGACY / "dqn-closures.zip", replay_buffer=buffer)


def test_her_predicts_without_an_environment(tmp_path):
    model = agents.trained("sac-her")
    loaded = ckpt_migrate.load(agents.saved(model, tmp_path))
    observation = agents.GOALS.sample()
    assert_same(*(each.predict(observation, deterministic=True)[0] for each in (loaded, model)))
    assert loaded.replay_buffer_class is sb3.HerReplayBuffer


@pytest.mark.parametrize("env", ["Acrobot-v1", Toy(spaces.Box(-1, 1, (4,)), agents.CHOICE)])
def test_other_spaces_are_explained(env):
    statistics = LEGACY / "a2c-normalized.vecnormalize.pkl"
    with pytest.raises(ckpt_migrate.SpaceError, match=r"the agent has .* and `env` has"):
        ckpt_migrate.load(LEGACY / "a2c-normalized.zip", env, vecnormalize=statistics)


def test_saving_never_loses_the_statistics(tmp_path):
    model, path = agents.trained("ppo", env=VecNormalize(environments.box())), tmp_path / "a.zip"
    ckpt_migrate.save(model, path)
    ckpt_migrate.save(ckpt_migrate.load(path), path)
    assert ckpt_migrate.inspect(path)["has_statistics"]
    with pytest.raises(ckpt_migrate.RefusedError, match="trained with VecNormalize"):
        ckpt_migrate.save(sb3.PPO.load(path), path)
    with pytest.raises(ckpt_migrate.Error, match="needs a path"):
        ckpt_migrate.save(model, archive := io.BytesIO(), format="sb3")
    assert archive.getvalue() == b""
