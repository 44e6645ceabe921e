"""The parts of training that run in worker processes: embedding samples, and replaying clips."""

import itertools
import multiprocessing
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ProcessPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

import cv2
import numpy as np

from emberwatch.core.arrays import FloatArray
from emberwatch.detectors.verifier.head import VerifierHead
from emberwatch.detectors.verifier.parameters import VerifierParameters
from emberwatch.detectors.verifier.scene_verifier import SceneVerifier
from emberwatch.detectors.warehouse.region_detector import get_input_size
from emberwatch.inference.image_encoder import (
    ImageEncoder,
    OnnxImageEncoder,
    compute_file_checksum,
    get_memory_limit_bytes,
)
from emberwatch.inference.model import Model
from emberwatch_tools.data.corpus import TRAINING_SPLITS, Clip, Corpus, LabelledImage
from emberwatch_tools.export.image_encoder import TorchImageEncoder, download_model
from emberwatch_tools.training.device import get_device, get_worker_count
from emberwatch_tools.training.rule import grid
from emberwatch_tools.training.rule.grid import FirstStageRule
from emberwatch_tools.training.rule.replay import create_first_stages, record_frames, replay_rules
from emberwatch_tools.training.rule.runs import ClipRun
from emberwatch_tools.training.run_directory import RunDirectory
from emberwatch_tools.training.verifier.embedding_cache import CachedEncoder
from emberwatch_tools.training.verifier.head_fitting import EmbeddedSample
from emberwatch_tools.training.verifier.samples import VerifierSample, sample_candidates, sample_clip, sample_image

MapFunction = Callable[..., Iterable[Any]]  # as the built-in `map`

_IMAGE_FRAME_COUNT = 10  # per clip, so that long clips do not dominate


@contextmanager
def start_workers() -> Iterator[MapFunction]:
    """Yield a `map` that runs in worker processes, or in this process if there are cores for only one."""
    if get_worker_count() == 1:
        yield map
        return
    context = multiprocessing.get_context("spawn")
    with ProcessPoolExecutor(get_worker_count(), context, cv2.setNumThreads, (1,)) as executor:
        yield executor.map


@dataclass(frozen=True)
class TrainingWorker:
    """Applies the fold models of `run_directory`, and the encoder at `encoder_path` or on a GPU its float original."""

    corpus_root: Path
    run_directory: RunDirectory
    encoder_path: Path

    def embed_samples(self, source: Clip | LabelledImage, seed: Sequence[int]) -> list[EmbeddedSample]:
        """Return the embedded training samples that `seed` draws from `source`."""
        rng = np.random.default_rng(seed)
        if isinstance(source, Clip):
            return self._embed(sample_clip(source, _get_flame_images(self.corpus_root), rng))
        return self._embed(sample_image(source, rng))

    def embed_candidates(self, run: ClipRun) -> list[EmbeddedSample]:
        """Return embedded views of what the most sensitive first stage proposes in `run`."""
        (first_stage,) = create_first_stages(self._load_model(run), grid.FIRST_STAGE_RULES[-1:])
        frames = ((frame, frame.detections) for frame in record_frames(first_stage, run.read_frames()))
        return self._embed(sample_candidates(run.clip, frames, grid.VERIFIER_PARAMETERS[0]))

    def replay_run(
        self,
        first_stage_rules: Sequence[FirstStageRule],
        verifier_rules: Sequence[VerifierParameters],
        run: ClipRun,
        head: VerifierHead,
    ) -> FloatArray:
        """Return the result of `replay_rules` on `run`, with the verifier's `head`."""
        encoder = _open_encoder(self.encoder_path, self.run_directory.path)
        verifiers = [SceneVerifier(encoder, head, rule) for rule in verifier_rules]
        return replay_rules(run.read_frames(), create_first_stages(self._load_model(run), first_stage_rules), verifiers)

    def compute_image_logits(self, run: ClipRun) -> FloatArray:
        """Return the appearance network's peak logits on the first frames of `run`, shape (frames, classes)."""
        model = self._load_model(run)
        network, pixel_count = model.get_network("looks", "tflite"), model.preprocessing["view_pixels"]
        frames = itertools.islice(run.read_frames(), 0, 2 * _IMAGE_FRAME_COUNT, 2)
        return np.array([network(frame.resize(get_input_size(frame, pixel_count))).max((0, 1)) for frame in frames])

    def _load_model(self, run: ClipRun) -> Model:
        return Model.load("warehouse", self.run_directory.get_fold_directory(run.fold))

    def _embed(self, samples: Iterable[VerifierSample]) -> list[EmbeddedSample]:
        encoder = _open_encoder(self.encoder_path, self.run_directory.path)
        return [EmbeddedSample(encoder.embed_image(sample.image), *sample[1:]) for sample in samples]


@cache
def _open_encoder(path: Path, cache_root: Path) -> ImageEncoder:
    if get_device().type == "cuda":
        return CachedEncoder(TorchImageEncoder(download_model()).cuda(), cache_root / "float-embeddings")
    encoder = OnnxImageEncoder(path, compute_file_checksum(path), get_memory_limit_bytes())
    return CachedEncoder(encoder, cache_root / "int8-embeddings")


@cache
def _get_flame_images(corpus_root: Path) -> list[LabelledImage]:
    images = Corpus(corpus_root).get_images(TRAINING_SPLITS)
    return [image for image in images if any(fire_class == "flame" for fire_class, _ in image.boxes)]
