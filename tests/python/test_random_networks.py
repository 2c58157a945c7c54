"""Random extractors against real torch: values, gradients and running statistics, in both modes.

Each goes through the executor, and then runs on our kernels, in `ckpt_migrate.networks`, in
onnxruntime, and every tenth as C. `MODULES=1000 pytest -s` draws more, and prints why any were
refused.
"""

import collections
import json
import os
import re

import ckpt_migrate
import gymnasium
import numpy as np
import torch
from exports import Graph, Header
from random_modules import ROWS, STATEMENTS, random_extractor
from stable_baselines3 import A2C
from support import EXAMPLES, Toy, run

COUNT = int(os.environ.get("MODULES", len(STATEMENTS)))
FIRST = int(os.environ.get("FIRST_MODULE", 0))


def one_pass(policy, observations, is_training):
    """As value_gradients prints it."""
    before = {name: tensor.clone() for name, tensor in policy.state_dict().items()}
    policy.set_training_mode(is_training)
    policy.zero_grad()
    values = policy.predict_values(observations).flatten()
    (values * torch.arange(1, len(values) + 1)).sum().backward()
    found = {
        "values": {"": values.detach()},
        "gradients": {
            name: each.grad for name, each in policy.named_parameters() if each.grad is not None
        },
        "state": {
            name: buffer.clone()
            for name, buffer in policy.named_buffers()
            if not torch.equal(buffer, before[name])
        },
    }
    policy.load_state_dict(before)
    return found


def assert_near(got, wanted, what):
    got, wanted = np.asarray(got, float).ravel(), np.asarray(wanted, float).ravel()
    tolerance = 2e-3 * max(1, np.nanmax(np.abs(wanted), initial=0))
    np.testing.assert_allclose(got, wanted, rtol=0, atol=tolerance, err_msg=what)


def assert_same_pass(got, wanted, what):
    for kind, tensors in wanted.items():
        for name, tensor in tensors.items():
            # A gradient of zeros may be left out.
            assert_near(got[kind].get(name, 0 * tensor), tensor, f"{what}: {kind} {name}")
    assert got["gradients"].keys() <= wanted["gradients"].keys(), what


def check(seed, folder):
    """Returns why the module was refused, if it was."""
    source, net, space, has_dropout = random_extractor(seed)
    env = Toy(space, gymnasium.spaces.Discrete(2))
    kwargs = {"features_extractor_class": net, "net_arch": [], "ortho_init": False}
    original = A2C("MlpPolicy", env, policy_kwargs=kwargs, seed=seed)
    observations = torch.randn(ROWS, *space.shape)
    # So that the running statistics are not the first ones.
    original.policy.predict_values(observations * 2 + 1)
    original.save(old := folder / "old.zip")
    try:
        ckpt_migrate.migrate(old, new := folder / "new.zip", force=True)
    except ckpt_migrate.RefusedError as error:
        return re.sub(
            r"(?s).*recovered, since (in `Net`, )?(the function \S+ \(line \d+\))?"
            r"|\. Only the name.*",
            "",
            str(error),
        )
    try:
        rebuilt = A2C.load(new).policy
        assert list(rebuilt.state_dict()) == list(original.policy.state_dict())
        flat = observations.flatten(1).numpy()
        ours = json.loads(run(EXAMPLES / "value_gradients", new, flat.ravel().tolist()).stdout)
        for is_training in [False, True][: 2 - has_dropout]:
            wanted = one_pass(original.policy, observations, is_training)
            mode = "in training" if is_training else "in evaluation"
            assert_same_pass(one_pass(rebuilt, observations, is_training), wanted, f"SB3 {mode}")
            own = ours[is_training] | {"values": {"": ours[is_training]["values"]}}
            assert_same_pass(own, wanted, f"our kernels {mode}")

        original.policy.set_training_mode(False)
        with torch.no_grad():
            alone = torch.cat([original.policy.predict_values(row[None]) for row in observations])
        assert_near(ckpt_migrate.Policy(new).value(observations.numpy()), alone, "Policy")
        graph = Graph(new, folder, "--force", "--no-vecnormalize", "--outputs", "value")
        assert_near(graph.in_onnxruntime(graph.feed(flat))[1], alone, "ONNX")
        if seed % 10 == 0:
            (own_folder := folder / str(seed)).mkdir()
            header = Header(new, own_folder, "--no-vecnormalize", "--outputs", "value")
            assert_near([header.predict(observation=row)[1]["value"] for row in flat], alone, "C")
    except Exception as error:
        raise AssertionError(f"seed {seed}: {error}\n{source}") from error
    return None


def test_no_random_module_is_wrong_and_few_are_refused(tmp_path):
    refusals = collections.Counter(check(seed, tmp_path) for seed in range(FIRST, FIRST + COUNT))
    recovered = refusals.pop(None)
    print(f"\n{recovered} of {COUNT} were recovered. Refused:")
    for why, count in refusals.most_common():
        print(count, why)
    assert recovered > 0.75 * COUNT
