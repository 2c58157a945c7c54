"""What every test needs."""

import signal

import pytest


@pytest.fixture(autouse=True)
def _signals_arrive():
    """A background job ignores SIGINT, `nohup` ignores SIGHUP, and children would inherit both."""
    signal.signal(signal.SIGINT, signal.default_int_handler)
    if hasattr(signal, "SIGHUP"):
        signal.signal(signal.SIGHUP, signal.SIG_DFL)
