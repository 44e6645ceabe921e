"""Runs the detectors of all cameras, round-robin, on one thread for every few cameras.

The threads are separate from the control loop, so a hung model cannot hold a valve open or stop a siren's pattern.
"""

import logging
import math
import threading
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

from emberwatch.core.cpu import get_core_count
from emberwatch.core.detection import Detector, get_verifier_status
from emberwatch.core.standby import FULL_RATE_INTERVAL_S, is_standby_interval
from emberwatch.detectors.validation import DetectorFactory, validate_detections
from emberwatch.detectors.verifier.nuisance import apply_nuisances
from emberwatch.inference.model import Model
from emberwatch.service.camera_channel import CameraChannel, DetectorSpec, InferenceResult
from emberwatch.service.capture_interval import select_capture_interval_s

log = logging.getLogger(__name__)

INFERENCE_TIMEOUT_S = 10.0
PROGRESS_TIMEOUT_S = 5.0
_SAMPLED_TIMEOUT_FACTOR = 3  # scales both for sampled cameras, whose large images may be analysed on the slowest board
_IDLE_POLL_INTERVAL_S = 1.0
_MAX_BUILD_S_PER_ROUND = 0.1  # so that rebuilding many detectors does not pause the unchanged cameras
_MAX_HUNG_THREAD_COUNT = 3  # threads cannot be killed; beyond this count, the watchdog restarts the process
_CAMERAS_PER_THREAD = 4  # a further thread starts beyond this count, while there is a core for it


class FrameSignal:
    """Wakes every inference thread. Unlike an Event it is never cleared, so no thread can consume another's signal."""

    def __init__(self) -> None:
        self.count = 0
        self._condition = threading.Condition()

    def set(self) -> None:
        """Signal that a camera has a frame, or that the channels have changed."""
        with self._condition:
            self.count += 1
            self._condition.notify_all()

    def wait(self, previous_count: int, timeout_s: float) -> None:
        """Return once `count` differs from `previous_count`, or after `timeout_s`."""
        with self._condition:
            self._condition.wait_for(lambda: self.count != previous_count, timeout_s)


@dataclass
class _WorkerState:
    """The state of one inference thread. A hung thread is abandoned together with its state."""

    channels: Sequence[CameraChannel] = ()
    detectors: dict[str, tuple[DetectorSpec, Detector]] = field(default_factory=dict)  # by camera name
    models: dict[str, Model] = field(default_factory=dict)  # by checksum; copies with this thread's own sessions
    current_task: tuple[CameraChannel, float] | None = None  # (channel, start time)
    thread: threading.Thread | None = None
    is_stopped: bool = False
    last_progress_s: float = float("-inf")


class InferenceWorker:
    """Analyses the frames of `channels` whenever `frame_available` is set, and passes each result to `on_result`.

    `on_end_of_input` is called when every camera is a file that has ended.
    """

    def __init__(
        self,
        channels: Sequence[CameraChannel],
        create_detector: DetectorFactory,
        clock: Callable[[], float],
        frame_available: FrameSignal,
        on_result: Callable[[InferenceResult], None],
        on_end_of_input: Callable[[], None],
    ) -> None:
        self._create_detector = create_detector
        self._clock = clock
        self._frame_available = frame_available
        self._on_result = on_result
        self._on_end_of_input = on_end_of_input
        self._timeout_factor = (
            _SAMPLED_TIMEOUT_FACTOR if any(channel.sampling_interval_s for channel in channels) else 1
        )
        self._core_count = get_core_count()
        self._hung_threads: list[threading.Thread] = []
        self._states = [_WorkerState()]
        self._is_started = False
        self.set_channels(channels)
        for state in self._states:
            for channel in state.channels:  # now, so that a detector that cannot be built aborts the start-up
                self._get_detector(state, channel)

    def start(self) -> None:
        self._is_started = True
        for state in self._states:
            if not state.thread:
                state.thread = threading.Thread(target=self._run, args=[state], name="inference", daemon=True)
                state.thread.start()

    def stop(self) -> None:
        for state in self._states:
            state.is_stopped = True
        self._frame_available.set()
        for state in self._states:
            if state.thread:
                state.thread.join(2.0)

    def set_channels(self, channels: Sequence[CameraChannel]) -> None:
        """Serve `channels` from the next round on. Those already served keep their thread and their detector."""
        self._channels = channels
        thread_indices = {channel.name: index for index, state in enumerate(self._states) for channel in state.channels}
        thread_count = min(math.ceil(len(channels) / _CAMERAS_PER_THREAD), self._core_count)
        last_progress_s = max(state.last_progress_s for state in self._states)
        self._states += [_WorkerState(last_progress_s=last_progress_s) for _ in range(len(self._states), thread_count)]
        groups: list[list[CameraChannel]] = [[] for _ in self._states]
        for channel in sorted(channels, key=lambda channel: channel.name not in thread_indices):
            group = groups[thread_indices[channel.name]] if channel.name in thread_indices else min(groups, key=len)
            group.append(channel)
        for state, group in zip(self._states, groups, strict=True):
            state.channels = group
        if self._is_started:
            self.start()
        self._frame_available.set()

    def is_progressing(self, now_s: float) -> bool:
        """Return whether frames are being analysed, or would be if any arrived: a restart cannot fix a dead camera.

        No thread may be hung, and a detector that keeps failing is tolerated only while another camera is analysed.
        """
        oldest_s = now_s - self._timeout_factor * PROGRESS_TIMEOUT_S
        is_hung = any((task := state.current_task) and task[1] <= oldest_s for state in self._states)
        return not is_hung and any(state.last_progress_s > oldest_s for state in self._states)

    def replace_hung_thread(self, now_s: float) -> None:
        """Where inference has timed out, raise a fault and start a new thread with its own inference sessions."""
        timeout_s = self._timeout_factor * INFERENCE_TIMEOUT_S
        for index, state in enumerate(self._states):
            if not (task := state.current_task) or now_s - task[1] < timeout_s:
                continue
            task[0].record_timeout(now_s, timeout_s)
            self._hung_threads = [thread for thread in self._hung_threads if thread.is_alive()]
            if state.thread and len(self._hung_threads) < _MAX_HUNG_THREAD_COUNT:
                state.is_stopped = True
                self._hung_threads.append(state.thread)
                self._states[index] = _WorkerState(state.channels)
                self.start()

    def run_once(self) -> bool:
        """Analyse at most one frame per camera on the calling thread. Return whether there was a frame."""
        return sum(map(self._process_channels, self._states)) > 0

    def _run(self, state: _WorkerState) -> None:
        while not state.is_stopped:
            signal_count = self._frame_available.count
            if not self._process_channels(state) and not state.is_stopped:
                self._frame_available.wait(signal_count, _IDLE_POLL_INTERVAL_S)

    def _process_channels(self, state: _WorkerState) -> bool:
        has_processed_frame, channels, build_s = False, state.channels, 0.0
        state.detectors = {
            channel.name: state.detectors[channel.name] for channel in channels if channel.name in state.detectors
        }
        for channel in channels:
            if state.is_stopped:
                return False
            # A failing detector is rebuilt in every round, so counting it would postpone the others indefinitely.
            needs_build = not _has_current_detector(state, channel.name, channel.active_spec) and not channel.is_failing
            if needs_build and build_s > _MAX_BUILD_S_PER_ROUND:
                self._frame_available.set()
                continue
            state.current_task = channel, (start_s := self._clock())
            try:
                has_processed_frame |= self._run_inference(state, channel)
            except Exception as error:  # a failure of one detector must not stop the other cameras
                if not state.is_stopped:
                    self._handle_failure(state, channel, error)
            state.current_task = None
            build_s += self._clock() - start_s if needs_build else 0.0
        if not has_processed_frame:
            if not any(channel.is_failing for channel in self._channels):
                state.last_progress_s = self._clock()
            self._check_end_of_input()
        return has_processed_frame

    def _run_inference(self, state: _WorkerState, channel: CameraChannel) -> bool:
        spec, detector = self._get_detector(state, channel)
        if state.is_stopped:  # building the detector timed out, and another thread now serves the channel
            return False
        interval_s = detector.interval_s
        channel.update_decode_priority(interval_s)
        if channel.sampling_interval_s:
            interval_s = select_capture_interval_s(channel.camera.settings, interval_s, channel.latest_frame)
        elif is_standby_interval(interval_s) and self._is_full_rate_requested(channel):
            interval_s = FULL_RATE_INTERVAL_S
        channel.interval_s = min(interval_s, _IDLE_POLL_INTERVAL_S) if channel.is_failing else interval_s
        captured = channel.camera.pop_latest_frame(channel.interval_s)
        if captured is None:
            return False
        apply_nuisances(detector, channel.nuisances)
        detections = validate_detections(detector.process_frame(captured.frame))
        if not state.is_stopped:
            channel.verifier_status = get_verifier_status(detector)
            self._on_result(channel.record_result(self._clock(), captured, detections, spec))
            state.last_progress_s = self._clock()
        return True

    def _check_end_of_input(self) -> None:
        has_ended = all(channel.camera.ended and not channel.camera.stopped for channel in self._channels)
        # A reload stops cameras, and another thread may still be analysing a last frame.
        if has_ended and not any(state.current_task for state in self._states):
            self._on_end_of_input()

    def _is_full_rate_requested(self, channel: CameraChannel) -> bool:
        """Viewers get the full rate only while each viewed camera has a core, so that they cannot delay an alarm."""
        now_s = self._clock()
        return now_s < channel.drilled_until_s or (
            now_s < channel.viewed_until_s
            and sum(now_s < other.viewed_until_s for other in self._channels) <= self._core_count
        )

    def _get_detector(self, state: _WorkerState, channel: CameraChannel) -> tuple[DetectorSpec, Detector]:
        spec = channel.active_spec
        if not _has_current_detector(state, channel.name, spec):
            model = state.models.setdefault(spec.model.checksum, spec.model.copy_without_sessions())
            state.detectors[channel.name] = spec, self._create_detector(spec.options, spec.zones, model)
            used_checksums = {used_spec.model.checksum for used_spec, _ in state.detectors.values()}
            for checksum in state.models.keys() - used_checksums:
                del state.models[checksum]
        return state.detectors[channel.name]

    def _handle_failure(self, state: _WorkerState, channel: CameraChannel, error: Exception) -> None:
        is_first_failure = not channel.is_failing
        channel.record_exception(self._clock(), error)
        if is_first_failure:
            log.error("the detector of camera %s failed", channel.name, exc_info=error)
        if state.detectors.pop(channel.name, None):  # its internal state may be the cause
            self._frame_available.set()  # rebuild it without waiting for a frame


def _has_current_detector(state: _WorkerState, camera_name: str, spec: DetectorSpec) -> bool:
    return camera_name in state.detectors and state.detectors[camera_name][0] is spec
