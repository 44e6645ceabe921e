"""Turns a sampler's crops into batches of tensors, in the worker processes of a `DataLoader`."""

import gc
import multiprocessing
from collections import deque
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import cv2
import numpy as np
import torch
from torch import Tensor
from torch.utils.data import DataLoader, Dataset

from emberwatch.core.arrays import FloatArray, Image
from emberwatch.core.geometry import SizeWH
from emberwatch.detectors.warehouse.frame_buffer import build_motion_input
from emberwatch.detectors.warehouse.verifier import extract_backbone_features
from emberwatch.inference.network import Network
from emberwatch_tools.data.sample import TrainingSample
from emberwatch_tools.data.sampler import IndexedSample, TrainingSampler
from emberwatch_tools.models.warehouse import NetworkName
from emberwatch_tools.training.device import get_device, get_worker_count

# (crop size, batch size). The crop size varies so that the networks cannot rely on the distance to a border.
_BATCH_SHAPES: dict[NetworkName, Sequence[tuple[SizeWH, int]]] = {
    "looks": (((128, 128), 32), ((192, 128), 24), ((96, 96), 48), ((128, 128), 32)),
    "context": (((160, 160), 24), ((256, 160), 16), ((192, 192), 18), ((160, 128), 32)),
    "motion": (((96, 96), 48), ((128, 96), 40)),
}
_ECHO_BUFFER_SIZE = 64  # in batches


class CellLabels(NamedTuple):
    """The attributes of the same names of `TrainingSample`, with a batch dimension first."""

    positive_mask: Tensor
    positive_fraction: Tensor
    negative_weight: Tensor

    @classmethod
    def from_samples(cls, samples: Sequence[TrainingSample]) -> "CellLabels":
        return cls(*(torch.from_numpy(np.stack([getattr(sample, name) for sample in samples])) for name in cls._fields))


class TrainingBatch(NamedTuple):
    """`inputs` is uint8 (batch, height, width, channels). `teacher_features` are those of `teacher_indices`.

    `source_indices` index the sampler's `hard_negative_weights`, and are None for samples that are not mined.
    """

    inputs: Tensor
    labels: CellLabels
    teacher_features: Tensor
    teacher_indices: Tensor
    source_indices: list[int | None]

    def copy_to(self, device: torch.device) -> "TrainingBatch":
        """Return a copy on `device`, which also releases the loader's shared memory."""
        inputs, features, indices, *labels = (
            tensor.to(device, copy=True)
            for tensor in (self.inputs, self.teacher_features, self.teacher_indices, *self.labels)
        )
        return TrainingBatch(inputs, CellLabels(*labels), features, indices, self.source_indices)


def draw_sample(
    network_name: NetworkName, sampler: TrainingSampler, rng: np.random.Generator, size_wh: SizeWH
) -> IndexedSample:
    """Draw from `sampler` the type of sample that `network_name` is trained on, of `size_wh` pixels."""
    return sampler.sample_motion(rng, size_wh) if network_name == "motion" else sampler.sample_appearance(rng, size_wh)


def build_network_input(
    network_name: NetworkName, sample: TrainingSample, verifier_backbone: Network | None = None
) -> Image:
    """Return the uint8 (height, width, channels) input for `sample`: the features of `verifier_backbone`, if given."""
    if network_name != "motion":
        bgr = sample.images[0]
        return extract_backbone_features(verifier_backbone, bgr) if verifier_backbone else bgr
    grey, *earlier_frames = (cv2.cvtColor(image, cv2.COLOR_BGR2GRAY) for image in sample.images)
    return build_motion_input(grey, earlier_frames)


@dataclass(frozen=True)
class BatchSource(Dataset[TrainingBatch]):
    """The batches of one network.

    Attributes:
        verifier_backbone: Set when only the cell verifier's head is trained.
        batch_size_factor: Multiplies the batch sizes.
        echo_count: The number of steps per new batch. The others repeat recent batches, because drawing a sample
            costs more than training on it.
    """

    network_name: NetworkName
    sampler: TrainingSampler
    verifier_backbone: Network | None = None
    batch_size_factor: int = 1
    echo_count: int = 1

    def __getitem__(self, key: tuple[int, int, FloatArray]) -> TrainingBatch:
        """Return the batch of `key`: (seed, step, hard-negative weights), as a worker cannot see the trainer's."""
        seed, step, self.sampler.hard_negative_weights[:] = key
        rng, shapes = np.random.default_rng([seed, step]), _BATCH_SHAPES[self.network_name]
        size_wh, batch_size = shapes[int(rng.integers(len(shapes)))]
        sample_count = batch_size * self.batch_size_factor
        drawn = [draw_sample(self.network_name, self.sampler, rng, size_wh) for _ in range(sample_count)]
        samples = [sample for sample, _ in drawn]
        inputs = [build_network_input(self.network_name, sample, self.verifier_backbone) for sample in samples]
        indices = [index for index, sample in enumerate(samples) if sample.teacher_features is not None]
        return TrainingBatch(
            torch.from_numpy(np.stack(inputs)),
            CellLabels.from_samples(samples),
            torch.from_numpy(np.array([samples[index].teacher_features for index in indices], np.float32)),
            torch.tensor(indices, dtype=torch.long),
            [source_index for _, source_index in drawn],
        )

    def load_batches(self, seed: int, steps: range) -> Iterator[TrainingBatch]:
        """Yield a batch on the training device for each of `steps`."""
        # Workers share the decoded clips through fork. A copy for each would not fit in memory.
        uses_workers = get_worker_count() > 1 and "fork" in multiprocessing.get_all_start_methods()
        gc.collect()  # a worker must not be the one to free a CUDA tensor
        loader = DataLoader(
            self,
            batch_size=None,
            sampler=((seed, step, self.sampler.hard_negative_weights.copy()) for step in steps[:: self.echo_count]),
            num_workers=get_worker_count() if uses_workers else 0,
            multiprocessing_context="fork" if uses_workers else None,
        )
        recent_batches: deque[TrainingBatch] = deque(maxlen=_ECHO_BUFFER_SIZE if self.echo_count > 1 else 1)
        rng, device = np.random.default_rng(seed), get_device()
        for batch in loader:
            recent_batches.append(batch.copy_to(device))
            yield recent_batches[-1]
            yield from (recent_batches[index] for index in rng.integers(len(recent_batches), size=self.echo_count - 1))
