"""Probabilities, Q-values and values, from `Policy` and from exports, against SB3's."""

import ckpt_migrate
import numpy as np
import onnxruntime
import pytest
import torch
from exports import Graph, Header, export
from gymnasium.spaces import Box, Discrete
from support import Toy, algorithm, run

SEEN = np.random.default_rng(0).uniform(-1, 1, (4, 3)).astype(np.float32)
TENSOR = torch.from_numpy(SEEN)
CONTINUOUS = Box(-2, 2, (2,))


def saved(name, folder, actions=None):
    model = algorithm(name)("MlpPolicy", Toy(Box(-1, 1, (3,)), actions or Discrete(5)), seed=0)
    model.save(path := folder / "old.zip")
    return model, path


def assert_near(got, wanted):
    np.testing.assert_allclose(np.reshape(got, wanted.shape), wanted.detach(), atol=1e-5)


@pytest.mark.parametrize(
    ("name", "output", "in_sb3"),
    [
        ("PPO", "probabilities", lambda own: own.get_distribution(TENSOR).distribution.probs),
        ("A2C", "value", lambda own: own.predict_values(TENSOR)),
        ("DQN", "q_values", lambda own: own.q_net(TENSOR)),
        ("DQN", "value", lambda own: own.q_net(TENSOR).amax(1)),
        ("QRDQN", "q_values", lambda own: own.quantile_net(TENSOR).mean(1)),
    ],
)
def test_every_consumer_gives_sb3s_estimate(name, output, in_sb3, tmp_path):
    model, path = saved(name, tmp_path)
    wanted = in_sb3(model.policy)
    assert_near(getattr(ckpt_migrate.Policy(path), output)(SEEN), wanted)
    graph, header = (kind(path, tmp_path, "--outputs", output) for kind in (Graph, Header))
    assert_near(graph.in_onnxruntime(graph.feed(SEEN))[1], wanted)
    assert_near([header.predict(observation=row)[1][output] for row in SEEN], wanted)


def test_a_critic_takes_the_action_as_the_environment_does(tmp_path):
    model, path = saved("SAC", tmp_path, CONTINUOUS)
    actions = 2 * SEEN[:, :2]
    wanted = torch.cat(model.critic(TENSOR, torch.from_numpy(actions / 2)), 1)
    assert_near(ckpt_migrate.Policy(path).q_values(SEEN, actions), wanted)


def test_an_estimate_that_the_agent_lacks_is_refused(tmp_path):
    _, path = saved("DQN", tmp_path)
    done = run("ckpt-export", path, tmp_path / "agent.onnx", "--outputs", "probabilities", code=1)
    assert "probabilities" in done.stderr


@pytest.mark.parametrize("opset", [9, 11, 13, 18, 21])
def test_each_opset_acts_alike(opset, tmp_path):
    model, path = saved("SAC", tmp_path, CONTINUOUS)
    graph = Graph(path, tmp_path, "--opset", str(opset))
    wanted = model.predict(SEEN, deterministic=True)[0]
    np.testing.assert_allclose(graph.in_onnxruntime(graph.feed(SEEN))[0], wanted, atol=1e-5)


def test_godot_gets_the_names_that_it_calls(tmp_path):
    model, path = saved("PPO", tmp_path)
    export(path, new := tmp_path / "agent.onnx", "--for", "godot")
    feed = {"obs": SEEN, "state_ins": np.zeros(len(SEEN), np.float32)}
    logits, _ = onnxruntime.InferenceSession(new).run(["output", "state_outs"], feed)
    assert_near(logits, model.policy.action_net(model.policy.mlp_extractor.forward_actor(TENSOR)))
