"""A progress bar that works in a terminal and in a notebook."""

from __future__ import annotations

import datetime
import sys
import time

WIDTH = 24
PERIOD_SECONDS = 0.2


class Progress:
    def __init__(self, first: int, last: float, is_shown: bool | None) -> None:
        if is_shown is None:
            is_shown = "ipykernel" in sys.modules or bool(sys.stderr and sys.stderr.isatty())
        self.is_shown = is_shown
        self.first = first
        self.last = last
        self.drawn = 0.0
        self.line = ""

    def show(self, step: int, steps_per_second: float, reward: float | None) -> None:
        if not self.is_shown or (
            time.monotonic() < self.drawn + PERIOD_SECONDS and step < self.last
        ):
            return
        share = min(1.0, (step - self.first) / max(1, self.last - self.first))
        line = f"[{'#' * round(WIDTH * share):-<{WIDTH}}] {share:4.0%} step {step}"
        if reward is not None:
            line += f", reward {reward:.4g}"
        if steps_per_second and step < self.last < float("inf"):
            seconds = min(round((self.last - step) / steps_per_second), 10**9)
            line += f", {datetime.timedelta(seconds=seconds)} left"
        print("\r" + line.ljust(len(self.line)), end="", file=sys.stderr, flush=True)
        self.drawn = time.monotonic()
        self.line = line

    def end_line(self) -> None:
        if self.line:
            print(file=sys.stderr)
        self.line = ""

    def note(self, text: str) -> None:
        if self.is_shown:
            self.end_line()
            print(text, file=sys.stderr)
