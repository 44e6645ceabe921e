"""`train --data` followed by `export`, on a directory of images."""

import cv2
import pytest

from emberwatch.core.frame import ArrayFrame
from emberwatch.core.options import DetectorOptions
from emberwatch.detectors.factory import create_detector
from emberwatch.synthetic.fire import FireRenderer
from emberwatch.synthetic.warehouse import render_warehouse
from emberwatch_tools.cli.main import main


@pytest.mark.usefixtures("few_quantisation_samples")
def test_fine_tuning_on_class_directories_gives_model_for_both_runtimes(tmp_path, monkeypatch):
    monkeypatch.delenv("EMBERWATCH_CORPUS", raising=False)
    negative = cv2.resize(render_warehouse(), (320, 180), interpolation=cv2.INTER_AREA)
    positive = FireRenderer(0.5, 0.8, 0.2).render(negative, 9)
    for class_name, image in {"Fire": positive, "No_Fire": negative}.items():
        (tmp_path / "data" / class_name).mkdir(parents=True)
        cv2.imwrite(str(tmp_path / "data" / class_name / "1.jpg"), image)
    run_directory = tmp_path / "run"

    assert main(["export", str(run_directory)]) == 2
    assert main(["train", "--data", str(tmp_path / "data"), "--out", str(run_directory), "--effort", "0.05"]) == 0
    assert main(["export", str(run_directory)]) == 0

    assert (run_directory / "looks-own.svg").exists()
    assert (run_directory / "looks.float.onnx").exists()
    for runtime in ("onnx", "tflite"):
        detector = create_detector(DetectorOptions(runtime=runtime, model_directory=run_directory / "model"))
        predictions = [
            any(detection.confirmed for detection in detector.detect_in_image(ArrayFrame(0, image)))
            for image in (negative, positive)
        ]
        assert predictions == [False, True]
