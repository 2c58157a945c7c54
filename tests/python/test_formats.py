"""Second opinions on what we write: schemas, other readers, CPython, and the oldest SB3."""

import json
import subprocess
import sys
import zipfile
from pathlib import Path

import jsonschema
import pytest
import safetensors.torch
import stable_baselines3 as sb3
import torch
from support import EXAMPLES, LEGACY, PROGRAMS, ROOT, Archive, migrate, run, truth_of

OLDEST = ROOT / ".venvs/oldest/bin/python"


def test_every_manifest_fits_the_schema(tmp_path):
    validator = jsonschema.Draft202012Validator(
        json.loads((ROOT / "docs/manifest.schema.json").read_text())
    )
    run("ckpt-migrate", LEGACY, tmp_path, "--drop", "sym", "--allow", "__main__.Opaque", code=2)
    manifests = [
        json.loads(zipfile.ZipFile(path).read("manifest.json")) for path in tmp_path.glob("*.zip")
    ]
    assert len(manifests) > 20
    for manifest in manifests:
        validator.validate(manifest)
    assert not validator.is_valid(
        {**manifests[0], "schedules": {"learning_rate": {"kind": "cubic"}}}
    )


def test_safetensors_own_reader_gets_the_original_weights(tmp_path):
    ours = safetensors.torch.load(
        Archive(migrate(LEGACY / "td3", tmp_path)).members["policy.safetensors"]
    )
    theirs = Archive(LEGACY / "td3.zip").state("policy.pth")
    assert ours.keys() == theirs.keys()
    assert all(torch.equal(ours[name], tensor) for name, tensor in theirs.items())


def test_sarif_fits_its_schema():
    # The OASIS schema ships inside a crate, which Cargo.toml lists and never builds.
    packages = json.loads(
        subprocess.check_output(["cargo", "metadata", "--locked", "--format-version=1"], cwd=ROOT)
    )["packages"]
    crate = next(
        Path(package["manifest_path"]).parent
        for package in packages
        if package["name"] == "serde-sarif"
    )
    schema = json.loads((crate / "src/schema.json").read_text())
    log = json.loads(run("ckpt-lint", "--no-config", "--format=sarif", LEGACY, code=2).stdout)
    jsonschema.validate(log, schema)
    assert {"bytecode", "unreadable", "gym-space"} <= {
        result["ruleId"] for result in log["runs"][0]["results"]
    }


def test_random_schedules_agree_with_cpython():
    assert (
        "WRONG"
        not in run(
            sys.executable,
            ROOT / "scripts/differential.py",
            "--bin",
            PROGRAMS,
            "--count=60",
            OLDEST,
            sys.executable,
        ).stdout
    )


def test_a_view_that_the_oldest_sb3_trained_migrates_again_and_loads_in_the_newest(tmp_path):
    first = migrate(
        LEGACY / "ppo-cartpole",
        tmp_path,
        "--set",
        "learning_rate=1e-4 * (1.5 + cos(p))",
        "--set",
        "clip_range=0.1 + 0.1 * p",
        "--sb3=2.0",
    )
    script = (
        "import sys, gymnasium, stable_baselines3 as s; s.PPO.load(sys.argv[1], "
        "gymnasium.make('CartPole-v1')).learn(32).save(sys.argv[2])"
    )
    run(OLDEST, "-c", script, first, tmp_path / "trained.zip")
    model = sb3.PPO.load(migrate(tmp_path / "trained.zip", tmp_path))
    assert (model.lr_schedule(0), model.clip_range(0.5)) == pytest.approx((2.5e-4, 0.15), rel=1e-5)


def test_sb3s_own_schedule_class_is_used_where_it_is_exact(tmp_path):
    rate = sb3.PPO.load(migrate(LEGACY / "ppo-closures", tmp_path, "--sb3", "2.7")).learning_rate
    assert (type(rate), rate.start, rate.end, rate.end_fraction) == (
        sb3.common.utils.LinearSchedule,
        1e-3,
        1e-4,
        0.5,
    )


@pytest.mark.parametrize("name", ["ppo-cnn", "sac-her", "trpo-binary"])
def test_the_predict_example_prints_the_recorded_actions(name):
    printed = run(
        EXAMPLES / "predict",
        LEGACY / name,
        input=json.dumps(truth_of(name)["observations"]),
    ).stdout
    torch.testing.assert_close(
        torch.tensor(json.loads(printed)).float(), torch.tensor(truth_of(name)["actions"]).float()
    )
