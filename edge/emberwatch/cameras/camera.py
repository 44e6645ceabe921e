"""The capture thread of one camera."""

import logging
import os
import threading
import time
from collections.abc import Callable
from contextlib import closing
from dataclasses import replace
from typing import NamedTuple

from emberwatch.cameras.source import CameraError, CapturedFrame, DecodePriority, FrameSource, RetimedFrame
from emberwatch.config.camera import CameraSettings
from emberwatch.core.detection import FrameRateLimiter

log = logging.getLogger(__name__)

# On an overloaded board, inference and the relays take priority over decoding frames that would be dropped.
_CAPTURE_NICENESS = 5
_MAX_RETRY_DELAY_S = 5.0


class ConnectionState(NamedTuple):
    """An immutable snapshot of a camera's connection."""

    last_frame_s: float | None = None  # arrival time of the latest frame, analysed or not
    error_message: str = ""  # why the last attempt failed; empty while frames arrive


class Camera:
    """Reads `source` on its own thread, buffers only the latest due frame, and reconnects indefinitely.

    It is also the source's `CaptureSchedule`. `on_frame` is called on the capture thread after each frame and when the
    source ends. The delay between connection attempts starts at `initial_retry_delay_s` and doubles up to 5 s.
    A connection ignores reconnect requests for its first `grace_period_s`. A file waits up to `consumer_timeout_s` for
    each frame to be processed, so that it delivers the frames that `scan` selects, and then plays on.

    The capture thread owns the connection state and the rate limiter, and the consumer owns the interval and
    `priority`. They exchange frames through one slot, under `_condition`. Any other thread may read the properties, and
    may call `stop`, `request_reconnect` and `record_key_frame`, which only signal the capture thread.
    """

    def __init__(
        self,
        settings: CameraSettings,
        source: FrameSource,
        on_frame: Callable[[], None],
        initial_retry_delay_s: float = 0.5,
        grace_period_s: float = 30.0,
        consumer_timeout_s: float = 2.0,
    ) -> None:
        self.settings = settings
        self.priority = DecodePriority.NORMAL
        self._connection_state = ConnectionState()
        self._interval_s = settings.max_frame_interval_s
        self._stopped = False
        self._source = source
        self._on_frame = on_frame
        self._initial_retry_delay_s = initial_retry_delay_s
        self._grace_period_s = grace_period_s
        self._consumer_timeout_s = consumer_timeout_s
        self._is_file = settings.source_type == "file"
        self._rate_limiter = FrameRateLimiter(self)
        self._condition = threading.Condition()
        self._latest_frame: CapturedFrame | None = None
        self._consumer_idle = True  # the consumer has processed every frame so far
        self._finished = False
        self._reconnect_requested = threading.Event()
        self._thread = threading.Thread(target=self._run, name=f"camera {settings.name}", daemon=True)

    @property
    def connection_state(self) -> ConnectionState:
        """The latest snapshot that the capture thread has published."""
        return self._connection_state

    @property
    def interval_s(self) -> float:
        """The capture interval, as last set by `pop_latest_frame`."""
        return self._interval_s

    @property
    def stopped(self) -> bool:
        """Whether `stop` has been called."""
        return self._stopped

    @property
    def ended(self) -> bool:
        """Whether a file has played to its end and its last frame has been popped."""
        return self._finished and self._latest_frame is None

    def start(self) -> None:
        """Start the capture thread."""
        self._thread.start()

    def stop(self, timeout_s: float = 1.0) -> None:
        """Stop the capture thread and wait up to `timeout_s` for it.

        A thread that is blocked in a driver is abandoned: as a daemon, it cannot keep the process alive.
        """
        with self._condition:
            self._stopped = True
            self._condition.notify()
        if self._thread.is_alive():
            self._thread.join(timeout_s)

    def pop_latest_frame(self, interval_s: float) -> CapturedFrame | None:
        """Remove and return the latest frame without blocking, and set the capture interval to `interval_s`.

        The interval is capped at `settings.max_frame_interval_s`. Call this again after processing each frame until it
        returns None; `on_frame` then signals the next frame.
        """
        interval_s = min(interval_s, self.settings.max_frame_interval_s)
        with self._condition:
            captured, self._latest_frame = self._latest_frame, None
            playback_blocked = self._is_file and not self._consumer_idle
            if interval_s != self._interval_s or playback_blocked:
                self._condition.notify()
            self._interval_s, self._consumer_idle = interval_s, captured is None
        return captured

    def request_reconnect(self) -> None:
        """Reconnect after the next frame, which often recovers a frozen or delayed camera.

        The request is dropped for a file, and for a connection that is still within its grace period.
        """
        if not self._is_file:
            self._reconnect_requested.set()

    @property
    def due_s(self) -> float:
        """See `CaptureSchedule.due_s`. It is unknown until the consumer has set the interval after the last frame."""
        with self._condition:
            return self._rate_limiter.due_s if self._consumer_idle else float("-inf")

    def record_key_frame(self, timestamp_s: float) -> None:
        """See `CaptureSchedule.record_key_frame`."""
        with self._condition:
            previous_due_s = self._rate_limiter.due_s
            self._rate_limiter.record_key_frame(timestamp_s)
            if self._rate_limiter.due_s < previous_due_s:
                self._condition.notify()

    def record_deferred_frame(self) -> None:
        """See `CaptureSchedule.record_deferred_frame`. Overload then raises `too_slow` instead of `no_video`."""
        self._connection_state = ConnectionState(time.monotonic())

    def wait_until_due(self) -> bool:
        """See `CaptureSchedule.wait_until_due`."""
        with self._condition:
            while not self._stopped and not self._rate_limiter.should_process(now_s := time.monotonic()):
                self._condition.wait(self._rate_limiter.due_s - now_s)
        return not self._stopped

    def is_frame_due(self, now_s: float) -> bool:
        """See `CaptureSchedule.is_frame_due`."""
        return self._rate_limiter.should_process(now_s)

    def wait_for_playback_time(self, timestamp_s: float, playback_s: float) -> bool:
        """See `CaptureSchedule.wait_for_playback_time`."""
        deadline_s = playback_s + self._consumer_timeout_s
        with self._condition:
            self._condition.wait_for(lambda: self._consumer_idle or self._stopped, deadline_s - time.monotonic())
            is_stale = time.monotonic() > deadline_s + self._consumer_timeout_s and not self._consumer_idle
            if is_stale or not self._rate_limiter.should_process(timestamp_s):
                return False
            return not self._condition.wait_for(lambda: self._stopped, playback_s - time.monotonic())

    def _run(self) -> None:
        os.nice(_CAPTURE_NICENESS)  # on Linux, this affects only the calling thread
        retry_delay_s = self._initial_retry_delay_s
        while not self._stopped:
            previous_frame_s = self._connection_state.last_frame_s
            try:
                self._read_frames()
                break
            except Exception as error:  # the camera must reconnect whatever a driver raises
                self._record_error(error)
            if self._connection_state.last_frame_s != previous_frame_s:
                retry_delay_s = self._initial_retry_delay_s
            else:
                retry_delay_s = min(2 * retry_delay_s, _MAX_RETRY_DELAY_S)
            with self._condition:
                self._condition.wait_for(lambda: self._stopped, retry_delay_s)
            if not self._is_file:
                self._rate_limiter = FrameRateLimiter(self)  # retry a failed frame now, not one interval later
        self._finished = True
        self._on_frame()

    def _read_frames(self) -> None:
        """Open one connection and publish its frames until it ends or raises."""
        quarter_turns = -self.settings.rotation // 90
        grace_period_end_s = time.monotonic() + self._grace_period_s
        with closing(self._source(self)) as captured_frames:
            for captured in captured_frames:
                if quarter_turns:
                    rotated = RetimedFrame(captured.frame.timestamp_s, captured.frame, quarter_turns)
                    captured = replace(captured, frame=rotated)
                with self._condition:
                    self._rate_limiter.record_frame(captured.frame.timestamp_s)
                    captured = replace(captured, key_frame_interval_s=self._rate_limiter.key_frame_interval_s)
                    self._latest_frame, self._consumer_idle = captured, False
                    self._connection_state = ConnectionState(captured.arrived_s)
                self._on_frame()
                if self._reconnect_requested.is_set():
                    self._reconnect_requested.clear()
                    if time.monotonic() > grace_period_end_s:
                        raise CameraError("reconnecting because the video is frozen or delayed")

    def _record_error(self, error: Exception) -> None:
        # Library messages quote the URL with its password, so only the operating system's error text is kept.
        message = str(error) if isinstance(error, CameraError) else getattr(error, "strerror", None)
        message = message or type(error).__name__
        if message != self._connection_state.error_message and not self._stopped:
            log.warning("camera %s (%s): %s", self.settings.name, self.settings.redacted_source, message)
        self._connection_state = ConnectionState(self._connection_state.last_frame_s, message)
