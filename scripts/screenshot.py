"""Makes docs/report.png, the README's picture of a page, from a fixture.

usage: .venvs/simulators/bin/python scripts/screenshot.py
"""

from __future__ import annotations

import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from playwright.sync_api import sync_playwright

ROOT = Path(__file__).resolve().parent.parent
PROGRAMS = ROOT / "target/release"
FACTORY = """
from stable_baselines3.common.env_util import make_vec_env
def make(n_envs):
    return make_vec_env("CartPole-v1", n_envs, monitor_dir="cartpole")
"""


def main() -> None:
    with tempfile.TemporaryDirectory() as folder, sync_playwright() as driver:
        Path(folder, "monitored.py").write_text(FACTORY)
        flags = [
            "--env-factory=monitored:make",
            f"--python={sys.executable}",
            "--n-envs=4",
            "--set=n_steps=256",
            "--timesteps=60000",
            "--save-every=5000",
            "--seed=0",
        ]
        subprocess.run(
            [
                PROGRAMS / "ckpt-resume",
                ROOT / "fixtures/legacy/ppo-cartpole.zip",
                "cartpole/agent.zip",
                *flags,
            ],
            check=True,
            cwd=folder,
        )
        subprocess.run(
            [PROGRAMS / "ckpt-inspect", "cartpole", "--html=run.html"], check=True, cwd=folder
        )
        page = driver.chromium.launch(executable_path=shutil.which("chromium")).new_page(
            viewport={"width": 1080, "height": 900}
        )
        page.goto(Path(folder, "run.html").as_uri())
        page.screenshot(path=ROOT / "docs/report.png")


if __name__ == "__main__":
    main()
