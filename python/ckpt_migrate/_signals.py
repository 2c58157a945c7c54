"""Lets a run save before a signal ends Python."""

from __future__ import annotations

import contextlib
import signal
import threading
from collections.abc import Iterator

ENDING = ("SIGTERM", "SIGHUP", "SIGUSR1", "SIGBREAK")


class Signalled(BaseException):
    """As KeyboardInterrupt, no `except Exception` of an environment swallows it."""


@contextlib.contextmanager
def raising_signals() -> Iterator[None]:
    """A signal that would end the process at once first unwinds the block. A handler of the
    caller's stays.
    """
    numbers = [getattr(signal, name) for name in ENDING if hasattr(signal, name)]
    is_main = threading.current_thread() is threading.main_thread()
    numbers = [
        number for number in numbers if is_main and signal.getsignal(number) == signal.SIG_DFL
    ]
    caught: list[int] = []

    def unwind(number: int, _: object) -> None:
        caught.append(number)
        # A second one must not cut the save short.
        if len(caught) == 1:
            raise Signalled

    for number in numbers:
        signal.signal(number, unwind)
    try:
        yield
    finally:
        for number in numbers:
            signal.signal(number, signal.SIG_DFL)
        if caught:
            signal.raise_signal(caught[0])
