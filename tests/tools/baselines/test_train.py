"""End-to-end training and evaluation on a small synthetic corpus."""

import pytest

from emberwatch.core.errors import EmberwatchError
from emberwatch.core.options import DetectorOptions
from emberwatch.core.replay import find_alarms
from emberwatch.detectors.factory import create_detector
from emberwatch.media.video import read_video
from emberwatch_tools.baselines.moment_experiments import MomentProtocol
from emberwatch_tools.baselines.paper_metrics import compute_paper_metrics
from emberwatch_tools.baselines.swarm import SwarmParameters
from emberwatch_tools.baselines.train import train_baseline
from emberwatch_tools.data.corpus import Corpus
from tests.detectors.baselines.scenes import IGNITION_S
from tests.tools.synthetic_corpus import CLIPS_HEADER, write_synthetic_corpus

SMALL_SWARM = SwarmParameters(particle_count=5, iteration_count=0)
SMALL_PROTOCOL = MomentProtocol(training_sizes=((6, 6),), repetition_count=1, swarm=SMALL_SWARM)


@pytest.fixture(scope="module")
def synthetic_corpus(tmp_path_factory):
    return write_synthetic_corpus(tmp_path_factory.mktemp("corpus"))


@pytest.mark.parametrize(
    ("method", "metric_name"),
    [
        ("tchebichef-svm", "Tchebichef, translated, rotated and scaled"),
        ("flame-cnn", "Image accuracy"),
        ("lab-wavelet", "Frame true positive rate"),
        ("smoke-growth", "2 s segments: true positive rate"),
        ("consistency", "random-trees: frame true positive rate"),
    ],
)
def test_trained_model_detects_its_training_fire(synthetic_corpus, tmp_path, monkeypatch, method, metric_name):
    monkeypatch.setattr("emberwatch_tools.baselines.consistency_classifiers._SAMPLES_PER_CLASS", 300)
    model_directory = tmp_path / "model"
    train_baseline(method, synthetic_corpus, model_directory, 0, tmp_path / "run", swarm=SMALL_SWARM, cnn_step_count=30)
    options = DetectorOptions(method=method, model_directory=model_directory)
    alarm = next(find_alarms(create_detector(options), read_video(synthetic_corpus.root / "both.mp4")))
    assert alarm.timestamp_s > IGNITION_S
    assert not list(find_alarms(create_detector(options), read_video(synthetic_corpus.root / "none.mp4")))
    assert compute_paper_metrics(options, synthetic_corpus, "test", SMALL_PROTOCOL)[metric_name] > 0.6


def test_same_seed_gives_same_model(synthetic_corpus, tmp_path):
    for name in "ab":
        train_baseline("lab-wavelet", synthetic_corpus, tmp_path / name, 7, tmp_path)
    assert (tmp_path / "a/manifest.json").read_text() == (tmp_path / "b/manifest.json").read_text()


def test_corpus_without_positive_clips_is_rejected(tmp_path):
    (tmp_path / "clips.csv").write_text(f"{CLIPS_HEADER}\na.mp4,train,none,realtime,,,7,,fixed,day,,a")
    with pytest.raises(EmberwatchError, match="needs both smoke clips and negative clips"):
        train_baseline("smoke-growth", Corpus(tmp_path), tmp_path / "model", 0, tmp_path)
    assert not (tmp_path / "model").exists()


def test_default_method_has_no_paper_metrics(synthetic_corpus):
    with pytest.raises(EmberwatchError, match="'default' has no paper metrics"):
        compute_paper_metrics(DetectorOptions(), synthetic_corpus, "test")
