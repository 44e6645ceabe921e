"""Decodes the packets of a live stream.

A dedicated thread only receives packets, so arrival times stay accurate under load. The capture thread decodes on
demand.
"""

import threading
import time
from collections.abc import Generator, Iterator

import av
from av.container import InputContainer

from emberwatch.cameras.decode_scheduler import DecodeClient, get_decode_scheduler
from emberwatch.cameras.decoder import PacketQueue, StreamDecoder
from emberwatch.cameras.source import CameraError, CapturedFrame, CaptureSchedule
from emberwatch.cameras.stream_delay import StreamDelayEstimator
from emberwatch.core.standby import is_standby_interval
from emberwatch.media.packet_selection import Packet

# Cameras in a bandwidth-saving mode may send only one key frame per minute.
_KEY_FRAME_TIMEOUT_S = 70.0
_LATE_KEY_FRAME_TIMEOUT_S = 0.7
_STOP_POLL_INTERVAL_S = 0.5
# FFmpeg derives their timestamps from an assumed frame rate.
_UNTIMED_FORMATS = frozenset({"avi", "h264", "hevc", "m4v", "mpjpeg"})


def get_video_codec(container: InputContainer) -> av.VideoCodecContext | None:
    """Return the decoder of the first video track of `container`, or None if its codec is not supported."""
    if not container.streams.video:
        raise CameraError("the stream has no video track")
    return container.streams.video[0].codec_context


def read_packets(
    packets: Iterator[Packet], codec: av.VideoCodecContext | None, schedule: CaptureSchedule
) -> Generator[CapturedFrame, None, None]:
    """Drain `packets` on another thread, and yield the latest frame from `codec` whenever `schedule` has one due.

    Closing the generator waits for the next packet, so `packets` must have its own timeout.
    """
    if codec is None:
        raise CameraError("the stream's codec is not supported")
    queue, stop_event = PacketQueue(codec), threading.Event()
    receiver = threading.Thread(
        target=_receive_packets, args=(packets, queue, schedule, stop_event), name="receiver", daemon=True
    )
    receiver.start()
    try:
        with get_decode_scheduler().register_client() as client:
            decoder = StreamDecoder(codec, client=client)
            while schedule.wait_until_due() and (captured := _wait_for_frame(queue, decoder, client, schedule)):
                yield captured
    finally:
        stop_event.set()
        receiver.join()


def _receive_packets(
    packets: Iterator[Packet], queue: PacketQueue, schedule: CaptureSchedule, stop_event: threading.Event
) -> None:
    delay_estimator, time_base_s = StreamDelayEstimator(), None
    try:
        for packet in packets:
            if stop_event.is_set():
                return
            if packet.size:
                arrived_s = time.monotonic()
                if time_base_s is None:
                    time_base_s = _get_time_base_s(packet)
                if time_base_s and (ticks := packet.pts) is not None:
                    queue.delay_s = delay_estimator.update(ticks * time_base_s, arrived_s)
                if queue.push_packet(packet, arrived_s):
                    schedule.record_key_frame(arrived_s)
        queue.set_error(CameraError("the camera closed the stream"))
    except Exception as error:
        queue.set_error(error)


def _get_time_base_s(packet: Packet) -> float:
    """Return the unit of the camera's timestamps in the stream of `packet`, or 0 if the container carries none."""
    if packet.stream is None or packet.stream.container.format.name in _UNTIMED_FORMATS:
        return 0.0
    return float(packet.time_base or 0)


def _wait_for_frame(
    queue: PacketQueue, decoder: StreamDecoder, client: DecodeClient, schedule: CaptureSchedule
) -> CapturedFrame | None:
    """Return the next decodable frame, or None once `schedule` is stopped."""
    deadline_s = time.monotonic() + _KEY_FRAME_TIMEOUT_S
    if is_in_standby := is_standby_interval(schedule.interval_s):
        queue.wait_for_late_key_frame(_LATE_KEY_FRAME_TIMEOUT_S)
    while not schedule.stopped:
        if captured := decoder.decode_latest_frame(queue, _STOP_POLL_INTERVAL_S, is_in_standby, schedule.priority):
            return captured
        if client.is_deferred and queue.wait_for_packet(0):
            schedule.record_deferred_frame()
        if time.monotonic() > deadline_s:
            raise CameraError(f"no decodable frame within {_KEY_FRAME_TIMEOUT_S:g} s: check the key frame interval")
    return None
