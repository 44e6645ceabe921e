import json
import math
import subprocess
import sys

import av
import cv2
import numpy as np
import pytest

import emberwatch
from emberwatch.cli.main import main
from emberwatch.inference.image_encoder import OnnxImageEncoder
from emberwatch.media.writer import VideoWriter
from emberwatch.synthetic.scene import DemoScene
from tests.scripted import ScriptedDetector

SIZE_WH = (320, 176)  # the networks' input size, at which resizing makes no copy
BLANK = np.zeros((36, 64, 3), np.uint8)
DETECTOR_OPTIONS = [
    {},
    {"profile": "lookout"},
    *({"method": name} for name in ("tchebichef-svm", "flame-cnn", "lab-wavelet", "smoke-growth", "consistency")),
]


@pytest.fixture(scope="module", autouse=True)
def cache_embeddings():
    """Several tests scan one video, and each view costs the verifier's encoder up to a second."""
    embeddings, embed_image = {}, OnnxImageEncoder.embed_image

    def get_embedding(encoder, bgr):
        if (key := bgr.tobytes()) not in embeddings:
            embeddings[key] = embed_image(encoder, bgr)
        return embeddings[key]

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(OnnxImageEncoder, "embed_image", get_embedding)
        yield


@pytest.fixture(scope="module")
def fire_images():
    """Five seconds at six images a second."""
    scene = DemoScene()
    return [cv2.resize(scene.render(5 + index / 6), SIZE_WH, interpolation=cv2.INTER_AREA) for index in range(30)]


@pytest.fixture(scope="module")
def fire_video(tmp_path_factory, fire_images):
    path = tmp_path_factory.mktemp("api") / "fire.mp4"
    with VideoWriter(path, SIZE_WH, crf=15) as writer:
        for index in range(5 * len(fire_images)):  # rendering each of the 30 frames a second is slow
            writer.write(index / 30, fire_images[index // 5])
    return path


def process_images(images, interval_s=0.25, **options):
    detector = emberwatch.create_detector(**options, verifier=False)
    return [detector.process_frame(bgr, index * interval_s) for index, bgr in enumerate(images)]


def run_python(*arguments):
    return subprocess.run([sys.executable, *arguments], capture_output=True, text=True, check=True).stdout


def test_import_loads_no_heavy_library():
    assert not {"numpy", "cv2", "av"} & set(run_python("-c", "import sys, emberwatch; print(*sys.modules)").split())


def test_every_public_name_resolves():
    assert all(getattr(emberwatch, name).__name__ == name for name in emberwatch.__all__)
    assert set(emberwatch.__all__) <= set(dir(emberwatch))
    assert not hasattr(emberwatch, "factory")


def test_scan_file_alarms_equal_scan_json(fire_video, capsys):
    assert main(["scan", "--json", str(fire_video)]) == 0
    expected = json.loads(capsys.readouterr().out)
    result = emberwatch.scan_file(str(fire_video))
    assert result.alarms == expected["alarms"] == json.loads(json.dumps(result.alarms))
    assert (round(result.duration_s, 2), result.error) == (expected["duration_s"], None)
    alarm = result.alarms[0]
    assert {"t_s": alarm.t_s, "kind": "flame", "score": alarm.score, "box": alarm.box} == alarm
    assert alarm.kind == "flame"


def test_every_frame_of_30_fps_video_gives_same_flame_alarms_as_scan(fire_video):
    detector, alarms = emberwatch.create_detector(), []
    with av.open(fire_video) as container:
        for frame in container.decode(video=0):
            detections = detector.process_frame(frame.to_ndarray(format="bgr24"), frame.time)
            alarms += detector.new_alarms
    # The scene's faint smoke is marginal, and the two colour conversions round differently.
    expected_s = [row.t_s for row in emberwatch.scan_file(fire_video).alarms if row.kind == "flame"]
    assert [round(alarm.timestamp_s, 2) for alarm in alarms if alarm.kind == "flame"] == expected_s
    flame = next(detection for detection in detections if detection.kind == "flame" and detection.confirmed)
    assert flame.box.overlaps(DemoScene.fire.get_box(SIZE_WH))
    assert 0.5 < flame.score <= 1


def test_skipped_frames_repeat_detections_but_not_alarms():
    processed_s = []
    detector = emberwatch.FireDetector(
        ScriptedDetector(lambda frame: processed_s.append(frame.timestamp_s) or {"flame": 2.0})
    )
    for index in range(60):
        detections = detector.process_frame(BLANK, index / 30)
        assert (len(detections), len(detector.new_alarms)) == (1, int(index == 0))
        detections.clear()
    assert len(processed_s) == 8


@pytest.mark.parametrize("options", DETECTOR_OPTIONS, ids=str)
def test_caller_may_reuse_its_buffer(fire_images, options):
    def generate_into_buffer():
        buffer = np.empty_like(fire_images[0])
        for bgr in fire_images:
            buffer[...] = bgr
            yield buffer
            assert np.array_equal(buffer, bgr)

    interval_s = 60 if "profile" in options else 1 / 6
    expected = process_images(fire_images, interval_s, **options)
    assert process_images(generate_into_buffer(), interval_s, **options) == expected


@pytest.mark.parametrize(
    "convert",
    [
        pytest.param(lambda bgr: cv2.cvtColor(bgr, cv2.COLOR_BGR2BGRA), id="bgra"),
        pytest.param(lambda bgr: cv2.cvtColor(bgr, cv2.COLOR_BGR2RGB)[..., ::-1], id="reversed-channels"),
        pytest.param(lambda bgr: bgr.repeat(2, axis=1)[:, ::2], id="strided"),
        pytest.param(np.asfortranarray, id="column-major"),
        pytest.param(lambda bgr: np.frombuffer(bgr.tobytes(), np.uint8).reshape(bgr.shape), id="read-only"),
    ],
)
def test_memory_layout_does_not_change_detections(fire_images, convert):
    expected = process_images(fire_images[::3])
    assert expected[-1]
    assert process_images(map(convert, fire_images[::3])) == expected


@pytest.mark.parametrize("channel_shape", [(), (1,)])
def test_greyscale_is_treated_as_three_equal_channels(fire_images, channel_shape):
    expected = process_images(np.dstack([bgr[..., 2]] * 3) for bgr in fire_images[::3])
    assert process_images(bgr[..., 2].reshape(176, 320, *channel_shape) for bgr in fire_images[::3]) == expected


@pytest.mark.parametrize("options", DETECTOR_OPTIONS, ids=str)
def test_any_frame_size_is_accepted_and_may_change(options):
    shapes = [shape for shape in ((1, 1), (2, 900, 3), (900, 2, 4), (61, 97, 3)) for _ in range(3)]
    results = process_images((np.full(shape, 90, np.uint8) for shape in shapes), 60, **options)
    assert not any(detection.confirmed for detections in results for detection in detections)


@pytest.mark.parametrize(
    "image",
    [None, [[0]], BLANK / 255, BLANK.astype(np.uint16), BLANK[:0], BLANK[..., :2], BLANK[None], BLANK.T, BLANK[0, 0]],
)
def test_invalid_image_error_names_dtype_shape_and_channel_order(image):
    detector = emberwatch.create_detector()
    detector.process_frame(BLANK, 0)
    for call in (lambda: detector.process_frame(image, 0.01), lambda: detector.detect_in_image(image)):
        with pytest.raises(ValueError, match=r"uint8 .* \(height, width, 3\) in BGR .*; got "):
            call()


@pytest.mark.parametrize("timestamp_s", [math.nan, math.inf, -math.inf, None, "11", 9.9])
def test_invalid_timestamp_is_rejected_without_changing_state(timestamp_s):
    detector = emberwatch.create_detector()
    detector.process_frame(BLANK, np.int64(10))
    with pytest.raises(ValueError, match="timestamp_s must"):
        detector.process_frame(BLANK, timestamp_s)
    assert detector.process_frame(BLANK, np.float32(10)) == []


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"profile": "forest"}, "profile must be one of 'warehouse', 'lookout'; got 'forest'"),
        ({"sensitivity": 0.5}, "sensitivity must be one of 'low', 'normal', 'high'; got 0.5"),
        ({"runtime": "torch"}, "runtime must be one of 'tflite', 'onnx'"),
        ({"method": None}, "method must be one of 'default', "),
        ({"profile": "lookout", "method": "consistency"}, "method must be 'default'"),
    ],
)
def test_invalid_option_error_names_allowed_values(options, message):
    with pytest.raises(ValueError, match=message):
        emberwatch.create_detector(**options)
    with pytest.raises(ValueError, match=message):
        emberwatch.scan_file("fire.mp4", **options)


def test_single_image_is_detected_from_array_and_file(tmp_path, fire_images):
    assert any(detection.confirmed for detection in emberwatch.create_detector().detect_in_image(fire_images[-1]))
    cv2.imwrite(tmp_path / "fire.png", fire_images[-1])
    result = emberwatch.scan_file(tmp_path / "fire.png")
    assert (result.duration_s, result.alarms[0].t_s, result.alarms[0].kind) == (0, 0, "flame")


def test_unreadable_file_or_model_raises_error(tmp_path):
    (tmp_path / "notes.txt").write_text("not a video")
    for path in (tmp_path / "notes.txt", tmp_path / "missing.mp4", tmp_path):
        with pytest.raises(emberwatch.EmberwatchError, match=f"cannot scan .*{path.name}"):
            emberwatch.scan_file(path)
    with pytest.raises(emberwatch.EmberwatchError, match=r"manifest\.json"):
        emberwatch.create_detector(model_directory=str(tmp_path))


def test_truncated_video_returns_partial_result_with_error(tmp_path, fire_video):
    content = fire_video.read_bytes()
    (tmp_path / "truncated.mp4").write_bytes(content[: len(content) * 9 // 10])
    result = emberwatch.scan_file(tmp_path / "truncated.mp4")
    assert result.error
    assert result.alarms


def test_directory_is_accepted_only_as_lookout_sequence(tmp_path):
    for minute in range(3):
        cv2.imwrite(tmp_path / f"IMG_20240716_14{minute:02}00.jpg", BLANK)
    assert emberwatch.scan_file(tmp_path, profile="lookout").duration_s >= 120
    with pytest.raises(ValueError, match="got the directory"):
        emberwatch.scan_file(tmp_path)
