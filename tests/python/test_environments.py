"""The record of an agent's environment, beside SB3's own wrappers. tests/simulators has the real RL
Zoo.
"""

import json
import os
import shutil
import sys
import zipfile

import ckpt_migrate
import gymnasium
import numpy as np
import pytest
import scripted
import torch
from exports import Graph, Header
from gymnasium.vector import AutoresetMode
from sb3_contrib import ARS
from sb3_contrib.common.wrappers import TimeFeatureWrapper
from stable_baselines3 import DDPG, DQN, PPO, SAC, HerReplayBuffer
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.monitor import Monitor
from stable_baselines3.common.save_util import load_from_pkl
from stable_baselines3.common.vec_env import DummyVecEnv, VecFrameStack, VecNormalize
from support import LEGACY, ROOT, Archive, Toy, run

PYTHON = ["--python", sys.executable]
WITH_TESTS = {**os.environ, "PYTHONPATH": str(ROOT / "tests/python")}
SMALL = {
    "n_steps": 32,
    "batch_size": 32,
    "n_epochs": 1,
    "seed": 0,
    "policy_kwargs": {"net_arch": [8]},
}
TIMED = "env_wrapper: sb3_contrib.common.wrappers.TimeFeatureWrapper\n"
STACKED_FIRST = """vec_env_wrapper:
- stable_baselines3.common.vec_env.VecFrameStack: {n_stack: 3}
normalize: true
"""
KINDS = {
    "timed": (TIMED, lambda env: env),
    "normalised, then stacked": (
        "frame_stack: 3\nnormalize: true\n",
        lambda env: VecFrameStack(VecNormalize(env), 3),
    ),
    "timed, stacked, then normalised": (
        TIMED + STACKED_FIRST,
        lambda env: VecNormalize(VecFrameStack(env, 3)),
    ),
    "timed, normalised, then stacked": (
        TIMED + "frame_stack: 2\nnormalize: true\n",
        lambda env: VecFrameStack(VecNormalize(env), 2),
    ),
}


def zoo_run(folder, model, config, env="Pendulum-v1"):
    (own := folder / "Pendulum-v1_1/Pendulum-v1").mkdir(parents=True)
    model.save(own.with_suffix(".zip"))
    if model.get_vec_normalize_env():
        model.get_vec_normalize_env().save(own / "vecnormalize.pkl")
        model.get_vec_normalize_env().training = False
    (own / "config.yml").write_text(config)
    (own / "args.yml").write_text(f"algo: ppo\nenv: {env}\nenv_kwargs: null\n")
    return own.with_suffix(".zip")


def episode(model, seed):
    """SB3's reward, and its actions."""
    env, actions = model.env, []
    env.seed(seed)
    observation = env.reset()
    while True:
        actions.append(model.predict(observation, deterministic=True)[0][0])
        observation, _, done, infos = env.step([actions[-1]])
        if done[0]:
            return infos[0]["episode"]["r"], actions


@pytest.fixture(params=KINDS)
def trained(request, tmp_path):
    config, wrap = KINDS[request.param]
    env = wrap(
        make_vec_env("Pendulum-v1", wrapper_class=TimeFeatureWrapper if TIMED in config else None)
    )
    model = PPO("MlpPolicy", env, **SMALL).learn(64)
    model.policy.action_net.weight.data *= 20
    return model, zoo_run(tmp_path, model, config)


def test_a_run_plays_as_in_sb3_wherever_its_agent_goes(trained, tmp_path):
    model, old = trained
    wanted = [episode(model, seed)[0] for seed in range(2)]
    ranked = json.loads(run("ckpt-eval", old.parent, "--episodes=2", "--json", *PYTHON).stdout)
    np.testing.assert_allclose(ranked["checkpoints"][0]["rewards"], wanted, 1e-3)

    ckpt_migrate.migrate(old, tmp_path / "new.zip")
    ckpt_migrate.save(model, tmp_path / "saved.zip")
    ckpt_migrate.resume(
        old,
        tmp_path / "resumed.zip",
        timesteps=32,
        set={"learning_rate": 1e-12, "statistics.training": False}
        if model.get_vec_normalize_env()
        else {"learning_rate": 1e-12},
    )
    shutil.rmtree(old.parent)
    for name in "new", "saved", "resumed":
        rewards = ckpt_migrate.evaluate((tmp_path / f"{name}.zip").read_bytes(), episodes=2).rewards
        np.testing.assert_allclose(rewards, wanted, 1e-3, err_msg=name)
    assert "Pendulum-v1 →" in run("ckpt-inspect", tmp_path / "new.zip").stdout


def test_policy_onnx_and_c_take_one_raw_frame_at_a_time(trained, tmp_path):
    model, old = trained
    policy, header = ckpt_migrate.Policy(old), Header(old, tmp_path, "--raw-frames")
    graph = Graph(old, tmp_path, "--raw-frames")
    env = gymnasium.make("Pendulum-v1")
    state, history = None, np.ones((1, *header.ports["history"]["shape"]), np.float32)
    for seed in range(2):
        frame, in_c = env.reset(seed=seed)[0], 0
        for step, wanted in enumerate(episode(model, seed)[1][:6]):
            action, state = policy.predict(frame, state, step == 0)
            in_onnx, history = graph.in_onnxruntime(
                {"obs": frame[None], "history": history, "episode_start": np.array([step == 0])}
            )
            arrays = header.predict(observation=frame, history=in_c)[1]
            np.testing.assert_allclose(
                [action, in_onnx[0], arrays["action"]], [wanted] * 3, atol=1e-4
            )
            frame, in_c = env.step(wanted)[0], arrays["history"]


def test_a_whole_stack_of_raw_frames_is_normalised_frame_by_frame(tmp_path):
    model = PPO(
        "MlpPolicy", VecFrameStack(VecNormalize(make_vec_env("Pendulum-v1")), 3), **SMALL
    ).learn(64)
    model.policy.action_net.weight.data *= 20
    old, raw = (
        zoo_run(tmp_path, model, "normalize: true"),
        VecFrameStack(make_vec_env("Pendulum-v1"), 3),
    )
    wanted = episode(model, 0)[1][:4]
    raw.seed(0)
    stacks = np.concatenate(
        [raw.reset(), *(raw.step([action])[0].copy() for action in wanted[:-1])]
    )
    graph = Graph(old, tmp_path)
    for got in (
        ckpt_migrate.Policy(old).predict(stacks)[0],
        graph.in_onnxruntime({"obs": stacks})[0],
    ):
        np.testing.assert_allclose(got, wanted, atol=1e-4)
    assert "3 stacked frames; if so, pass --frame-stack 3" in run("ckpt-eval", old, code=2).stderr
    assert ckpt_migrate.evaluate(old, episodes=1, frame_stack=3).rewards == pytest.approx(
        [episode(model, 0)[0]], 1e-3
    )


@pytest.mark.parametrize("shape", [(36, 36, 1), (2, 36, 36), (2, 3)])
def test_frames_are_stacked_as_vecframestack_does(shape, tmp_path):
    box = gymnasium.spaces.Box(0, 255, shape, np.uint8)
    space = gymnasium.spaces.Dict(
        seen=box, felt=gymnasium.spaces.Box(np.float32([-1, 0]), np.float32([1, 2]))
    )
    make = lambda: Toy(space, gymnasium.spaces.Discrete(3))  # noqa: E731
    model = DQN("MultiInputPolicy", VecFrameStack(DummyVecEnv([make]), 2), buffer_size=20, seed=0)
    model.save(old := tmp_path / "old.zip")
    model.learn(16)
    ckpt_migrate.resume(old, tmp_path / "new.zip", make, 16, frame_stack=2)
    ours = load_from_pkl(tmp_path / "new.replay_buffer.pkl")
    policy, state = ckpt_migrate.Policy(tmp_path / "new.zip"), None
    for key in space:
        np.testing.assert_array_equal(ours.observations[key], model.replay_buffer.observations[key])
        np.testing.assert_array_equal(
            ours.next_observations[key], model.replay_buffer.next_observations[key]
        )
    env = make()
    for row, frame in enumerate([env.reset()[0], env.step(0)[0], env.step(0)[0]]):
        whole = {key: part[row, 0] for key, part in ours.observations.items()}
        np.testing.assert_allclose(
            policy.q_values(frame, state=state), policy.q_values(whole), atol=1e-6
        )
        state = policy.predict(frame, state)[1]


@pytest.mark.parametrize(
    ("config", "env", "words"),
    [
        ("env_wrapper: planted.Wrapper", "Pendulum-v1", "planted.Wrapper"),
        ("vec_env_wrapper: [planted.Wrapper]", "Pendulum-v1", "planted.Wrapper"),
        ("env_wrapper: !!python/name:planted.Wrapper ''", "Pendulum-v1", "planted.Wrapper"),
        ("env_wrapper: !!python/object/apply:planted.call []", "Pendulum-v1", "planted.call"),
        ("normalize: __import__('planted')", "Pendulum-v1", "normalize"),
        ("env_kwargs: {xml_file: planted}", "Pendulum-v1", "xml_file"),
        ("n_timesteps: 1", "planted:Pendulum-v1", "planted:Pendulum-v1"),
    ],
)
def test_nothing_that_a_file_names_is_imported(config, env, words, tmp_path):
    old = zoo_run(tmp_path, PPO("MlpPolicy", "Pendulum-v1", **SMALL), config, env)
    (tmp_path / "planted.py").write_text("open('imported', 'w')")
    run("ckpt-migrate", old, tmp_path / "new.zip")
    for agent in old, "new.zip":
        assert (
            words
            in run(
                "ckpt-eval",
                agent,
                *PYTHON,
                code=1,
                cwd=tmp_path,
                env={**os.environ, "PYTHONPATH": "."},
            ).stderr
        )
    assert not (tmp_path / "imported").exists()


def test_a_download_cannot_shadow_a_module_and_its_unpacked_copy_is_not_ranked(tmp_path):
    shutil.copy(LEGACY / "ppo-default.zip", tmp_path / "ppo-CartPole-v1.zip")
    zipfile.ZipFile(LEGACY / "ppo-default.zip").extractall(tmp_path / "ppo-CartPole-v1")
    (tmp_path / "config.yml").write_bytes(b"\xef\xbb\xbf# mine\r\nn_timesteps: !!float 1e5\r\n")
    (tmp_path / "args.yml").write_text("env: CartPole-v1\nalgo: ppo\n")
    (tmp_path / "env_kwargs.yml").write_text("render_mode: rgb_array\nmax_episode_steps: 3\n")
    for name in "gymnasium", "json":
        (tmp_path / f"{name}.py").write_text("raise SystemExit(9)")
    ranked = json.loads(
        run("ckpt-eval", ".", "--json", "--stochastic", *PYTHON, cwd=tmp_path).stdout
    )
    assert [entry["mean_reward"] for entry in ranked["checkpoints"]] == [3]


@pytest.mark.parametrize(
    ("env", "words"),
    [
        ("Walker2d-v3", "Walker2d-v4 and Walker2d-v5"),
        ("PandaReach-v3", "pip install panda-gym"),
        ("Mine-v0", "MODULE:Mine-v0"),
    ],
)
def test_an_environment_that_cannot_be_made_says_what_to_do(env, words, tmp_path):
    old = zoo_run(tmp_path, PPO("MlpPolicy", "Pendulum-v1", **SMALL), "n_envs: 1", env)
    with pytest.raises(ckpt_migrate.Error, match=words):
        ckpt_migrate.evaluate(old)
    assert ckpt_migrate.evaluate(old, "Pendulum-v1", 1).rewards


def test_an_agent_of_the_old_her_wrapper_plays_its_own_environment(tmp_path):
    joined = gymnasium.wrappers.TransformObservation(
        gymnasium.make("Reach-v0"),
        lambda seen: np.concatenate([seen["observation"], seen["desired_goal"]]),
        gymnasium.spaces.Box(-9, 9, (4,)),
    )
    model = SAC("MlpPolicy", joined, buffer_size=9, seed=0)
    model.save(tmp_path / "plain.zip")
    archive = Archive(tmp_path / "plain.zip")
    archive.pickle("model_class", SAC)
    archive.data["online_sampling"] = True
    ckpt_migrate.migrate(archive.save(tmp_path / "old.zip"), tmp_path / "new.zip")
    assert ckpt_migrate.evaluate(tmp_path / "new.zip", "Reach-v0", 40) == ckpt_migrate.evaluate(
        tmp_path / "plain.zip", joined, 40
    )
    with pytest.raises(ckpt_migrate.SpaceError, match="FlattenObservation"):
        ckpt_migrate.evaluate(tmp_path / "plain.zip", "Reach-v0")


def assert_same_weights(path, model, atol):
    ours = type(model).load(path, env=model.env).policy.state_dict()
    torch.testing.assert_close(ours, model.policy.state_dict(), atol=atol, rtol=0)


@pytest.mark.parametrize("strategy", ["future", "final", "episode"])
def test_her_makes_sb3s_update(strategy, tmp_path):
    settings = {
        "learning_starts": 0,
        "batch_size": 10,
        "gradient_steps": 4,
        "buffer_size": 50,
        "policy_kwargs": {"net_arch": [8]},
    }
    hindsight = {
        "replay_buffer_class": HerReplayBuffer,
        "replay_buffer_kwargs": {"goal_selection_strategy": strategy, "n_sampled_goal": 2},
    }
    model = DDPG("MultiInputPolicy", scripted.OneStep(), **settings, **hindsight, seed=0)
    model.save(tmp_path / "old.zip")
    ckpt_migrate.resume(tmp_path / "old.zip", tmp_path / "new.zip", scripted.OneStep, 1)
    assert_same_weights(tmp_path / "new.zip", model.learn(1), 1e-5)


def test_hers_buffer_is_sb3s_and_goes_both_ways(tmp_path):
    make = lambda: Toy(scripted.Reach.observation_space, scripted.Reach.action_space)  # noqa: E731
    settings = {
        "learning_starts": 20,
        "buffer_size": 46,
        "batch_size": 8,
        "policy_kwargs": {"net_arch": [8]},
    }
    model = SAC(
        "MultiInputPolicy",
        DummyVecEnv([make] * 2),
        replay_buffer_class=HerReplayBuffer,
        **settings,
        seed=0,
    )
    model.save(tmp_path / "old.zip")
    ckpt_migrate.resume(tmp_path / "old.zip", tmp_path / "new.zip", make, 64)
    ours, theirs = load_from_pkl(tmp_path / "new.replay_buffer.pkl"), model.learn(64).replay_buffer
    assert vars(ours).keys() == vars(theirs).keys()
    for name in (
        "ep_length",
        "_current_ep_start",
        "dones",
        "timeouts",
        "infos",
        "her_ratio",
        "goal_selection_strategy",
    ):
        np.testing.assert_array_equal(getattr(ours, name), getattr(theirs, name), name)
    np.testing.assert_array_equal(
        ours.ep_start[ours.ep_length > 0], theirs.ep_start[theirs.ep_length > 0]
    )

    loaded = ckpt_migrate.load(tmp_path / "new.zip", DummyVecEnv([make] * 2)).learn(
        8, reset_num_timesteps=False
    )
    loaded.save(tmp_path / "back.zip")
    loaded.save_replay_buffer(tmp_path / "back.replay_buffer.pkl")
    assert (
        ckpt_migrate.resume(tmp_path / "back.zip", tmp_path / "again.zip", make, 8).num_timesteps
        == 80
    )


def test_ars_makes_sb3s_update(tmp_path, monkeypatch):
    model = ARS(
        "LinearPolicy",
        Monitor(scripted.Probe()),
        n_delta=4,
        n_top=2,
        n_eval_episodes=2,
        alive_bonus_offset=-1,
        zero_policy=False,
        seed=0,
    )
    model.save(tmp_path / "old.zip")
    resumed = ckpt_migrate.resume(
        tmp_path / "old.zip", tmp_path / "new.zip", probe := scripted.Probe(), 1
    )
    candidates = (
        torch.tensor(np.array(probe.actions))
        .reshape(2, 4, 2, 3, 2)[0, :, 0]
        .transpose(1, 2)
        .flatten(1)
    )
    monkeypatch.setattr(torch, "normal", lambda **_: (candidates - model.weights) / 0.05)
    assert_same_weights(tmp_path / "new.zip", model.learn(1), 1e-4)
    assert resumed.num_timesteps == model.num_timesteps
    torch.testing.assert_close(
        ckpt_migrate.load(tmp_path / "new.zip").weights, model.weights, atol=1e-4, rtol=0
    )


@pytest.mark.parametrize("mode", [*AutoresetMode, None])
def test_a_vector_env_gives_the_same_transitions_in_every_mode(mode, tmp_path):
    DQN("MlpPolicy", "CartPole-v1", buffer_size=200, learning_starts=999).save(tmp_path / "old.zip")
    modes = (
        {"vectorization_mode": "sync", "vector_kwargs": {"autoreset_mode": mode}} if mode else {}
    )
    envs = {
        "vector": gymnasium.make_vec("CartPole-v1", 2, max_episode_steps=15, **modes),
        "plain": lambda: gymnasium.make("CartPole-v1", max_episode_steps=15),
    }
    for name, env in envs.items():
        with pytest.warns(UserWarning, match="learning_starts"):
            ckpt_migrate.resume(
                tmp_path / "old.zip", tmp_path / f"{name}.zip", env, 200, n_envs=2, seed=0
            )
    ours, wanted = (load_from_pkl(tmp_path / f"{name}.replay_buffer.pkl") for name in envs)
    assert 0 < wanted.timeouts.sum() < wanted.dones.sum()
    for name in "observations", "next_observations", "dones", "timeouts":
        np.testing.assert_array_equal(getattr(ours, name), getattr(wanted, name), name)


def test_the_result_does_not_depend_on_the_workers(tmp_path):
    PPO("MlpPolicy", scripted.counted(), **SMALL).save(tmp_path / "old.zip")
    for workers in 1, 3:
        flags = [
            "--env-factory=scripted:counted",
            "--n-envs=4",
            "--timesteps=256",
            f"--workers={workers}",
        ]
        run(
            "ckpt-resume",
            tmp_path / "old.zip",
            tmp_path / f"{workers}.zip",
            *flags,
            *PYTHON,
            env=WITH_TESTS,
        )
    assert (tmp_path / "1.zip").read_bytes() == (tmp_path / "3.zip").read_bytes()


@pytest.mark.parametrize(
    ("fate", "words"), [("dies", "exit status: 3"), ("hangs", "taken to hang")]
)
def test_a_worker_that_fails_is_named_and_the_run_is_saved(fate, words, tmp_path):
    flags = [
        "--env-factory=scripted:last_breaks",
        "--n-envs=2",
        "--workers=2",
        "--timesteps=9999",
        "--step-timeout=2",
        "--set=n_steps=16",
    ]
    done = run(
        "ckpt-resume",
        LEGACY / "ppo-default.zip",
        tmp_path / "new.zip",
        *flags,
        *PYTHON,
        code=2,
        env={**WITH_TESTS, "FATE": fate},
    )
    assert "worker 2 of 2" in done.stderr and words in done.stderr
    steps = [
        ckpt_migrate.inspect(path)["num_timesteps"]
        for path in (tmp_path / "new.zip", LEGACY / "ppo-default.zip")
    ]
    assert steps[0] - steps[1] == 288
