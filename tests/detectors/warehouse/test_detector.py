"""The bundled warehouse model, on synthetic fires and on real clips."""

import itertools
import json
from functools import cache
from pathlib import Path

import cv2
import numpy as np
import pytest

from emberwatch.core.frame import ArrayFrame
from emberwatch.core.options import DetectorOptions
from emberwatch.core.replay import find_alarms, replay_frames
from emberwatch.core.zones import Zone, Zones
from emberwatch.detectors.factory import create_detector
from emberwatch.detectors.warehouse.detector import WarehouseDetector
from emberwatch.inference.model import Model, save_model
from emberwatch.media.video import read_video
from emberwatch.synthetic.fire import FireRenderer
from emberwatch.synthetic.warehouse import render_warehouse

SIZE_WH = (480, 270)
FIRE = FireRenderer(0.5, 0.8, 0.1)
FIRE_POLYGON = ((0.2, 0), (0.8, 0), (0.8, 1), (0.2, 1))
MASKED_ZONE = Zone("furnace", FIRE_POLYGON, frozenset())


class RecordingModel(Model):
    """Appends each input of the appearance network to `appearance_inputs`."""

    def get_network(self, name, runtime):
        network = super().get_network(name, runtime)
        if name != "looks":
            return network
        self.appearance_inputs = []

        def run_network(image):
            self.appearance_inputs.append(image)
            return network(image)

        return run_network


@cache
def render_background(size_wh=SIZE_WH):
    return cv2.resize(render_warehouse(), size_wh, interpolation=cv2.INTER_AREA)


def generate_fire_frames(fire=FIRE, ignition_s=-10.0, duration_s=8, frame_rate=4, size_wh=SIZE_WH):
    for timestamp_s in np.arange(0, duration_s, 1 / frame_rate).tolist():
        yield ArrayFrame(timestamp_s, fire.render(render_background(size_wh), timestamp_s - ignition_s))


def find_first_alarm(frames, zones=(), model=None, verifier=False, **options):
    """The verifier is off unless it is requested, as the first stage must also work alone."""
    detector = create_detector(DetectorOptions(verifier=verifier, **options), Zones(zones), model)
    return next(find_alarms(detector, frames), None)


@pytest.mark.parametrize("verifier", [False, True])
def test_fire_present_at_start_is_detected_and_localised(verifier):
    alarm = find_first_alarm(generate_fire_frames(), verifier=verifier)
    assert alarm.kind == "flame"
    assert alarm.timestamp_s < 4
    assert alarm.box.overlaps(FIRE.get_box(SIZE_WH))


def test_fire_after_long_static_period_alarms_only_after_ignition():
    assert 30 < find_first_alarm(generate_fire_frames(ignition_s=30, duration_s=36)).timestamp_s < 35


def test_alarm_time_is_nearly_independent_of_frame_rate():
    timestamps_s = [find_first_alarm(generate_fire_frames(frame_rate=rate)).timestamp_s for rate in (2, 5, 12.5)]
    assert max(timestamps_s) - min(timestamps_s) <= 1


@pytest.mark.parametrize("interval_s", [3, 20])
def test_fire_alarms_at_low_frame_rate(interval_s):
    assert find_first_alarm(generate_fire_frames(duration_s=8 * interval_s, frame_rate=1 / interval_s))


def test_second_small_flame_is_detected_while_first_burns():
    size_wh, fires = (1280, 720), (FireRenderer(0.3, 0.75, 0.009), FireRenderer(0.7, 0.8, 0.009))
    frames = (
        ArrayFrame(frame.timestamp_s, fires[1].render(frame.resize(size_wh), frame.timestamp_s - 8))
        for frame in generate_fire_frames(fires[0], duration_s=25, size_wh=size_wh)
    )
    assert any(
        all(
            any(
                detection.confirmed and detection.box.overlaps(fire.get_box(size_wh)) for detection in result.detections
            )
            for fire in fires
        )
        for result in replay_frames(create_detector(DetectorOptions(verifier=False)), frames)
    )


def test_small_flame_in_large_frame_is_detected_by_roi():
    fire = FireRenderer(0.45, 0.75, 0.006)
    alarm = find_first_alarm(generate_fire_frames(fire, duration_s=15, size_wh=(1920, 1080)), verifier=True)
    assert alarm.box.overlaps(fire.get_box((1920, 1080)))
    assert alarm.box.x1 - alarm.box.x0 < 0.05  # one cell of the full-frame detector


def test_roi_stays_on_small_flame_that_is_briefly_hidden():
    size_wh, fire = (1920, 1080), FireRenderer(0.45, 0.75, 0.006)
    frames = (
        ArrayFrame(frame.timestamp_s, render_background(size_wh)) if 1.6 < frame.timestamp_s < 2.4 else frame
        for frame in generate_fire_frames(fire, duration_s=5, size_wh=size_wh)
    )
    results = replay_frames(create_detector(DetectorOptions(verifier=False)), frames)
    assert any(detection.box.overlaps(fire.get_box(size_wh)) for detection in list(results)[-1].detections)


def test_site_model_with_release_0_1_thresholds_raises_alarm(tmp_path):
    bundled = Model.load("warehouse")
    thresholds = json.loads(Path(__file__).with_name("thresholds-0.1.0.json").read_bytes())
    save_model("warehouse", tmp_path, bundled.files, bundled.preprocessing, thresholds)
    assert find_first_alarm(generate_fire_frames(), model_directory=tmp_path, verifier=True).box.overlaps(
        FIRE.get_box(SIZE_WH)
    )


@pytest.mark.parametrize("interval_s", [0.25, 30])
def test_single_positive_frame_raises_no_alarm(interval_s):
    negative, positive = render_background(), FIRE.render(render_background(), 5)
    frames = (ArrayFrame(index * interval_s, positive if index == 9 else negative) for index in range(30))
    assert find_first_alarm(frames, verifier=True) is None


def test_static_fire_image_is_rejected_in_video_but_confirmed_as_image():
    poster = FIRE.render(render_background(), 5)
    assert find_first_alarm((ArrayFrame(index / 4, poster) for index in range(80)), verifier=True) is None
    detections = create_detector(DetectorOptions()).detect_in_image(ArrayFrame(0, poster))
    assert any(detection.confirmed and detection.kind == "flame" for detection in detections)


@pytest.mark.parametrize("frequency_hz", [1.3, 1.75])
def test_small_amber_beacon_raises_no_alarm(frequency_hz):
    y, x = np.mgrid[:270, :480]
    beacon = np.exp(-((x - 200) ** 2 + (y - 190) ** 2) / 25)[..., None] * (30, 200, 600)

    def render_frame(timestamp_s):
        brightness = max(np.sin(2 * np.pi * frequency_hz * timestamp_s), 0.1)
        return ArrayFrame(timestamp_s, cv2.add(render_background(), cv2.convertScaleAbs(beacon * brightness)))

    assert find_first_alarm((render_frame(index / 4) for index in range(80)), verifier=True) is None


def test_masked_fire_is_ignored_until_it_extends_beyond_mask():
    assert find_first_alarm(generate_fire_frames(), [MASKED_ZONE]) is None
    assert find_first_alarm(generate_fire_frames(FireRenderer(0.8, 0.8, 0.15)), [MASKED_ZONE]).box.x1 > 0.8


@pytest.mark.parametrize(("zones", "expects_stabilisation"), [((), True), ([MASKED_ZONE], False)])
def test_stabilisation_is_enabled_only_without_masks(zones, expects_stabilisation):
    model = RecordingModel.load("warehouse")
    frames = (ArrayFrame(index / 4, np.roll(render_background((320, 176)), 3 * (index % 3), 1)) for index in range(40))
    assert not list(find_alarms(WarehouseDetector(model, DetectorOptions(), Zones(zones)), frames))
    crops = [image[20:-20, 20:50] for image in model.appearance_inputs]
    assert (max(cv2.absdiff(crops[0], crop).mean() for crop in crops) < 1) == expects_stabilisation


def test_smoke_only_zone_reports_no_flame():
    detector = create_detector(
        DetectorOptions(verifier=False), Zones([Zone("hearth", FIRE_POLYGON, frozenset({"smoke"}))])
    )
    results = replay_frames(detector, generate_fire_frames())
    assert "flame" not in {detection.kind for result in results for detection in result.detections}


def test_static_scene_runs_inference_at_idle_interval():
    model = RecordingModel.load("warehouse")
    assert find_first_alarm((ArrayFrame(index / 4, render_background()) for index in range(240)), model=model) is None
    assert 15 <= len(model.appearance_inputs) <= 35


@pytest.mark.parametrize("size_wh", [(1, 1), (2, 900), (1500, 3), (97, 61)])
def test_any_frame_size_is_accepted(size_wh):
    noise = np.random.default_rng(0).integers(0, 60, (12, *size_wh[::-1], 3), np.uint8)
    assert find_first_alarm(ArrayFrame(index / 4, bgr) for index, bgr in enumerate(noise)) is None


@pytest.mark.parametrize(
    ("clip_name", "expected_class"),
    [("campfire-under-pot", "flame"), ("straw-smoulder-field", "smoke"), ("cctv-red-kiosk", None)],
)
def test_runtimes_agree_on_real_clips(corpus, clip_name, expected_class):
    frames = list(itertools.islice(read_video(corpus.root / "clips" / f"{clip_name}.mp4"), 250))
    tflite, onnx = (find_first_alarm(frames, runtime=runtime) for runtime in ("tflite", "onnx"))
    assert (tflite and tflite.kind) == expected_class
    assert (tflite and (tflite.timestamp_s, tflite.kind)) == (onnx and (onnx.timestamp_s, onnx.kind))
