"""With no flag, every call takes an agent's own statistics and replay buffer, or refuses."""

import json
import shutil

import ckpt_migrate
import gymnasium
import numpy as np
import pytest
from stable_baselines3 import A2C, DQN, PPO, SAC
from stable_baselines3.common.callbacks import CheckpointCallback
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.evaluation import evaluate_policy
from stable_baselines3.common.vec_env import VecNormalize
from support import run

TASK = "Pendulum-v1"
OBSERVATIONS = np.random.default_rng(0).uniform(-1, 1, (8, 3)).astype(np.float32)


@pytest.fixture(autouse=True)
def _in_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def normalized(seed=0, n_envs=1, **settings):
    return VecNormalize(make_vec_env(TASK, n_envs, seed=seed), **settings)


def sac(env, steps=130, callback=None, seed=0):
    arguments = {"buffer_size": 1000, "batch_size": 8, "policy_kwargs": {"net_arch": [8]}}
    return SAC("MlpPolicy", env, train_freq=10, seed=seed, **arguments).learn(steps, callback)


def assert_acts_as(path, model):
    env = model.get_vec_normalize_env()
    seen = env.normalize_obs(OBSERVATIONS) if env else OBSERVATIONS
    wanted = model.predict(seen, deterministic=True)[0]
    np.testing.assert_allclose(
        ckpt_migrate.Policy(path).predict(OBSERVATIONS)[0], wanted, atol=1e-5
    )


def assert_refused_everywhere(path, words):
    for call in (
        lambda: ckpt_migrate.Policy(path),
        lambda: ckpt_migrate.load(path),
        lambda: ckpt_migrate.load(path, gymnasium.make(TASK)),
        lambda: ckpt_migrate.evaluate(path, TASK),
        lambda: ckpt_migrate.export(path, "refused.onnx"),
        lambda: ckpt_migrate.resume(path, "refused.zip", TASK, 10),
    ):
        with pytest.raises(ckpt_migrate.RefusedError, match=words):
            call()
    run("ckpt-eval", path, "--env", TASK, code=1)
    run("ckpt-eval", path, "--env", TASK, "--no-vecnormalize")
    ckpt_migrate.Policy(path, vecnormalize=False)


@pytest.mark.parametrize("algorithm", ["sac", "a2c"])
def test_statistics_under_any_name_are_proved_and_travel_with_the_output(algorithm, tmp_path):
    env = normalized(n_envs=2)
    model = sac(env) if algorithm == "sac" else A2C("MlpPolicy", env, seed=0).learn(40)
    model.save("run/agent")
    env.save("run/env_stats")
    sac(normalized(n_envs=2), seed=1).get_env().save("run/another.pkl")
    assert_acts_as("run/agent.zip", model)

    assert "run/env_stats" in run("ckpt-migrate", "run/agent.zip", "new.zip").stdout
    (tmp_path / "alone").mkdir()
    assert_acts_as(shutil.move("new.zip", "alone"), model)
    assert ckpt_migrate.load("run/agent.zip", gymnasium.make(TASK)).get_vec_normalize_env()


def test_statistics_that_a_callback_saved_are_proved():
    sac(normalized(n_envs=2), callback=CheckpointCallback(55, ".", save_vecnormalize=True))
    shutil.move("rl_model_110_steps.zip", "renamed.zip")
    shutil.move("rl_model_vecnormalize_110_steps.pkl", "moments.pkl")
    assert ckpt_migrate.inspect("renamed.zip")["statistics_file"] == "moments.pkl"


@pytest.mark.parametrize("name", ["vec_normalize.pkl", "agent.vecnormalize.pkl"])
def test_another_agents_statistics_are_never_taken(name):
    model = sac(gymnasium.make(TASK))
    model.save("agent")
    A2C("MlpPolicy", normalized(), seed=0).learn(200).get_env().save(name)
    assert_acts_as("agent.zip", model)
    assert not ckpt_migrate.export("agent.zip", "agent.onnx")["normalizes"]


def test_of_two_on_policy_agents_only_one_gets_the_runs_statistics():
    for seed in 0, 1:
        model = PPO("MlpPolicy", normalized(seed), n_steps=64, n_epochs=1, seed=seed).learn(64)
        model.save(f"seed{seed}")
    model.get_env().save("vec_normalize.pkl")
    assert_acts_as("seed1.zip", model)
    assert_refused_everywhere("seed0.zip", "another agent's")


def test_later_statistics_of_an_off_policy_run_are_named_and_not_taken():
    model = sac(normalized(), 600)
    model.save("best_model")
    model.learn(200, reset_num_timesteps=False).get_env().save("vec_normalize.pkl")
    assert_refused_everywhere("best_model.zip", "vec_normalize.pkl")


@pytest.mark.parametrize("flags", [["--slim"], ["--format=sb3"], ["--no-vecnormalize"]])
def test_an_output_without_its_statistics_records_the_need(flags, tmp_path):
    model = sac(normalized())
    ckpt_migrate.save(model, "full.zip")
    run("ckpt-migrate", "full.zip", "out/new.zip", *flags)
    if "--no-vecnormalize" not in flags:
        assert_acts_as("out/new.zip", model)
        (tmp_path / "out/new.vecnormalize.pkl").unlink()
    assert_refused_everywhere("out/new.zip", "records that it needs them")
    run("ckpt-migrate", "out/new.zip", "again/new.zip", "--format=portable")
    run("ckpt-eval", "again/new.zip", "--env", TASK, code=1)


def test_an_agent_that_normalised_only_rewards_acts_without_statistics(tmp_path):
    model = PPO("MlpPolicy", normalized(norm_obs=False), n_steps=64, n_epochs=1).learn(64)
    model.save("bare")
    said = run("ckpt-export", "bare.zip", "bare.onnx", code=1).stderr
    assert "--no-vecnormalize with raw observations is exact" in said
    assert "badly" not in said

    ckpt_migrate.save(model, "out/agent.zip", format="sb3")
    (tmp_path / "out/agent.vecnormalize.pkl").unlink()
    assert_acts_as("out/agent.zip", model)
    run("ckpt-resume", "out/agent.zip", "new.zip", "--env", TASK, "--timesteps=64", code=1)


@pytest.mark.parametrize("steps", [130, 200])
@pytest.mark.parametrize("is_normalized", [False, True])
def test_a_buffer_is_taken_only_if_it_holds_the_last_step(steps, is_normalized):
    model = sac(normalized() if is_normalized else gymnasium.make(TASK), steps)
    ckpt_migrate.save(model, "earth.zip")
    moon = sac(gymnasium.make(TASK, g=1.6), 300, seed=1)
    moon.save_replay_buffer("replay_buffer.pkl")
    moon.save_replay_buffer("earth.replay_buffer.pkl")
    resume = ["ckpt-resume", "earth.zip", "out/new.zip", "--env", TASK, "--timesteps=10", "--force"]
    said = run(*resume).stderr
    assert "--replay-buffer replay_buffer.pkl" in said
    assert f"refilling the replay buffer with {steps} steps" in said
    assert "refill" not in run(*resume, "--no-replay-buffer").stderr

    model.save_replay_buffer("memories.pkl")
    assert f"read {steps} transitions from memories.pkl" in run(*resume).stderr
    assert ckpt_migrate.load("earth.zip", gymnasium.make(TASK)).replay_buffer.pos == steps


@pytest.mark.parametrize("buffer_first", [True, False])
def test_saving_in_a_loop_leaves_the_buffer_in_place(buffer_first, tmp_path):
    model = sac(gymnasium.make(TASK), 10)
    saves = [
        lambda: model.save_replay_buffer("m.replay_buffer.pkl"),
        lambda: ckpt_migrate.save(model, "m.zip"),
    ]
    for _ in range(3):
        model.learn(10, reset_num_timesteps=False)
        for save in saves if buffer_first else reversed(saves):
            save()
    assert sorted(path.name for path in tmp_path.iterdir()) == ["m.replay_buffer.pkl", "m.zip"]


def test_typed_settings_count_for_a_saved_buffer():
    model = SAC("MlpPolicy", TASK, n_steps=3, buffer_size=500, policy_kwargs={"net_arch": [8]})
    model.learn(110).save("old")
    model.save_replay_buffer("old.replay_buffer.pkl")
    weights = set()
    for name, n_steps, gamma in [("same", 3, 0.99), ("long", 10, 0.5), ("single", 1, 0.99)]:
        settings = {"gamma": gamma, "n_steps": n_steps}
        ckpt_migrate.resume("old.zip", f"{name}.zip", TASK, 20, seed=0, set=settings)
        resumed = SAC.load(name)
        resumed.load_replay_buffer(f"{name}.replay_buffer.pkl")
        assert getattr(resumed.replay_buffer, "n_steps", 1) == n_steps
        assert getattr(resumed.replay_buffer, "gamma", gamma) == gamma
        weights.add(resumed.critic.qf0[0].weight.sum().item())
    assert len(weights) == 3


def test_after_a_divergence_the_buffer_ends_where_the_weights_do():
    model = sac(gymnasium.make(TASK), 1100)
    model.save("old")
    model.save_replay_buffer("old.replay_buffer.pkl")
    flags = [
        "--timesteps=900",
        "--set=learning_rate=1e-4 if p > 0.25 else 99",
        "--set=ent_coef=auto",
    ]
    flags += ["--set=gradient_steps=200", "--json"]
    done = run("ckpt-resume", "old.zip", "new.zip", "--env", TASK, *flags, code=2)
    steps = json.loads(done.stdout)["num_timesteps"]
    assert 1100 < steps < 2000

    saved = SAC.load("new.zip")
    saved.load_replay_buffer("new.replay_buffer.pkl")
    position = saved.replay_buffer.pos
    assert position == steps % 1000
    kept = model.replay_buffer.observations[position:]
    np.testing.assert_array_equal(saved.replay_buffer.observations[position:], kept)


@pytest.mark.parametrize("name", ["vec_normalize.pkl", "env_stats.pkl"])
@pytest.mark.parametrize("seed", range(4))
def test_statistics_that_went_on_learning_are_never_ignored(name, seed):
    model = sac(normalized(seed), seed=seed)
    evaluate_policy(model, model.get_env(), 3)
    model.save("agent")
    model.get_env().save(name)
    with pytest.raises(ckpt_migrate.RefusedError, match=name):
        ckpt_migrate.Policy("agent.zip")


def test_a_best_model_knows_of_the_statistics_in_the_folder_above():
    model = sac(normalized())
    model.save("run/best/best_model")
    model.learn(300, reset_num_timesteps=False).get_env().save("run/vec_normalize.pkl")
    assert_refused_everywhere("run/best/best_model.zip", "run/vec_normalize.pkl")


@pytest.mark.parametrize("seed", range(6))
def test_a_neighbours_statistics_show_no_need(seed):
    env = VecNormalize(make_vec_env("CartPole-v1", seed=seed))
    A2C("MlpPolicy", env, seed=seed).learn(40).save("a2c")
    env.save("vec_normalize.pkl")
    DQN("MlpPolicy", "CartPole-v1", buffer_size=100, seed=seed).learn(40).save("dqn")
    played = json.loads(run("ckpt-eval", ".", "--env=CartPole-v1", "--json").stdout)
    found = {each["algorithm"]: each["normalizes"] for each in played["checkpoints"]}
    assert found == {"A2C": True, "DQN": False}


def test_an_on_policy_agent_leaves_a_neighbour_its_statistics():
    A2C("MlpPolicy", normalized(1), seed=1).learn(40).save("a")
    A2C.load("a", normalized(1)).save("a")
    other = A2C("MlpPolicy", normalized(), seed=0).learn(40)
    other.save("b")
    other.get_env().save("vec_normalize.pkl")
    assert_refused_everywhere("a.zip", "goes with .*b.zip")


def test_proved_statistics_beat_stale_ones_of_the_agents_name():
    A2C("MlpPolicy", normalized(1)).learn(20).get_env().save("model_vecnormalize.pkl")
    model = A2C("MlpPolicy", normalized(), seed=0).learn(80)
    model.save("model")
    model.get_env().save("stats.pkl")
    assert_acts_as("model.zip", model)


def test_an_older_buffer_is_taken_only_from_the_agents_own_run():
    model = sac(make_vec_env(TASK, seed=0), 250)
    model.save_replay_buffer("model_replay_buffer")
    flags = ["model.zip", "new.zip", "--env", TASK, "--timesteps=10", "--force"]
    model.learn(400, reset_num_timesteps=False).save("model")
    assert "read 250 transitions" in run("ckpt-resume", *flags).stderr
    sac(make_vec_env(TASK, seed=1), 650, seed=1).save("model")
    assert "not one of the agent's" in run("ckpt-resume", *flags).stderr
