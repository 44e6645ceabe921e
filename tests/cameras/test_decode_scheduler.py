"""The order in which streams decode when more of them have packets than there are cores."""

import threading
import time
from contextlib import ExitStack
from types import SimpleNamespace

import av
import pytest

from emberwatch.cameras.decode_scheduler import DecodeScheduler
from emberwatch.cameras.decoder import PacketQueue, StreamDecoder
from emberwatch.cameras.source import DecodePriority
from tests.cameras.rig import run_camera, serve_http_camera, wait_until
from tests.cameras.scenes import create_panning_images, encode_video

NORMAL, WAKE_UP, ALARM, CANDIDATE = DecodePriority


class Simulation(ExitStack):
    """A scheduler on a simulated clock. Requests stay open until the simulation closes."""

    def __init__(self, slot_count=1):
        super().__init__()
        self.now_s = 100.0
        self.scheduler = DecodeScheduler(slot_count, lambda: self.now_s)

    def add_client(self, frame_age_s=0.0):
        client = self.enter_context(self.scheduler.register_client())
        client.frame_s = self.now_s - frame_age_s
        return client

    def add_request(self, priority, frame_age_s=0.0):
        self.now_s += 0.001
        self.enter_context((client := self.add_client(frame_age_s)).request_slot(priority))
        client.wait_for_slot(0)
        return client


@pytest.mark.parametrize(
    ("slot_count", "requests", "expected_slots"),
    [
        (1, [(NORMAL, 2), (NORMAL, 2.5), (NORMAL, 2.1)], [False, True, False]),
        (2, [(NORMAL, 2), (NORMAL, 2.5), (NORMAL, 2.1)], [False, True, True]),
        (1, [(NORMAL, 2), (WAKE_UP, 0.2)], [False, True]),
        (1, [(NORMAL, 3), (WAKE_UP, 0.2)], [True, False]),
        (1, [(NORMAL, 2), (ALARM, 0.2)], [False, True]),
        (1, [(NORMAL, 3), (ALARM, 0.2)], [True, False]),
        (1, [(NORMAL, 3), (CANDIDATE, 0.2)], [False, True]),
        (1, [(NORMAL, 5), (CANDIDATE, 0.2)], [True, False]),
        (1, [(NORMAL, 5), (CANDIDATE, 0.5)], [False, True]),
        (1, [(WAKE_UP, 0.2), (WAKE_UP, 0.2)], [False, True]),
        (1, [(CANDIDATE, 0.2), (ALARM, 0.2), (WAKE_UP, 0.2)], [True, False, False]),
        (2, [(CANDIDATE, 0.2), (ALARM, 0.2), (WAKE_UP, 0.2)], [True, True, False]),
    ],
)
def test_slots_follow_priority_and_frame_age(slot_count, requests, expected_slots):
    with Simulation(slot_count) as simulation:
        clients = [simulation.add_request(*request) for request in requests]
        assert [client.wait_for_slot(0) for client in clients] == expected_slots


def test_stream_that_is_not_admitted_yields_to_standby_while_the_admitted_one_is_idle():
    with Simulation() as simulation:
        with simulation.add_client().request_slot(CANDIDATE):
            pass
        awake, standby = simulation.add_request(WAKE_UP, 0.2), simulation.add_request(NORMAL, 2)
        assert (awake.wait_for_slot(0), standby.wait_for_slot(0)) == (False, True)


def test_wake_up_that_is_not_admitted_is_throttled():
    with Simulation() as simulation:
        wake_up = simulation.add_request(WAKE_UP)
        assert not wake_up.is_throttled
        others = [simulation.add_request(priority) for priority in (NORMAL, ALARM, CANDIDATE, CANDIDATE)]
        assert wake_up.is_throttled
        assert not any(client.is_throttled for client in others)


@pytest.mark.parametrize(("frame_age_s", "is_throttled"), [(2, False), (3, True)])
def test_wake_up_that_yields_to_an_overdue_stream_is_throttled(frame_age_s, is_throttled):
    with Simulation() as simulation:
        simulation.add_request(NORMAL, frame_age_s)
        assert simulation.add_request(WAKE_UP).is_throttled == is_throttled


def test_hung_decoder_loses_its_slot():
    with Simulation() as simulation:
        simulation.add_request(CANDIDATE)
        waiting = simulation.add_request(NORMAL)
        assert not waiting.wait_for_slot(0)
        simulation.now_s += 2.1
        assert waiting.wait_for_slot(0)


def test_end_of_a_request_wakes_the_next_stream():
    with Simulation() as simulation:
        waiting, first, result = simulation.add_request(NORMAL), simulation.add_client(), SimpleNamespace()
        thread = threading.Thread(target=lambda: setattr(result, "has_slot", waiting.wait_for_slot(600)), daemon=True)
        with first.request_slot(CANDIDATE):
            assert first.wait_for_slot(0)
            thread.start()
            thread.join(0.05)
            assert thread.is_alive()
        thread.join(60)
        assert result.has_slot


def test_decoder_without_a_slot_keeps_its_packets(tmp_path):
    path = encode_video(tmp_path / "a.ts", create_panning_images(5, (96, 64)), 10)
    with Simulation() as simulation, av.open(str(path)) as container:
        codec = container.streams.video[0].codec_context
        queue, decoder = PacketQueue(codec), StreamDecoder(codec, 3600, simulation.add_client())
        for index, packet in enumerate(packet for packet in container.demux(video=0) if packet.size):
            queue.push_packet(packet, index)
        simulation.add_request(WAKE_UP)
        assert decoder.decode_latest_frame(queue, 0) is None
        assert decoder.decode_latest_frame(queue, 0, priority=CANDIDATE).arrived_s == 4


def test_camera_that_waits_for_a_slot_still_reports_its_video(tmp_path, monkeypatch):
    content = encode_video(tmp_path / "a.ts", create_panning_images(20, (96, 64)), 10).read_bytes()

    def send_stream(request):
        request.send_reply(content_type="video/mp2t")
        while True:
            request.wfile.write(content)
            time.sleep(0.05)

    monkeypatch.setattr("emberwatch.cameras.stream.get_decode_scheduler", lambda: DecodeScheduler(slot_count=0))
    with serve_http_camera(send_stream) as url, run_camera(url) as camera:
        wait_until(lambda: camera.connection_state.last_frame_s)
        assert camera.pop_latest_frame(0.05) is None
