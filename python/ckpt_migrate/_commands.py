"""The programs that the wheel installs. This imports little, so that they start quickly."""

import signal
import sys

from . import _native


def run(name: str) -> int:
    # Python's own handler would hold Ctrl-C back until the program has ended.
    if signal.getsignal(signal.SIGINT) is signal.default_int_handler:
        signal.signal(signal.SIGINT, signal.SIG_DFL)
    return _native.command(name, sys.argv[1:])


def evaluate() -> int:
    return run("eval")


def export() -> int:
    return run("export")


def inspect() -> int:
    return run("inspect")


def lint() -> int:
    return run("lint")


def migrate() -> int:
    return run("migrate")


def resume() -> int:
    return run("resume")
