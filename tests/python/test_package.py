"""The Python module."""

import re

import agents
import ckpt_migrate
import gymnasium
import numpy as np
import pytest
import sb3_contrib
import stable_baselines3 as sb3
from own_classes import Outer
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.vec_env import DummyVecEnv, VecNormalize
from support import LEGACY, ROOT, Archive, Toy, truth_of
from test_view import Opaque, assert_trains, assert_true


@pytest.mark.parametrize(
    ("name", "kind"),
    [("ppo-cartpole", sb3.PPO), ("ddpg-noise", sb3.DDPG), ("qrdqn", sb3_contrib.QRDQN)],
)
def test_load_returns_the_right_class(name, kind):
    model = ckpt_migrate.load(LEGACY / f"{name}.zip", device="cpu")
    assert type(model) is kind
    assert_true(model, truth_of(name))


@pytest.mark.parametrize(
    "env", ["CartPole-v1", gymnasium.make("CartPole-v1"), make_vec_env("CartPole-v1", 2)]
)
def test_load_takes_the_environments_bounds(env):
    model = ckpt_migrate.load(LEGACY / "ppo-cartpole.zip", env=env)
    assert model.observation_space.high[1] == np.inf
    assert_trains(model)


def test_load_turns_images_and_still_rejects_another_shape():
    actions = gymnasium.spaces.Discrete(3)
    assert_trains(
        ckpt_migrate.load(
            LEGACY / "ppo-cnn.zip",
            Toy(gymnasium.spaces.Box(0, 255, (36, 36, 1), np.uint8), actions),
        )
    )
    with pytest.raises(ValueError, match="Observation spaces do not match"):
        ckpt_migrate.load(LEGACY / "ppo-cartpole.zip", "Acrobot-v1")


@pytest.mark.parametrize("env", ["CartPole-v1", VecNormalize(make_vec_env("CartPole-v1"))])
def test_load_applies_the_statistics(env):
    model = ckpt_migrate.load(
        LEGACY / "a2c-normalized.zip", env, vecnormalize=LEGACY / "a2c-normalized.vecnormalize.pkl"
    )
    assert model.get_vec_normalize_env().obs_rms.count == pytest.approx(42, abs=0.01)
    assert_true(model, truth_of("a2c-normalized"))


@pytest.mark.parametrize("allow", [[Opaque], Opaque, {"__main__.Opaque": Opaque}])
def test_load_uses_the_callers_class(allow):
    assert (
        type(ckpt_migrate.load(LEGACY / "ppo-opaque.zip", allow=allow).policy.features_extractor)
        is Opaque
    )


def test_load_runs_none_of_the_file(tmp_path):
    class Payload:
        def __reduce__(self):
            return open, (str(tmp_path / "ran"), "w")

    archive = Archive(LEGACY / "ppo-default.zip")
    archive.pickle("extra", Payload())
    old = archive.save(tmp_path / "old.zip")
    with pytest.raises(ckpt_migrate.RefusedError, match=r"drop=\['extra'\]"):
        ckpt_migrate.load(old)
    assert ckpt_migrate.load(old, drop=["extra"], set={"gamma": 0.5}).gamma == 0.5
    assert not (tmp_path / "ran").exists()


def test_migrate_and_lint_give_findings_as_data(tmp_path):
    old, new = LEGACY / "ppo-cnn.zip", tmp_path / "-new.zip"
    assert {finding.rule for finding in ckpt_migrate.lint(old) if finding.severity == "error"} == {
        "bytecode",
        "gym-space",
    }
    assert ("clip_range", "mended") in {
        (finding.key, finding.outcome) for finding in ckpt_migrate.migrate(old, new)
    }
    assert ckpt_migrate.lint(new, sb3="2.0") == []
    with pytest.raises(ckpt_migrate.Error, match="exists"):
        ckpt_migrate.migrate(old, new)
    with pytest.raises(ckpt_migrate.Error, match="empty"):
        ckpt_migrate.lint(new, LEGACY / "failed-save.zip")


def test_the_readmes_example_runs(monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "old.zip").write_bytes((LEGACY / "ppo-cartpole.zip").read_bytes())
    (example,) = re.findall(r"```python\n(.*?)```", (ROOT / "README.md").read_text(), re.DOTALL)
    exec(example, names := {})
    assert names["model"].num_timesteps >= ckpt_migrate.inspect("old.zip")["num_timesteps"] + 10_000
    assert names["env"].action_space.contains(names["action"])


def test_load_raises_if_an_allowed_class_is_not_there():
    with pytest.raises(ckpt_migrate.Error, match=r"__main__\.Opaque, which cannot be imported"):
        ckpt_migrate.load(LEGACY / "ppo-opaque.zip", allow=["__main__.Opaque"])


def test_a_nested_class_can_be_allowed(tmp_path):
    old = agents.saved(
        agents.trained("ppo", policy_kwargs={"features_extractor_class": Outer.Inner}), tmp_path
    )
    assert (
        type(ckpt_migrate.load(old, allow=[Outer.Inner]).policy.features_extractor) is Outer.Inner
    )
    assert ckpt_migrate.migrate(old, tmp_path / "new.zip", allow=[Outer.Inner])


def normalized(**settings):
    return VecNormalize(DummyVecEnv([lambda: agents.environment("sac")]), **settings)


def test_a_wrapper_takes_the_settings_of_the_statistics(tmp_path):
    model = agents.trained("sac", env=normalized(clip_obs=0.5, epsilon=0.1, gamma=0.5))
    model.env.save(tmp_path / "statistics.pkl")
    wrapper = ckpt_migrate.load(
        agents.saved(model, tmp_path),
        normalized(norm_obs=False),
        vecnormalize=tmp_path / "statistics.pkl",
    ).env
    observation = np.array([[9.0, 0.1, -9.0]])
    assert (
        wrapper.normalize_obs(observation).tolist() == model.env.normalize_obs(observation).tolist()
    )
    assert wrapper.gamma == 0.5


def test_load_warns_of_statistics_that_have_seen_other_steps(tmp_path):
    normalized().save(tmp_path / "fresh.pkl")
    with pytest.warns(UserWarning, match="have seen 0 steps and the model 16"):
        ckpt_migrate.load(
            agents.saved(agents.trained("sac"), tmp_path),
            agents.environment("sac"),
            vecnormalize=tmp_path / "fresh.pkl",
        )


def test_each_call_can_raise_the_limits():
    for call in (ckpt_migrate.load, ckpt_migrate.lint):
        with pytest.raises(ckpt_migrate.Error, match="`size` limit"):
            call(LEGACY / "ppo-default.zip", max_size="1K")
