"""Joins an H.265 stream that has intra refresh instead of key frames. FFmpeg does this by itself only for H.264.

No header reliably marks a refresh: x265 writes no recovery point, and RTSP servers remove repeated parameter sets.
A refresh is therefore recognised by its effect, which is that the image no longer depends on where decoding began.
"""

from contextlib import suppress

import av
import cv2
import numpy as np
from av.codec.context import Flags

from emberwatch.cameras.source import MAX_FRAME_PIXELS
from emberwatch.core.arrays import Image
from emberwatch.core.frame import Frame
from emberwatch.media.decoded import DecodedFrame
from emberwatch.media.packet_selection import Packet

# H.265 decoding begins without a key frame after this long, which exceeds the usual key frame interval.
HEVC_JOIN_DELAY_S = 2.5
_SAMPLE_WH = (64, 36)
_FILL_INTENSITY_RANGE = (126, 132)  # FFmpeg substitutes mid-grey for a missing reference frame
_MAX_FILL_FRACTION = 0.25
_MAX_MEAN_DIFFERENCE = 4.0  # grey levels; x265's first refresh is not exact


class IntraRefreshTracker:
    """Decides when the frames of `codec` are complete although it has decoded no key frame.

    Attributes:
        is_active: Whether `codec` lacks a key frame. FFmpeg then flags every frame as corrupt.
    """

    def __init__(self, codec: av.VideoCodecContext) -> None:
        self.is_active = False
        self._codec, self._default_flags = codec, codec.flags
        self._has_started = self._is_complete = False
        self._control_codec: av.VideoCodecContext | None = None  # begins later, and exists only until both agree
        self._control_frames: list[av.VideoFrame] = []

    def record_packet(self, packet: Packet, after_discontinuity: bool) -> None:
        """Call this before `codec` decodes `packet`."""
        if packet.is_keyframe or after_discontinuity or not self._has_started:
            self.is_active = self._codec.name == "hevc" and not packet.is_keyframe
            self._has_started, self._is_complete, self._control_codec, self._control_frames = True, False, None, []
            self._codec.flags = self._default_flags | (Flags.output_corrupt.value if self.is_active else 0)
        elif self._control_codec:
            with suppress(av.FFmpegError):
                self._control_frames = self._control_codec.decode(packet)

    def is_frame_complete(self, frame: Frame) -> bool:
        """Return whether a refresh has covered `frame`, the result of the latest packet."""
        if self._is_complete:
            return True
        bgr = frame.resize(_SAMPLE_WH)
        if self._control_codec is None:
            self._control_codec = None if _shows_fill(bgr) else self._create_control_codec()
        elif self._control_frames:
            control_bgr = DecodedFrame(frame.timestamp_s, self._control_frames[-1]).resize(_SAMPLE_WH)
            if not _shows_fill(control_bgr) and np.mean(cv2.absdiff(bgr, control_bgr)) < _MAX_MEAN_DIFFERENCE:
                self._is_complete, self._control_codec, self._control_frames = True, None, []
        return self._is_complete

    def _create_control_codec(self) -> av.VideoCodecContext:
        codec = av.CodecContext.create("hevc", "r")
        codec.extradata, codec.flags, codec.thread_count = self._codec.extradata, self._codec.flags, 1
        codec.options = {"max_pixels": str(MAX_FRAME_PIXELS)}
        return codec


def _shows_fill(bgr: Image) -> bool:
    low, high = _FILL_INTENSITY_RANGE
    return bool(np.all((bgr >= low) & (bgr <= high), axis=2).mean() >= _MAX_FILL_FRACTION)
