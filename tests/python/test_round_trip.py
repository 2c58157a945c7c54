"""The SB3 that saved a model gets the same one from its migration, but for what a `changed` line
names.
"""

import collections
import enum
import json
import pathlib
import pickle

import agents
import gymnasium
import numpy as np
import own_classes
import pytest
import stable_baselines3 as sb3
import torch
from stable_baselines3.common.noise import ActionNoise, NormalActionNoise
from stable_baselines3.common.type_aliases import TrainFreq, TrainFrequencyUnit
from stable_baselines3.common.vec_env import DummyVecEnv, VecNormalize
from support import LEGACY, Archive, migrate, run

RELEASE = ".".join(sb3.__version__.split(".")[:2])
# `load` builds these anew. Their weights are compared through get_parameters().
BUILT = ("env", "replay_buffer", "rollout_buffer")
# These hold a random generator, numpy scalars or an OrderedDict, of which a line tells.
INCIDENTAL = {
    "observation_space",
    "_last_obs",
    "_last_original_obs",
    "ep_info_buffer",
    "ep_success_buffer",
}
PROGRESS = (1.0, 0.7, 0.3, 0.0)


def is_same(old, new):
    if isinstance(old, (torch.nn.Module, torch.optim.Optimizer)):
        return type(old) is type(new) and is_same(old.state_dict(), new.state_dict())
    if callable(old) and not isinstance(old, (type, ActionNoise)):
        # Code cannot be carried over, so a schedule is its values.
        return all(
            (new(at) if callable(new) else new) == pytest.approx(old(at), rel=1e-12)
            for at in PROGRESS
        )
    if type(old) is not type(new):
        return False
    if isinstance(old, (np.ndarray, torch.Tensor)):
        return (
            old.dtype == new.dtype
            and old.shape == new.shape
            and is_same(old.tolist(), new.tolist())
        )
    if isinstance(old, dict):
        return old.keys() == new.keys() and all(is_same(old[key], new[key]) for key in old)
    if isinstance(old, (list, tuple, collections.deque)):
        return len(old) == len(new) and all(map(is_same, old, new))
    if isinstance(old, gymnasium.Space):
        generators = [
            space._np_random and space._np_random.bit_generator.state for space in (old, new)
        ]
        return old == new and old.dtype == new.dtype and generators[0] == generators[1]
    if hasattr(old, "__dict__") and not isinstance(old, (type, enum.Enum)):
        return is_same(vars(old), vars(new))
    return old == new or (old != old and new != new)


def differences(old, new):
    """The attributes, weights and optimizers in which two loaded models differ."""
    sides = [{**vars(model), **model.get_parameters()} for model in (old, new)]
    keys = (sides[0].keys() | sides[1].keys()) - set(BUILT)
    return {
        key
        for key in keys
        if key not in sides[0] or key not in sides[1] or not is_same(sides[0][key], sides[1][key])
    }


def round_trip(kind, model, folder, *flags):
    """Returns the migrated model, and the keys in which it differs."""
    old = agents.saved(model, folder)
    report = json.loads(
        run("ckpt-migrate", old, folder / "new.zip", "--json", "--sb3", RELEASE, *flags).stdout
    )
    changed = [
        finding["key"] for finding in report["files"][0]["findings"] if finding["outcome"] == "loss"
    ]
    new = agents.load(kind, folder / "new.zip")
    differing = differences(agents.load(kind, old), new)
    untold = {
        key for key in differing if not any(f"{line}.".startswith(f"{key}.") for line in changed)
    }
    assert not untold
    agents.train_on(new)
    return new, differing


def allow(*classes):
    return [f"--allow={kind.__module__}:{kind.__qualname__}" for kind in classes]


def test_a_difference_of_type_value_or_weight_is_seen():
    old = agents.trained("ppo")
    new = agents.trained("ppo")
    for model in (old, new):
        del model._logger, model.start_time, model.ep_info_buffer
    assert differences(old, new) == set()
    new.gamma = np.float64(new.gamma)
    new.n_steps = 9
    new.policy.log_std.data += 1
    assert differences(old, new) == {"gamma", "n_steps", "policy"}


@pytest.mark.parametrize("kind", agents.KINDS)
def test_a_plain_save_of_each_algorithm(kind, tmp_path):
    _, differing = round_trip(
        kind, agents.trained(kind, learning_rate=lambda p: 1e-3 * p), tmp_path
    )
    assert differing <= INCIDENTAL


@pytest.mark.parametrize("kind", agents.KINDS)
def test_a_fresh_save_has_no_warning_for_its_own_release(kind, tmp_path):
    if sb3.__version__ == "2.0.0":
        # Its schedules are bytecode, and its random generators are of another numpy.
        assert (
            "error[bytecode]"
            in run("ckpt-lint", agents.saved(agents.trained(kind), tmp_path), code=1).stdout
        )
    else:
        run(
            "ckpt-lint",
            agents.saved(agents.trained(kind), tmp_path),
            "--sb3",
            RELEASE,
            "--deny-warnings",
        )


ODD_VALUES = {
    "scalar_class": np.float32,
    "device": [torch.device("cpu")],
    "gpu": torch.device("cuda:1"),
    "ordered": collections.OrderedDict(a=np.zeros(1)),
    "mutable_bytes": bytearray(b"a"),
    "small_int": np.uint8(250),
    "numpy_text": [np.str_("a"), b""],
    "size": [torch.Size([1, 2]), b""],
    "named": TrainFreq(1, TrainFrequencyUnit.STEP),
    "folder": pathlib.Path("runs/a"),
    "big_endian": np.arange(3, dtype=">i4"),
    "big_endian_type": np.dtype(">f4"),
    "parameter": torch.nn.Parameter(torch.ones(1), requires_grad=False),
    "counts": collections.defaultdict(int, a=np.zeros(1)),
    "_last_dones": np.ones(1, bool),
    "n_episodes_rollout": 3,
    "model_class": sb3.SAC,
}


def test_values_that_python_tells_apart_by_type(tmp_path):
    model = agents.untrained("sac", seed=None).learn(1.6e1)
    vars(model).update(
        {f"{key}_" if key == "device" else key: value for key, value in ODD_VALUES.items()}
    )
    new, differing = round_trip("sac", model, tmp_path)
    assert differing.isdisjoint(
        {
            "scalar_class",
            "device_",
            "_last_dones",
            "n_episodes_rollout",
            "model_class",
            "train_freq",
        }
    )
    assert {
        "gpu",
        "ordered",
        "mutable_bytes",
        "small_int",
        "size",
        "named",
        "folder",
        "big_endian",
        "_total_timesteps",
    } <= differing
    assert new.gpu == torch.device("cpu")


@pytest.mark.parametrize(
    ("kind", "arguments"),
    [
        ("ppo", {"features_extractor_class": own_classes.Compiling}),
        ("ppo", {"features_extractor_class": own_classes.Outer.Inner}),
        (
            "ppo",
            {
                "features_extractor_class": own_classes.Placed,
                "features_extractor_kwargs": {"device": torch.device("cpu"), "dtype": np.float32},
            },
        ),
        ("ppo", {"optimizer_class": own_classes.CountingAdam}),
        ("td3", {"features_extractor_class": own_classes.Pretrained}),
        ("sac", {"features_extractor_class": own_classes.Pretrained}),
        ("tqc", {"features_extractor_class": own_classes.Linear, "share_features_extractor": True}),
    ],
)
def test_an_allowed_part_comes_back_as_it_was(kind, arguments, tmp_path):
    classes = [value for value in arguments.values() if isinstance(value, type)]
    _, differing = round_trip(
        kind, agents.trained(kind, policy_kwargs=arguments), tmp_path, *allow(*classes)
    )
    assert differing <= INCIDENTAL
    assert (
        "without a check"
        in run("ckpt-migrate", tmp_path / "old.zip", "--dry-run", *allow(*classes)).stdout
    )


@pytest.mark.parametrize(
    ("policy", "widths"),
    [
        (own_classes.LateExtractor, [4]),
        (own_classes.ThirdBranch, [{"pi": [4], "vf": [4], "cost": [2]}]),
        (own_classes.OwnTrunk, [4]),
    ],
)
def test_an_allowed_policy_of_today_gets_no_upgrade(policy, widths, tmp_path):
    _, differing = round_trip(
        "ppo",
        agents.trained("ppo", policy=policy, policy_kwargs={"net_arch": widths}),
        tmp_path,
        *allow(policy),
    )
    assert differing <= INCIDENTAL


@pytest.mark.parametrize(
    ("kind", "changes"),
    [
        ("ppo", {"policy_kwargs": {"net_arch": {"pi": [4], "qf": [4]}}}),
        ("ppo", {"policy_kwargs": {"net_arch": [{"pi": [4], "vf": [5]}, 8]}}),
        ("ppo", {"policy_kwargs": {"net_arch": {"pi": np.array([4, 5]), "vf": [3]}}}),
        ("sac", {"use_sde": True, "policy_kwargs": {"clip_mean": np.inf}}),
        ("ppo", {"policy_kwargs": {"optimizer_class": torch.optim.Adagrad}}),
    ],
)
def test_unusual_arguments_that_sb3_takes(kind, changes, tmp_path):
    round_trip(kind, agents.trained(kind, **changes), tmp_path)


def test_an_attribute_with_the_name_of_another_algorithms_setting(tmp_path):
    model = agents.trained("a2c")
    model.n_epochs = 3
    model.cg_max_steps = "many"
    round_trip("a2c", model, tmp_path)
    assert (
        json.loads(run("ckpt-inspect", tmp_path / "new.zip", "--json").stdout)["algorithm"] == "A2C"
    )


def saved_by(archive, release):
    archive.members["_stable_baselines3_version"] = release.encode()
    del archive.members["system_info.txt"]


def test_the_shared_layers_of_an_old_subclass_go_into_both_branches(tmp_path):
    archive = Archive(LEGACY / "ppo-shared.zip")
    width = archive.state("policy.pth")["mlp_extractor.shared_net.0.weight"].shape[0]
    archive.pickle("policy_class", own_classes.FixedWidths)
    new = Archive(
        migrate(archive.save(tmp_path / "old.zip"), tmp_path, *allow(own_classes.FixedWidths))
    ).state("policy.pth")
    assert not any("shared_net" in name for name in new)
    assert new["mlp_extractor.policy_net.0.weight"].shape[0] == width
    assert torch.equal(
        new["mlp_extractor.policy_net.0.weight"], new["mlp_extractor.value_net.0.weight"]
    )


@pytest.mark.parametrize(("release", "is_shared"), [("1.5.0", True), ("1.6.0", False)])
def test_only_the_saving_release_makes_td3s_equal_extractors_one(release, is_shared, tmp_path):
    archive = Archive(
        agents.saved(
            agents.trained(
                "td3", policy_kwargs={"features_extractor_class": own_classes.Pretrained}
            ),
            tmp_path,
        )
    )
    saved_by(archive, release)
    new = agents.load(
        "td3", migrate(archive.save(tmp_path / "old.zip"), tmp_path, *allow(own_classes.Pretrained))
    )
    assert (new.actor.features_extractor is new.critic.features_extractor) == is_shared


def test_a_module_that_the_script_compiled_is_unwrapped(tmp_path):
    model = agents.trained("ppo", policy_kwargs={"features_extractor_class": own_classes.Compiling})
    wanted = model.policy.state_dict()
    model.policy.mlp_extractor = own_classes.Wrapper(model.policy.mlp_extractor)
    new = agents.load(
        "ppo", migrate(agents.saved(model, tmp_path), tmp_path, *allow(own_classes.Compiling))
    )
    assert is_same(new.policy.state_dict(), wanted)


def test_noise_of_plain_numbers_becomes_arrays(tmp_path):
    archive = Archive(agents.saved(agents.trained("td3"), tmp_path))
    noise = NormalActionNoise(0.0, 0.1)
    del noise._dtype
    archive.pickle("action_noise", noise)
    new = agents.load("td3", migrate(archive.save(tmp_path / "old.zip"), tmp_path))
    assert (new.action_noise._mu.tolist(), new.action_noise._sigma.tolist()) == ([0.0], [0.1])
    agents.train_on(new)


def test_noise_for_four_environments_trains_on_one(tmp_path):
    model = agents.trained("td3", env=DummyVecEnv([lambda: agents.environment("td3")] * 4))
    new, differing = round_trip("td3", model, tmp_path)
    # SB3 2.0 keeps the copies to itself.
    assert ("action_noise" in differing) == (type(model.action_noise) is not NormalActionNoise)
    assert type(new.action_noise) is NormalActionNoise


def normalized(kind=VecNormalize, **settings):
    return kind(DummyVecEnv([lambda: agents.environment("sac")]), **settings)


def test_subclassed_statistics_and_buffers_keep_their_classes(tmp_path):
    model = agents.trained(
        "sac", env=normalized(own_classes.Scaler), replay_buffer_class=own_classes.Memory
    )
    model.env.save(tmp_path / "a.pkl")
    model.save_replay_buffer(tmp_path / "b.pkl")
    assert "error[user-class] in 2 files" in run("ckpt-lint", tmp_path, code=1).stdout
    for name, original in [("a.pkl", model.env), ("b.pkl", model.replay_buffer)]:
        assert (
            "--allow own_classes."
            in run("ckpt-migrate", tmp_path / name, tmp_path / "new.pkl", "--force", code=1).stderr
        )
        run(
            "ckpt-migrate", tmp_path / name, tmp_path / "new.pkl", "--force", *allow(type(original))
        )
        assert type(pickle.loads((tmp_path / "new.pkl").read_bytes())) is type(original)
    model.load_replay_buffer(tmp_path / "new.pkl")
    agents.train_on(model)
    flags = allow(own_classes.Memory, own_classes.Scaler)
    new = migrate(
        agents.saved(model, tmp_path), tmp_path, "--vecnormalize", tmp_path / "a.pkl", *flags
    )
    assert "--allow own_classes.Scaler" in run("ckpt-lint", new, flags[0], code=1).stdout


def test_a_bound_for_each_observation_is_kept(tmp_path):
    model = agents.trained("sac", env=normalized(clip_obs=np.array([0.1, 0.2, 9.0])))
    model.env.save(tmp_path / "old.pkl")
    new = migrate(
        agents.saved(model, tmp_path),
        tmp_path,
        "--vecnormalize",
        tmp_path / "old.pkl",
        "--format=portable",
    )
    run("ckpt-migrate", new, tmp_path / "again.zip")
    assert pickle.loads((tmp_path / "again.vecnormalize.pkl").read_bytes()).clip_obs.tolist() == [
        0.1,
        0.2,
        9.0,
    ]
