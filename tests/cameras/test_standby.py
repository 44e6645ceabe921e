"""A live stream in standby: what is decoded, and what health monitoring still sees."""

import time
from dataclasses import replace
from itertools import pairwise
from types import SimpleNamespace

import av
import cv2
import pytest

from emberwatch.cameras.camera import ConnectionState
from emberwatch.cameras.decoder import PacketQueue, StreamDecoder
from emberwatch.cameras.health import CameraHealthMonitor
from emberwatch.cameras.key_frames import KeyFrameIntervalEstimator
from emberwatch.cameras.source import CapturedFrame
from emberwatch.core.detection import FrameRateLimiter
from emberwatch.core.frame import ArrayFrame
from emberwatch.core.standby import STANDBY_INTERVAL_S
from emberwatch.media.video import read_video
from tests.cameras.rig import run_camera, serve_http_camera, wait_for_frame
from tests.cameras.scenes import add_noise, create_panning_images, create_room_image, encode_video
from tests.cameras.test_decoder import create_packet

SIZE_WH, FRAME_RATE, FRAME_COUNT = (96, 64), 10, 200


def encode_stream(tmp_path, **options):
    return encode_video(tmp_path / "a.ts", create_panning_images(FRAME_COUNT, SIZE_WH), FRAME_RATE, **options)


def capture_in_standby(path, first_index=0, lost_indices=()):
    """Return the frames captured from `path` on a simulated clock, and the number of packets that were decoded."""
    rate_limiter = FrameRateLimiter(SimpleNamespace(interval_s=STANDBY_INTERVAL_S))
    captured_frames, popped_packets, is_due = [], [], False

    class CountingQueue(PacketQueue):
        def pop_packet(self, timeout_s):
            popped_packets.append(queued := super().pop_packet(timeout_s))
            return queued

    with av.open(str(path)) as container, pytest.MonkeyPatch.context() as monkeypatch:
        codec = container.streams.video[0].codec_context
        queue, decoder = CountingQueue(codec), StreamDecoder(codec)
        monkeypatch.setattr("emberwatch.cameras.decoder.time", SimpleNamespace(monotonic=lambda: now_s))
        for index, packet in enumerate(container.demux(video=0)):
            now_s = index / FRAME_RATE
            if packet.size and index >= first_index and index not in lost_indices and queue.push_packet(packet, now_s):
                rate_limiter.record_key_frame(now_s)
            is_due = is_due or rate_limiter.should_process(now_s)
            if is_due and (captured := decoder.decode_latest_frame(queue, 0, is_in_standby=True)):
                captured_frames.append(captured)
                is_due = False
    return captured_frames, sum(map(bool, popped_packets))


@pytest.mark.parametrize("options", [{}, {"codec": "libx265", "x265-params": "log-level=none:pools=none:bframes=0"}])
def test_only_key_frames_are_decoded(tmp_path, options):
    captured_frames, decoded_count = capture_in_standby(encode_stream(tmp_path, g="20", **options))
    assert [captured.arrived_s for captured in captured_frames] == list(range(0, 20, 2))
    assert decoded_count == len(captured_frames)


@pytest.mark.parametrize(
    ("options", "first_index"), [({"g": "250"}, 0), ({"g": "20", "x264-params": "intra-refresh=1"}, 5)]
)
def test_long_key_frame_interval_and_intra_refresh_give_an_exact_frame_every_two_seconds(
    tmp_path, options, first_index
):
    path = encode_stream(tmp_path, **options)
    images = [frame.resize(SIZE_WH) for frame in read_video(path)]
    captured_frames = [captured for captured in capture_in_standby(path, first_index)[0] if captured.arrived_s > 5]
    times_s = [captured.arrived_s for captured in captured_frames]
    assert len(times_s) >= 7
    assert {round(later - earlier, 1) for earlier, later in pairwise(times_s)} == {2}
    for captured in captured_frames:
        assert (captured.frame.resize(SIZE_WH) == images[round(captured.arrived_s * FRAME_RATE)]).all()


def encode_hevc_stream(tmp_path, parameters):
    options = {"x265-params": f"log-level=none:pools=none:bframes=0:ref=1:scenecut=0:{parameters}"}
    return encode_stream(tmp_path, codec="libx265", **options)


@pytest.mark.parametrize("first_index", [0, 5])
def test_hevc_intra_refresh_is_analysed_every_two_seconds(tmp_path, first_index):
    path = encode_hevc_stream(tmp_path, "intra-refresh=1:keyint=20")
    images = [frame.resize(SIZE_WH) for frame in read_video(path)]
    captured_frames, _ = capture_in_standby(path, first_index)
    times_s = [captured.arrived_s for captured in captured_frames]
    assert times_s[0] <= 10
    assert times_s[-1] >= 18
    assert max(later - earlier for earlier, later in pairwise(times_s)) <= 2.31
    assert not any(captured.corrupted for captured in captured_frames if captured.arrived_s > 12)
    for captured in captured_frames:
        errors = cv2.absdiff(captured.frame.resize(SIZE_WH), images[round(captured.arrived_s * FRAME_RATE)])
        assert captured.corrupted or errors.mean() < 3


def test_hevc_without_intra_refresh_gives_no_frame_before_its_key_frame(tmp_path):
    captured_frames, _ = capture_in_standby(encode_hevc_stream(tmp_path, "keyint=150:open-gop=0"), first_index=5)
    assert captured_frames[0].arrived_s == 15
    assert not any(captured.corrupted for captured in captured_frames)


def test_loss_among_undecoded_packets_is_reported(tmp_path):
    captured_frames, _ = capture_in_standby(encode_stream(tmp_path, g="20"), lost_indices={65})
    assert [captured.arrived_s for captured in captured_frames if captured.follows_packet_loss] == [8]


@pytest.mark.parametrize(
    ("packet_count", "frame_rate", "expects_wait"),
    [(21, 10, False), (30, 10, False), (39, 10, True), (40, 10, True), (41, 10, False), (39, 2, False)],
)
def test_backlog_waits_while_a_regular_key_frame_is_only_late(packet_count, frame_rate, expects_wait, monkeypatch):
    queue, is_satisfied = PacketQueue(av.CodecContext.create("hevc", "r")), []
    for index in range(packet_count):
        queue.push_packet(create_packet(10, is_keyframe=index in (0, 20)), index / frame_rate)
    monkeypatch.setattr(queue._condition, "wait_for", lambda predicate, timeout_s: is_satisfied.append(predicate()))
    queue.wait_for_late_key_frame(1)
    assert (False in is_satisfied) == expects_wait


def test_key_frame_ends_the_wait_of_a_camera_in_standby(tmp_path, monkeypatch):
    monkeypatch.setattr("emberwatch.core.standby.STANDBY_INTERVAL_S", 50.0)  # so that only a key frame can be due
    monkeypatch.setattr("emberwatch.core.standby.MAX_KEY_FRAME_WAIT_S", 0.0)
    monkeypatch.setattr("emberwatch.core.standby._DEADLINE_TOLERANCE_S", 50.0)
    content = encode_stream(tmp_path, g="5").read_bytes()

    def send_stream(request):
        request.send_reply(content_type="video/mp2t")
        while True:
            request.wfile.write(content)
            time.sleep(0.05)

    with serve_http_camera(send_stream) as url, run_camera(url) as camera:
        estimator = KeyFrameIntervalEstimator()
        for _ in range(4):
            estimator.update(wait_for_frame(camera, STANDBY_INTERVAL_S))
        assert estimator.interval_s > 0


def find_fault_times_s(create_captured, interval_s=STANDBY_INTERVAL_S, is_in_standby=True):
    """Return the time at which each fault is first active, for frames from `create_captured(time_s)`."""
    monitor, times_s = CameraHealthMonitor(0.0), {}
    for index in range(round(60 / interval_s)):
        now_s = index * interval_s
        monitor.update(now_s, create_captured(now_s), [], is_in_standby)
        times_s = dict.fromkeys(monitor.get_faults(now_s, ConnectionState(now_s)), now_s) | times_s
    return times_s


ROOM = create_room_image(size_wh=(320, 180))


def capture_image(now_s, bgr=ROOM, is_frozen=False, **fields):
    return CapturedFrame(ArrayFrame(now_s, bgr if is_frozen else add_noise(bgr, round(100 * now_s))), now_s, **fields)


@pytest.mark.parametrize(
    ("fault_type", "changes"),
    [
        ("frozen", {"is_frozen": True}),
        ("covered", {"bgr": ROOM * 0 + 100}),
        ("smeared", {"follows_packet_loss": True}),
        ("delayed", {"delay_s": 5.0}),
    ],
)
def test_faults_keep_their_times_in_standby(fault_type, changes):
    def create_captured(now_s):
        return capture_image(now_s, **changes if now_s >= 10 else {})

    full_rate_s = find_fault_times_s(create_captured, 0.5, is_in_standby=False)[fault_type]
    assert find_fault_times_s(create_captured, 1.98) == {fault_type: pytest.approx(full_rate_s, abs=4)}


@pytest.mark.parametrize(
    ("interval_s", "is_in_standby", "expected"), [(2.3, True, []), (2, False, ["too_slow"]), (4, True, ["too_slow"])]
)
def test_too_slow_allows_for_standby(interval_s, is_in_standby, expected):
    assert list(find_fault_times_s(capture_image, interval_s, is_in_standby)) == expected


@pytest.mark.parametrize(("interval_s", "expected"), [(3, []), (4, ["too_slow"])])
def test_throttled_wake_up_has_the_limits_of_standby(interval_s, expected):
    def create_captured(now_s):
        return replace(capture_image(now_s), is_throttled=True)

    assert list(find_fault_times_s(create_captured, interval_s, is_in_standby=False)) == expected
