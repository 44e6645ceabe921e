import pytest


@pytest.fixture
def few_quantisation_samples(monkeypatch):
    """Export a network on 24 + 40 samples instead of 200 + 600. One of them is then 2.5% of the accuracy."""
    monkeypatch.setattr("emberwatch_tools.training.run_directory._CALIBRATION_SAMPLE_COUNT", 24)
    monkeypatch.setattr("emberwatch_tools.training.run_directory._VALIDATION_SAMPLE_COUNT", 40)
    monkeypatch.setattr("emberwatch_tools.export.networks.MAX_ACCURACY_DROP", 0.15)
