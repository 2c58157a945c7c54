"""Files that real SB3 and torch save beside a model, and what the gate makes of them."""

import io
import os
import pickle
import zipfile

import agents
import numpy as np
import pytest
import torch
from gymnasium import spaces
from stable_baselines3 import SAC
from stable_baselines3.common.buffers import NStepReplayBuffer
from stable_baselines3.common.vec_env import DummyVecEnv, VecNormalize
from support import Archive, Toy, migrate, run


class Payload:
    def __reduce__(self):
        return os.getcwd, ()


@pytest.mark.parametrize("name", ["policy.zip", "policy.pth", "sac_policy_pendulum"])
def test_a_policy_file_is_named_and_checked(name, tmp_path):
    policy = agents.trained("sac").policy
    policy.save(tmp_path / name)
    assert (
        "policy.save()" in run("ckpt-migrate", tmp_path / name, tmp_path / "new.zip", code=2).stderr
    )
    for arguments in [[tmp_path], [tmp_path / name], ["--scan", tmp_path / name]]:
        assert "warning[policy-file]" in run("ckpt-lint", *arguments).stdout
    policy.optimizer_kwargs = {"eps": Payload()}
    policy.save(tmp_path / name)
    assert "posix.getcwd" in run("ckpt-lint", tmp_path, code=1).stdout


@pytest.mark.parametrize("is_zip", [True, False])
def test_a_whole_pickled_policy_is_not_passed_on(is_zip, tmp_path):
    (runs := tmp_path / "runs").mkdir()
    model = agents.trained("ppo")
    agents.saved(model, runs)
    torch.save(
        model.policy.state_dict(), runs / "weights.pth", _use_new_zipfile_serialization=is_zip
    )
    assert "1 other file left alone" in run("ckpt-lint", runs).stdout
    torch.save(model.policy, runs / "whole.pth", _use_new_zipfile_serialization=is_zip)
    # The old format also holds each module's source, and is not read to its end.
    code = 1 if is_zip else 2
    assert "whole.pth" in run("ckpt-lint", runs, code=code).stdout
    assert "whole.pth" in run("ckpt-migrate", runs, tmp_path / "out", code=code).stderr
    assert sorted(path.name for path in (tmp_path / "out").iterdir()) == ["old.zip", "weights.pth"]


class Helper:
    def method(self):
        pass


@pytest.mark.parametrize(
    "make",
    [
        lambda: torch.nn.Sequential(torch.nn.Linear(1, 1), torch.nn.ReLU()),
        object,
        lambda: Helper().method,
    ],
)
def test_a_plain_save_is_never_called_tampering(make, tmp_path):
    model = agents.trained("ppo")
    model.extra = make()
    model.optimizer_of_mine = torch.optim.SGD([torch.zeros(1)], lr=1)
    said = run("ckpt-lint", agents.saved(model, tmp_path), code=1).stdout
    assert "--drop extra" in said
    assert "hidden-call" not in said


def test_lzma_and_weights_without_checksums(tmp_path):
    model = agents.trained("ppo")
    plain = io.BytesIO()
    model.save(plain)
    with zipfile.ZipFile(plain) as source, zipfile.ZipFile(
        tmp_path / "lzma.zip", "w", zipfile.ZIP_LZMA
    ) as target:
        for name in source.namelist():
            target.writestr(name, source.read(name))
    torch.serialization.set_crc32_options(False)
    try:
        model.save(tmp_path / "unsummed.zip")
    finally:
        torch.serialization.set_crc32_options(True)
    assert (
        migrate(tmp_path / "lzma.zip", tmp_path).read_bytes()
        == migrate(tmp_path / "unsummed.zip", tmp_path).read_bytes()
    )


def test_a_pickle_that_needs_a_newer_sb3_than_asked_for_is_refused(tmp_path):
    (tmp_path / "buffer.pkl").write_bytes(
        pickle.dumps(NStepReplayBuffer(4, agents.VECTOR, agents.TORQUE))
    )
    VecNormalize(
        DummyVecEnv([lambda: Toy(agents.VECTOR, spaces.MultiDiscrete([2], start=[1]))])
    ).save(tmp_path / "statistics.pkl")
    for name, release in [("buffer.pkl", "2.7"), ("statistics.pkl", "2.1")]:
        assert (
            f"--sb3 {release}"
            in run(
                "ckpt-migrate",
                tmp_path / name,
                tmp_path / "new.pkl",
                "--sb3=2.0",
                "--force",
                code=1,
            ).stderr
        )
        run("ckpt-migrate", tmp_path / name, tmp_path / "new.pkl", "--sb3", release, "--force")
        assert (
            "error[newer-feature]"
            in run("ckpt-lint", tmp_path / "new.pkl", "--sb3=2.0", code=1).stdout
        )


def test_a_buffer_with_a_dict_for_each_of_many_steps(tmp_path):
    model = agents.untrained(
        "sac-her", buffer_size=300_000, replay_buffer_kwargs={"copy_info_dict": True}
    )
    model.replay_buffer.infos[:, 0] = [
        {"is_success": np.float32(step), "TimeLimit.truncated": False} for step in range(300_000)
    ]
    model.save_replay_buffer(tmp_path / "old.pkl")
    run("ckpt-migrate", tmp_path / "old.pkl", tmp_path / "new.pkl")
    model.load_replay_buffer(tmp_path / "new.pkl")
    assert model.replay_buffer.infos[-1, 0] == {"is_success": 299_999, "TimeLimit.truncated": False}


def test_an_environment_in_the_file_is_never_made(tmp_path):
    archive = Archive(agents.saved(agents.trained("sac"), tmp_path))
    archive.data["env"] = "no_such_plugin:Task-v0"
    with pytest.raises(ModuleNotFoundError, match="no_such_plugin"):
        SAC.load(archive.save(tmp_path / "old.zip"))
    assert SAC.load(migrate(tmp_path / "old.zip", tmp_path)).env is None
