"""Training samples for the verifier's head: crops and whole frames, as a CCTV camera would show them."""

from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

import cv2
import numpy as np

from emberwatch.core.arrays import FloatArray, Image
from emberwatch.core.detection import Detection
from emberwatch.core.frame import ArrayFrame, Frame
from emberwatch.core.geometry import FULL_FRAME, Box
from emberwatch.core.resize import get_size_wh, resize_image
from emberwatch.detectors.verifier.parameters import VerifierParameters
from emberwatch.detectors.verifier.views import get_context_box
from emberwatch.inference.image_encoder import INPUT_WH
from emberwatch.media.video import read_video
from emberwatch_tools.data.augmentation import augment_photometric
from emberwatch_tools.data.copy_paste import compute_flame_alpha, saturate_highlights
from emberwatch_tools.data.corpus import Clip, LabelledImage
from emberwatch_tools.data.random_crop import sample_log_uniform
from emberwatch_tools.data.signs import paste_text

_FRAMES_PER_POSITIVE_CLIP, _FRAMES_PER_NEGATIVE_CLIP = 5, 3
_MAX_FLAME_ATTEMPT_COUNT = 100
_CANDIDATE_INTERVAL_S, _MAX_CANDIDATE_COUNT = 2.0, 4
_ONSET_MARGIN_S = 2.0  # onsets are labelled only to about a second


class VerifierSample(NamedTuple):
    """One encoder input: uint8 BGR of size INPUT_WH. `scene` is empty unless it comes from a clip."""

    image: Image
    positive: bool
    source: str  # "image", "clip", "pasted" or "candidate"
    scene: str = ""
    has_text: bool = False


def sample_image(image: LabelledImage, rng: np.random.Generator) -> list[VerifierSample]:
    """Return one view of `image`, sometimes followed by the same view with text."""
    box = image.boxes[rng.integers(len(image.boxes))][1] if image.boxes else None
    return list(_repeat_with_text([VerifierSample(_sample_view(read_image(image), box, rng), bool(box), "image")], rng))


def read_image(image: LabelledImage) -> Image:
    """Return `image` as uint8 BGR."""
    return np.asarray(cv2.imread(str(image.path)))


def sample_clip(clip: Clip, flames: Sequence[LabelledImage], rng: np.random.Generator) -> list[VerifierSample]:
    """Return views of a few frames of `clip`. A negative clip also gets small objects, cut from `flames` or drawn."""
    positive = clip.onset_s is not None
    start_s = min((clip.onset_s or 0) + 3 * positive, clip.duration_s - 1)
    frame_count = _FRAMES_PER_POSITIVE_CLIP if positive else _FRAMES_PER_NEGATIVE_CLIP
    timestamps_s = sorted(rng.uniform(start_s, min(clip.duration_s - 0.5, start_s + 20), frame_count))
    frames, samples = iter(read_video(clip.path)), []
    for index, timestamp_s in enumerate(timestamps_s):
        if (frame := next((frame for frame in frames if frame.timestamp_s >= timestamp_s), None)) is None:
            break
        bgr = frame.resize(frame.size_wh)
        samples.append(VerifierSample(_sample_view(bgr, clip.box, rng), positive, "clip", clip.scene))
        if not positive and index < 2:
            samples.append(_paste_small_object(bgr, flames, clip.scene, rng))
    return list(_repeat_with_text(samples, rng))


def sample_candidates(
    clip: Clip, frames: Iterable[tuple[Frame, Sequence[Detection]]], parameters: VerifierParameters
) -> list[VerifierSample]:
    """Return the crop and the whole frame of a few candidates among the first stage's detections in `frames`."""
    samples: list[VerifierSample] = []
    next_sample_s = 0.0 if clip.onset_s is None else clip.onset_s + _ONSET_MARGIN_S
    for frame, detections in frames:
        candidates = [each for each in detections if clip.box is None or each.box.overlaps(clip.box)]
        if frame.timestamp_s < next_sample_s or not candidates:
            continue
        box = max(candidates, key=lambda candidate: candidate.normalised_score).box
        crop_box = get_context_box(box, frame.size_wh, parameters.crop_scale, parameters.min_crop_fraction)
        for view_box in (crop_box, FULL_FRAME):
            view = frame.crop(view_box, INPUT_WH)
            samples.append(VerifierSample(view, clip.onset_s is not None, "candidate", clip.scene))
        next_sample_s = frame.timestamp_s + _CANDIDATE_INTERVAL_S
        if len(samples) == 2 * _MAX_CANDIDATE_COUNT:
            break
    return samples


def _sample_box(rng: np.random.Generator) -> Box:
    half_side, (x, y) = sample_log_uniform(rng, 0.02, 0.25), rng.uniform(0.1, 0.9, 2)
    return Box(x - half_side, y - half_side, x + half_side, y + half_side)


def _sample_view(bgr: Image, box: Box | None, rng: np.random.Generator) -> Image:
    """Return the whole image, or a crop around `box` (a random box if it is None), after augmentation."""
    frame = ArrayFrame(0.0, bgr)
    crop_box = FULL_FRAME if rng.random() < 0.45 else get_context_box(box or _sample_box(rng), frame.size_wh, 1.8, 0.3)
    view = frame.crop(crop_box, INPUT_WH)
    if rng.random() < 0.15:
        view = saturate_highlights(view, rng)
    if rng.random() < 0.25:  # low resolution, which otherwise only the clips have
        side_px = int(rng.integers(64, 160))
        view = resize_image(resize_image(view, (side_px, side_px)), INPUT_WH)
    return _augment_view(view, rng)


def _augment_view(view: Image, rng: np.random.Generator) -> Image:
    return np.ascontiguousarray(augment_photometric([view], rng)[0] if rng.random() < 0.75 else view)


def _paste_small_object(
    bgr: Image, flames: Sequence[LabelledImage], scene: str, rng: np.random.Generator
) -> VerifierSample:
    """Paste a small real flame into a crop of `bgr`, or a defocused insect or a lamp as a hard negative."""
    frame, positive = ArrayFrame(0.0, bgr), bool(rng.random() < 0.6)
    view = frame.crop(get_context_box(_sample_box(rng), frame.size_wh, 1.0, 0.3), INPUT_WH).astype(np.float32)
    patch, alpha = _cut_flame(flames, rng) if positive else _render_light_blob(rng)
    width = round(sample_log_uniform(rng, 18, 70 if positive else 110))
    size_wh = width, round(width * float(np.clip(patch.shape[0] / patch.shape[1], 0.6, 1.8)))
    left, top = np.round((np.array(INPUT_WH) - size_wh) * rng.uniform(0.3, 0.7, 2)).astype(int)
    if not positive and rng.random() < 0.6:  # infrared at night
        view = view.mean(2, keepdims=True).repeat(3, 2) * np.float32(rng.uniform(0.3, 1))
    target = view[top : top + size_wh[1], left : left + width]
    target += (resize_image(patch, size_wh) - target) * resize_image(alpha, size_wh)[..., None]
    return VerifierSample(_augment_view(view.astype(np.uint8), rng), positive, "pasted", scene)


def _cut_flame(flames: Sequence[LabelledImage], rng: np.random.Generator) -> tuple[Image, FloatArray]:
    """Return a flame's box as uint8 BGR, and its float32 opacity."""
    for _ in range(_MAX_FLAME_ATTEMPT_COUNT):
        image = flames[int(rng.integers(len(flames)))]
        bgr, box = read_image(image), next(box for fire_class, box in image.boxes if fire_class == "flame")
        patch = np.ascontiguousarray(bgr[box.to_slices(get_size_wh(bgr))])
        alpha = compute_flame_alpha(patch)
        if min(alpha.shape) >= 20 and 0.2 < alpha.mean() < 0.65:  # a fuller box would paste as a rectangle
            break
    return patch, alpha


def _render_light_blob(rng: np.random.Generator) -> tuple[Image, FloatArray]:
    """Return a white or amber patch as uint8 BGR, and the float32 opacity of one to three blurred ellipses."""
    alpha, ellipse_count = np.zeros((96, 96), np.float32), int(rng.integers(1, 4))
    for _ in range(ellipse_count):
        centre, axes = rng.integers(36, 60, 2).tolist(), rng.integers((6, 14), (20, 30)).tolist()
        cv2.ellipse(alpha, centre, axes, rng.uniform(0, 180), 0, 360, (1,), cv2.FILLED)
    colour = (60, 170, 255) if ellipse_count == 1 and rng.random() < 0.5 else (int(rng.integers(200, 256)),) * 3
    return np.full((96, 96, 3), colour, np.uint8), cv2.GaussianBlur(alpha, (0, 0), rng.uniform(1, 6))


def _repeat_with_text(samples: Sequence[VerifierSample], rng: np.random.Generator) -> Iterator[VerifierSample]:
    for sample in samples:
        yield sample
        # Text would hide a small flame.
        if sample.source != "pasted" and rng.random() < 0.25:
            yield sample._replace(image=paste_text(sample.image, rng), has_text=True)
