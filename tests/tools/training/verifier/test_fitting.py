from dataclasses import replace

import numpy as np
import pytest
import torch

from emberwatch.detectors.verifier.head import VerifierHead
from emberwatch_tools.export.image_encoder import SmoothedLinear, smooth_linear_layers
from emberwatch_tools.training.verifier.head_fitting import EmbeddedSample, fit_head


def test_fitted_head_ignores_text_that_misleads_zero_shot_head():
    rng, (fire_direction, text_direction, *_) = np.random.default_rng(0), np.eye(8, dtype=np.float32)
    zero_shot = VerifierHead(10 * (fire_direction + text_direction)[None], np.zeros((1, 8)), 1.0, np.zeros(8), 0.0)
    samples = []
    for positive in (True, False) * 50:
        embedding = rng.normal(0, 0.03, 8) + fire_direction * (0.2 if positive else -0.2)
        samples += [
            EmbeddedSample(embedding + 0.5 * text_direction * text, positive, "clip", "", text)
            for text in (False, True)
        ]
    embeddings, labels = np.stack([sample.embedding for sample in samples]), [sample.positive for sample in samples]
    head = VerifierHead.from_bytes(fit_head(zero_shot, samples).to_bytes())
    assert (zero_shot.compute_logits(embeddings) > 0).tolist() != labels
    assert (head.compute_logits(embeddings) > 0).tolist() == labels
    assert head.compute_logits(embeddings[1]) == pytest.approx(head.compute_logits(embeddings)[1])
    assert replace(head, text_coefficients=None).compute_logits(embeddings[3::4]).min() > 0  # text without fire


def test_smoothing_preserves_network_output():
    torch.manual_seed(0)
    network = torch.nn.Sequential(torch.nn.Linear(6, 12), torch.nn.GELU(), torch.nn.Linear(12, 3))
    calibration_inputs, inputs = torch.randn(2, 4, 5, 6) * torch.tensor([1, 1, 1, 1, 1, 100])
    expected = network(inputs)
    smooth_linear_layers(network, calibration_inputs)
    assert isinstance(network[2], SmoothedLinear)
    assert torch.allclose(network(inputs), expected, atol=1e-3)
