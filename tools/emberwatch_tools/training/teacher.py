"""Features of the teacher, DINOv2 (Meta, Apache-2.0), which is too large for a Pi and is therefore distilled."""

import itertools
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np
import torch
from torch import Tensor, nn

from emberwatch.core.arrays import FloatArray
from emberwatch.core.geometry import SizeWH
from emberwatch.core.resize import fit_size_to_area, get_size_wh, resize_image
from emberwatch.detectors.warehouse.region_detector import CELL_PX
from emberwatch_tools.data.corpus import LabelledImage
from emberwatch_tools.data.random_crop import INPUT_PIXEL_COUNT
from emberwatch_tools.data.sampler import read_training_image
from emberwatch_tools.models.layers import supports_bfloat16
from emberwatch_tools.models.mobilenet import IMAGENET_MEAN_BGR, IMAGENET_STD_BGR
from emberwatch_tools.progress import track_progress
from emberwatch_tools.training.device import get_device
from emberwatch_tools.training.loop import save_checkpoint

REPOSITORY, REVISION = "facebook/dinov2-small", "ed25f3a31f01632728cabb09d1542f84ab7b0056"
TEACHER_CHANNEL_COUNT = 64  # the principal components that are distilled
_PATCH_PX = 14
_PCA_IMAGE_COUNT = 400
_BATCH_SIZE = 32


def compute_teacher_features(images: Sequence[LabelledImage], cache_path: Path) -> dict[Path, FloatArray]:
    """Return the principal components of the teacher's features, (channels, rows, columns), by image path.

    The result is read from `cache_path` if that exists, and otherwise written there.
    """
    if not cache_path.exists():
        teacher, pca_images = _load_teacher(), images[:: len(images) // _PCA_IMAGE_COUNT + 1]
        pca_features = torch.cat([features.flatten(0, 1) for _, features in _extract_features(teacher, pca_images)])
        variances, axes = (tensor[..., -TEACHER_CHANNEL_COUNT:] for tensor in torch.linalg.eigh(pca_features.T.cov()))
        # Partial whitening stops the first components from dominating. The mean variance of the result is 1.
        mean, projection = pca_features.mean(0), axes / variances**0.25 / variances.sqrt().mean().sqrt()
        features_by_path = {
            str(path): ((features - mean) @ projection).permute(2, 0, 1).half().contiguous().cpu()
            for path, features in _extract_features(teacher, images)
        }
        save_checkpoint(features_by_path, cache_path)
    return {Path(path): features.numpy() for path, features in torch.load(cache_path).items()}


def _load_teacher() -> nn.Module:
    from transformers import AutoModel  # slow to import, and needed only for training from scratch

    teacher: nn.Module = AutoModel.from_pretrained(REPOSITORY, revision=REVISION).requires_grad_(False)
    return teacher.to(get_device(), torch.bfloat16 if supports_bfloat16() else torch.float32)


def _get_grid_wh(image: LabelledImage) -> SizeWH:
    width, height = fit_size_to_area(get_size_wh(read_training_image(image.path)), INPUT_PIXEL_COUNT, CELL_PX)
    return width // CELL_PX, height // CELL_PX


def _extract_features(teacher: nn.Module, images: Sequence[LabelledImage]) -> Iterator[tuple[Path, Tensor]]:
    """Yield each image's path and features (rows, columns, channels): a patch token per cell of the network input."""
    batches = [
        (grid_wh, [image.path for image in batch])
        for grid_wh, group in itertools.groupby(sorted(images, key=_get_grid_wh), _get_grid_wh)
        for batch in itertools.batched(group, _BATCH_SIZE)
    ]
    parameter = next(teacher.parameters())
    mean, std = (torch.tensor(values, device=parameter.device) for values in (IMAGENET_MEAN_BGR, IMAGENET_STD_BGR))
    for (column_count, row_count), paths in track_progress(batches, "Computing teacher features"):
        size_wh = column_count * _PATCH_PX, row_count * _PATCH_PX
        bgr = torch.from_numpy(np.stack([resize_image(read_training_image(path), size_wh) for path in paths]))
        rgb = ((bgr.to(parameter.device) / 255 - mean) / std).flip(3).permute(0, 3, 1, 2).to(parameter.dtype)
        patch_tokens = teacher(rgb).last_hidden_state[:, 1:].float()
        yield from zip(paths, patch_tokens.unflatten(1, (row_count, column_count)), strict=True)
