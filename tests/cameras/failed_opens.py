"""Checks that repeated failures to open a source leak nothing."""

import os
import threading

import pytest

from emberwatch.cameras.factory import create_source
from emberwatch.cameras.source import CameraError
from emberwatch.config.camera import CameraSettings
from tests.cameras.rig import assert_no_resource_leak

# For the opens that start a process or a connection.
SLOW_OPEN_COUNT = int(os.environ.get("EMBERWATCH_FAILED_OPEN_COUNT", "70"))


def assert_failed_opens_leak_nothing(source, expected_message, open_count=1000):
    """Fail to open `source` `open_count` times. Each failure must join its Python threads before it raises."""
    open_source = create_source(CameraSettings(name="dock", source=source))

    def fail_to_open():
        with pytest.raises(CameraError, match=expected_message):
            next(open_source(None))

    fail_to_open()  # imports the driver, which may allocate resources once
    initial_threads = set(threading.enumerate())
    with assert_no_resource_leak():
        for _ in range(open_count):
            fail_to_open()
        assert set(threading.enumerate()) <= initial_threads
