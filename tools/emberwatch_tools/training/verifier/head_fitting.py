"""Fits the verifier's head: logistic regressions on embeddings."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy.optimize import minimize
from scipy.special import expit

from emberwatch.core.arrays import FloatArray, Mask
from emberwatch.detectors.verifier.head import VerifierHead

_EMBEDDING_SCALE = 10.0  # brings the embedding's components to about the scale of the zero-shot logit
_PLAIN_L2_WEIGHT, _TEXT_L2_WEIGHT, _GATE_L2_WEIGHT = 3e-3, 1e-3, 1e-4


class EmbeddedSample(NamedTuple):
    """A `VerifierSample` whose image is replaced by its embedding."""

    embedding: FloatArray
    positive: bool
    source: str
    scene: str
    has_text: bool


def fit_head(zero_shot: VerifierHead, samples: Sequence[EmbeddedSample]) -> VerifierHead:
    """Return `zero_shot` with its weights fitted on the `samples` without text, and its text terms on the others."""
    embeddings, labels, sources, _, has_text = map(np.array, zip(*samples, strict=True))
    features = zero_shot.compute_features(embeddings.astype(np.float32))
    plain, text = (
        _fit_regression(features[mask], labels[mask], sources[mask], l2_weight)
        for mask, l2_weight in ((~has_text, _PLAIN_L2_WEIGHT), (has_text, _TEXT_L2_WEIGHT))
    )
    mask = sources != "candidate"  # a candidate may show a real caption, which has no label
    gate = _fit_regression(features[mask], has_text[mask], sources[mask], _GATE_L2_WEIGHT)
    return replace(
        zero_shot,
        weights=plain[:-2],
        zero_shot_weight=plain[-2],
        bias=plain[-1],
        text_coefficients=np.stack([gate, text]),
    )


def _fit_regression(features: FloatArray, labels: Mask, sources: Iterable[str], l2_weight: float) -> FloatArray:
    """Return the coefficients of `features`, from `compute_features`. All sources and labels count equally."""
    keys = [f"{source} {label}" for source, label in zip(sources, labels, strict=True)]
    _, strata, stratum_sizes = np.unique(keys, return_inverse=True, return_counts=True)
    sample_weights = 1 / (stratum_sizes[strata] * len(stratum_sizes))
    mean = features[:, :-2].mean(0)
    features = np.column_stack([(features[:, :-2] - mean) * _EMBEDDING_SCALE, features[:, -2:]]).astype(np.float32)
    penalty = np.array([l2_weight] * len(mean) + [0, 0])

    def compute_loss(coefficients: FloatArray) -> tuple[float, FloatArray]:
        logits = features @ coefficients.astype(np.float32)
        loss = sample_weights @ np.logaddexp(0, np.where(labels, -logits, logits))
        gradient = features.T @ (sample_weights * (expit(logits) - labels)).astype(np.float32)
        return loss + penalty @ coefficients**2, gradient + 2 * penalty * coefficients

    solution = minimize(
        compute_loss, np.zeros(features.shape[1]), jac=True, method="L-BFGS-B", options={"maxiter": 200}
    )
    *linear, zero_shot_weight, bias = solution.x
    weights = np.array(linear) * _EMBEDDING_SCALE
    return np.array([*weights, zero_shot_weight, bias - mean @ weights], np.float32)
