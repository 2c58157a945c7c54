"""Users' own networks through every program, against SB3 with the user's class."""

import functools
import importlib
import inspect
import json
import random
import re
import sys

import ckpt_migrate
import numpy as np
import own_networks
import pytest
import torch
from exports import Graph, Header
from gymnasium.spaces import Box, Dict, Discrete
from random_modules import STATEMENTS, build, drawn
from stable_baselines3 import PPO
from stable_baselines3.common.policies import ActorCriticPolicy
from stable_baselines3.common.torch_layers import BaseFeaturesExtractor
from support import ROOT, Toy, algorithm, migrate, run
from torch import nn

VECTOR = Box(-1, 1, (3,))
IMPORT = ["--import", "own_networks", "--python", sys.executable]
TABLE = (ROOT / "crates/core/src/bytecode/torch/signatures.txt").read_text()
OFF_POLICY = {"learning_starts": 0, "buffer_size": 100, "batch_size": 8}
SETTINGS = {
    "PPO": {"n_steps": 16, "batch_size": 8},
    "TRPO": {"n_steps": 16, "batch_size": 8},
    "RecurrentPPO": {"n_steps": 16, "batch_size": 8},
    "QRDQN": OFF_POLICY | {"target_update_interval": 4},
    "TQC": OFF_POLICY,
    "CrossQ": OFF_POLICY,
    "DDPG": OFF_POLICY,
}


def environment(name="PPO", space=VECTOR):
    return Toy(space, Discrete(3) if name == "QRDQN" else Box(-1, 1, (2,)))


def trained(folder, name="PPO", policy=None, space=VECTOR, **kwargs):
    policy = policy or ("MlpLstmPolicy" if name == "RecurrentPPO" else "MlpPolicy")
    kwargs = {"net_arch": [5], **kwargs}
    model = algorithm(name)(
        policy, environment(name, space), policy_kwargs=kwargs, seed=0, **SETTINGS[name]
    )
    model.learn(16).save(folder / "old.zip")
    return model, folder / "old.zip"


def assert_acts_alike(model, path, folder):
    model.observation_space.seed(0)
    seen = np.stack([model.observation_space.sample() for _ in range(6)])
    wanted = model.predict(seen, deterministic=True)[0]
    graph, header = Graph(path, folder, "--force"), Header(path, folder, "--force")
    rows = seen.reshape(len(seen), -1)
    for actions in [
        type(model).load(path).predict(seen, deterministic=True)[0],
        ckpt_migrate.Policy(path).predict(seen)[0],
        graph.in_onnxruntime(graph.feed(rows))[0]
        if "Recurrent" not in str(type(model))
        else wanted,
        [header.predict(observation=row)[1]["action"] for row in rows],
    ]:
        np.testing.assert_allclose(np.reshape(actions, wanted.shape), wanted, atol=1e-5)


@pytest.mark.parametrize("name", SETTINGS)
def test_every_algorithm_acts_exports_and_resumes(name, tmp_path):
    norm = nn.LayerNorm if name in ("RecurrentPPO", "TRPO") else nn.BatchNorm1d
    kwargs = {
        "features_extractor_kwargs": {"norm": norm},
        "activation_fn": functools.partial(own_networks.Swish, beta=0.5),
    }
    model, old = trained(tmp_path, name, features_extractor_class=own_networks.Residual, **kwargs)
    new = migrate(old, tmp_path, *IMPORT)
    run("ckpt-lint", new)
    assert_acts_alike(model, new, tmp_path)

    ckpt_migrate.resume(
        new,
        out := tmp_path / "out.zip",
        environment(name),
        32,
        seed=0,
        replay_buffer=False if "buffer_size" in SETTINGS[name] else None,
    )
    before, after = model.policy.state_dict(), type(model).load(out).policy.state_dict()
    model.learn(32, reset_num_timesteps=False)
    # The same tensors move as in SB3, and the counters of batch norm move as far.
    start = type(model).load(new).policy.state_dict()
    assert list(after) == list(before)
    for key, theirs in model.policy.state_dict().items():
        assert torch.equal(after[key], start[key]) == torch.equal(theirs, start[key]), key
        assert "num_batches" not in key or after[key] == theirs, key
    assert ".entry\n" in run("ckpt-inspect", new, "--diff", out).stdout


@pytest.mark.parametrize(
    ("name", "kwargs", "words"),
    [
        ("TRPO", {"dropout": 0.1}, "TRPO with the dropout"),
        ("RecurrentPPO", {"norm": nn.BatchNorm1d}, "RecurrentPPO with the batch norm"),
    ],
)
def test_what_would_train_differently_is_refused(name, kwargs, words, tmp_path):
    _, old = trained(
        tmp_path,
        name,
        features_extractor_class=own_networks.Residual,
        features_extractor_kwargs=kwargs,
    )
    with pytest.raises(ckpt_migrate.Error, match=words):
        ckpt_migrate.resume(
            old, tmp_path / "out.zip", environment(), 16, allow=[own_networks.Residual]
        )


def test_sb3s_own_layers_can_be_built_on(tmp_path):
    image = Box(0, 255, (1, 36, 36), np.uint8)
    kwargs = {
        "features_extractor_class": own_networks.Doubled,
        "features_extractor_kwargs": {"features_dim": 4},
    }
    model, old = trained(tmp_path, policy=own_networks.Narrow, space=image, **kwargs)
    assert_acts_alike(model, migrate(old, tmp_path, *IMPORT), tmp_path)


def test_a_module_is_imported_only_when_the_user_names_it(tmp_path):
    _, old = trained(tmp_path, features_extractor_class=own_networks.Residual)
    refusal = run("ckpt-migrate", old, tmp_path / "new.zip", code=1)
    assert (
        "--import own_networks" in refusal.stderr
        and "importing" not in refusal.stdout + refusal.stderr
    )
    assert (
        "No module named 'nowhere'"
        in run(
            "ckpt-migrate",
            old,
            tmp_path / "new.zip",
            "--import",
            "nowhere",
            "--python",
            sys.executable,
            code=2,
        ).stderr
    )

    # An archive that kept the class by name can be recovered later.
    by_name = migrate(old, tmp_path, "--allow", "own_networks.Residual").rename(
        tmp_path / "named.zip"
    )
    run("ckpt-lint", migrate(by_name, tmp_path, *IMPORT))


def test_save_recovers_what_it_can_and_names_the_rest(tmp_path):
    model, _ = trained(tmp_path, features_extractor_class=own_networks.Residual)
    ckpt_migrate.save(model, path := tmp_path / "saved.zip")
    assert_acts_alike(model, path, tmp_path)
    ckpt_migrate.save(model, path, allow=[own_networks.Residual])
    assert (
        type(ckpt_migrate.load(path, allow=[own_networks.Residual]).policy.features_extractor)
        is own_networks.Residual
    )

    model, _ = trained(tmp_path, features_extractor_class=own_networks.Counting)
    assert any("keeps state" in finding.message for finding in ckpt_migrate.save(model, path))
    assert [finding.rule for finding in ckpt_migrate.lint(path) if finding.severity == "error"] == [
        "user-class"
    ]


@pytest.mark.parametrize(
    ("change", "words"),
    [
        (lambda net: setattr(net, "scale", 0.5), "scale is 0.5, where its constructor sets 1.0"),
        (lambda net: net.shift.add_(1), "shift is not what its constructor sets"),
        (lambda net: setattr(net, "act", nn.Tanh()), "act was replaced"),
    ],
)
def test_save_refuses_a_network_that_changed_after_it_was_built(change, words, tmp_path):
    members = ["self.scale = 1.0", "self.shift = torch.zeros(3)", "self.act = nn.ReLU()"]
    net = build(members, ["x = self.act(x * self.scale + self.shift)"], 3)[1]
    model, _ = trained(tmp_path, features_extractor_class=net)
    change(model.policy.features_extractor)
    with pytest.raises(ckpt_migrate.RefusedError, match=words):
        ckpt_migrate.save(model, tmp_path / "saved.zip")


@pytest.mark.parametrize(
    "statement",
    [
        "x = torch.log1p(x * 1e-9) * 1e9",
        "x = torch.expm1(x * 1e-9) * 1e9",
        "x = x + torch.logsumexp(x * 500, 1, keepdim=True) / 500",
        "y = x[..., None]; "
        "x = nn.functional.scaled_dot_product_attention(y, y, y, self.mask)[..., 0]",
    ],
)
def test_extreme_values_keep_torchs_precision(statement, tmp_path):
    # The first row of the mask hides everything.
    net = build(["self.mask = torch.ones(3, 3).tril(-1).bool()"], [statement], 3)[1]
    kwargs = {"features_extractor_class": net, "ortho_init": False}
    model = PPO("MlpPolicy", environment(), policy_kwargs=kwargs, seed=0)
    model.save(old := tmp_path / "old.zip")
    assert_acts_alike(model, migrate(old, tmp_path), tmp_path)


def test_a_new_model_with_a_description_asks_for_weights(tmp_path):
    _, old = trained(tmp_path, features_extractor_class=own_networks.Residual)
    kwargs = PPO.load(migrate(old, tmp_path, *IMPORT)).policy_kwargs
    with pytest.raises(ckpt_migrate.Error, match="no weights yet"):
        PPO("MlpPolicy", environment(), policy_kwargs=kwargs).learn(1)
    hostile = json.loads(kwargs["features_extractor_kwargs"]["ckpt_migrate_network"])
    hostile["methods"]["forward"]["evaluation"]["steps"][-1] = {
        "op": {"unary": "load"},
        "inputs": [0],
    }
    with pytest.raises(ckpt_migrate.Error, match="unknown variant"):
        kwargs["features_extractor_class"](VECTOR, json.dumps(hostile))


def test_features_that_reach_a_linear_layer_can_change(tmp_path):
    model, old = trained(tmp_path, features_extractor_class=own_networks.Residual)
    new = migrate(old, tmp_path, *IMPORT, "--observations", "2,new,0:2")
    seen = np.float32([[0.1, -0.5, 0.9]])
    wanted = model.predict(seen, deterministic=True)[0]
    for agent in (PPO.load(new), ckpt_migrate.Policy(new)):
        np.testing.assert_allclose(
            agent.predict(np.float32([[0.9, 7, 0.1, -0.5]]), deterministic=True)[0],
            wanted,
            atol=1e-6,
        )

    sliced = build(["self.layer = nn.Linear(2, 3)"], ["x = self.layer(x[:, :2])"], 3)[1]
    _, old = trained(tmp_path, features_extractor_class=sliced)
    assert (
        "linear layers"
        in run("ckpt-migrate", old, tmp_path / "no.zip", "--observations", "0:3,new", code=2).stderr
    )


#: What `__init__` adds, the statements of `forward`, and the words of the refusal.
REFUSED = [
    (
        "self.shift = torch.randn(3)",
        "x = x + self.shift",
        r"`__init__` \(line 7\) uses `torch.randn`, which is random",
    ),
    (
        "self.last = torch.zeros(3)",
        "x = x + self.last; self.last = x.mean(0).detach()",
        "keeps state",
    ),
    ("self.seen = []", "self.seen.append(x)", "keeps state"),
    ("self.register_buffer('sum', torch.zeros(3))", "self.sum += 1", "outlives the call"),
    ("pass", "x = (x.double() + 1e9 - 1e9).float()", "double|float64"),
    (
        "self.a = nn.Linear(3, 3); self.b = nn.Linear(3, 3); "
        "self.b.weight.data = self.a.weight.data",
        "x = self.b(self.a(x))",
        "data",
    ),
    ("pass", "x *= 2", "changes its input"),
    ("pass", "x = nn.Dropout()(x)", "random, also outside training"),
    ("pass", "x = x - x.mean()", r"line 9\) uses `torch.Tensor.mean`, which works across the rows"),
    ("pass", "x = x if len(x) == 1 else -x", "depends on the batch size"),
    ("pass", "x = x * (2 if torch.cuda.is_available() else 1)", "would compute different things"),
    (
        "pass",
        "x = torch.cumsum(x, 1)",
        r"in `Net`, the function `forward` \(line 9\) uses `torch.cumsum`",
    ),
    (
        "self.a = nn.Linear(3, 3); self.a.register_forward_hook(lambda *_: None)",
        "x = self.a(x)",
        "register_forward_hook",
    ),
    (
        "self.a = nn.Linear(3, 3); self.w = self.a.weight.data",
        "x = x @ self.w",
        "changed in place through another view",
    ),
    (
        "self.a = nn.BatchNorm1d(3, track_running_stats=False)",
        "pass",
        "passes `track_running_stats`",
    ),
    (
        "self.a = nn.MultiheadAttention(3, 1)",
        "x = self.a(*[x[:, None]] * 3)[0][:, 0]",
        "across the rows",
    ),
]


def refusal_of(folder, policy="MlpPolicy", space=VECTOR, **kwargs):
    PPO(policy, environment(space=space), policy_kwargs=kwargs).save(folder / "old.zip")
    with pytest.raises(ckpt_migrate.RefusedError) as refusal:
        ckpt_migrate.migrate(folder / "old.zip", folder / "new.zip")
    return str(refusal.value)


@pytest.mark.parametrize(("member", "statement", "words"), REFUSED)
def test_what_is_not_wholly_understood_is_refused(member, statement, words, tmp_path):
    assert re.search(
        words, refusal_of(tmp_path, features_extractor_class=build([member], [statement], 3)[1])
    )


def test_a_policy_is_refused_unless_only_its_layers_are_its_own(tmp_path):
    class Greedy(ActorCriticPolicy):
        def _predict(self, observation, deterministic=False):
            return super()._predict(observation, True)

    class Inheriting(Greedy):
        pass

    class Frozen(ActorCriticPolicy):
        def __init__(self, *args, **kwargs):
            super().__init__(*args, **kwargs)
            self.log_std.requires_grad = False

    class Split(nn.Module):
        latent_dim_pi = latent_dim_vf = 3

        def forward(self, x):
            return x, x

        def forward_actor(self, x):
            return -x

        def forward_critic(self, x):
            return x

    class Inconsistent(ActorCriticPolicy):
        def _build_mlp_extractor(self):
            self.mlp_extractor = Split()

    assert "its own `_predict`, from `Greedy`" in refusal_of(tmp_path, Inheriting)
    assert "reads `log_std`" in refusal_of(tmp_path, Frozen)
    assert "`forward_actor` that differs" in refusal_of(tmp_path, Inconsistent)


def test_a_discrete_part_must_not_depend_on_its_further_axis(tmp_path):
    class Shares(BaseFeaturesExtractor):
        def __init__(self, space):
            super().__init__(space, 3)

        def forward(self, parts):
            return parts["kind"].softmax(1).flatten(1)

    space = Dict({"kind": Discrete(3)})
    assert "further axis" in refusal_of(
        tmp_path, "MultiInputPolicy", space, features_extractor_class=Shares
    )


def test_code_that_torch_would_reject_never_crashes_the_executor(tmp_path):
    rng = random.Random(0)
    model = PPO(
        "MlpPolicy", environment(space=Box(-1, 1, (2, 3, 4))), policy_kwargs={"net_arch": []}
    )
    refused = 0
    for template in STATEMENTS * 3:
        members = []
        statement = "y = x\n" + drawn(rng, template, (5, 2, 3, 4), members, 0.2)
        # Layers are built in the call, so that the saved weights do not end the run first.
        statement = "\n".join(
            [*(each for each in members if "register_buffer" not in each), statement]
        ).replace("self.m", "m")
        odd = ["0", "1", "-1", "7", "2**40", "0.5", "None", "()", "x", "len(x)", "True"]
        statement = re.sub(
            r"(?<![\w.])\d+(?![\w.])",
            lambda number, odd=odd: rng.choice(odd) if rng.random() < 0.25 else number[0],
            statement,
        )
        start = rng.choice(
            [
                "",
                "x = x[:, 0]\n",
                "x = x[:, 0, 0]\n",
                "x = x[:, 0, 0, 0]\n",
                "x = torch.tensor(1.0)\n",
            ]
        )
        model.policy_kwargs["features_extractor_class"] = build(
            [], [start + statement], 24, ".flatten(1)"
        )[1]
        model.save(tmp_path / "old.zip")
        refused += any(
            finding.rule == "user-class" for finding in ckpt_migrate.lint(tmp_path / "old.zip")
        )
    assert refused > len(STATEMENTS)


def rows_of_the_table():
    for owners, names, parameters in re.findall(r"^([^#:\n]+): ([^(\n]+)\((.*)\)", TABLE, re.M):
        for owner in owners.split():
            for name in names.split():
                yield owner, name, parameters


def test_random_modules_use_every_function_and_layer():
    used = " ".join(STATEMENTS)
    elsewhere = {
        "Module",
        "Parameter",
        "Size",
        "device",
        "manual_seed",
        "cuda",
        "requires_grad_",
        "uniform_",
        "normal_",
    }
    elsewhere |= {"empty", "empty_like", "rand", "randn", "randn_like"}
    names = {
        name for owner, name, _ in rows_of_the_table() if owner in ("torch", "Tensor", "F", "nn")
    }
    assert {
        name
        for name in names - elsewhere
        if not re.search(rf"\b{re.sub('[12]d$', '', name)}", used)
    } == set()


def test_the_rows_of_the_table_have_the_real_parameters_and_defaults():
    modules = {"F": "torch.nn.functional", "nn": "torch.nn"}
    checked = 0
    for owner, name, parameters in rows_of_the_table():
        module, _, holder = (
            owner.rpartition(".")
            if owner.rpartition(".")[2][0].isupper() and "." in owner
            else (owner, "", "")
        )
        if module not in modules and not module.startswith(("stable_baselines3", "sb3_contrib")):
            continue
        found = importlib.import_module(modules.get(module, module))
        found = getattr(getattr(found, holder) if holder else found, name)
        try:
            real = inspect.signature(found).parameters
        except ValueError:
            # It is written in C++. The random modules call it.
            continue
        if any(each.kind == each.VAR_POSITIONAL for each in real.values()):
            continue
        ours = [re.split(" ==? ", each) for each in parameters.split(", ") if each]
        positional = [each[0] for each in ours[: [*ours, ["*"]].index(["*"])] if each != ["/"]]
        # The first may have another name, which is then refused as a keyword.
        assert positional[1:] == [each for each in real if each != "self"][1 : len(positional)], (
            name
        )
        for key, default in (each for each in ours if each[1:] not in ([], ["..."])):
            assert real[key].default == eval(default) or callable(real[key].default), (name, key)
        checked += 1
    assert checked > 100
