"""`emberwatch-tools adapt` on synthetic videos."""

from functools import cache

import cv2
import pytest

from emberwatch.inference.model import Model
from emberwatch.media.writer import VideoWriter
from emberwatch.synthetic.fire import FireRenderer
from emberwatch.synthetic.warehouse import render_warehouse
from emberwatch_tools.cli.main import main

pytestmark = pytest.mark.usefixtures("few_quantisation_samples")


@cache
def render_background():
    return cv2.resize(render_warehouse(), (320, 180), interpolation=cv2.INTER_AREA)


def write_video(path, renderer=None):
    background = render_background()
    with VideoWriter(path, (320, 180)) as writer:
        for index in range(28):
            writer.write(index / 4, renderer.render(background, 10 + index / 4) if renderer else background)
    return str(path)


@pytest.fixture
def adapt_arguments(tmp_path, monkeypatch):
    monkeypatch.delenv("EMBERWATCH_CORPUS", raising=False)
    return ["adapt", write_video(tmp_path / "nuisance.mp4"), "--out", str(tmp_path / "model")]


@pytest.fixture
def fire_path(tmp_path):
    return write_video(tmp_path / "fire.mp4", FireRenderer(0.5, 0.8, 0.15))


def test_site_model_is_written_if_known_fires_are_detected(adapt_arguments, fire_path, tmp_path, capsys):
    assert main([*adapt_arguments, "--fires", fire_path, "--steps", "5"]) == 0
    assert "All 1 known fires are still detected" in capsys.readouterr().out
    site_model, bundled_model = Model.load("warehouse", tmp_path / "model"), Model.load("warehouse")
    assert site_model.files["looks.int8.tflite"] != bundled_model.files["looks.int8.tflite"]
    assert site_model.files["motion.int8.tflite"] == bundled_model.files["motion.int8.tflite"]


def test_site_model_that_misses_known_fire_is_rejected(adapt_arguments, fire_path, tmp_path, capsys, monkeypatch):
    def suppress_all_logits(network, *_):
        network[-1].bias.data -= 30

    monkeypatch.setattr("emberwatch_tools.training.adaptation.adapt.fine_tune_on_site", suppress_all_logits)
    assert main([*adapt_arguments, "--fires", fire_path]) == 2
    assert f"misses 1 of 1 fires: {fire_path}" in capsys.readouterr().err
    assert not (tmp_path / "model").exists()


def test_adaptation_requires_known_fire(adapt_arguments, capsys):
    assert main(adapt_arguments) == 2
    assert "--fires" in capsys.readouterr().err
