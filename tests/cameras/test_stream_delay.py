import av
import numpy as np
import pytest

from emberwatch.cameras.stream import _get_time_base_s
from emberwatch.cameras.stream_delay import StreamDelayEstimator, StreamDelayMonitor
from tests.cameras.scenes import create_panning_images, encode_video


def simulate_stream(get_speed, duration_s, step_s=0.25):
    """Return `is_faulty` by second, and the maximum delay. A connection lasts at least 30 s, as in `Camera`."""
    monitor, estimator, timestamp_s, connected_s, faults, max_delay_s = StreamDelayMonitor(), None, 0.0, 0.0, {}, 0.0
    for now_s in np.arange(0, duration_s, step_s):
        if not estimator or (monitor.needs_reconnect and now_s - connected_s > 30):
            estimator, connected_s = StreamDelayEstimator(), now_s
        timestamp_s += get_speed(now_s) * step_s
        monitor.update(now_s, delay_s := estimator.update(timestamp_s, now_s))
        faults[int(now_s)], max_delay_s = monitor.is_faulty, max(max_delay_s, delay_s)
    return list(faults.values()), max_delay_s


@pytest.mark.parametrize("speed", [0.1, 0.5, 0.85])
def test_slow_stream_is_a_fault_across_reconnections_until_it_recovers(speed):
    faults, _ = simulate_stream(lambda now_s: speed if now_s < 300 else 1, 420)
    assert all(faults[60:300])
    assert not faults[-1]


def test_clock_drift_is_bounded_by_reconnecting_without_a_fault():
    faults, max_delay_s = simulate_stream(lambda now_s: 0.999, 10_000, step_s=1)
    assert not any(faults)
    assert max_delay_s == pytest.approx(3, abs=0.01)


def test_stall_followed_by_a_burst_is_no_fault():
    assert not any(simulate_stream(lambda now_s: {20: 0, 21: 0, 22: 0, 23: 0, 24: 5}.get(int(now_s), 1), 90)[0])


@pytest.mark.parametrize(
    "get_timestamp_s",
    [lambda index: index % 50 / 10, lambda index: 7, lambda index: (index ^ 1) / 10, lambda index: index],
    ids=["restarts", "constant", "reordered", "too fast"],
)
def test_irregular_timestamps_are_no_delay(get_timestamp_s):
    estimator = StreamDelayEstimator()
    assert max(estimator.update(get_timestamp_s(index), index / 10) for index in range(1000)) < 0.5


@pytest.mark.parametrize(("suffix", "has_timestamps"), [("ts", True), ("h264", False), ("avi", False)])
def test_only_timestamps_from_the_camera_are_used(tmp_path, suffix, has_timestamps):
    with av.open(str(encode_video(tmp_path / f"stream.{suffix}", create_panning_images(3, (64, 48))))) as container:
        assert bool(_get_time_base_s(next(container.demux()))) == has_timestamps
