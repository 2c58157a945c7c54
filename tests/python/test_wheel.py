"""The wheel, installed by pip into a Python that has nothing, and used where there is no torch."""

import _thread
import importlib.util
import io
import json
import os
import pickle
import re
import shutil
import signal
import subprocess
import sys
import threading
import time
import traceback
from pathlib import Path

import ckpt_migrate
import gymnasium
import numpy as np
import pytest

ROOT = Path(__file__).resolve().parents[2]
LEGACY = ROOT / "fixtures/legacy"
CARTPOLE = LEGACY / "ppo-cartpole.zip"
IS_WINDOWS = os.name == "nt"
STEPS = ckpt_migrate.inspect(CARTPOLE)["num_timesteps"]


@pytest.fixture(scope="module")
def bare(tmp_path_factory):
    folder = tmp_path_factory.mktemp("bare")
    subprocess.check_call([sys.executable, "-m", "venv", "--without-pip", folder])
    (wheel,) = Path(os.environ.get("WHEELS", ROOT / "target/wheels")).glob("*-abi3-*.whl")
    pip = [sys.executable, "-m", "pip", "--python", folder]
    subprocess.check_call([*pip, "install", "--quiet", "--no-index", wheel])
    return folder / ("Scripts" if IS_WINDOWS else "bin")


def steps_in(path):
    return ckpt_migrate.inspect(path)["num_timesteps"]


class Counted(gymnasium.Wrapper):
    """CartPole, which calls `hook` at its step 300."""

    def __init__(self, hook=None):
        super().__init__(gymnasium.make("CartPole-v1"))
        self.hook = hook
        self.steps = 0
        self.is_closed = False

    def step(self, action):
        self.steps += 1
        if self.hook and self.steps == 300:
            self.hook()
        return super().step(action)

    def close(self):
        self.is_closed = True


def test_torch_is_not_here():
    assert importlib.util.find_spec("torch") is None


def test_the_programs_and_the_file_calls_need_no_package(bare, tmp_path):
    def run(name, *arguments):
        return subprocess.run(
            [bare / name, *arguments], cwd=tmp_path, capture_output=True, encoding="utf-8"
        )

    assert run("ckpt-lint", CARTPOLE).returncode == 1
    assert run("ckpt-migrate", CARTPOLE, "new.zip").returncode == 0
    assert "PPO" in run("ckpt-inspect", "new.zip").stdout
    assert run("ckpt-export", "new.zip", "new.h").returncode == 0
    assert "Best over" in run("ckpt-eval", ".", "--env=CartPole-v1").stdout
    training = ["new.zip", "more.zip", "--env=CartPole-v1", "--timesteps=64"]
    assert run("ckpt-resume", *training).returncode == 0
    refused = run("ckpt-migrate", LEGACY / "ppo-sym.zip", "sym.zip")
    assert refused.stderr.splitlines()[-1].split()[0] == "ckpt-migrate"
    script = (
        "import ckpt_migrate as cm; assert cm.lint('more.zip', sb3='2.0') == [];"
        "cm.export('more.zip', 'more.onnx'); cm.resume('more.zip', 'most.zip', 'CartPole-v1', 64);"
        "print(cm.evaluate('most.zip', 'CartPole-v1').mean_reward > 5)"
    )
    assert run("python", "-c", script).stdout == "True\n"


@pytest.mark.skipif(
    IS_WINDOWS and "WINEPREFIX" in os.environ,
    reason="Wine has no console here to send an event through",
)
def test_ctrl_c_saves_a_commands_run(bare, tmp_path):
    # Windows can send only Ctrl-Break to one process.
    event, code = (signal.CTRL_BREAK_EVENT, 149) if IS_WINDOWS else (signal.SIGINT, 130)
    options = {"creationflags": subprocess.CREATE_NEW_PROCESS_GROUP} if IS_WINDOWS else {}
    command = [bare / "ckpt-resume", CARTPOLE, tmp_path / "new.zip", "--env=CartPole-v1"]
    command.append("--timesteps=1000000000")
    with subprocess.Popen(command, stderr=subprocess.PIPE, **options) as process:
        next(line for line in process.stderr if line.startswith(b"resuming"))
        process.send_signal(event)
        assert b"Traceback" not in process.stderr.read()
    assert process.returncode == code
    assert steps_in(tmp_path / "new.zip") >= STEPS


@pytest.mark.parametrize("wrapped", [False, True])
def test_a_command_runs_the_environment_in_the_python_on_the_path(bare, tmp_path, wrapped):
    (tmp_path / "task.py").write_text(
        "import gymnasium, multiprocessing\n"
        "def make():\n"
        "    worker = multiprocessing.get_context('spawn').Process(target=print, args=('hello',))\n"
        "    worker.start(), worker.join()\n"
        "    assert worker.exitcode == 0\n"
        "    return gymnasium.make('CartPole-v1')\n"
    )
    command = [bare / "ckpt-eval", CARTPOLE, "--env-factory=task:make", "--episodes=1"]
    if wrapped:
        script = tmp_path / ("py.bat" if IS_WINDOWS else "py")
        script.write_text("@python %*\n" if IS_WINDOWS else '#!/bin/sh\nexec python "$@"\n')
        script.chmod(0o755)
        command += ["--python", script]
    path = os.path.dirname(sys.executable) + os.pathsep + os.environ["PATH"]
    subprocess.check_call(command, cwd=tmp_path, env={**os.environ, "PATH": path})


def test_workers_pass_large_answers_and_change_no_result(bare, tmp_path):
    # An answer for 750 CartPoles is too long for the pipe.
    command = [bare / "ckpt-resume", CARTPOLE, "--env=CartPole-v1", "--python", sys.executable]
    command += ["--n-envs=1500", "--set=n_steps=2", "--timesteps=6000", "--seed=1"]
    for workers in 1, 2:
        subprocess.check_call([*command, f"{workers}.zip", f"--workers={workers}"], cwd=tmp_path)
    assert (tmp_path / "1.zip").read_bytes() == (tmp_path / "2.zip").read_bytes()


def test_a_console_that_is_not_utf8_shows_any_name(tmp_path):
    old = tmp_path / "\u6a21\u578b.zip"
    old.write_bytes(CARTPOLE.read_bytes())
    script = (
        "import ckpt_migrate as cm, sys; "
        "cm.resume(*sys.argv[1:], 'CartPole-v1', 64, progress_bar=True)"
    )
    command = [sys.executable, "-c", script, old, old.with_suffix(".new.zip")]
    variables = {
        "PYTHONIOENCODING": "cp1252",
        "PYTHONPATH": str(Path(ckpt_migrate.__file__).parents[1]),
    }
    subprocess.check_call(command, env={**os.environ, **variables})
    assert steps_in(old.with_suffix(".new.zip")) > STEPS


def test_every_name_is_there():
    assert all(getattr(ckpt_migrate, name) for name in ckpt_migrate.__all__)
    assert sorted(ckpt_migrate._MODULES) == ckpt_migrate.__all__


def test_a_policy_gives_the_recorded_actions():
    truth = json.loads((LEGACY / "a2c-normalized.json").read_text())
    statistics = (LEGACY / "a2c-normalized.vecnormalize.pkl").read_bytes()
    policy = ckpt_migrate.Policy((LEGACY / "a2c-normalized.zip").read_bytes(), statistics)
    assert policy.predict(truth["observations"])[0].tolist() == truth["actions"]
    found = ckpt_migrate.Policy(LEGACY / "a2c-normalized.zip")
    assert found.predict(truth["observations"])[0].tolist() == truth["actions"]
    with pytest.raises(ckpt_migrate.RefusedError, match="vecnormalize=False"):
        ckpt_migrate.Policy((LEGACY / "a2c-normalized.zip").read_bytes())


@pytest.mark.parametrize(
    ("observation", "words"),
    [
        ([0.0] * 8, r"shape \(4,\), or \(n, 4\)"),
        ((np.zeros(4), {}), "reset"),
        ({"a": 1}, "not dict"),
        ([0.0, np.nan, 0.0, 0.0], "NaN"),
        (["a"] * 4, "must be numbers"),
    ],
)
def test_a_wrong_observation_is_explained(observation, words):
    with pytest.raises(ValueError, match=words):
        ckpt_migrate.Policy(CARTPOLE).predict(observation)


def test_sampling_follows_its_seed():
    def sampled(seed):
        policy = ckpt_migrate.Policy(CARTPOLE, seed=seed)
        return [int(policy.predict(np.zeros(4), deterministic=False)[0]) for _ in range(64)]

    assert sampled(1) == sampled(1) != sampled(2)
    assert {*sampled(1)} == {0, 1}


def test_resume_trains_on_the_callers_object(tmp_path, capsys):
    env, logs = Counted(), []
    result = ckpt_migrate.resume(
        CARTPOLE, tmp_path / "new.zip", env, 1e3, logs.append, progress_bar=True
    )
    assert result.num_timesteps == steps_in(tmp_path / "new.zip") == STEPS + env.steps
    assert logs[-1]["time/total_timesteps"] == result.num_timesteps >= STEPS + 1000
    assert logs[-1]["rollout/ep_rew_mean"] == result.mean_reward
    assert "100%" in capsys.readouterr().err
    assert not env.is_closed
    with pytest.raises(ckpt_migrate.Error, match="force=True"):
        ckpt_migrate.resume(CARTPOLE, tmp_path / "new.zip", env, 64)


def test_resume_closes_what_it_makes(tmp_path):
    made = []
    out = io.BytesIO()
    ckpt_migrate.resume(CARTPOLE, out, lambda: made.append(Counted()) or made[-1], 64, n_envs=3)
    assert [env.is_closed for env in made] == [True] * 3
    assert ckpt_migrate.inspect(out)["attributes"]["n_envs"] == 3


def test_a_callback_stops_the_run(tmp_path):
    def callback(logged):
        return logged["time/total_timesteps"] < STEPS + 200

    ckpt_migrate.resume(CARTPOLE, tmp_path / "new.zip", "CartPole-v1", 10**9, callback)
    assert STEPS + 200 <= steps_in(tmp_path / "new.zip") < STEPS + 500


def the_simulator_fails():
    raise OSError("it is gone")


def press_ctrl_c():
    signal.raise_signal(signal.SIGINT)


@pytest.mark.parametrize(
    ("hook", "error"), [(the_simulator_fails, OSError), (press_ctrl_c, KeyboardInterrupt)]
)
def test_what_ends_a_run_comes_through_after_the_save(tmp_path, hook, error):
    with pytest.raises(error) as raised:
        ckpt_migrate.resume(CARTPOLE, tmp_path / "new.zip", Counted(hook), 10**9)
    assert traceback.extract_tb(raised.tb)[-1].name == hook.__name__
    assert STEPS < steps_in(tmp_path / "new.zip") < STEPS + 300


@pytest.mark.parametrize("call", ["resume", "evaluate"])
def test_other_threads_run_meanwhile_and_can_interrupt(tmp_path, call):
    def interrupt():
        time.sleep(0.3)
        signal.raise_signal(signal.SIGINT)

    threading.Thread(target=interrupt).start()
    with pytest.raises(KeyboardInterrupt):
        if call == "resume":
            ckpt_migrate.resume(CARTPOLE, tmp_path / "new.zip", "CartPole-v1", 10**12)
        else:
            ckpt_migrate.evaluate(CARTPOLE, "CartPole-v1", 10**12)


def test_evaluate_plays_the_episodes_that_a_loop_does():
    policy, env = ckpt_migrate.Policy(CARTPOLE), gymnasium.make("CartPole-v1")
    rewards = []
    for episode in range(3):
        observation, reward, is_over = env.reset(seed=7 + episode)[0], 0, False
        while not is_over:
            observation, earned, *ends, _ = env.step(int(policy.predict(observation)[0]))
            reward, is_over = reward + earned, any(ends)
        rewards.append(reward)
    result = ckpt_migrate.evaluate(CARTPOLE, env, episodes=3, seed=7)
    assert result.rewards == rewards
    assert result.mean_reward == pytest.approx(np.mean(rewards))
    assert result.standard_error == pytest.approx(np.std(rewards, ddof=1) / 3**0.5)
    with pytest.raises(ckpt_migrate.SpaceError, match="observation spaces do not match"):
        ckpt_migrate.evaluate(CARTPOLE, "Acrobot-v1")


def halved(progress):
    return 1e-3 if progress > 0.5 else 5e-4 * np.cos(progress)


def test_a_function_becomes_a_formula():
    new = io.BytesIO()
    rate = 0.25
    ckpt_migrate.migrate(
        CARTPOLE, new, set={"learning_rate": halved, "clip_range": lambda p: rate * p}
    )
    schedules = ckpt_migrate.inspect(new, at=[1, 0.25])["schedules"]
    assert schedules["learning_rate"]["values"] == pytest.approx([halved(1), halved(0.25)])
    assert schedules["clip_range"]["formula"] == "0.25 * p"
    with pytest.raises(ckpt_migrate.RefusedError, match=r"learning_rate is not a schedule.*time"):
        ckpt_migrate.migrate(CARTPOLE, io.BytesIO(), set={"learning_rate": lambda p: time.time()})


def test_errors_name_a_file_object_and_no_temporary_file():
    with pytest.raises(ckpt_migrate.Error, match=r"<BytesIO>: .*cut off"):
        ckpt_migrate.Policy(io.BytesIO(CARTPOLE.read_bytes()[:999]))
    with pytest.raises(
        ckpt_migrate.RefusedError, match=r"(?s)^<bytes> was refused.*drop=\['sym'\]"
    ):
        ckpt_migrate.migrate((LEGACY / "ppo-sym.zip").read_bytes(), io.BytesIO())
    with CARTPOLE.open() as text, pytest.raises(TypeError, match="'rb'"):
        ckpt_migrate.inspect(text)


def test_the_twins_give_what_the_programs_print(bare, tmp_path):
    def printed(name, *arguments):
        return json.loads(subprocess.check_output([bare / name, "--json", *arguments]))

    assert ckpt_migrate.inspect(CARTPOLE) == printed("ckpt-inspect", CARTPOLE)
    report = printed("ckpt-export", CARTPOLE, tmp_path / "a.onnx")
    assert ckpt_migrate.export(CARTPOLE, tmp_path / "a.onnx", force=True) == report
    ckpt_migrate.export(CARTPOLE, graph := io.BytesIO())
    assert graph.getvalue() == (tmp_path / "a.onnx").read_bytes()


@pytest.mark.skipif(IS_WINDOWS, reason="Windows has no fork")
def test_a_forked_child_can_lint_too():
    found = ckpt_migrate.lint(ROOT / "fixtures/format-1")
    if not (child := os.fork()):
        signal.alarm(60)
        os._exit(ckpt_migrate.lint(ROOT / "fixtures/format-1") != found)
    assert os.waitpid(child, 0)[1] == 0


def test_the_manuals_example_runs(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "old.zip").write_bytes(CARTPOLE.read_bytes())
    example = re.findall(
        r"```python\n(.*?)```", (ROOT / "docs/python.md").read_text("utf-8"), re.DOTALL
    )[0]
    exec(example, {})
    assert steps_in("new.zip") > STEPS


def test_a_file_object_is_replaced_whole_or_not_at_all():
    out = io.BytesIO(b"x" * 10**6)
    with pytest.raises(ckpt_migrate.Error, match="not empty"):
        ckpt_migrate.migrate(CARTPOLE, out)
    ckpt_migrate.migrate(CARTPOLE, out, force=True)
    assert steps_in(out) == STEPS
    with pytest.raises(ckpt_migrate.Error, match="the input itself"):
        ckpt_migrate.resume(out, out, "CartPole-v1", 64, force=True)
    with CARTPOLE.open("rb") as locked, pytest.raises(ckpt_migrate.Error, match="not open for"):
        ckpt_migrate.resume(out, locked, "CartPole-v1", 64, force=True)


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ({"drop": ["nope"]}, r"dropping nope: the file has no such key"),
        ({"max_size": 10}, "max_size='64G'"),
        ({"format": "x"}, "^the format `x` is not .*sb3$"),
    ],
)
def test_errors_speak_of_arguments(arguments, words):
    with pytest.raises(ckpt_migrate.Error, match=words):
        ckpt_migrate.migrate(CARTPOLE, io.BytesIO(), **arguments)


def test_a_path_that_looks_like_a_flag_stays_as_it_is(tmp_path):
    new = tmp_path / "ppo --force sweep.zip"
    new.write_bytes(b"precious")
    with pytest.raises(ckpt_migrate.Error) as raised:
        ckpt_migrate.migrate(CARTPOLE, new)
    assert str(raised.value) == f"{new}: the file exists; pass force=True to replace it"


def test_a_remedy_is_the_arguments_that_settle_a_refusal(tmp_path):
    with pytest.raises(ckpt_migrate.RefusedError) as raised:
        ckpt_migrate.migrate(LEGACY / "ppo-sym.zip", tmp_path / "new.zip")
    (refused,) = [each for each in raised.value.findings if each.outcome == "refused"]
    assert refused.remedy == {"drop": ["sym"]}
    ckpt_migrate.migrate(LEGACY / "ppo-sym.zip", tmp_path / "new.zip", **refused.remedy)


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("a2c-normalized", {}),
        ("a2c-normalized", {"vecnormalize": False}),
        ("recurrent-cuda", {}),
        ("dqn-closures", {}),
    ],
)
def test_a_pickled_policy_acts_and_samples_alike_without_its_file(name, options, tmp_path):
    for file in LEGACY.glob(f"{name}.*"):
        shutil.copy(file, tmp_path)
    policy = ckpt_migrate.Policy(tmp_path / f"{name}.zip", seed=1, **options)
    for file in tmp_path.iterdir():
        file.write_bytes(b"overwritten")
    copy = pickle.loads(pickle.dumps(policy))
    observations = np.random.RandomState(0).normal(size=(200, 4))
    for deterministic in True, False:
        actions = [
            each.predict(observations, deterministic=deterministic)[0] for each in (policy, copy)
        ]
        np.testing.assert_array_equal(*actions)


@pytest.mark.parametrize("job", ["migrate", "lint"])
def test_ctrl_c_interrupts_a_job_on_a_folder(job, tmp_path):
    (tmp_path / "old").mkdir()
    for number in range(3000):
        shutil.copy(CARTPOLE, tmp_path / f"old/{number}.zip")
    paths = [tmp_path / "old", tmp_path / "new"] if job == "migrate" else [tmp_path / "old"]
    call = getattr(ckpt_migrate, job)
    threading.Timer(0.05, _thread.interrupt_main).start()
    with pytest.raises(KeyboardInterrupt):
        call(*paths)
    written = list(tmp_path.glob("new/*"))
    assert len(written) < 3000
    assert all(path.suffix == ".zip" for path in written)


def test_a_refusal_for_missing_statistics_asks_for_their_file(tmp_path):
    with pytest.raises(ckpt_migrate.RefusedError, match=r"; pass vecnormalize='FILE'$"):
        ckpt_migrate.Policy(shutil.copy(LEGACY / "a2c-normalized.zip", tmp_path))
