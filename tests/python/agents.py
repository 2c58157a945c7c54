"""A tiny trained agent of each algorithm, saved by the SB3 that runs the tests."""

import numpy as np
import sb3_contrib
from gymnasium import spaces
from stable_baselines3 import HerReplayBuffer
from stable_baselines3.common.noise import NormalActionNoise, OrnsteinUhlenbeckActionNoise
from support import Toy, algorithm

VECTOR = spaces.Box(-5, 5, (3,))
TORQUE = spaces.Box(-1, 1, (2,))
CHOICE = spaces.Discrete(3)
GOALS = spaces.Dict({"observation": VECTOR, "achieved_goal": VECTOR, "desired_goal": VECTOR})
ROLLOUTS = {"n_steps": 8, "batch_size": 4}
REPLAY = {
    "buffer_size": 64,
    "learning_starts": 8,
    "batch_size": 4,
    "train_freq": 1,
    "gradient_steps": 1,
}
HINDSIGHT = {
    "replay_buffer_class": HerReplayBuffer,
    "replay_buffer_kwargs": {"goal_selection_strategy": "final"},
}

KINDS = {  # name: algorithm, policy, spaces, arguments
    "ppo": ("PPO", "MlpPolicy", (VECTOR, TORQUE), {**ROLLOUTS, "n_epochs": 1}),
    "ppo-dict": ("PPO", "MultiInputPolicy", (GOALS, CHOICE), {**ROLLOUTS, "n_epochs": 1}),
    "a2c": ("A2C", "MlpPolicy", (VECTOR, CHOICE), {}),
    "recurrent": (
        "RecurrentPPO",
        "MlpLstmPolicy",
        (VECTOR, CHOICE),
        {**ROLLOUTS, "n_epochs": 1, "policy_kwargs": {"lstm_hidden_size": 4}},
    ),
    "maskable": (
        "MaskablePPO",
        "MlpPolicy",
        (VECTOR, spaces.MultiDiscrete([2, 2])),
        {**ROLLOUTS, "n_epochs": 1},
    ),
    "trpo": (
        "TRPO",
        "MlpPolicy",
        (VECTOR, TORQUE),
        {**ROLLOUTS, "n_critic_updates": 1, "cg_max_steps": 2},
    ),
    "ars": ("ARS", "MlpPolicy", (VECTOR, TORQUE), {"n_delta": 2}),
    "dqn": ("DQN", "MlpPolicy", (VECTOR, CHOICE), REPLAY),
    "qrdqn": (
        "QRDQN",
        "MlpPolicy",
        (VECTOR, CHOICE),
        {**REPLAY, "policy_kwargs": {"n_quantiles": 3}},
    ),
    "sac": ("SAC", "MlpPolicy", (VECTOR, TORQUE), REPLAY),
    "sac-fixed": (
        "SAC",
        "MlpPolicy",
        (VECTOR, TORQUE),
        {**REPLAY, "ent_coef": 0.1, "use_sde": True},
    ),
    "sac-her": ("SAC", "MultiInputPolicy", (GOALS, TORQUE), {**REPLAY, **HINDSIGHT}),
    "tqc": ("TQC", "MlpPolicy", (VECTOR, TORQUE), {**REPLAY, "policy_kwargs": {"n_quantiles": 4}}),
    "td3": (
        "TD3",
        "MlpPolicy",
        (VECTOR, TORQUE),
        {**REPLAY, "action_noise": NormalActionNoise(np.zeros(2), np.ones(2))},
    ),
    "ddpg": (
        "DDPG",
        "MlpPolicy",
        (VECTOR, TORQUE),
        {**REPLAY, "action_noise": OrnsteinUhlenbeckActionNoise(np.zeros(2), np.ones(2))},
    ),
}
if hasattr(sb3_contrib, "CrossQ"):
    KINDS["crossq"] = ("CrossQ", "MlpPolicy", (VECTOR, TORQUE), REPLAY)


def environment(kind):
    return Toy(*KINDS[kind][2])


def untrained(kind, policy=None, env=None, policy_kwargs=(), **changes):
    name, own_policy, _, arguments = KINDS[kind]
    policy_kwargs = {"net_arch": [4], **arguments.get("policy_kwargs", {}), **dict(policy_kwargs)}
    arguments = {"seed": 0, **arguments, **changes, "policy_kwargs": policy_kwargs}
    return algorithm(name)(
        policy or own_policy, env or environment(kind), device="cpu", **arguments
    )


def trained(kind, **changes):
    return untrained(kind, **changes).learn(16)


def saved(model, folder):
    model.save(folder / "old.zip")
    return folder / "old.zip"


def load(kind, path):
    return algorithm(KINDS[kind][0]).load(path, environment(kind), device="cpu")


def train_on(model):
    """Far enough for an update, though an off-policy model starts with an empty buffer."""
    if getattr(model, "replay_buffer", None) is not None:
        model.learning_starts = model.num_timesteps + 8
    model.learn(24, reset_num_timesteps=False)
    assert all(parameter.isfinite().all() for parameter in model.policy.parameters())
