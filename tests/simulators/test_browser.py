"""The pages in headless Chromium, and the videos in a decoder."""

import json
import shutil
import sys

import imageio.v3 as imageio
import pytest
from playwright.sync_api import sync_playwright
from stable_baselines3 import PPO
from support import LEGACY, Archive, run

MARKUP = "<img src=x onerror=alert(1)>"


@pytest.fixture(scope="module")
def pages(tmp_path_factory):
    folder = tmp_path_factory.mktemp("pages")
    archive = Archive(LEGACY / "ppo-cartpole.zip")
    archive.pickle(MARKUP, print)
    archive.data["policy_kwargs"][MARKUP] = MARKUP
    planted = archive.save(folder / "planted.zip")
    run(
        "ckpt-resume",
        LEGACY / "ppo-cartpole.zip",
        folder / "run" / f"{MARKUP}.zip",
        "--env=CartPole-v1",
        "--timesteps=2000",
        "--save-every=500",
    )
    (folder / "run/monitor.csv").write_text(
        f'#{{"t_start": 0, "env_id": "{MARKUP}!"}}\nr,l,t\n9,9,1\n20,20,2\n'
    )
    (folder / "run/progress.csv").write_text(f"time/total_timesteps,{MARKUP}?\n1,2\n3,4\n")
    run("ckpt-inspect", folder / "run", "--html", folder / "run.html")
    run("ckpt-inspect", planted, "--html", folder / "checkpoint.html")
    run(
        "ckpt-inspect",
        LEGACY / "ppo-cartpole.zip",
        "--diff",
        folder / "run" / f"{MARKUP}.zip",
        "--html",
        folder / "diff.html",
    )
    run("ckpt-eval", folder / "run", "--html", folder / "ranking.html")
    return folder


@pytest.mark.parametrize(
    ("name", "texts"),
    [("run", [".zip", "!", "?"]), ("checkpoint", [""]), ("diff", [".zip"]), ("ranking", [".zip"])],
)
@pytest.mark.parametrize(("scheme", "width"), [("light", 1200), ("dark", 360)])
def test_a_page_draws_its_charts_and_shows_markup_as_text(pages, name, texts, scheme, width):
    with sync_playwright() as driver:
        browser = driver.chromium.launch(
            executable_path=shutil.which("chromium") or shutil.which("google-chrome")
        )
        page = browser.new_page(color_scheme=scheme, viewport={"width": width, "height": 800})
        requests, complaints = [], []
        page.on("request", lambda request: requests.append(request.url))
        for event in "console", "pageerror", "dialog":
            page.on(event, lambda what: complaints.append(what))
        page.goto(address := (pages / f"{name}.html").as_uri())
        assert all(MARKUP + text in page.inner_text("main") for text in texts)
        assert page.locator("img, script").count() == 0
        assert page.evaluate("document.documentElement.scrollWidth") <= width
        marks = page.locator("svg circle, svg polyline[stroke='#000001']")
        assert marks.count() and marks.first.bounding_box()["width"] > 0
        if name != "diff":
            (strip := page.locator(".hover").first).locator("rect").hover()
            assert strip.locator("text").is_visible()
        assert (requests, complaints) == ([address], [])


@pytest.mark.parametrize("suffix", ["mp4", "gif"])
@pytest.mark.parametrize("env", ["CartPole-v1", "LunarLander-v3"])
def test_a_video_has_a_frame_for_each_step(env, suffix, tmp_path):
    model = PPO("MlpPolicy", env, seed=0)
    model.save(tmp_path / "agent.zip")
    video = tmp_path / f"agent.{suffix}"
    flags = ["--env", env, "--python", sys.executable, "--episodes=1", "--video", video]
    ranked = json.loads(run("ckpt-eval", tmp_path / "agent.zip", *flags, "--json").stdout)
    model.env.seed(0)
    observation, infos = model.env.reset(), [{}]
    while "episode" not in infos[0]:
        observation, _, _, infos = model.env.step(model.predict(observation, deterministic=True)[0])
    assert ranked["checkpoints"][0]["mean_reward"] == pytest.approx(
        infos[0]["episode"]["r"], abs=1e-3
    )
    frames = list(imageio.imiter(video))
    assert len(frames) == infos[0]["episode"]["l"] and (frames[0] != frames[-1]).any()
    assert "--force" in run("ckpt-eval", tmp_path / "agent.zip", *flags, code=2).stderr
