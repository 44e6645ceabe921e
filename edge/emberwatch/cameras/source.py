"""The interface between a frame source and the `Camera` that reads it."""

from collections.abc import Callable, Generator
from dataclasses import dataclass
from enum import IntEnum
from typing import Protocol

from emberwatch.core.arrays import Image
from emberwatch.core.errors import EmberwatchError
from emberwatch.core.frame import Frame
from emberwatch.core.geometry import Box, SizeWH

# Cameras in a bandwidth-saving mode still send one frame per second.
READ_TIMEOUT_S = 5.0
# Leaves a margin above 12 megapixels. A larger frame would not fit in the memory of a small board.
MAX_FRAME_PIXELS = 20_000_000


class CameraError(EmberwatchError):
    """A capture failure. The message is shown to users, so it must not contain a URL, password or server reply."""


class LoginError(CameraError):
    """The camera rejected the credentials. Repeating the attempt may lock this device out."""

    @classmethod
    def from_username(cls, username: str) -> "LoginError":
        """Return the error for a login as `username`, which is empty if there was none."""
        return cls(f"the camera {'rejected the username or' if username else 'requires a username and'} password")


@dataclass(frozen=True)
class CapturedFrame:
    """A frame and its capture metadata."""

    frame: Frame
    arrived_s: float  # monotonic clock
    corrupted: bool = False  # decoded after packet loss, so it may contain concealment artefacts
    delay_s: float = 0.0  # how far the stream had fallen behind real time before the frame arrived
    key_frame_s: float | None = None  # the time of the key frame that it is predicted from, if it has one
    key_frame_interval_s: float | None = None  # between the source's recent key frames, decoded or not
    follows_packet_loss: bool = False  # packets were lost since the previous frame, even if this one is intact
    is_throttled: bool = False  # its wake-up yielded to other cameras, so it may get no more frames than in standby


class DecodePriority(IntEnum):
    """Which cameras keep the full rate when the processor cannot decode all of them."""

    NORMAL = 0
    WAKE_UP = 1  # the detector has left standby, and has no candidate yet
    ALARM = 2  # below a candidate, whose alarm is still to be raised
    CANDIDATE = 3


class CaptureSchedule(Protocol):
    """Tells a source when a frame is due, so that it does not fetch or decode the other frames."""

    @property
    def stopped(self) -> bool:
        """Whether the source must close its connection and return."""

    @property
    def interval_s(self) -> float:
        """The time between frames that the consumer requests."""

    @property
    def priority(self) -> DecodePriority:
        """For compressed live video: how urgently the consumer needs its frames."""

    @property
    def due_s(self) -> float:
        """For files: a timestamp before which no frame will be delivered. See `FrameSchedule`."""

    def record_key_frame(self, timestamp_s: float) -> None:
        """For compressed video: report each key frame, from any thread, so that standby can select it."""

    def record_deferred_frame(self) -> None:
        """For compressed live video: report that a due frame has arrived, but other streams occupy the processor."""

    def wait_until_due(self) -> bool:
        """For on-demand sources: block until the next frame is due. Return False once stopped."""

    def is_frame_due(self, now_s: float) -> bool:
        """For sources that must be drained: return whether to deliver the frame that arrived at `now_s`."""

    def wait_for_playback_time(self, timestamp_s: float, playback_s: float) -> bool:
        """For files: return whether to deliver the frame at `timestamp_s`.

        If so, block until the monotonic clock reaches `playback_s`.
        """


# Each call opens one connection. A live frame's timestamp is its arrival time. Only a file ends without raising.
FrameSource = Callable[[CaptureSchedule], Generator[CapturedFrame, None, None]]


class RetimedFrame(Frame):
    """The pixels of `frame` with a new `timestamp_s`, rotated anticlockwise by a further `quarter_turns`."""

    def __init__(self, timestamp_s: float, frame: Frame, quarter_turns: int = 0) -> None:
        super().__init__(timestamp_s, frame.size_wh, quarter_turns)
        self._frame, self.is_key_frame = frame, frame.is_key_frame

    def _convert_region(self, box: Box, size_wh: SizeWH) -> Image:
        return self._frame.crop(box, size_wh)
