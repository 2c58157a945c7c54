"""What we write loads, predicts and trains in real SB3.

This file runs in the oldest and in the newest release.
"""

import collections
import pathlib
import pickle

import gymnasium
import numpy as np
import pytest
import stable_baselines3 as sb3
import torch
from gymnasium import spaces
from stable_baselines3.common.save_util import load_from_pkl, load_from_zip_file
from stable_baselines3.common.vec_env import DummyVecEnv, VecNormalize
from support import LEGACY, ROOT, Archive, Toy, algorithm, migrate, run, truth_of

IS_OLDEST = sb3.__version__ == "2.0.0"
FLAGS = {
    "ppo-sym": ["--drop", "sym"],
    "ppo-opaque": ["--allow", "__main__.Opaque=test_view.Opaque"],
}
# CrossQ came with SB3 2.4.
NAMES = sorted(
    path.stem for path in LEGACY.glob("*.json") if not (IS_OLDEST and path.stem == "crossq")
)


class Opaque(sb3.common.torch_layers.BaseFeaturesExtractor):
    def __init__(self, observation_space):
        super().__init__(observation_space, 4)
        self.linear = torch.nn.Linear(4, 4)

    def forward(self, observations):
        return self.linear(observations).sort().values


def load(path, name="PPO"):
    data = load_from_zip_file(path, device="cpu")[0]
    env = DummyVecEnv([lambda: Toy(data["observation_space"], data["action_space"])])
    twin = path.with_suffix(".vecnormalize.pkl")
    return algorithm(name).load(
        path, VecNormalize.load(str(twin), env) if twin.exists() else env, device="cpu"
    )


def assert_true(model, truth):
    space = model.observation_space
    given = truth["observations"]
    batch = (
        {key: np.array(given[key], space[key].dtype) for key in given}
        if isinstance(given, dict)
        else np.array(given, space.dtype)
    )
    normalizer = model.get_vec_normalize_env()
    actions = model.predict(
        normalizer.normalize_obs(batch) if normalizer else batch, deterministic=True
    )[0]
    np.testing.assert_allclose(actions, truth["actions"], atol=1e-5)
    for key, wanted in truth["schedules"].items():
        schedule = getattr(
            model, {"learning_rate": "lr_schedule", "delta_std": "delta_std_schedule"}.get(key, key)
        )
        np.testing.assert_allclose(
            [schedule(at) for at in truth["progress"]], wanted, atol=1e-5 * max(wanted)
        )
    assert model.num_timesteps == truth["num_timesteps"]


def assert_trains(model):
    before = torch.nn.utils.parameters_to_vector(model.policy.parameters()).detach().clone()
    # An off-policy model starts with an empty buffer, and a schedule is 0 at the end of any run.
    model.learning_starts = model.num_timesteps + 16
    model.learn(96, reset_num_timesteps=False)
    after = torch.nn.utils.parameters_to_vector(model.policy.parameters())
    assert after.isfinite().all()
    assert not torch.equal(before, after)


@pytest.mark.parametrize("name", NAMES)
def test_a_migrated_fixture_loads_predicts_and_trains(name, tmp_path):
    statistics = LEGACY / f"{name}.vecnormalize.pkl"
    new = migrate(
        LEGACY / name,
        tmp_path,
        *FLAGS.get(name, []),
        *(["--vecnormalize", statistics] if statistics.exists() else []),
    )
    model = load(new, truth_of(name)["algorithm"])
    assert_true(model, truth_of(name))
    assert_trains(model)


@pytest.mark.parametrize(
    "path", sorted((ROOT / "fixtures/format-1").glob("*.zip")), ids=lambda path: path.stem
)
def test_the_views_of_format_1_load(path):
    assert_true(load(path, truth_of(path.stem)["algorithm"]), truth_of(path.stem))


def test_the_optimizer_carries_on(tmp_path):
    saved = Archive(LEGACY / "ppo-cartpole.zip").state("policy.optimizer.pth")["state"]
    loaded = load(migrate(LEGACY / "ppo-cartpole", tmp_path)).policy.optimizer.state_dict()["state"]
    assert len(saved) == len(loaded) == 8
    for index, state in saved.items():
        assert loaded[index]["step"] == state["step"] == 40
        assert torch.equal(loaded[index]["exp_avg_sq"], state["exp_avg_sq"])


def test_lstm_states_from_a_gpu_load_as_cpu_tensors(tmp_path):
    states = load_from_zip_file(migrate(LEGACY / "recurrent-cuda", tmp_path))[0][
        "_last_lstm_states"
    ]
    assert [state.numpy().ravel().tolist() for state in (*states.pi, *states.vf)] == truth_of(
        "recurrent-cuda"
    )["lstm_states"]


def test_a_model_rezipped_on_a_mac_loads(tmp_path):
    assert_true(load(migrate(LEGACY / "ppo-cartpole-mac", tmp_path)), truth_of("ppo-cartpole"))


def test_a_replay_buffer_migrates_alone(tmp_path):
    run("ckpt-migrate", LEGACY / "sac-her.buffer.pkl", tmp_path / "buffer.pkl")
    model = load(migrate(LEGACY / "sac-her", tmp_path), "SAC")
    model.load_replay_buffer(tmp_path / "buffer.pkl")
    assert model.replay_buffer.size() == 32
    assert model.replay_buffer.sample(8).observations["observation"].abs().sum() > 0
    assert_trains(model)


@pytest.mark.parametrize("protocol", range(6))
def test_plain_data_of_every_protocol_comes_back_equal(protocol, tmp_path):
    archive = Archive(LEGACY / "ppo-default.zip")
    shared = [1.5]
    plain = [
        None,
        True,
        -(2**100),
        1e-300,
        "é\n\\😀",
        b"\xff\0",
        (),
        {1: {2}},
        frozenset("a"),
        1j,
        collections.deque([1], 3),
        shared,
        shared,
    ]
    arrays = [
        np.arange(6, dtype=dtype).reshape(2, 3) for dtype in ("u1", "<i8", ">f4", "f2", "c16")
    ] + [np.eye(2, 3, dtype=bool).T]
    archive.pickle("plain", plain, protocol)
    archive.pickle("arrays", arrays, protocol)
    model = load(migrate(archive.save(tmp_path / "old.zip"), tmp_path))
    assert model.plain == plain
    assert [(array.dtype.name, array.tolist()) for array in model.arrays] == [
        (array.dtype.name, array.tolist()) for array in arrays
    ]


@pytest.mark.parametrize("is_zip", [True, False])
def test_every_dtype_stride_and_shared_storage_comes_back_equal(is_zip, tmp_path):
    archive = Archive(LEGACY / "ppo-default.zip")
    base = torch.arange(24.0).reshape(2, 3, 4)
    dtypes = [
        "bool",
        "uint8",
        "int8",
        "int16",
        "int32",
        "int64",
        "float16",
        "bfloat16",
        "float64",
        "complex64",
        "complex128",
    ]
    tensors = {name: base.to(getattr(torch, name)) for name in dtypes}
    tensors.update(
        permuted=base.permute(2, 0, 1),
        sliced=base[1, ::2, 1:],
        expanded=base[0, 0].expand(3, 4),
        empty=base[:0],
        scalar=base[1, 2, 3],
    )
    archive.set_state("pytorch_variables.pth", tensors, _use_new_zipfile_serialization=is_zip)
    loaded = load_from_zip_file(migrate(archive.save(tmp_path / "old.zip"), tmp_path))[2]
    assert list(loaded) == list(tensors)
    assert all(
        loaded[name].dtype == tensor.dtype and torch.equal(loaded[name], tensor)
        for name, tensor in tensors.items()
    )


def test_every_space_comes_back_equal(tmp_path):
    archive = Archive(LEGACY / "ppo-default.zip")
    box = spaces.Box(np.array([0, -np.inf]), np.array([1, 2.0]), dtype=np.float64)
    simple = [
        box,
        spaces.Discrete(3, start=-1),
        spaces.MultiDiscrete([[2, 3]]),
        spaces.MultiBinary(2),
        spaces.MultiBinary([2, 1]),
    ]
    nested = [
        spaces.Tuple(simple),
        spaces.Dict([("z", box), ("a", box)]),
        spaces.Text(5),
        spaces.Sequence(box),
        spaces.Graph(box, None),
    ]
    archive.pickle("extra", simple + nested)
    extra = load(migrate(archive.save(tmp_path / "old.zip"), tmp_path)).extra
    assert extra == simple + nested
    assert list(extra[6].spaces) == ["z", "a"]


def test_old_settings_and_platform_objects_are_upgraded(tmp_path):
    archive = Archive(LEGACY / "ppo-default.zip")
    archive.pickle(
        "policy_kwargs",
        {
            "net_arch": [{"pi": [8], "vf": [8]}],
            "sde_net_arch": None,
            "device": torch.device("cuda"),
        },
    )
    archive.pickle("folder", pathlib.PureWindowsPath("runs/a"))
    archive.data["tensorboard_log"] = "/home/someone/logs"
    archive.set_state(
        "policy.pth",
        {f"_orig_mod.{name}": tensor for name, tensor in archive.state("policy.pth").items()},
    )
    optimizer = archive.state("policy.optimizer.pth")
    optimizer["param_groups"][0]["lr"] = np.float64(3e-4)
    archive.set_state("policy.optimizer.pth", optimizer)
    model = load(migrate(archive.save(tmp_path / "old.zip"), tmp_path))
    assert (model.policy_kwargs, model.folder, model.tensorboard_log) == (
        {"net_arch": {"pi": [8], "vf": [8]}},
        "runs/a",
        None,
    )
    assert_true(model, truth_of("ppo-default"))


def test_a_real_sde_net_arch_has_no_view(tmp_path):
    archive = Archive(LEGACY / "ppo-default.zip")
    archive.data["policy_kwargs"]["sde_net_arch"] = [4]
    assert (
        "--format portable"
        in run(
            "ckpt-migrate", archive.save(tmp_path / "old.zip"), tmp_path / "new.zip", code=1
        ).stderr
    )


def test_old_settings_of_her_are_left_out(tmp_path):
    archive = Archive(LEGACY / "sac-her.zip")
    archive.data["replay_buffer_kwargs"] = {
        "online_sampling": True,
        "max_episode_length": 5,
        "n_sampled_goal": 2,
    }
    model = load(migrate(archive.save(tmp_path / "old.zip"), tmp_path), "SAC")
    assert model.replay_buffer.n_sampled_goal == 2
    assert_trains(model)


def test_the_her_wrapper_becomes_the_algorithm_that_it_wrapped(tmp_path):
    archive = Archive(LEGACY / "td3.zip")
    archive.pickle("model_class", sb3.TD3)
    archive.data.update(n_sampled_goal=4, online_sampling=True, max_episode_length=5)
    assert (
        "HER wrapper"
        in run("ckpt-migrate", archive.save(tmp_path / "old.zip"), tmp_path / "new.zip").stdout
    )
    assert_true(load(tmp_path / "new.zip", "TD3"), truth_of("td3"))


@pytest.mark.parametrize(("flags", "count"), [([], 8), (["--sb3", "2.4"], 4)])
def test_dqns_optimizer_lists_the_target_network_only_for_old_releases(flags, count, tmp_path):
    optimizer = Archive(migrate(LEGACY / "dqn-closures", tmp_path, *flags)).state(
        "policy.optimizer.pth"
    )
    assert len(optimizer["param_groups"][0]["params"]) == count


@pytest.mark.parametrize("name", ["SAC", "TD3"])
def test_the_image_defaults_of_sb3_1_are_written_out(name, tmp_path):
    env = Toy(spaces.Box(0, 255, (1, 36, 36), np.uint8), spaces.Box(-1, 1, (2,)))
    small = {"features_extractor_kwargs": {"features_dim": 8}}
    kwargs = {"net_arch": [], "share_features_extractor": True, **small}
    old = algorithm(name)(
        "CnnPolicy", env, buffer_size=99, learning_starts=8, batch_size=4, policy_kwargs=kwargs
    ).learn(12)
    old.save(tmp_path / "saved.zip")
    archive = Archive(tmp_path / "saved.zip")
    archive.data["policy_kwargs"] = small
    new = load(migrate(archive.save(tmp_path / "old.zip"), tmp_path), name)
    image = env.observe()
    assert new.policy.share_features_extractor
    assert np.array_equal(
        new.predict(image, deterministic=True)[0], old.predict(image, deterministic=True)[0]
    )


def test_a_legacy_cartpole_agent_trains_on_the_installed_cartpole(tmp_path):
    new = migrate(LEGACY / "ppo-cartpole", tmp_path, *(["--sb3=2.0"] if IS_OLDEST else []))
    assert_trains(sb3.PPO.load(new, gymnasium.make("CartPole-v1")))


def test_statistics_saved_here_migrate_alone(tmp_path):
    env = VecNormalize(DummyVecEnv([lambda: gymnasium.make("Pendulum-v1")]), clip_obs=3, gamma=0.9)
    env.reset()
    env.step(np.ones((1, 1)))
    (tmp_path / "old.pkl").write_bytes(pickle.dumps(env))
    run("ckpt-migrate", tmp_path / "old.pkl", tmp_path / "new.pkl")
    new = load_from_pkl(tmp_path / "new.pkl")
    assert (new.obs_rms.var.tolist(), new.ret_rms.count, new.clip_obs, new.gamma) == (
        env.obs_rms.var.tolist(),
        env.ret_rms.count,
        3,
        0.9,
    )


def test_what_is_nearly_plain_data_is_refused_or_reported(tmp_path):
    archive = Archive(LEGACY / "ppo-default.zip")
    archive.pickle("matrix", np.matrix([[1]]))
    archive.pickle("multiplier", torch.ones(1, requires_grad=True))
    old = archive.save(tmp_path / "old.zip")
    assert "--drop matrix" in run("ckpt-migrate", old, "--dry-run", code=1).stderr
    assert (
        "loses its requires_grad" in run("ckpt-migrate", old, "--dry-run", "--drop=matrix").stdout
    )


def test_the_state_of_an_allowed_optimizer_may_have_any_shape(tmp_path):
    archive = Archive(LEGACY / "ppo-default.zip")
    archive.pickle("policy_kwargs", {"net_arch": [8], "optimizer_class": torch.optim.SparseAdam})
    state = archive.state("policy.optimizer.pth")
    state["state"][0]["row_var"] = torch.ones(8, 1)
    archive.set_state("policy.optimizer.pth", state)
    new = migrate(
        archive.save(tmp_path / "old.zip"), tmp_path, "--allow=torch.optim.sparse_adam.SparseAdam"
    )
    assert Archive(new).state("policy.optimizer.pth")["state"][0]["row_var"].shape == (8, 1)
