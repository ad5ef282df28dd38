"""Fixtures that more than one file needs."""

import signal

import pytest


@pytest.fixture
def interruptible():
    """Makes SIGINT a `KeyboardInterrupt`, which it is not if Python started in the background."""
    previous = signal.signal(signal.SIGINT, signal.default_int_handler)
    yield
    signal.signal(signal.SIGINT, previous)
