"""Standby in the service, and the distribution of cameras over inference threads."""

import threading

import pytest

from emberwatch.cameras.source import DecodePriority
from emberwatch.core.standby import FULL_RATE_INTERVAL_S, STANDBY_INTERVAL_S
from emberwatch.service import inference_worker
from tests.cameras.rig import wait_until
from tests.service.harness import write_config
from tests.service.test_reload import get_detectors


@pytest.fixture(autouse=True)
def two_cores(monkeypatch):
    monkeypatch.setattr(inference_worker, "get_core_count", lambda: 2)


def list_full_rate_cameras(harness):
    cameras = harness.run_for(0.5).cameras
    return [name for name, camera in cameras.items() if camera.requested_interval_s == FULL_RATE_INTERVAL_S]


def test_camera_in_standby_is_healthy(start_harness):
    harness = start_harness({"interval_s": STANDBY_INTERVAL_S}, cameras=["dock"]).run_for(30, step_s=0.5)
    assert harness.service.get_status().healthy
    assert harness.service.get_status().cameras[0].frame_count in (15, 16)


def test_detector_that_requests_two_seconds_is_not_in_standby(start_harness):
    harness = start_harness({"interval_s": 2.0}, cameras="a")
    harness.service.request_full_rate("a", is_drill=True)
    assert list_full_rate_cameras(harness) == []
    assert [fault.kind for fault in harness.run_for(30, step_s=0.5).service.get_status().faults] == ["too_slow"]


def test_viewers_get_the_full_rate_only_within_the_core_count(start_harness):
    harness = start_harness({"interval_s": STANDBY_INTERVAL_S}, cameras="abc")
    for name, expected in (("a", ["a"]), ("b", ["a", "b"]), ("c", [])):
        harness.service.request_full_rate(name)
        assert list_full_rate_cameras(harness) == expected
    harness.service.request_full_rate("c", is_drill=True)
    assert list_full_rate_cameras(harness) == ["c"]
    assert list_full_rate_cameras(harness.run_for(3)) == []


@pytest.mark.parametrize(("camera_count", "expected_counts"), [(4, [4]), (5, [3, 2]), (10, [5, 5])])
def test_cameras_are_spread_over_at_most_one_thread_per_core(start_harness, camera_count, expected_counts):
    harness = start_harness(cameras="abcdefghij"[:camera_count])
    assert [len(state.detectors) for state in harness.service.inference_worker._states] == expected_counts


def test_reload_adds_a_thread_and_keeps_the_running_detectors(start_harness):
    harness = start_harness(cameras="abcd").run_for(0.5)
    detectors = get_detectors(harness)
    write_config(harness.config_path.parent, cameras="efabcd")
    harness.service.reload_config("Kim")
    assert harness.run_for(1).service.get_status().healthy
    assert [list(state.detectors) for state in harness.service.inference_worker._states] == [list("abcd"), list("ef")]
    assert get_detectors(harness).items() >= detectors.items()


def test_blocked_thread_delays_no_camera_of_another_thread(start_harness):
    harness = start_harness(cameras="abcde").run_for(0.5)
    entered, unblocked = threading.Event(), threading.Event()
    harness.cameras["a"].scripted_scores = lambda: entered.set() or (unblocked.wait(60) and {})
    harness.set_fire("b").now_s += 0.25
    worker = harness.service.inference_worker
    worker.start()
    try:
        assert entered.wait(30)
        wait_until(lambda: harness.run_once() or harness.is_high("siren"))
        assert not worker.is_progressing(harness.now_s + inference_worker.PROGRESS_TIMEOUT_S)
    finally:
        unblocked.set()


@pytest.mark.parametrize(
    ("interval_s", "normalised_score", "expected"),
    [
        (STANDBY_INTERVAL_S, 0, DecodePriority.NORMAL),
        (FULL_RATE_INTERVAL_S, 0.1, DecodePriority.WAKE_UP),
        (FULL_RATE_INTERVAL_S, 0.4, DecodePriority.CANDIDATE),
        (FULL_RATE_INTERVAL_S, 1, DecodePriority.ALARM),
    ],
)
def test_decode_priority_follows_the_detector_and_not_a_viewer(start_harness, interval_s, normalised_score, expected):
    harness = start_harness({"interval_s": interval_s}, cameras="a").set_fire("a", normalised_score=normalised_score)
    harness.service.request_full_rate("a")
    assert harness.run_for(1).cameras["a"].priority == expected
