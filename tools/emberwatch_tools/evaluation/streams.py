"""Measures `emberwatch run` on RTSP cameras, against decoding every frame and running YOLO11n."""

import itertools
import math
import statistics
import time
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path

from emberwatch.core.frame import Frame
from emberwatch.core.geometry import Box
from emberwatch.core.options import DetectorOptions
from emberwatch.core.replay import find_alarms
from emberwatch.detectors.factory import create_detector
from emberwatch.media.video import VideoFile, read_video
from emberwatch_tools.data.corpus import Clip
from emberwatch_tools.data.frames import loop_frames
from emberwatch_tools.evaluation.camera_streams import (
    KEY_FRAME_INTERVAL_S,
    StreamFormat,
    StreamPublisher,
    run_rtsp_server,
)
from emberwatch_tools.evaluation.flame_sprites import FlameAnimation, composite_flame, get_flame_box
from emberwatch_tools.evaluation.reference_timer import REFERENCE_FPS, ReferenceTimer
from emberwatch_tools.evaluation.runs import FullRateDetector
from emberwatch_tools.evaluation.service_process import ServiceProcess, start_service
from emberwatch_tools.evaluation.speed import measure_decoding_cpu_s
from emberwatch_tools.evaluation.tables import ResultTable, TableRow
from emberwatch_tools.progress import track_progress

_FORMATS = (
    StreamFormat(),
    StreamFormat("1080p H.265", "libx265"),
    StreamFormat("4-megapixel H.264", size_wh=(2560, 1440), bit_rate=6_000_000),
)
_FLAME_WIDTH_FRACTION = 0.03
_FLAME_CENTRES_XY = ((0.3, 0.6), (0.7, 0.7), (0.5, 0.5), (0.8, 0.45))
_MAX_OTHER_SCENE_COUNT = 2  # for every format but the first, because encoding takes most of the time
_POLL_INTERVAL_S = 0.05
_LOAD_COLUMNS = {
    "Stream": "{stream}",
    "Cameras": "{cameras}",
    "Emberwatch": "{ours_ms:.1f} ms",
    "Decoding": "{decoding_ms:.1f} ms",
    "With YOLO11n": "{peer_ms:.1f} ms",
    "Ratio": "1/{times_less:.1f}",
    "Peak memory": "{peak_mb:.0f} MB",
    "Faults": "{faults}",
    "Flame on one": "{delay_s:.1f} s",
}


@dataclass(frozen=True)
class _FlameTrial:
    """The stream at `path`, in which a flame ignites in `box` of `scene` at `onset_s`."""

    flame_name: str
    scene: Clip
    path: Path
    box: Box
    onset_s: float
    full_rate_delay_s: float | None  # of a scan of every frame


@dataclass(frozen=True)
class StreamBenchmark:
    """Serves one looped stream per scene. Encoded streams are kept in `cache_directory`.

    Attributes:
        formats: Each is measured with one camera per scene. The first is also used for the fleet and the flames.
        fleet_size: The number of cameras that share one core in the last row, where one of them catches fire.
    """

    cache_directory: Path
    formats: Sequence[StreamFormat] = _FORMATS
    fleet_size: int = 16
    stream_duration_s: int = 12
    warm_up_s: float = 20.0
    measurement_s: float = 36.0

    def run(
        self,
        scenes: Sequence[Clip],
        flames: Sequence[FlameAnimation],
        options: DetectorOptions,
        reference: ReferenceTimer | None,
    ) -> Iterator[ResultTable]:
        """Yield the load table, and the delay of each of `flames` in one of the negative `scenes`."""
        rows = [
            self._measure_load(stream_format, scenes[: _MAX_OTHER_SCENE_COUNT if index else None], options, reference)
            for index, stream_format in enumerate(track_progress(self.formats, "Streams"))
        ]
        trials = [self._prepare_trial(index, scenes, flame, options) for index, flame in enumerate(flames)]
        # A flame that is missed with every frame decoded would say nothing about the load.
        fleet_trial = min(trials, key=lambda trial: trial.full_rate_delay_s or math.inf)
        rows.append(self._measure_load(self.formats[0], scenes, options, reference, fleet_trial))
        scene_names = ", ".join(scene.path.stem for scene in scenes)
        title = f"`emberwatch run` on one core: CPU time per camera and second, on RTSP streams of {scene_names}"
        yield ResultTable("streams", title, _LOAD_COLUMNS, rows)
        rows = [self._measure_flame(trial, options) for trial in trials]
        columns = {
            "Flame": "{flame}",
            "Scene": "{scene}",
            "Ignition to alarm": "{delay_s:.1f} s",
            "Scanning every frame": "{full_rate_delay_s:.1f} s",
        }
        title = f"A flame {_FLAME_WIDTH_FRACTION:.0%} of the width, on one {self.formats[0].name} RTSP stream"
        yield ResultTable("stream_flames", title, columns, rows)

    def _measure_load(
        self,
        stream_format: StreamFormat,
        scenes: Sequence[Clip],
        options: DetectorOptions,
        reference: ReferenceTimer | None,
        trial: _FlameTrial | None = None,
    ) -> TableRow:
        paths = [self._write_scene(stream_format, scene) for scene in scenes]
        first_path = self._write_scene(stream_format, trial.scene) if trial else paths[0]
        camera_count = self.fleet_size if trial else len(scenes)
        with _publish_streams([first_path, *paths], stream_format.fps) as (first_publisher, *publishers):
            others = itertools.islice(itertools.cycle([*publishers[1:], publishers[0]]), camera_count - 1)
            sources = [{"source": publisher.url} for publisher in (first_publisher, *others)]
            with start_service(sources, options, is_pinned=True) as service:
                time.sleep(self.warm_up_s)
                cpu_start_s, start_s = service.read_cpu_s(), time.monotonic()
                decoding_load = statistics.fmean(self._time_peer(path, reference) for path in paths)
                time.sleep(max(start_s + self.measurement_s - time.monotonic(), 0))
                load = (service.read_cpu_s() - cpu_start_s) / (time.monotonic() - start_s) / camera_count
                delay_s = self._measure_delay_s(service, first_publisher, trial) if trial else None
                peak_mb = service.read_peak_memory_mb()
        peer_ms = 1000 * decoding_load + REFERENCE_FPS * reference.pop_frame_ms() if reference else None
        faults = sorted({event["kind"] for _, event in service.events if event["event"] == "fault"})
        # A service that is starved of CPU time drops frames, which would understate its cost.
        return {
            "stream": stream_format.name,
            "cameras": camera_count,
            "ours_ms": 1000 * load,
            "decoding_ms": 1000 * decoding_load,
            "peer_ms": peer_ms,
            "times_less": peer_ms / (1000 * load) if peer_ms and load and "too_slow" not in faults else None,
            "peak_mb": peak_mb,
            "faults": ", ".join(faults) or "none",
            "delay_s": delay_s,
        }

    def _time_peer(self, path: Path, reference: ReferenceTimer | None) -> float:
        """Time `reference`, and return the CPU time per second of decoding every frame at `path` without pauses."""
        if reference:
            reference.time_inference()
        return measure_decoding_cpu_s(path) / self.stream_duration_s

    def _prepare_trial(
        self, index: int, scenes: Sequence[Clip], flame: FlameAnimation, options: DetectorOptions
    ) -> _FlameTrial:
        scene, onset_s = scenes[index % len(scenes)], _get_onset_s(index)
        path, box = self._write_fire(scene, flame, index)
        alarms = find_alarms(FullRateDetector(create_detector(options)), VideoFile(path))
        delays_s = (alarm.timestamp_s - onset_s for alarm in alarms if alarm.box.overlaps(box))
        delay_s = next((delay_s for delay_s in delays_s if delay_s > 0), None)
        return _FlameTrial(Path(flame.name).stem, scene, path, box, onset_s, delay_s)

    def _measure_flame(self, trial: _FlameTrial, options: DetectorOptions) -> TableRow:
        stream_format = self.formats[0]
        scene_path = self._write_scene(stream_format, trial.scene)
        with (
            _publish_streams([scene_path], stream_format.fps) as (publisher,),
            start_service([{"source": publisher.url}], options) as service,
        ):
            time.sleep(self.warm_up_s / 2)
            delay_s = self._measure_delay_s(service, publisher, trial)
        names = {"flame": trial.flame_name, "scene": trial.scene.path.stem}
        return {**names, "delay_s": delay_s, "full_rate_delay_s": trial.full_rate_delay_s}

    def _measure_delay_s(self, service: ServiceProcess, publisher: StreamPublisher, trial: _FlameTrial) -> float | None:
        """Return the wall time from ignition to the first camera's alarm, or None if it is early or does not come."""
        publisher.switch_video(trial.path)
        deadline_s = time.monotonic() + 3 * self.stream_duration_s
        while not (alarm_s := service.find_first_alarm_s(0, trial.box)) and time.monotonic() < deadline_s:
            time.sleep(_POLL_INTERVAL_S)
        if alarm_s is None or publisher.switched_s is None:
            return None
        delay_s = alarm_s - publisher.switched_s - trial.onset_s
        return delay_s if delay_s > 0 else None

    def _write_scene(self, stream_format: StreamFormat, scene: Clip) -> Path:
        frames = self._read_scene(scene)
        return stream_format.write_cached_stream(frames, self.stream_duration_s, self.cache_directory, scene.name)

    def _write_fire(self, scene: Clip, flame: FlameAnimation, trial_index: int) -> tuple[Path, Box]:
        size_wh, centre_xy = self.formats[0].size_wh, _FLAME_CENTRES_XY[trial_index % len(_FLAME_CENTRES_XY)]
        flame = flame.resize(_FLAME_WIDTH_FRACTION * size_wh[0])
        flame_box = get_flame_box(flame, centre_xy, size_wh)
        frames = composite_flame(self._read_scene(scene), size_wh, flame, flame_box, _get_onset_s(trial_index))
        key = f"{scene.name} {flame.name} {trial_index}"
        return self.formats[0].write_cached_stream(frames, self.stream_duration_s, self.cache_directory, key), flame_box

    def _read_scene(self, scene: Clip) -> Iterator[Frame]:
        frames = itertools.takewhile(lambda frame: frame.timestamp_s < self.stream_duration_s, read_video(scene.path))
        yield from loop_frames(list(frames), 2 * self.stream_duration_s)


def _get_onset_s(trial_index: int) -> float:
    """Spread the ignitions over the key frame interval. The first is the worst: just after a key frame."""
    return KEY_FRAME_INTERVAL_S * (0.05 + trial_index % 4 / 4)


@contextmanager
def _publish_streams(paths: Sequence[Path], fps: int) -> Iterator[list[StreamPublisher]]:
    with run_rtsp_server() as base_url, ExitStack() as stack:
        yield [
            stack.enter_context(StreamPublisher(f"{base_url}/{index}", path, fps)) for index, path in enumerate(paths)
        ]
