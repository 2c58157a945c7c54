"""ckpt-resume beside real SB3."""

import json
import os
import signal
import subprocess
import sys
import time
from pathlib import Path
from unittest import mock

import ckpt_migrate
import environments
import numpy as np
import pytest
import torch
from sb3_contrib import RecurrentPPO
from stable_baselines3 import PPO
from stable_baselines3.common.distributions import Distribution
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.evaluation import evaluate_policy
from stable_baselines3.common.sb2_compat.rmsprop_tf_like import RMSpropTFLike
from stable_baselines3.common.vec_env import DummyVecEnv, VecNormalize, unwrap_vec_normalize
from support import EXAMPLES, LEGACY, ROOT, Archive, run
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

CARTPOLE = (LEGACY / "ppo-cartpole.zip", "--env", "CartPole-v1")
ROLLOUT = 24


def optimizer(kind, **settings):
    return {"policy_kwargs": {"optimizer_class": kind, "optimizer_kwargs": settings}}


SQUASHED = {"squash_output": True, "use_expln": True, "full_std": False, "log_std_init": -1}
LSTM = {"lstm_hidden_size": 8, "enable_critic_lstm": False, "lstm_kwargs": {"bias": False}}
CASES = {  # name: factory, policy, arguments
    "clipped-values": (
        "box",
        "MlpPolicy",
        {"clip_range_vf": 0.02, "policy_kwargs": {"activation_fn": torch.nn.GELU}},
    ),
    "amsgrad": (
        "box",
        "MlpPolicy",
        optimizer(torch.optim.Adam, amsgrad=True, weight_decay=0.1, betas=(0.8, 0.5)),
    ),
    "rmsprop": (
        "box",
        "MlpPolicy",
        optimizer(torch.optim.RMSprop, centered=True, momentum=0.5, eps=1e-2),
    ),
    "rmsprop-tf": ("box", "MlpPolicy", optimizer(RMSpropTFLike, weight_decay=0.01, eps=1e-2)),
    "squashed-gsde": ("squashed", "MlpPolicy", {"use_sde": True, "policy_kwargs": SQUASHED}),
    "stacked-images": (
        "stacked_images",
        "CnnPolicy",
        {"policy_kwargs": {"features_extractor_kwargs": {"features_dim": 8}}},
    ),
    "normalized-then-stacked": ("normalized_then_stacked", "MlpPolicy", {}),
    "image-and-vector": (
        "image_and_vector",
        "MultiInputPolicy",
        {"policy_kwargs": {"features_extractor_kwargs": {"cnn_output_dim": 8}}},
    ),
    "lstm-without-critic": ("box", "MlpLstmPolicy", {"policy_kwargs": LSTM}),
}


def resume(old, *flags, code=0, **options):
    return run("ckpt-resume", old, *flags, "--json", code=code, **options)


def inspect(path):
    return json.loads(run("ckpt-inspect", path, "--json").stdout)


def charts(folder):
    events = EventAccumulator(str(folder)).Reload()
    return {
        tag: [(event.step, event.value) for event in events.Scalars(tag)]
        for tag in events.Tags()["scalars"]
    }


def state(model):
    found = {name: tensor.double().numpy() for name, tensor in model.policy.state_dict().items()}
    if normalizer := model.get_vec_normalize_env():
        moments = (
            normalizer.obs_rms["z"] if isinstance(normalizer.obs_rms, dict) else normalizer.obs_rms
        )
        found["statistics"] = np.r_[moments.mean, moments.var, normalizer.ret_rms.var]
    return found


@pytest.mark.parametrize("name", CASES)
def test_sb3_makes_the_same_update_from_the_same_actions(name, tmp_path):
    factory, policy, arguments = CASES[name]
    make, old, new, statistics = (
        getattr(environments, factory),
        tmp_path / "old.zip",
        tmp_path / "new.zip",
        None,
    )
    kind, epochs = (RecurrentPPO, 1) if "Lstm" in policy else (PPO, 3)
    settings = {
        "n_steps": ROLLOUT // 2,
        "batch_size": ROLLOUT,
        "n_epochs": epochs,
        "gamma": 0.9,
        "ent_coef": 0.05,
        "seed": 0,
    }
    first = kind(
        policy, make(), lambda p: 1e-3 + 4e-3 * p, clip_range=0.05, **settings, **arguments
    ).learn(2 * ROLLOUT)
    first.save(old)
    if normalizer := unwrap_vec_normalize(first.env):
        normalizer.save(statistics := tmp_path / "old.pkl")
    flags = [
        "--python",
        sys.executable,
        "--env-factory",
        f"environments:{factory}",
        "--tensorboard",
        tmp_path,
        "--timesteps",
        ROLLOUT,
    ]
    resume(
        old,
        new,
        *flags,
        *(["--vecnormalize", statistics] if statistics else []),
        env={**os.environ, "ACTIONS": str(tmp_path)},
    )
    logs = [
        [json.loads(line) for line in path.read_text().splitlines()]
        for path in sorted(tmp_path.glob("*.actions"))
    ]
    before, ours = state(first), ckpt_migrate.load(new, make())

    def replayed(split):
        theirs, actions = (
            ckpt_migrate.load(old, make(), vecnormalize=statistics),
            map(torch.tensor, zip(*logs)),
        )
        with mock.patch.object(
            Distribution, "get_actions", lambda *_, **__: next(actions)
        ), mock.patch("numpy.random.randint", lambda _: split):
            theirs.learn(ROLLOUT, reset_num_timesteps=False)
        got, wanted = state(ours), state(theirs)
        return max(
            np.linalg.norm(got[key] - value) / (np.linalg.norm(value - before[key]) + 1e-5)
            for key, value in wanted.items()
        ), theirs

    # RecurrentPPO cuts its sequences at one random place.
    error, theirs = min(
        map(replayed, range(ROLLOUT if kind is RecurrentPPO else 1)), key=lambda result: result[0]
    )
    assert error < 0.005
    assert (ours.num_timesteps, ours._n_updates, ours.ep_success_buffer) == (
        theirs.num_timesteps,
        theirs._n_updates,
        theirs.ep_success_buffer,
    )
    logged = {
        tag: value for tag, value in theirs.logger.name_to_value.items() if tag != "train/n_updates"
    }
    assert {
        tag: points[0][1] for tag, points in charts(tmp_path).items() if tag.startswith("train/")
    } == pytest.approx(logged, rel=1e-2, abs=1e-5)
    ours.learn(ROLLOUT, reset_num_timesteps=False)


def test_sb3s_charts_continue(tmp_path):
    PPO("MlpPolicy", "CartPole-v1", n_steps=64, tensorboard_log=str(tmp_path), seed=0).learn(
        128
    ).save(tmp_path / "old")
    before = charts(tmp_path / "PPO_1")
    resume(
        tmp_path / "old",
        tmp_path / "new.zip",
        "--env=CartPole-v1",
        "--timesteps=128",
        "--tensorboard",
        tmp_path / "PPO_1",
    )
    after = charts(tmp_path / "PPO_1")
    assert after.keys() == before.keys()
    assert [step for step, _ in after["rollout/ep_rew_mean"]] == [64, 128, 192, 256]


@pytest.mark.parametrize("seed", range(3))
def test_cartpole_is_solved_from_one_rollout(seed, tmp_path):
    PPO("MlpPolicy", "CartPole-v1", seed=seed).learn(1).save(tmp_path / "old")
    done = resume(
        tmp_path / "old",
        tmp_path / "new.zip",
        "--env=CartPole-v1",
        "--timesteps=96000",
        "--eval-episodes=50",
    )
    assert json.loads(done.stdout)["mean_reward"] >= 475


def test_a_recurrent_agent_from_a_gpu_improves(tmp_path):
    old, flags = LEGACY / "recurrent-cuda.zip", ["--env=CartPole-v1", "--eval-episodes=20"]
    settings = [
        "--n-envs=8",
        "--set=n_steps=32",
        "--set=batch_size=128",
        "--set=n_epochs=8",
        "--set=learning_rate=3e-3",
        "--set=gae_lambda=0.8",
    ]
    before = json.loads(resume(old, *flags, "--timesteps=0").stdout)["mean_reward"]
    assert json.loads(
        resume(old, tmp_path / "new.zip", *flags, *settings, "--timesteps=30000").stdout
    )["mean_reward"] > max(2 * before, 100)
    RecurrentPPO.load(tmp_path / "new.zip", make_vec_env("CartPole-v1", 8)).learn(256)


def test_an_interrupted_run_is_finished_at_the_right_point_of_its_schedules(tmp_path):
    done = resume(
        *CARTPOLE,
        tmp_path / "new.zip",
        "--set=_total_timesteps=256",
        "--save-every=100",
        "--tensorboard",
        tmp_path / "charts",
    )
    assert "learning_rate: 0.0 before, 0.00075 now, 0.0 at the end" in done.stderr
    rates = charts(tmp_path / "charts")["train/learning_rate"]
    assert rates == [(step, pytest.approx(1e-3 * (1 - step / 256))) for step in range(96, 257, 32)]
    assert sorted(path.name for path in tmp_path.glob("*.zip")) == [
        "new.zip",
        "new_128_steps.zip",
        "new_224_steps.zip",
        "new_best.zip",
    ]
    rewards = dict(charts(tmp_path / "charts")["rollout/ep_rew_mean"])
    assert inspect(tmp_path / "new_best.zip")["num_timesteps"] == max(
        [128, 224, 256], key=rewards.get
    )
    assert (
        json.loads(
            resume(
                tmp_path / "new_128_steps.zip", tmp_path / "again.zip", "--env=CartPole-v1"
            ).stdout
        )["num_timesteps"]
        == 256
    )
    assert (
        "--timesteps"
        in resume(tmp_path / "new.zip", tmp_path / "more.zip", "--env=CartPole-v1", code=2).stderr
    )
    run("ckpt-lint", tmp_path, "--sb3=2.0", "--deny-warnings")


@pytest.mark.parametrize("flags", [[], ["--python", sys.executable]])
def test_the_same_seed_gives_the_same_archive(flags, tmp_path):
    for name, seed in [("a", 1), ("b", 1), ("c", 2)]:
        resume(*CARTPOLE, tmp_path / name, "--timesteps=200", "--seed", seed, *flags)
    assert (
        (tmp_path / "a").read_bytes()
        == (tmp_path / "b").read_bytes()
        != (tmp_path / "c").read_bytes()
    )


def test_old_shared_layers_stay_shared(tmp_path):
    resume(LEGACY / "ppo-shared.zip", tmp_path / "new.zip", "--env=CartPole-v1", "--timesteps=32")
    assert (
        b"mlp_extractor.shared_net.0.weight"
        in Archive(tmp_path / "new.zip").members["policy.safetensors"]
    )
    extractor, name = (
        PPO.load(tmp_path / "new.zip").policy.mlp_extractor,
        "mlp_extractor.shared_net.0.weight",
    )
    assert torch.equal(extractor.policy_net[0].weight, extractor.value_net[0].weight)
    assert not torch.equal(
        extractor.policy_net[0].weight, Archive(LEGACY / "ppo-shared.zip").state("policy.pth")[name]
    )


@pytest.mark.parametrize(
    ("name", "flags", "code", "words"),
    [
        ("ppo-opaque", [], 1, "__main__.Opaque"),
        ("ppo-opaque", ["--allow=__main__.Opaque"], 1, "__main__.Opaque"),
        ("ppo-sym", [], 1, "--drop sym"),
        ("ppo-default", ["--set=policy_kwargs.optimizer_class=torch.optim.Adagrad"], 1, "Adagrad"),
        ("ppo-default", ["--set=n_steps=0"], 2, "n_steps"),
        (
            "ppo-default",
            ["--env=Pendulum-v1"],
            2,
            "(4,), float32), and the environment has Box([-1.0,-1.0,-8.0]",
        ),
        ("ppo-default", ["--env=Absent-v0", "--python", sys.executable], 2, "Absent"),
        ("ppo-default", ["--python=absent-python"], 2, "absent-python"),
        ("ppo-default", ["--max-size=1K"], 2, "`size` limit"),
        ("ppo-default", ["--device=cuda:99"], 2, "cuda:99"),
    ],
)
def test_what_cannot_be_trained_is_named_before_training(name, flags, code, words, tmp_path):
    assert (
        words
        in resume(
            LEGACY / name,
            tmp_path / "new.zip",
            "--env=CartPole-v1",
            "--timesteps=32",
            *flags,
            code=code,
        ).stderr
    )
    assert not list(tmp_path.iterdir())


def test_no_file_is_replaced_by_mistake(tmp_path):
    old = tmp_path / "old.zip"
    old.write_bytes(CARTPOLE[0].read_bytes())
    assert (
        "input itself"
        in resume(
            tmp_path / "old", old, "--env=CartPole-v1", "--timesteps=32", "--force", code=2
        ).stderr
    )
    assert "--force" in resume(*CARTPOLE, old, "--timesteps=32", code=2).stderr
    assert old.read_bytes() == CARTPOLE[0].read_bytes()


def faulty(folder):
    return [
        CARTPOLE[0],
        folder / "new.zip",
        "--env-factory=environments:faulty",
        "--python",
        sys.executable,
        "--timesteps=1000",
    ]


@pytest.mark.parametrize(
    ("fault", "words"), [("raise", "the simulator is gone"), ("exit", "status: 3"), ("nan", "NaN")]
)
def test_a_dying_environment_leaves_the_last_finished_update(fault, words, tmp_path):
    assert (
        words
        in resume(
            *faulty(tmp_path), code=2, env={**os.environ, "FAULT": fault}
        ).stderr.splitlines()[-1]
    )
    assert (
        inspect(tmp_path / "new.zip")["num_timesteps"],
        inspect(tmp_path / "new.zip")["total_timesteps"],
    ) == (128, 1064)


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGHUP])
def test_a_signal_saves_even_if_the_environment_hangs(number, tmp_path):
    with subprocess.Popen(
        ["ckpt-resume", *faulty(tmp_path)],
        stderr=subprocess.PIPE,
        env={**os.environ, "FAULT": "hang"},
    ) as process:
        assert b"hanging\n" in process.stderr
        process.send_signal(number)
        assert process.wait(60) == 128 + number
    assert inspect(tmp_path / "new.zip")["num_timesteps"] == 128


def test_a_diverging_update_keeps_the_last_good_state(tmp_path):
    done = resume(
        *CARTPOLE,
        tmp_path / "new.zip",
        "--timesteps=192",
        "--set=learning_rate=1e-3 if p > 0.45 else 1e38",
        code=2,
    )
    assert "diverged" in done.stderr
    assert PPO.load(tmp_path / "new.zip").num_timesteps == 128


def test_the_example_trains_on_its_own_env_and_sb3_trains_on(tmp_path):
    assert run(EXAMPLES / "own_env", tmp_path / "new.zip").stdout == "-8\n"
    model = PPO.load(
        tmp_path / "new.zip",
        environments.Toy(environments.spaces.Discrete(9), environments.spaces.Discrete(2)),
    )
    assert model.predict(np.arange(8), deterministic=True)[0].tolist() == [1] * 8
    assert model.learn(256, reset_num_timesteps=False).num_timesteps == 5120 + 256


def test_the_native_environments_are_compared_with_todays_gymnasium():
    printed = run(sys.executable, ROOT / "fixtures/generate/classic_control.py").stdout
    for fresh, kept in zip(
        printed.splitlines(),
        (ROOT / "fixtures/classic-control.jsonl").read_text().splitlines(),
        strict=True,
    ):
        assert json.loads(fresh)["observation"] == pytest.approx(
            json.loads(kept)["observation"], abs=1e-6
        )


@pytest.mark.parametrize("name", environments.SPACES)
def test_each_space_is_seen_and_saved_as_in_sb3(name, tmp_path):
    env, flags = (
        DummyVecEnv([lambda: environments.Sloppy(name)]),
        ["--env-factory=environments:sloppy", "--python", sys.executable],
    )
    if name == "box-float64":
        env = VecNormalize(env, norm_reward=False)
        env.obs_rms.mean += 1e9
    model = PPO(
        "MultiInputPolicy" if name == "mixed" else "MlpPolicy",
        env,
        n_steps=12,
        batch_size=12,
        seed=0,
    ).learn(12)
    model.save(tmp_path / "old.zip")
    if name == "box-float64":
        env.training = False
        env.save(tmp_path / "old.pkl")
        flags += ["--vecnormalize", tmp_path / "old.pkl"]
    options = {"env": {**os.environ, "SPACE": name}}
    ours = json.loads(
        resume(tmp_path / "old.zip", *flags, "--timesteps=0", "--eval-episodes=1", **options).stdout
    )["mean_reward"]
    assert ours == pytest.approx(evaluate_policy(model, env, 1)[0], rel=1e-4)
    assert (
        "becomes"
        not in resume(
            tmp_path / "old.zip", tmp_path / "new.zip", *flags, "--timesteps=12", **options
        ).stderr
    )
    assert (
        PPO.load(tmp_path / "new.zip", env).observation_space.dtype == env.observation_space.dtype
    )
    if name != "mixed":
        assert PPO.load(tmp_path / "new.zip")._last_obs.dtype == model._last_obs.dtype


def is_running(pid):
    status = Path(f"/proc/{pid}/status")
    return status.exists() and "zombie" not in status.read_text()


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGHUP, signal.SIGKILL])
def test_a_signal_ends_a_python_that_is_still_making_the_environment(number, tmp_path):
    command = [
        "ckpt-resume",
        CARTPOLE[0],
        tmp_path / "new.zip",
        "--env-factory=environments:slow",
        "--python",
        sys.executable,
    ]
    with subprocess.Popen([*command, "--timesteps=32"], stderr=subprocess.PIPE) as process:
        python = next(int(line) for line in process.stderr if line.strip().isdigit())
        process.send_signal(number)
        assert process.wait(60) == (-number if number == signal.SIGKILL else 128 + number)
    deadline = time.monotonic() + 60
    while is_running(python) and time.monotonic() < deadline:
        time.sleep(0.1)
    assert not is_running(python)
    assert not list(tmp_path.iterdir())


def start_until_it_hangs(folder, *flags):
    command = ["ckpt-resume", *faulty(folder), *flags]
    process = subprocess.Popen(
        command,
        stderr=subprocess.PIPE,
        text=True,
        cwd=folder.parent,
        env={**os.environ, "FAULT": "hang"},
    )
    assert "hanging\n" in process.stderr
    return process


def test_a_run_never_replaces_the_result_of_another(tmp_path):
    with start_until_it_hangs(tmp_path) as process:
        resume(*CARTPOLE, tmp_path / "new.zip", "--timesteps=32")
        process.terminate()
        assert f"saved as {tmp_path / 'new.1.zip'}" in process.stderr.read()
    assert process.returncode == 2
    assert [inspect(tmp_path / name)["num_timesteps"] for name in ("new.zip", "new.1.zip")] == [
        96,
        128,
    ]


def test_a_last_save_that_fails_goes_to_the_working_folder(tmp_path):
    folder = tmp_path / "volume"
    with start_until_it_hangs(folder) as process:
        folder.rmdir()
        folder.write_text("no folder any more")
        process.terminate()
        assert "saved as new.1.zip" in process.stderr.read()
    assert inspect(tmp_path / "new.1.zip")["num_timesteps"] == 128


def test_a_run_that_goes_on_keeps_a_better_best(tmp_path):
    flags = ["--env=CartPole-v1", "--timesteps=64", "--save-every=32", "--force"]
    run(
        "ckpt-migrate",
        CARTPOLE[0],
        tmp_path / "new_best.zip",
        "--set=ep_info_buffer=[{'r': 500.0, 'l': 500}]",
    )
    best = (tmp_path / "new_best.zip").read_bytes()
    resume(CARTPOLE[0], tmp_path / "new.zip", *flags)
    assert (tmp_path / "new_best.zip").read_bytes() == best
    assert (
        "another agent's" in resume(LEGACY / "ppo-shared.zip", tmp_path / "new.zip", *flags).stderr
    )
    assert (
        (tmp_path / "new_best.zip.bak").read_bytes()
        == best
        != (tmp_path / "new_best.zip").read_bytes()
    )


def test_the_statistics_of_a_replaced_output_are_moved_away(tmp_path):
    run("ckpt-migrate", LEGACY / "ppo-dict-gsde.zip", tmp_path / "new.zip")
    resume(CARTPOLE[0], tmp_path / "new.zip", "--env=CartPole-v1", "--timesteps=32", "--force")
    assert sorted(path.name for path in tmp_path.iterdir()) == [
        "new.vecnormalize.pkl.bak",
        "new.zip",
    ]


def test_a_refusal_ends_with_a_command_and_a_failed_report_is_an_error(tmp_path):
    archive = Archive(CARTPOLE[0])
    archive.pickle("policy_helper", environments.Sloppy)
    flags = ["--env=CartPole-v1", "--timesteps=0", "--eval-episodes=1"]
    command = resume(archive.save(tmp_path / "old.zip"), *flags, code=1).stderr.splitlines()[-1]
    run("bash", "-c", command)
    assert "standard output" in run("bash", "-c", f"{command} > /dev/full", code=2).stderr


def test_eval_starts_each_python_once_and_outlives_a_failure(tmp_path):
    for index in range(5):
        (tmp_path / f"{index}.zip").write_bytes((LEGACY / "ppo-default.zip").read_bytes())
    (tmp_path / "noisy.py").write_text(
        "import gymnasium, os\n"
        "print('started')\n"
        "class Noisy(gymnasium.Wrapper):\n"
        "    def step(self, action):\n"
        "        if os.path.exists('fail'):\n"
        "            raise OSError(os.remove('fail'))\n"
        "        observation, _, *rest = super().step(action)\n"
        "        return observation, self.np_random.random(), *rest\n"
        "def make():\n"
        "    return Noisy(gymnasium.make('CartPole-v1'))\n"
    )
    command = ["ckpt-eval", ".", "--env-factory=noisy:make", "--python", sys.executable, "--json"]
    done = run(*command, "--jobs=2", cwd=tmp_path)
    assert done.stderr.count("started") == 2
    assert len({tuple(entry["rewards"]) for entry in json.loads(done.stdout)["checkpoints"]}) == 1
    (tmp_path / "fail").touch()
    report = json.loads(run(*command, "--jobs=1", cwd=tmp_path, code=2).stdout)
    assert (len(report["checkpoints"]), len(report["failed"])) == (4, 1)
