"""Files as a GPU leaves them load and train in SB3 on a CPU.

They are made on a CPU: the layouts are those of torch's source, and each storage is tagged cuda:0.
"""

import contextlib
import pickle
from unittest import mock

import agents
import numpy as np
import pytest
import torch
from gymnasium import spaces
from stable_baselines3.common.save_util import load_from_zip_file
from support import Toy, algorithm, migrate, run

IMAGES = spaces.Box(0, 255, (3, 36, 36), np.uint8)


@contextlib.contextmanager
def on_gpu():
    with mock.patch("torch.serialization.location_tag", lambda storage: "cuda:0"):
        yield


def assert_same_state(path, model):
    saved = load_from_zip_file(path, device="cpu")[1]
    for member, state in model.get_parameters().items():
        is_optimizer = "param_groups" in state
        wanted, found = (each["state"] if is_optimizer else each for each in (state, saved[member]))
        assert wanted
        torch.testing.assert_close(found, wanted, rtol=0, atol=0, check_dtype=False)


def check(kind, model, folder, env=None):
    with on_gpu():
        old = agents.saved(model, folder)
    new = migrate(old, folder)
    assert "device-tensor" in run("ckpt-lint", old).stdout
    assert "device-tensor" not in run("ckpt-lint", new).stdout
    assert_same_state(new, model)
    loaded = algorithm(agents.KINDS[kind][0]).load(new, env or agents.environment(kind))
    agents.train_on(loaded)


def test_lstm_weights_that_cudnn_keeps_in_one_storage(tmp_path):
    model = agents.trained("recurrent", policy_kwargs={"n_lstm_layers": 2})
    for lstm in model.policy.lstm_actor, model.policy.lstm_critic:
        # cuDNN puts the matrices of all layers first, and then the biases.
        weights = sorted(lstm.parameters(), key=lambda weight: -weight.ndim)
        flat = torch.cat([weight.detach().ravel() for weight in weights])
        for weight, part in zip(weights, flat.split([each.numel() for each in weights])):
            weight.data = part.view_as(weight)
    check("recurrent", model, tmp_path)


@pytest.mark.parametrize("kind", ["ppo", "sac"])
@pytest.mark.parametrize("option", ["fused", "capturable"])
def test_an_adam_that_runs_only_on_a_gpu(kind, option, tmp_path):
    model = agents.trained(kind)
    model.policy_kwargs["optimizer_kwargs"] = {option: True}
    holders = [model.policy] if kind == "ppo" else [model.actor, model.critic]
    for holder in holders:
        holder.optimizer.param_groups[0][option] = True
    check(kind, model, tmp_path)


def test_convolutions_with_their_channels_last(tmp_path):
    env = Toy(IMAGES, agents.TORQUE)
    model = agents.untrained("ppo", "CnnPolicy", env)
    model.policy.to(memory_format=torch.channels_last)
    model.learn(16)
    first = model.policy.features_extractor.cnn[0].weight
    assert not first.is_contiguous()
    assert not model.policy.optimizer.state[first]["exp_avg"].is_contiguous()
    check("ppo", model, tmp_path, env)


def test_a_replay_buffer_whose_device_is_a_gpu(tmp_path):
    model = agents.trained("sac")
    model.replay_buffer.device = torch.device("cuda:0")
    model.save_replay_buffer(tmp_path / "old.pkl")
    run("ckpt-migrate", tmp_path / "old.pkl", tmp_path / "new.pkl")
    buffer = pickle.loads((tmp_path / "new.pkl").read_bytes())
    np.testing.assert_array_equal(buffer.observations, model.replay_buffer.observations)
    assert buffer.sample(4).observations.device.type == "cpu"
    model.load_replay_buffer(tmp_path / "new.pkl")
    agents.train_on(model)
