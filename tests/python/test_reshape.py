"""An agent that is carried over to other spaces acts as before in real SB3, and trains on."""

import agents
import ckpt_migrate
import numpy as np
import pytest
import stable_baselines3 as sb3
import torch
from gymnasium import spaces
from stable_baselines3.common.vec_env import DummyVecEnv, VecNormalize
from support import Toy, algorithm

FEATURES = [2, None, 0, 1, None]
WIDER = spaces.Box(-5, 5, (5,))
OBSERVATIONS = np.random.default_rng(0).uniform(-5, 5, (64, 3)).astype(np.float32)
#: For each old space: the list, the new space, and the new actions from the old.
ACTIONS = [
    (agents.TORQUE, "1,new,0", spaces.Box(-1, 1, (3,)), lambda old: [old[1], 0, old[0]]),
    (agents.CHOICE, "new,2,0:2", spaces.Discrete(4), lambda old: [2, 3, 1][old]),
    (
        spaces.MultiDiscrete([2, 2]),
        {None: "1,new,0", 0: "new,1,0"},
        spaces.MultiDiscrete([2, 4, 3]),
        lambda old: [old[1], 0, 2 - old[0]],
    ),
]


def widened(observations):
    columns = [
        observations[:, index] if index is not None else np.full(64, 3) for index in FEATURES
    ]
    return np.stack(columns, 1).astype(np.float32)


def carried_over(model, folder):
    """The new model, whose actions are checked, and its environment."""
    _, items, action_space, convert = next(row for row in ACTIONS if row[0] == model.action_space)
    is_dict = isinstance(model.observation_space, spaces.Dict)
    space = spaces.Dict({**agents.GOALS.spaces, "observation": WIDER}) if is_dict else WIDER
    ckpt_migrate.migrate(
        agents.saved(model, folder),
        folder / "new.zip",
        observations={"observation": FEATURES} if is_dict else FEATURES,
        actions=items,
        set={"observation_space": space, "action_space": action_space},
    )
    env = Toy(space, action_space)
    new = type(model).load(folder / "new.zip", env, device="cpu")
    before, after = OBSERVATIONS, widened(OBSERVATIONS)
    if is_dict:
        before = {
            key: OBSERVATIONS * (1 + index)
            for index, key in enumerate(["observation", "achieved_goal", "desired_goal"])
        }
        after = {**before, "observation": after}
    wanted = [convert(action) for action in model.predict(before, deterministic=True)[0]]
    np.testing.assert_allclose(new.predict(after, deterministic=True)[0], wanted, atol=1e-5)
    return new, env


@pytest.mark.parametrize("kind", agents.KINDS)
def test_every_algorithm_acts_as_before_and_trains_on(kind, tmp_path):
    new, env = carried_over(agents.trained(kind), tmp_path)
    agents.train_on(new)
    if kind not in ("ars", "sac-her"):
        ckpt_migrate.resume(tmp_path / "new.zip", tmp_path / "more.zip", env, 32)
        algorithm(agents.KINDS[kind][0]).load(tmp_path / "more.zip", env)


@pytest.mark.parametrize(
    ("kind", "changes"),
    [
        ("ppo", {"use_sde": True, "policy_kwargs": {"net_arch": []}}),
        ("ppo", {"use_sde": True, "policy_kwargs": {"full_std": False, "squash_output": True}}),
        ("sac-fixed", {"policy_kwargs": {"net_arch": []}}),
        ("recurrent", {"policy_kwargs": {"enable_critic_lstm": False}}),
        ("recurrent", {"policy_kwargs": {"enable_critic_lstm": False, "shared_lstm": True}}),
        ("td3", {"policy_kwargs": {"share_features_extractor": True}}),
    ],
)
def test_other_layouts(kind, changes, tmp_path):
    agents.train_on(carried_over(agents.trained(kind, **changes), tmp_path)[0])


@pytest.mark.parametrize(
    "kind", [kind for kind in ("sac", "td3", "crossq") if kind in agents.KINDS]
)
def test_critics_moments_noise_and_entropy_follow(kind, tmp_path):
    old = agents.trained(kind)
    new, _ = carried_over(old, tmp_path)
    actions = torch.rand(64, 2)
    more = torch.stack([actions[:, 1], torch.ones(64), actions[:, 0]], 1)
    for name in ["critic"] + ["critic_target"] * (kind != "crossq"):
        before = getattr(old, name).eval()(torch.tensor(OBSERVATIONS), actions)
        after = getattr(new, name).eval()(torch.tensor(widened(OBSERVATIONS)), more)
        torch.testing.assert_close(after, before, atol=1e-5, rtol=1e-5)
    if kind == "td3":
        assert new.action_noise().shape == (3,)
        return
    assert new.target_entropy == -3
    first = 2 if kind == "crossq" else 0
    before, after = (model.actor.optimizer.state_dict()["state"][first] for model in (old, new))
    assert after["exp_avg"][:, [2, 3, 0]].equal(before["exp_avg"])
    assert not after["exp_avg"][:, 1].any()
    torch.testing.assert_close(after["exp_avg_sq"][:, 1], before["exp_avg_sq"].mean(1))


def test_a_new_action_starts_at_its_middle_with_the_others_spread(tmp_path):
    model = agents.trained("ppo")
    model.policy.log_std.data[:] = torch.tensor([-1.0, -2.0])
    space = spaces.Box(np.float32([-1, -1, 2]), np.float32([1, 1, 6]))
    old, new = agents.saved(model, tmp_path), tmp_path / "new.zip"
    ckpt_migrate.migrate(old, new, actions=[range(2), "new"], set={"action_space": space})
    model = sb3.PPO.load(new)
    assert (model.predict(OBSERVATIONS, deterministic=True)[0][:, 2] == 4).all()
    assert model.policy.log_std[2] == -1.5


def test_a_new_choice_is_explored(tmp_path):
    new, _ = carried_over(agents.trained("a2c"), tmp_path)
    sampled = new.predict(np.repeat(widened(OBSERVATIONS), 8, 0))[0]
    assert 0.05 < (sampled == 0).mean() < 0.25


def test_statistics_and_the_buffer_load_in_sb3(tmp_path):
    env = VecNormalize(DummyVecEnv([lambda: agents.environment("sac")]))
    model = agents.trained("sac", env=env)
    model.save_replay_buffer(tmp_path / "old.replay_buffer.pkl")
    env.save(str(tmp_path / "old.pkl"))
    old, new = agents.saved(model, tmp_path), tmp_path / "new.zip"
    ckpt_migrate.migrate(
        old, new, observations="2,0", actions="1,0", vecnormalize=tmp_path / "old.pkl"
    )
    narrow = DummyVecEnv([lambda: Toy(spaces.Box(-5, 5, (2,)), agents.TORQUE)])
    narrow = VecNormalize.load(str(tmp_path / "new.vecnormalize.pkl"), narrow)
    loaded = sb3.SAC.load(new, narrow)
    loaded.load_replay_buffer(tmp_path / "new.replay_buffer.pkl")
    assert (loaded.replay_buffer.actions == model.replay_buffer.actions[..., ::-1]).all()
    at_mean = OBSERVATIONS.copy()
    at_mean[:, 1] = env.obs_rms.mean[1]
    np.testing.assert_allclose(
        loaded.predict(narrow.normalize_obs(at_mean[:, [2, 0]]), deterministic=True)[0][:, ::-1],
        model.predict(env.normalize_obs(at_mean), deterministic=True)[0],
        atol=1e-5,
    )
    agents.train_on(loaded)


@pytest.mark.parametrize("kind", agents.KINDS)
def test_a_slim_archive_acts_and_trains_in_sb3(kind, tmp_path):
    model = agents.trained(kind)
    ckpt_migrate.migrate(agents.saved(model, tmp_path), tmp_path / "slim.zip", slim=True)
    slim = agents.load(kind, tmp_path / "slim.zip")
    observation = model.observation_space.sample()
    before, after = (each.predict(observation, deterministic=True)[0] for each in (model, slim))
    assert (before == after).all()
    agents.train_on(slim)


def test_a_slim_sac_is_under_a_third(tmp_path):
    old = agents.saved(agents.trained("sac", policy_kwargs={"net_arch": [256, 256]}), tmp_path)
    ckpt_migrate.migrate(old, tmp_path / "slim.zip", slim=True)
    assert (tmp_path / "slim.zip").stat().st_size < old.stat().st_size / 3
