"""Which frames are analysed in standby, when a detector has no candidate: key frames, wherever they suffice.

A key frame decodes by itself, whereas any other frame needs every reference frame since the last key frame.
"""

import math
import statistics
from collections import deque


class _StandbyInterval(float):
    """A frame interval that also requests standby, so the request passes through whatever forwards `interval_s`."""


# A detector requests standby by returning this object as its `interval_s`. An equal number does not request it.
STANDBY_INTERVAL_S: float = _StandbyInterval(2.0)
FULL_RATE_INTERVAL_S = 0.25  # of the warehouse detector, outside standby
# A key frame that is expected up to this long after the deadline is awaited. It covers network jitter.
MAX_KEY_FRAME_WAIT_S = 0.3
_KEY_FRAME_PREDICTION_ERROR_S = 0.5
_DEADLINE_TOLERANCE_S = 0.05
_MIN_KEY_FRAME_INTERVAL_S = 0.002  # a nearer timestamp denotes the same key frame


def is_standby_interval(interval_s: float) -> bool:
    """Return whether `interval_s` is STANDBY_INTERVAL_S, as opposed to a configured or computed interval of 2 s."""
    return isinstance(interval_s, _StandbyInterval)


class KeyFrameSchedule:
    """Predicts the next key frame of one source, and places the standby frames so that few others are decoded."""

    def __init__(self) -> None:
        self._key_frame_s = -math.inf
        self._intervals_s: deque[float] = deque(maxlen=3)

    @property
    def key_frame_interval_s(self) -> float | None:
        """The median of the recent intervals, or None before the second key frame."""
        return statistics.median_low(self._intervals_s) if self._intervals_s else None

    def record_key_frame(self, timestamp_s: float) -> None:
        """Record a key frame at `timestamp_s`. A repeated or earlier timestamp is ignored."""
        if (interval_s := timestamp_s - self._key_frame_s) > _MIN_KEY_FRAME_INTERVAL_S:
            self._key_frame_s = timestamp_s
            if math.isfinite(interval_s):
                self._intervals_s.append(interval_s)

    def compute_due_s(self, processed_s: float) -> float:
        """Return the timestamp of the standby frame that follows the frame at `processed_s`."""
        deadline_s = processed_s + STANDBY_INTERVAL_S
        extended_deadline_s = deadline_s + MAX_KEY_FRAME_WAIT_S
        key_frame_s = self._key_frame_s
        next_key_frame_s = key_frame_s + (self.key_frame_interval_s or STANDBY_INTERVAL_S)
        is_next_too_late = next_key_frame_s > extended_deadline_s
        is_unprocessed = key_frame_s > processed_s + _MIN_KEY_FRAME_INTERVAL_S
        if is_unprocessed and (is_next_too_late or key_frame_s > deadline_s - _DEADLINE_TOLERANCE_S):
            return key_frame_s
        if is_next_too_late:
            # The earliest frame from which the next key frame is near enough has the fewest reference frames.
            return min(deadline_s, next_key_frame_s - STANDBY_INTERVAL_S)
        return min(max(next_key_frame_s + _KEY_FRAME_PREDICTION_ERROR_S, deadline_s), extended_deadline_s)
