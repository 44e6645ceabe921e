"""The behaviour that all five baselines have in common, with their bundled models."""

import os
import subprocess
import sys

import numpy as np
import pytest

from emberwatch.core.errors import EmberwatchError
from emberwatch.core.frame import ArrayFrame
from emberwatch.core.options import DetectorOptions
from emberwatch.core.replay import find_alarms
from emberwatch.core.zones import Zone, Zones
from emberwatch.detectors.factory import create_detector
from tests.detectors.baselines.scenes import (
    BACKGROUND,
    IGNITION_S,
    generate_frames,
    render_flame,
    render_orange_van,
    render_smoke,
)

FIRE_CLASS_BY_METHOD = {
    "tchebichef-svm": "flame",
    "flame-cnn": "flame",
    "lab-wavelet": "flame",
    "consistency": "flame",
    "smoke-growth": "smoke",
}
parametrize_methods = pytest.mark.parametrize("method", FIRE_CLASS_BY_METHOD)


def create_baseline(method, zones=None, **options):
    return create_detector(DetectorOptions(method=method, **options), zones)


def generate_fire_frames(method, end_s=12, frame_rate=8):
    render_scene = render_flame if FIRE_CLASS_BY_METHOD[method] == "flame" else render_smoke
    return generate_frames(render_scene, end_s, frame_rate)


def find_first_alarm(method, zones=None, frame_rate=8, **options):
    frames = generate_fire_frames(method, 14, frame_rate)
    return next(find_alarms(create_baseline(method, zones, **options), frames), None)


def create_ignored_zone(x0, x1):
    return Zones([Zone("ignored", ((x0, 0), (x1, 0), (x1, 1), (x0, 1)), frozenset())])


@parametrize_methods
def test_fire_is_localised_and_higher_sensitivity_alarms_earlier(method):
    high, normal, low = (find_first_alarm(method, sensitivity=sensitivity) for sensitivity in ("high", "normal", "low"))
    assert IGNITION_S < high.timestamp_s < normal.timestamp_s < low.timestamp_s
    assert normal.kind == FIRE_CLASS_BY_METHOD[method]
    assert normal.box.x0 <= 0.25 <= normal.box.x1 <= 0.5
    assert 0 < normal.score <= 1


@parametrize_methods
def test_alarm_time_is_independent_of_frame_rate(method):
    assert find_first_alarm(method, frame_rate=32).timestamp_s == find_first_alarm(method).timestamp_s


@parametrize_methods
def test_ignored_zone_suppresses_only_detections_inside_it(method):
    assert find_first_alarm(method, create_ignored_zone(0, 0.6)) is None
    assert find_first_alarm(method, create_ignored_zone(0.6, 1)) == find_first_alarm(method)


@parametrize_methods
@pytest.mark.parametrize("render_scene", [render_orange_van, lambda _: render_flame(6.0)], ids=["van", "poster"])
def test_hard_negatives_raise_no_alarm(method, render_scene):
    assert not list(find_alarms(create_baseline(method), generate_frames(render_scene, 10)))


@parametrize_methods
def test_detections_end_after_fire_ends(method):
    detector = create_baseline(method)
    fire_frames = generate_fire_frames(method)
    assert any(detection.confirmed for frame in fire_frames for detection in detector.process_frame(frame))
    negative_frames = generate_frames(lambda _: BACKGROUND, 60, frame_rate=2, start_s=12)
    assert [detector.process_frame(frame) for frame in negative_frames][-1] == []


@parametrize_methods
def test_long_frame_gap_resets_accumulated_scores(method):
    detector = create_baseline(method)
    assert [detector.process_frame(frame) for frame in generate_fire_frames(method, 8)][-1]
    assert detector.process_frame(ArrayFrame(600, render_flame(8.0))) == []


@parametrize_methods
def test_frame_size_can_change_to_any_size(method):
    detector, rng = create_baseline(method), np.random.default_rng(0)
    shapes = [(1, 1), (2, 3000), (3000, 2), (241, 321), (720, 400)]
    images = [rng.integers(0, 256, (*shape, 3), np.uint8) for shape in shapes for _ in range(5)]
    for index, image in enumerate(images):
        for detection in detector.process_frame(ArrayFrame(index / 2, image)):
            assert 0 <= detection.box.x0 < detection.box.x1 <= 1
            assert 0 <= detection.score <= 1


@pytest.mark.parametrize("method", ["tchebichef-svm", "flame-cnn"])
def test_detect_in_image_finds_flame_and_preserves_video_state(method):
    detector, control_detector = create_baseline(method), create_baseline(method)
    detections = []
    for frame in generate_fire_frames(method, 6):
        detections += detector.detect_in_image(frame)
        assert detector.detect_in_image(ArrayFrame(0, BACKGROUND[:100])) == []
        assert detector.process_frame(frame) == control_detector.process_frame(frame)
    assert detections
    assert all(detection.confirmed and detection.box.x1 <= 0.5 for detection in detections)
    masked_detector = create_baseline(method, create_ignored_zone(0, 0.6))
    assert not any(masked_detector.detect_in_image(frame) for frame in generate_fire_frames(method, 6, frame_rate=1))


@pytest.mark.parametrize("method", ["lab-wavelet", "consistency", "smoke-growth"])
def test_video_only_method_rejects_single_image(method):
    with pytest.raises(EmberwatchError, match=f"{method} method needs motion"):
        create_baseline(method).detect_in_image(ArrayFrame(0, BACKGROUND))


def test_tflite_and_onnx_alarm_at_same_time():
    tflite_alarm, onnx_alarm = (find_first_alarm("flame-cnn", runtime=runtime) for runtime in ("tflite", "onnx"))
    assert tflite_alarm.timestamp_s == pytest.approx(onnx_alarm.timestamp_s, abs=0.5)


def test_baselines_need_no_desktop_library():
    # The imports are blocked instead of checked afterwards, because a dependency may import them optionally.
    program = (
        "import sys; sys.modules.update(dict.fromkeys(['torch', 'sklearn', 'scipy', 'matplotlib']))\n"
        "from emberwatch.core.options import DetectorOptions\n"
        "from emberwatch.detectors.factory import create_detector\n"
        f"for method in {list(FIRE_CLASS_BY_METHOD)}: create_detector(DetectorOptions(method=method))"
    )
    assert subprocess.run([sys.executable, "-c", program], env=os.environ).returncode == 0
