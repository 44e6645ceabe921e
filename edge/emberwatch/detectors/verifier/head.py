"""The classifier on top of the image encoder."""

import io
from dataclasses import asdict, dataclass

import numpy as np

from emberwatch.core.arrays import FloatArray


@dataclass(frozen=True)
class VerifierHead:
    """Maps unit-length embeddings (..., 768) to logits (...): a weighted zero-shot logit plus a linear function.

    The prompts are text embeddings (prompt count, 768), multiplied by a logit scale.

    SigLIP reads a "FIRE EXIT" sign as fire, and one linear function that ignores text is worse everywhere else. So
    `text_coefficients` (2, 770), if given, weight `compute_features` for two more logits: whether the view shows text,
    and the logit that applies in that case.
    """

    positive_prompts: FloatArray
    negative_prompts: FloatArray
    zero_shot_weight: float
    weights: FloatArray
    bias: float
    text_coefficients: FloatArray | None = None

    @classmethod
    def from_bytes(cls, content: bytes) -> "VerifierHead":
        with np.load(io.BytesIO(content)) as arrays:
            return cls(**arrays)

    def to_bytes(self) -> bytes:
        file = io.BytesIO()
        arrays = {name: np.asarray(value, np.float32) for name, value in asdict(self).items() if value is not None}
        np.savez(file, allow_pickle=False, **arrays)
        return file.getvalue()

    def compute_zero_shot_logits(self, embeddings: FloatArray) -> FloatArray:
        """Return the log-sum-exp of the similarities to the positive prompts, minus that to the negative ones."""
        positive = np.logaddexp.reduce(embeddings @ self.positive_prompts.T, -1)
        logits: FloatArray = positive - np.logaddexp.reduce(embeddings @ self.negative_prompts.T, -1)
        return logits

    def compute_features(self, embeddings: FloatArray) -> FloatArray:
        """Return (..., 770): the embedding, the zero-shot logit, and 1."""
        logits = self.compute_zero_shot_logits(embeddings)[..., None]
        return np.concatenate([embeddings, logits, np.ones_like(logits)], -1)

    def compute_logits(self, embeddings: FloatArray) -> FloatArray:
        features = self.compute_features(embeddings)
        logits: FloatArray = features @ np.append(self.weights, [self.zero_shot_weight, self.bias])
        if self.text_coefficients is not None:
            gate_logits, text_logits = np.moveaxis(features @ self.text_coefficients.T, -1, 0)
            logits = logits + (text_logits - logits) / (1 + np.exp(-gate_logits))
        return logits
