"""Normalises the timestamps of a video file so that they start at zero and never decrease."""

from collections import deque

_DISCONTINUITY_THRESHOLD_S = 10.0  # the same threshold as FFmpeg's
_MAX_JITTER_FRAMES = 4


class TimestampNormaliser:
    """Advances by one frame interval at a missing timestamp or a backward jump; later frames continue from there.

    Args:
        nominal_interval_s: The frame interval to assume until one has been measured.
        allows_discontinuities: True for a container such as MPEG-TS, where a sudden long gap is an encoder clock reset
            and is removed. Otherwise a gap is real (a lookout's interval, motion-triggered recording) and is kept.
    """

    def __init__(self, nominal_interval_s: float, allows_discontinuities: bool) -> None:
        self._recent_intervals_s = deque([nominal_interval_s], maxlen=5)
        self._allows_discontinuities = allows_discontinuities
        self._last_timestamp_s: float | None = None
        self._offsets_s: list[float] = []  # raw minus normalised time, before and after the latest discontinuity

    @property
    def frame_interval_s(self) -> float:
        """The median of the recent frame intervals."""
        return sorted(self._recent_intervals_s)[(len(self._recent_intervals_s) - 1) // 2]

    @property
    def end_s(self) -> float:
        """The normalised time at which the latest frame ends."""
        return 0.0 if self._last_timestamp_s is None else self._last_timestamp_s + self.frame_interval_s

    def normalise_timestamp(self, raw_timestamp_s: float | None) -> float:
        """Return the normalised timestamp of the next frame. `raw_timestamp_s` is None if the frame has none."""
        if raw_timestamp_s is None or self._last_timestamp_s is None or not self._offsets_s:
            return self._extrapolate_timestamp(raw_timestamp_s)
        # Also trying the offset from before the latest discontinuity recovers from a single corrupted timestamp.
        difference_s = raw_timestamp_s - self._last_timestamp_s
        offset_s = self._offsets_s[0]
        if abs(difference_s - self._offsets_s[-1]) < abs(difference_s - offset_s):
            offset_s = self._offsets_s[-1]
        gap_s = difference_s - offset_s
        if self._is_discontinuity(gap_s):
            return self._extrapolate_timestamp(raw_timestamp_s)
        self._offsets_s = [offset_s]
        if gap_s > 0:
            self._recent_intervals_s.append(gap_s)
            self._last_timestamp_s = raw_timestamp_s - offset_s
        return self._last_timestamp_s

    def _extrapolate_timestamp(self, raw_timestamp_s: float | None) -> float:
        self._last_timestamp_s = self.end_s
        if raw_timestamp_s is not None:
            self._offsets_s = [*self._offsets_s[:1], raw_timestamp_s - self._last_timestamp_s]
        return self._last_timestamp_s

    def _is_discontinuity(self, gap_s: float) -> bool:
        if 1e-6 <= gap_s <= _DISCONTINUITY_THRESHOLD_S:
            return False
        max_jitter_s = _MAX_JITTER_FRAMES * self.frame_interval_s
        if gap_s < 1e-6:
            # A small backward step is jitter: extrapolating at each one would lengthen the video.
            return not 1e-6 < -gap_s <= max_jitter_s
        return self._allows_discontinuities and gap_s > max_jitter_s
