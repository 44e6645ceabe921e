"""Trains the scene verifier: exports the encoder, and fits its head."""

import shutil
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import numpy as np

from emberwatch.core.errors import EmberwatchError
from emberwatch.core.resize import resize_image
from emberwatch.detectors.verifier.head import VerifierHead
from emberwatch.detectors.verifier.parameters import VerifierParameters
from emberwatch.inference.image_encoder import INPUT_WH, compute_file_checksum
from emberwatch.inference.model import save_model
from emberwatch_tools.data.corpus import Clip, LabelledImage
from emberwatch_tools.data.dataset import FOLD_COUNT
from emberwatch_tools.export import image_encoder
from emberwatch_tools.training.rule.grid import INDOOR_PARAMETERS
from emberwatch_tools.training.rule.runs import HARD_NEGATIVE, ClipRun
from emberwatch_tools.training.verifier import prompts
from emberwatch_tools.training.verifier.head_fitting import EmbeddedSample, fit_head
from emberwatch_tools.training.verifier.samples import read_image
from emberwatch_tools.training.workers import MapFunction, TrainingWorker

ENCODER_FILE_NAME = "siglip2.int8.onnx"
_PASSES_PER_CLIP = 4
_CALIBRATION_IMAGE_COUNT = 16
_PROMPT_TEMPERATURE = 2.0  # so that several similar prompts count, and not only the nearest


@dataclass(frozen=True)
class VerifierTrainer:
    """Trains on `images` and on the clips of `runs`. Each step is stored in the run directory of `worker`."""

    worker: TrainingWorker
    map_tasks: MapFunction
    images: Sequence[LabelledImage]
    runs: Sequence[ClipRun]
    seed: int

    def fit_heads(self) -> list[VerifierHead]:
        """Return the fire heads: one without the scenes of each fold, then one on all the data."""
        if not any(fire_class == "flame" for image in self.images for fire_class, _ in image.boxes):
            raise EmberwatchError(f"{self.worker.corpus_root} has no image of flame to train the verifier on")
        zero_shot, _ = self._prepare_encoder()
        paths = [self.worker.run_directory.path / f"head-{fold}.npz" for fold in range(FOLD_COUNT + 1)]
        if not all(path.exists() for path in paths):
            samples, scene_folds = self._embed_samples(), {run.clip.scene: run.fold for run in self.runs}
            for fold, path in enumerate(paths):
                selected = [sample for sample in samples if scene_folds.get(sample.scene) != fold]
                path.write_bytes(fit_head(zero_shot, selected).to_bytes())
        return [VerifierHead.from_bytes(path.read_bytes()) for path in paths]

    def save_verifier(
        self, directory: Path, fire_head: VerifierHead, parameters: VerifierParameters, provenance: Mapping[str, Any]
    ) -> None:
        """Write the verifier model to `directory`."""
        encoder_path, (_, indoor_head) = self.worker.encoder_path, self._prepare_encoder()
        encoder = {"file": ENCODER_FILE_NAME, "checksum": compute_file_checksum(encoder_path)}
        files = {"fire.npz": fire_head.to_bytes(), "indoor.npz": indoor_head.to_bytes()}
        thresholds = {"fire": asdict(parameters), "indoor": asdict(INDOOR_PARAMETERS)}
        save_model("verifier", directory, files, {"encoder": encoder, "provenance": provenance}, thresholds)
        shutil.copy(encoder_path, directory)

    def _prepare_encoder(self) -> list[VerifierHead]:
        """Export the int8 encoder, and return the zero-shot heads for fire and for indoor scenes."""
        prompts_path = self.worker.run_directory.path / "prompts.npy"
        groups = prompts.FIRE_SUBJECTS, prompts.NO_FIRE_SUBJECTS, prompts.INDOOR_SUBJECTS, prompts.OUTDOOR_SUBJECTS
        if not prompts_path.exists():
            calibration_images = self.images[:: max(len(self.images) // _CALIBRATION_IMAGE_COUNT, 1)]
            views = [resize_image(read_image(image), INPUT_WH) for image in calibration_images]
            image_encoder.export_encoder(views, self.worker.encoder_path)
            np.save(prompts_path, image_encoder.embed_prompts([subject for group in groups for subject in group]))
        boundaries = np.cumsum([len(group) for group in groups[:-1]])
        fire, no_fire, indoor, outdoor = np.split(np.load(prompts_path), boundaries)
        weights = np.zeros(fire.shape[1], np.float32)
        pairs = (fire / _PROMPT_TEMPERATURE, no_fire / _PROMPT_TEMPERATURE), (indoor, outdoor)
        return [VerifierHead(*pair, 1.0, weights, 0.0) for pair in pairs]

    def _embed_samples(self) -> list[EmbeddedSample]:
        clips = list({run.clip.name: run.clip for run in self.runs}.values())
        images = [image for image in self.images if image.boxes or image.smoke_labelled]
        sources: list[Clip | LabelledImage] = [*clips * _PASSES_PER_CLIP, *images]
        seeds = [(self.seed, index) for index in range(len(sources))]
        batches = [
            *self.map_tasks(self.worker.embed_samples, sources, seeds),
            *self.map_tasks(self.worker.embed_candidates, [run for run in self.runs if run.condition != HARD_NEGATIVE]),
        ]
        return [sample for batch in batches for sample in batch]
