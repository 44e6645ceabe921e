"""Queues the compressed packets of a live stream and decodes only those that the latest frame needs."""

import threading
import time
from collections import deque
from dataclasses import replace
from typing import NamedTuple

import av

from emberwatch.cameras.decode_scheduler import DecodeClient, DecodeScheduler
from emberwatch.cameras.intra_refresh import HEVC_JOIN_DELAY_S, IntraRefreshTracker
from emberwatch.cameras.source import MAX_FRAME_PIXELS, CapturedFrame, DecodePriority
from emberwatch.core.standby import STANDBY_INTERVAL_S
from emberwatch.media.decoded import DecodedFrame
from emberwatch.media.h264 import FrameGapDetector
from emberwatch.media.packet_selection import Packet, is_intra_packet

# Enough for one minute between key frames at 2 Mbit/s.
_MAX_QUEUE_BYTES = 16_000_000
_MAX_QUEUE_PACKETS = 2000
_MAX_REFRESH_PERIOD_S = 4.0  # until then, errors remain from an undecodable packet or an inexact first refresh
_MIN_GROUP_FRACTION = 0.8
_MAX_SHORT_GROUP_S = 3.0  # in a longer group, standby needs frames other than the key frame


class QueuedPacket(NamedTuple):
    """A packet removed from a `PacketQueue`."""

    packet: Packet
    arrived_s: float
    after_discontinuity: bool  # the packets before it were discarded
    is_latest: bool
    has_gap: bool  # a reference frame before it was lost


class PacketQueue:
    """A bounded, thread-safe queue from the receiver thread to the decoder. A key frame discards all earlier packets.

    A rarely sampled camera therefore decodes almost nothing, and an overloaded decoder skips ahead instead of lagging.
    It parses the headers of the stream's `codec` to recognise lost frames and intra refresh.
    """

    def __init__(self, codec: av.VideoCodecContext) -> None:
        self.delay_s = 0.0  # of the latest packet; the receiver sets it
        self.loss_count = 0  # the gaps so far, also among discarded packets
        self._codec = codec
        self._gap_detector = FrameGapDetector(codec.extradata or b"") if codec.name == "h264" else None
        self._condition = threading.Condition()
        self._packets: deque[tuple[Packet, float, bool]] = deque()
        self._size_bytes = 0
        self._group_length = self._previous_group_length = 0  # in packets, from a key frame on
        self._key_frame_s = float("-inf")
        self._has_discontinuity = False
        self._awaiting_key_frame = True
        self._first_packet_s = float("inf")  # since which a key frame is awaited
        self._error: Exception | None = None

    def push_packet(self, packet: Packet, arrived_s: float) -> bool:
        """Append `packet` and return whether it is a key frame. On overflow, discard everything until the next one.

        The start of an intra refresh is no key frame: decoding can begin there, but gives no complete frame at once.
        """
        is_key_frame = is_intra_packet(packet, self._codec)
        has_gap = self._gap_detector is not None and self._gap_detector.detect_gap(memoryview(packet))
        with self._condition:
            self.loss_count += has_gap or packet.is_corrupt
            if is_key_frame:
                is_short = arrived_s - self._key_frame_s < _MAX_SHORT_GROUP_S
                self._previous_group_length = self._group_length if is_short else 0
                self._group_length, self._key_frame_s = 0, arrived_s
            self._group_length += 1
            if is_key_frame or self._size_bytes > _MAX_QUEUE_BYTES or len(self._packets) >= _MAX_QUEUE_PACKETS:
                self._has_discontinuity |= bool(self._packets)
                self._packets.clear()
                self._size_bytes, self._awaiting_key_frame, self._first_packet_s = 0, True, arrived_s
            if self._awaiting_key_frame and self._can_start_decoding(packet, arrived_s):
                self._awaiting_key_frame = False
            if not self._awaiting_key_frame:
                self._packets.append((packet, arrived_s, has_gap))
                self._size_bytes += packet.size
                self._condition.notify()
        return is_key_frame

    def _can_start_decoding(self, packet: Packet, arrived_s: float) -> bool:
        self._first_packet_s = min(self._first_packet_s, arrived_s)
        is_overdue = arrived_s - self._first_packet_s > HEVC_JOIN_DELAY_S
        return packet.is_keyframe or (is_overdue and self._codec.name == "hevc")

    def wait_for_late_key_frame(self, timeout_s: float) -> None:
        """Block while the latest group of pictures is nearly, but not more than, as long as a short previous one.

        A key frame is then overdue only because packets are late, and decoding the backlog would add to the overload.
        """

        def is_key_frame_imminent() -> bool:
            return _MIN_GROUP_FRACTION * self._previous_group_length < self._group_length <= self._previous_group_length

        with self._condition:
            if len(self._packets) > 1:  # a stream of key frames has no backlog
                self._condition.wait_for(lambda: self._error or not is_key_frame_imminent(), timeout_s)

    def set_error(self, error: Exception) -> None:
        """End the stream: `pop_packet` raises `error` from now on."""
        with self._condition:
            self._error = error
            self._condition.notify()

    def wait_for_packet(self, timeout_s: float) -> bool:
        """Return True once there is a packet, or False after `timeout_s`."""
        with self._condition:
            self._condition.wait_for(lambda: self._packets or self._error, timeout_s)
            if self._error:
                raise self._error
            return bool(self._packets)

    def pop_packet(self, timeout_s: float) -> QueuedPacket | None:
        """Remove and return the oldest packet, or None if none arrives within `timeout_s`."""
        with self._condition:
            if not self.wait_for_packet(timeout_s):
                return None
            packet, arrived_s, has_gap = self._packets.popleft()
            self._size_bytes -= packet.size
            after_discontinuity, self._has_discontinuity = self._has_discontinuity, False
            return QueuedPacket(packet, arrived_s, after_discontinuity, not self._packets, has_gap)


def is_frame_corrupted(av_frame: av.VideoFrame, previous_corrupted: bool) -> bool:
    """Return whether `av_frame` is corrupted. Inter prediction propagates corruption until the next key frame."""
    return av_frame.is_corrupt or (previous_corrupted and not av_frame.key_frame)


def _is_recent_key_frame(captured: CapturedFrame) -> bool:
    return captured.frame.is_key_frame and time.monotonic() - captured.arrived_s < STANDBY_INTERVAL_S


class StreamDecoder:
    """Decodes the fewest packets that reproduce the latest frame exactly, and flags corruption by packet loss.

    With a `client`, it shares the processor with the other streams of that client's scheduler.
    """

    def __init__(
        self, codec: av.VideoCodecContext, decode_budget_s: float = 0.25, client: DecodeClient | None = None
    ) -> None:
        codec.thread_count = 1  # frame threading would delay frames and hide errors
        codec.options = {"max_pixels": str(MAX_FRAME_PIXELS)}
        self._codec = codec
        self._decode_budget_s = decode_budget_s
        self._client = client or DecodeClient(DecodeScheduler(slot_count=1))
        self._refresh_tracker = IntraRefreshTracker(codec)
        self._reported_loss_count = 0
        # Reordering outputs frames later than their packets, so the input and the output each have a flag.
        self._input_has_loss = False
        self._output_corrupted = False
        self._last_incomplete_s = float("-inf")  # used only with H.265 intra refresh
        self._key_frame_s: float | None = None

    def decode_latest_frame(
        self,
        queue: PacketQueue,
        timeout_s: float,
        is_in_standby: bool = False,
        priority: DecodePriority = DecodePriority.NORMAL,
    ) -> CapturedFrame | None:
        """Drain `queue` and return the latest frame; under overload, the latest decoded within `decode_budget_s`.

        In standby, a recent key frame is returned at once, and the budget is the standby interval. Return None if no
        packet that arrives within `timeout_s` yields a frame, or if other streams occupy the processor for that long.
        """
        if not queue.wait_for_packet(timeout_s):
            return None
        budget_s = STANDBY_INTERVAL_S if is_in_standby else self._decode_budget_s
        captured, deadline_s = None, time.monotonic() + budget_s
        with self._client.request_slot(priority):
            # The packet is chosen after the wait, during which a key frame may replace the backlog.
            while self._client.wait_for_slot(deadline_s - time.monotonic() if captured else timeout_s) and (
                queued := queue.pop_packet(0)
            ):
                decoded = self._decode_packet(queued, queue.delay_s)
                if decoded or self._refresh_tracker.is_active:  # a stream that is being joined must not be overdue
                    self._client.record_frame()
                captured = decoded or captured
                if queued.is_latest or (captured and time.monotonic() > deadline_s):
                    break
                if is_in_standby and captured and _is_recent_key_frame(captured):
                    break
        if not captured:
            return None
        previous_loss_count, self._reported_loss_count = self._reported_loss_count, queue.loss_count
        has_loss = self._reported_loss_count > previous_loss_count
        return replace(captured, follows_packet_loss=has_loss, is_throttled=self._client.is_throttled)

    def _decode_packet(self, queued: QueuedPacket, delay_s: float) -> CapturedFrame | None:
        packet, arrived_s = queued.packet, queued.arrived_s
        if queued.after_discontinuity:
            self._codec.flush_buffers()
        self._refresh_tracker.record_packet(packet, queued.after_discontinuity)
        self._input_has_loss = (queued.has_gap or self._input_has_loss) and not packet.is_keyframe
        self._codec.skip_frame = "DEFAULT" if queued.is_latest else "NONREF"
        try:
            av_frames = self._codec.decode(packet)
        except av.FFmpegError:
            self._input_has_loss, self._last_incomplete_s = True, arrived_s
            return None
        if not av_frames:
            return None
        for av_frame in av_frames:
            self._output_corrupted = self._input_has_loss or is_frame_corrupted(av_frame, self._output_corrupted)
            if av_frame.key_frame:
                self._key_frame_s = arrived_s
        frame = DecodedFrame(arrived_s, av_frames[-1])
        if self._refresh_tracker.is_active:
            if not self._refresh_tracker.is_frame_complete(frame):
                self._last_incomplete_s = arrived_s
                return None
            self._output_corrupted = arrived_s - self._last_incomplete_s < _MAX_REFRESH_PERIOD_S
        return CapturedFrame(frame, arrived_s, self._output_corrupted, delay_s, self._key_frame_s)
