"""Jetson CSI cameras, through the real GStreamer with stubs of NVIDIA's elements."""

import math
import subprocess

import pytest

from tests.cameras.failed_opens import SLOW_OPEN_COUNT, assert_failed_opens_leak_nothing
from tests.cameras.rig import (
    count_resources,
    run_camera,
    wait_for_error,
    wait_for_frame,
    wait_until,
    wait_until_resources_released,
)
from tests.cameras.stubs.build import build_shared_library
from tests.cameras.stubs.sensors import JETSON_MODES, is_full_view
from tests.requirements import require_program, skip_or_fail


@pytest.fixture(scope="module")
def plugin_directory(tmp_path_factory):
    """A directory with the stub plugin and GStreamer's core elements only, so that gst-launch-1.0 starts quickly."""
    require_program("gst-launch-1.0")

    def run_pkg_config(*options):
        completed = subprocess.run([require_program("pkg-config"), *options], capture_output=True, text=True)
        return completed.stdout.split() or skip_or_fail("libgstreamer1.0-dev is not installed")

    directory = tmp_path_factory.mktemp("plugins")
    build_shared_library("nvargus", directory, *run_pkg_config("--cflags", "--libs", "gstreamer-base-1.0"), "-lm")
    (system_directory,) = run_pkg_config("--variable=pluginsdir", "gstreamer-1.0")
    (directory / "libgstcoreelements.so").symlink_to(f"{system_directory}/libgstcoreelements.so")
    return directory


@pytest.fixture(autouse=True)
def set_environment(plugin_directory, tmp_path, monkeypatch):
    monkeypatch.setenv("GST_PLUGIN_SYSTEM_PATH", str(plugin_directory))
    monkeypatch.setenv("GST_REGISTRY", str(tmp_path / "registry.bin"))
    monkeypatch.setenv("STUB_SENSOR_MODES", str(tmp_path / "modes"))
    monkeypatch.setenv("STUB_STALL", str(tmp_path / "stall"))


def attach_sensor(directory, model):
    (directory / "modes").write_text("\n".join(" ".join(map(str, mode)) for mode in JETSON_MODES[model]))


@pytest.mark.parametrize("model", JETSON_MODES)
def test_frames_are_bgr_and_cover_whole_sensor(tmp_path, model):
    attach_sensor(tmp_path, model)
    baseline = count_resources()
    with run_camera("csi:0") as camera:
        frames = [wait_for_frame(camera).frame for _ in range(3)]
    assert wait_until_resources_released(baseline)  # before conversion, which starts threads
    assert all(map(is_full_view, frames))
    assert math.prod(frames[0].size_wh) == pytest.approx(1280 * 720, rel=0.01)


def test_stalled_child_is_killed_and_restarted(tmp_path):
    attach_sensor(tmp_path, "imx219")
    (tmp_path / "stall").touch()
    baseline = count_resources()
    with run_camera("csi:0", timeout_s=1) as camera:
        wait_until(lambda: "no data received for 2 s" in camera.connection_state.error_message)
        (tmp_path / "stall").unlink()
        wait_for_frame(camera)
    assert wait_until_resources_released(baseline)


def test_error_messages_include_gstreamer_error(tmp_path, monkeypatch):
    assert wait_for_error("csi:0") == "nvarguscamerasrc listed no sensor modes: No cameras available"
    attach_sensor(tmp_path, "imx219")
    assert "Invalid camera device specified" in wait_for_error("csi:1")
    monkeypatch.setenv("STUB_FAIL_CAPTURE", "1")
    assert wait_for_error("csi:0") == "gst-launch-1.0 exited: Failed to create CaptureSession"
    monkeypatch.setenv("GST_PLUGIN_SYSTEM_PATH", str(tmp_path))
    assert 'no element "nvarguscamerasrc"' in wait_for_error("csi:0")


def test_opens_of_missing_camera_leak_nothing():
    assert_failed_opens_leak_nothing("csi:0", "No cameras available", SLOW_OPEN_COUNT)


def test_1000_opens_without_gstreamer_leak_nothing(tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", str(tmp_path))
    assert_failed_opens_leak_nothing("csi:0", "gst-launch-1.0 is missing")
