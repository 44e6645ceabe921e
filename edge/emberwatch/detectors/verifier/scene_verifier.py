"""Runs the encoder and a head on a candidate's views, in the calling thread or in the background."""

import math
from collections.abc import Callable
from concurrent.futures import Executor, Future, ThreadPoolExecutor
from dataclasses import dataclass
from functools import cache
from typing import NamedTuple, TypeVar

from emberwatch.core.arrays import FloatArray, Image
from emberwatch.detectors.verifier.head import VerifierHead
from emberwatch.detectors.verifier.parameters import VerifierParameters
from emberwatch.inference.image_encoder import ImageEncoder, get_encoder
from emberwatch.inference.model import Model, ModelError

RETRY_INTERVAL_S = 60.0  # after the encoder has failed

_Result = TypeVar("_Result")


class VerifierResult(NamedTuple):
    logit: float
    crop_embedding: FloatArray
    new_frame_logit: float | None  # None unless the whole frame was encoded


@cache
def get_background_executor() -> Executor:
    """Return the one thread on which the live cameras' candidates are verified."""
    return ThreadPoolExecutor(1, "verifier")


@dataclass(frozen=True)
class SceneVerifier:
    """With no `executor`, work is done in the calling thread, so that a recording always gives the same result."""

    encoder: ImageEncoder
    head: VerifierHead
    parameters: VerifierParameters
    executor: Executor | None = None

    @classmethod
    def from_model(cls, model: Model, head_name: str, executor: Executor | None = None) -> "SceneVerifier":
        """Return the verifier with the head `head_name` of the verifier `model`."""
        head = VerifierHead.from_bytes(model.files[f"{head_name}.npz"])
        return cls(get_encoder(model), head, VerifierParameters(**model.thresholds[head_name]), executor)

    def submit_open(self) -> "Future[None]":
        """Load the encoder before the first candidate needs it."""
        return self._submit(self.encoder.open)

    def submit_views(
        self, crop: Image, whole_frame: Image | float | None, min_crop_logit: float = -math.inf
    ) -> "Future[VerifierResult]":
        """Score one candidate from its views, each uint8 BGR of the encoder's input size.

        `whole_frame` may also be the logit of a recent frame, or None to use the crop alone. So does a crop
        that scores below `min_crop_logit`.
        """
        return self._submit(lambda: self._score_views(crop, whole_frame, min_crop_logit))

    def _score_views(self, crop: Image, whole_frame: Image | float | None, min_crop_logit: float) -> VerifierResult:
        crop_embedding = self.encoder.embed_image(crop)
        logit, new_frame_logit = self._compute_logit(crop_embedding), None
        if whole_frame is not None and logit >= min_crop_logit:
            if not isinstance(whole_frame, float):
                whole_frame = new_frame_logit = self._compute_logit(self.encoder.embed_image(whole_frame))
            logit = self.parameters.crop_weight * logit + (1 - self.parameters.crop_weight) * whole_frame
        return VerifierResult(logit, crop_embedding, new_frame_logit)

    def _compute_logit(self, embedding: FloatArray) -> float:
        if not math.isfinite(logit := float(self.head.compute_logits(embedding))):
            raise ModelError(f"the verifier returned a non-finite logit: {logit}")
        return logit

    def _submit(self, function: Callable[[], _Result]) -> "Future[_Result]":
        if self.executor:
            return self.executor.submit(function)
        future: Future[_Result] = Future()
        try:
            future.set_result(function())
        except Exception as error:  # reported through the future, as an executor does
            future.set_exception(error)
        return future


@cache
def get_bundled_model() -> Model:
    """Return the verifier's bundled model, which is read once per process."""
    return Model.load("verifier")


@cache
def get_bundled_verifier(head_name: str, executor: Executor | None = None) -> SceneVerifier:
    """Return the bundled verifier with the head `head_name`, which is read once per process.

    Raises ModelError if its manifest or a head is damaged. The next call then reads them again.
    """
    return SceneVerifier.from_model(get_bundled_model(), head_name, executor)
