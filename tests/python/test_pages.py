"""SB3's logs, and the pages. tests/simulators opens those in a browser."""

import json
import pickle

import ckpt_migrate
import numpy as np
import pytest
from defaults import defaults
from stable_baselines3 import A2C
from stable_baselines3.common.callbacks import CheckpointCallback, EvalCallback
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.logger import configure
from support import LEGACY, ROOT, run


def logs_of(folder):
    return ckpt_migrate.inspect(folder)["logs"][0]


@pytest.fixture
def folder(tmp_path):
    model = A2C("MlpPolicy", make_vec_env("CartPole-v1", 3, monitor_dir=str(tmp_path)), seed=0)
    model.set_logger(configure(str(tmp_path), ["csv"]))
    judge = EvalCallback(
        make_vec_env("CartPole-v1"), eval_freq=50, n_eval_episodes=2, log_path=str(tmp_path)
    )
    ckpt_migrate.learn(model, 600, [judge, CheckpointCallback(50, str(tmp_path))], log_interval=5)
    return tmp_path


def test_the_curves_are_what_sb3_wrote_also_from_a_spreadsheet(folder):
    logs, episodes = logs_of(folder), []
    for path in folder.glob("*monitor.csv"):
        head, _, *lines = path.read_text().splitlines()
        episodes += [
            (json.loads(head[1:])["t_start"] + float(t), float(reward), int(length))
            for reward, length, t in (line.split(",") for line in lines)
        ]
        quoted = ";".join('"' + cell.replace('"', '""') + '"' for cell in head.split(","))
        path.write_bytes(
            "\r\n".join(
                [
                    "\ufeff" + quoted,
                    "r;l;t",
                    *(line.replace(",", ";").replace(".", ",") for line in lines),
                ]
            ).encode()
        )
    _, rewards, lengths = zip(*sorted(episodes))
    assert logs["episodes"] == {"steps": np.cumsum(lengths).tolist(), "values": list(rewards)}
    evaluations = np.load(folder / "evaluations.npz")
    assert logs["evaluations"] == {
        "steps": evaluations["timesteps"].tolist(),
        "values": evaluations["results"].mean(1).tolist(),
    }
    assert logs["progress"]["eval/mean_reward"] == logs["evaluations"] and not logs["notes"]
    assert logs_of(folder) == logs
    assert f"{len(rewards)} episodes in 3 monitor files" in run("ckpt-inspect", folder).stdout


def test_a_file_that_is_cut_off_or_pickled_is_named(folder):
    whole = logs_of(folder)
    with (folder / "0.monitor.csv").open("a") as log:
        log.write("12.0,1")
    np.savez(folder / "evaluations.npz", timesteps=[1], results=np.array([[print]], object))
    logs = logs_of(folder)
    assert logs["episodes"] == whole["episodes"]
    assert "cut off" in logs["notes"][0] and "pickled" in logs["notes"][1]


def test_a_monitor_file_that_was_appended_to_keeps_its_order(tmp_path):
    (tmp_path / "monitor.csv").write_text('#{"t_start": 5}\nr,l,t\n1,1,2\n2,1,4\n3,1,1\n4,1,3\n')
    logs = logs_of(tmp_path)
    assert logs["episodes"]["values"] == [1, 2, 3, 4] and "begin again" in logs["notes"][0]


def test_a_page_replaces_only_a_page_and_a_notebook_shows_the_same(folder):
    for _ in range(2):
        run("ckpt-inspect", folder, "--html", folder / "run.html")
    page = (folder / "run.html").read_text()
    assert "<polyline" in page and str(folder) not in page
    assert (
        "no page of ours"
        in run("ckpt-inspect", folder, "--html", folder / "progress.csv", code=2).stderr
    )
    report = ckpt_migrate.inspect(folder)
    assert report._repr_html_().count("polyline") == page.count("polyline")
    assert pickle.loads(pickle.dumps(report)) == report
    assert (
        "circle" in ckpt_migrate.evaluate(LEGACY / "ppo-cartpole.zip", "CartPole-v1")._repr_html_()
    )


def test_the_table_of_defaults_is_sb3s():
    assert json.loads((ROOT / "src/cli/page/defaults.json").read_text()) == defaults()
