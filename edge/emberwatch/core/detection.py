"""The detector protocol, its output type, and the frame rate limiter that drives it."""

from dataclasses import dataclass
from typing import Literal, NamedTuple, Protocol

from emberwatch.core.frame import Frame
from emberwatch.core.geometry import Box
from emberwatch.core.standby import KeyFrameSchedule, is_standby_interval

FireClass = Literal["flame", "smoke"]
FIRE_CLASSES: tuple[FireClass, ...] = ("flame", "smoke")

# Thresholds on `Detection.normalised_score`.
PREALARM_THRESHOLD = 0.5
ALARM_THRESHOLD = 1.0


@dataclass(frozen=True)
class Detection:
    """A region that may contain flame or smoke.

    Attributes:
        kind: The fire class.
        box: The region, in normalised coordinates of the upright frame.
        score: The confidence from the latest inference pass, from 0 to 1.
        normalised_score: The score accumulated over time, scaled so that 1 is the alarm threshold.
    """

    kind: FireClass
    box: Box
    score: float
    normalised_score: float

    @property
    def confirmed(self) -> bool:
        """Whether the accumulated score has reached the alarm threshold."""
        return self.normalised_score >= ALARM_THRESHOLD


class RateLimited(Protocol):
    @property
    def interval_s(self) -> float:
        """The requested time between processed frames. It may change after any frame."""


class Detector(RateLimited, Protocol):
    """Detects fire in the frames of one source.

    It reads no clock, only frame timestamps. Any frame may be the first, and the frame size may change.
    """

    def process_frame(self, frame: Frame) -> list[Detection]:
        """Update the temporal state with `frame` and return all current detections, confirmed or not.

        A fire is reported on every frame for as long as it is visible.
        """

    def detect_in_image(self, frame: Frame) -> list[Detection]:
        """Return the detections in `frame` from appearance alone, without changing the temporal state."""


class VerifierStatus(NamedTuple):
    """The state of a detector's scene verifier. In every state but "ready", the first stage alarms by itself."""

    state: Literal["ready", "slow", "failed", "insufficient_memory", "off"]
    detail: str = ""


def get_verifier_status(detector: Detector) -> VerifierStatus:
    """Return the state of the scene verifier of `detector`, which is "off" if it has none."""
    return getattr(detector, "verifier_status", VerifierStatus("off"))


class FrameRateLimiter:
    """Selects frames at a mean interval of `detector.interval_s`, whatever the frame rate of the source.

    At STANDBY_INTERVAL_S it prefers key frames. Live cameras, files and the evaluation all select frames with it.
    """

    # Containers round timestamps to a millisecond, which must not change the frames selected.
    _TIMESTAMP_TOLERANCE_S = 0.002

    def __init__(self, detector: RateLimited) -> None:
        self._detector = detector
        self._scheduled_s = self._processed_s = float("-inf")
        self._key_frame_schedule = KeyFrameSchedule()

    @property
    def due_s(self) -> float:
        """The earliest timestamp that `should_process` accepts next."""
        if is_standby_interval(self._detector.interval_s):
            return self._key_frame_schedule.compute_due_s(self._processed_s) - self._TIMESTAMP_TOLERANCE_S
        return self._scheduled_s + self._detector.interval_s - self._TIMESTAMP_TOLERANCE_S

    @property
    def key_frame_interval_s(self) -> float | None:
        """See `KeyFrameSchedule.key_frame_interval_s`."""
        return self._key_frame_schedule.key_frame_interval_s

    def record_key_frame(self, timestamp_s: float) -> None:
        """Record that the source has a key frame at `timestamp_s`, before `should_process` is called for it."""
        self._key_frame_schedule.record_key_frame(timestamp_s)

    def record_frame(self, timestamp_s: float) -> None:
        """Record the frame that a live source delivered, which may be later than the time that was found due."""
        self._processed_s = max(self._processed_s, timestamp_s)

    def should_process(self, timestamp_s: float) -> bool:
        """Return whether the frame at `timestamp_s` is due and, if so, advance the schedule."""
        if timestamp_s < self.due_s:
            return False
        interval_s = self._detector.interval_s
        scheduled_s = self._scheduled_s + interval_s
        is_on_schedule = not is_standby_interval(interval_s) and timestamp_s - scheduled_s < interval_s
        self._scheduled_s, self._processed_s = scheduled_s if is_on_schedule else timestamp_s, timestamp_s
        return True
