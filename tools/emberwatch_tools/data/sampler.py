"""Samples augmented, weakly labelled crops for the warehouse detector's networks."""

from collections.abc import Mapping, Sequence
from functools import lru_cache
from pathlib import Path

import cv2
import numpy as np
from numpy.random import Generator

from emberwatch.core.arrays import FloatArray, Image
from emberwatch.core.detection import FIRE_CLASSES
from emberwatch.core.geometry import FULL_FRAME, Box, SizeWH
from emberwatch.core.resize import fit_size_to_area, get_size_wh, resize_image
from emberwatch.media.image import read_image
from emberwatch_tools.data import hard_negatives
from emberwatch_tools.data.augmentation import augment_photometric, augment_temporal, translate_image
from emberwatch_tools.data.copy_paste import compute_flame_alpha, paste_light_source, paste_smoke, saturate_highlights
from emberwatch_tools.data.corpus import LabelledImage
from emberwatch_tools.data.decoded_clip import DecodedClip, sample_motion_lags
from emberwatch_tools.data.random_crop import RandomCrop, sample_log_uniform
from emberwatch_tools.data.sample import TrainingSample

# A sample, and the index of its source in `hard_negative_weights` if it is a negative with nothing pasted into it.
IndexedSample = tuple[TrainingSample, int | None]

_MAX_IMAGE_PIXEL_COUNT = 384 * 384
_SINGLE_IMAGE_LAGS = (0,)
_UNLABELLED_CELL_WEIGHT = 0.25  # the source datasets leave some fire outside their boxes


@lru_cache(maxsize=16_000)
def read_training_image(path: Path) -> Image:
    """Return the BGR image at `path`, downscaled to at most 384×384 in area. It is cached: do not modify it."""
    image = read_image(path)
    if image.size <= 3 * _MAX_IMAGE_PIXEL_COUNT:
        return image
    return resize_image(image, fit_size_to_area(get_size_wh(image), _MAX_IMAGE_PIXEL_COUNT))


class TrainingSampler:
    """Samples from `images`, `clips` and `smoke_plates`, with `teacher_features` keyed by image path.

    `hard_negative_weights` has one entry per negative image, then one per negative clip: a moving average of the
    network's false-positive score on it. The trainer updates it, and negatives are sampled in proportion.
    """

    def __init__(
        self,
        images: Sequence[LabelledImage],
        clips: Sequence[DecodedClip],
        smoke_plates: Sequence[DecodedClip],
        teacher_features: Mapping[Path, FloatArray] | None = None,
    ) -> None:
        self._teacher_features = teacher_features or {}
        self._positive_images = [image for image in images if image.boxes]
        self._negative_images = [image for image in images if not image.boxes]
        self._flame_boxes = [(image, box) for image in images for label, box in image.boxes if label == "flame"]
        self._positive_clips = [decoded for decoded in clips if decoded.clip.onsets_s]
        self._flame_clips = [decoded for decoded in self._positive_clips if decoded.clip.label == "flame"]
        self._negative_clips = [decoded for decoded in clips if decoded.clip.label == "none"]
        self._smoke_plates = smoke_plates
        self._positive_clip_weights = _compute_scene_weights(self._positive_clips) * [
            2.5 if decoded.clip.label == "smoke" else 1 for decoded in self._positive_clips
        ]
        self._negative_clip_weights = _compute_scene_weights(self._negative_clips)
        self.hard_negative_weights = np.full(len(self._negative_images) + len(self._negative_clips), 0.1, np.float32)

    def sample_appearance(self, rng: Generator, size_wh: SizeWH) -> IndexedSample:
        """Return a single-image sample of `size_wh` pixels, positive or negative."""
        choice = rng.random()
        if choice >= 0.46 and len(self.hard_negative_weights):
            return self.sample_background(rng, size_wh)
        sample = self._sample_single_positive(rng, size_wh, prefer_clip=bool(self._positive_clips) and choice < 0.11)
        return _augment_sample(rng, _saturate_randomly(rng, sample, 0.15)), None

    def sample_background(self, rng: Generator, size_wh: SizeWH) -> IndexedSample:
        """Return a single-image sample of a negative scene, sometimes with fire or a hard negative pasted into it."""
        sample, source_index = self._sample_negative(rng, size_wh, _SINGLE_IMAGE_LAGS, clip_probability=0.45)
        pasted = self._paste_randomly(rng, sample, _SINGLE_IMAGE_LAGS, flame=0.14, smoke=0.07, hard_negative=0.17)
        return _augment_sample(rng, _saturate_randomly(rng, sample, 0.06)), None if pasted else source_index

    def sample_motion(self, rng: Generator, size_wh: SizeWH) -> IndexedSample:
        """Return a sample of the current image and one earlier image per motion lag, each of `size_wh` pixels."""
        lags = sample_motion_lags(rng)
        source_index = None
        choice = rng.random()
        if choice < 0.27:
            sample = self._sample_positive_clip(rng, size_wh, lags)
        elif choice < 0.45:
            # A rigidly moving image of fire is a negative. Without these, the motion network would classify by
            # appearance, and its errors would correlate with those of the appearance network.
            positive = self._sample_single_positive(rng, size_wh, prefer_clip=choice < 0.38)
            sample = TrainingSample.create_negative(translate_image(positive.images[0], lags, rng))
        else:
            sample, source_index = self._sample_negative(rng, size_wh, lags, clip_probability=0.8)
            if self._paste_randomly(rng, sample, lags, flame=0.17, smoke=0.17, hard_negative=0.26):
                source_index = None
        sample.images = augment_temporal(sample.images, lags, rng)
        return _augment_sample(rng, sample), source_index

    def _crop_labelled_image(self, image: LabelledImage, crop: RandomCrop, repeat_count: int = 1) -> TrainingSample:
        sample = TrainingSample.create_negative([crop.crop_image(read_training_image(image.path))] * repeat_count)
        if image.path in self._teacher_features:
            sample.teacher_features = crop.crop_features(self._teacher_features[image.path])
        return sample

    def _sample_single_positive(self, rng: Generator, size_wh: SizeWH, prefer_clip: bool) -> TrainingSample:
        if prefer_clip or not self._positive_images:
            return self._sample_positive_clip(rng, size_wh, _SINGLE_IMAGE_LAGS)
        return self._sample_positive_image(rng, size_wh)

    def _sample_positive_image(self, rng: Generator, size_wh: SizeWH) -> TrainingSample:
        image = self._positive_images[rng.integers(len(self._positive_images))]
        target_box = image.boxes[rng.integers(len(image.boxes))][1]
        is_localised = target_box != FULL_FRAME  # a class directory gives only an image-level label
        is_small = max(target_box.x1 - target_box.x0, target_box.y1 - target_box.y0) < 0.25
        # The detector magnifies small candidates.
        zoom = sample_log_uniform(rng, 0.7, 2.8) if is_small else sample_log_uniform(rng, 0.45, 1.3)
        source_wh = get_size_wh(read_training_image(image.path))
        crop = RandomCrop.sample(rng, source_wh, size_wh, zoom if is_localised else 0.1, target_box)
        sample = self._crop_labelled_image(image, crop)
        sample.negative_weight *= _UNLABELLED_CELL_WEIGHT
        if not image.smoke_labelled or all(fire_class == "flame" for fire_class, _ in image.boxes):
            sample.negative_weight[FIRE_CLASSES.index("smoke")] *= 0.2 * image.smoke_labelled
        for fire_class, box in image.boxes:
            cell_mask = sample.rasterise_box(crop.transform_box(box))
            sample.ignore_cells(fire_class, cell_mask)
            if crop.is_box_visible(box):
                sample.mark_positive(fire_class, cell_mask, 0.35 if is_localised else 0.05)
        return sample

    def _sample_positive_clip(self, rng: Generator, size_wh: SizeWH, lags: Sequence[int]) -> TrainingSample:
        decoded = self._positive_clips[_sample_index(rng, self._positive_clip_weights)]
        clip, box = decoded.clip, decoded.clip.box or FULL_FRAME
        frame_index = decoded.sample_frame_index(rng, clip.onset_s or 0)
        has_flame = decoded.is_after_onset(frame_index, clip.onsets_s.get("flame"))
        flame_box = _find_flame_box(decoded.frames[frame_index], box) if has_flame else None
        target_box = flame_box if flame_box and (clip.label == "flame" or rng.random() < 0.6) else box
        zoom = sample_log_uniform(rng, 0.4, 1.2)
        crop = RandomCrop.sample(rng, get_size_wh(decoded.frames[0]), size_wh, zoom, target_box)
        frames = decoded.get_lagged_frames(frame_index, lags)
        sample = TrainingSample.create_negative([crop.crop_image(frame) for frame in frames])
        cell_mask = sample.rasterise_box(crop.transform_box(box))
        sample.negative_weight *= 0.6 if clip.fixed_camera else _UNLABELLED_CELL_WEIGHT
        sample.ignore_cells("smoke", cell_mask)
        if "flame" in clip.onsets_s:
            sample.ignore_cells("flame", cell_mask)
        if flame_box and crop.is_box_visible(flame_box):
            coverage = sample.pool_to_cells(compute_flame_alpha(sample.images[0])) * cell_mask
            sample.mark_positive("flame", coverage > max(0.3 * coverage.max(), 0.02), 0.4)
        if decoded.is_after_onset(frame_index, clip.onsets_s.get("smoke")) and crop.is_box_visible(box):
            sample.mark_positive("smoke", cell_mask, 0.2 if clip.label == "smoke" else 0.08)
        return sample

    def _sample_negative(
        self, rng: Generator, size_wh: SizeWH, lags: Sequence[int], clip_probability: float
    ) -> tuple[TrainingSample, int]:
        image_count = len(self._negative_images)
        is_roi = rng.random() < 0.25  # magnify a flame-coloured region, as the motion gate does
        zoom = sample_log_uniform(rng, 1.3, 3) if is_roi else sample_log_uniform(rng, 0.6, 1.4)
        if not self._negative_clips or (image_count and rng.random() > clip_probability):
            image_index = _sample_index(rng, self.hard_negative_weights[:image_count] + 0.08)
            bgr = read_training_image(self._negative_images[image_index].path)
            target_box = _sample_flame_coloured_location(rng, bgr) if is_roi else None
            crop = RandomCrop.sample(rng, get_size_wh(bgr), size_wh, zoom * 0.8, target_box)
            return self._crop_labelled_image(self._negative_images[image_index], crop, len(lags)), image_index
        clip_index = _sample_index(rng, (self.hard_negative_weights[image_count:] + 0.04) * self._negative_clip_weights)
        decoded = self._negative_clips[clip_index]
        frame_index = decoded.sample_frame_index(rng)
        target_box = _sample_flame_coloured_location(rng, decoded.frames[frame_index]) if is_roi else None
        if rng.random() < (0.25 if is_roi else 0.6):
            target_box = _sample_moving_location(rng, decoded.frames[frame_index], decoded.frames[frame_index - 1])
        crop = RandomCrop.sample(rng, get_size_wh(decoded.frames[0]), size_wh, zoom, target_box)
        playback_speed = int(rng.choice([1, 1, 1, 2, -1, -1]))  # a negative stays negative when sped up or reversed
        frames = decoded.get_lagged_frames(frame_index, [lag * playback_speed for lag in lags])
        return TrainingSample.create_negative([crop.crop_image(frame) for frame in frames]), image_count + clip_index

    def _paste_randomly(
        self,
        rng: Generator,
        sample: TrainingSample,
        lags: Sequence[int],
        flame: float,
        smoke: float,
        hard_negative: float,
    ) -> bool:
        """Paste a flame, smoke or a hard negative, each with the given probability. Return whether one was chosen."""
        paste_functions = (self._paste_flame, self._paste_smoke, self._paste_hard_negative)
        choice = _sample_index(rng, np.array([flame, smoke, hard_negative, 1 - flame - smoke - hard_negative]))
        if choice >= len(paste_functions):
            return False
        paste_functions[choice](rng, sample, lags)
        sample.teacher_features = None
        return True

    def _paste_flame(self, rng: Generator, sample: TrainingSample, lags: Sequence[int]) -> None:
        if len(lags) == 1 and self._flame_boxes and (not self._flame_clips or rng.random() < 0.8):
            paste_light_source(sample, [self._sample_flame_patch(rng)], rng, is_flame=True)
        elif self._flame_clips:
            decoded = self._flame_clips[rng.integers(len(self._flame_clips))]
            frame_index = decoded.sample_frame_index(rng, (decoded.clip.onset_s or 0) + 1)
            if box := _find_flame_box(decoded.frames[frame_index], decoded.clip.box or FULL_FRAME):
                slices = box.to_slices(get_size_wh(decoded.frames[0]))
                patches = [frame[slices] for frame in decoded.get_lagged_frames(frame_index, lags)]
                ignition_lag = rng.integers(3, 32) if rng.random() < 0.3 else 99  # some flames have just ignited
                paste_light_source(sample, patches, rng, is_flame=True, opacities=np.array(lags) < ignition_lag)

    def _paste_smoke(self, rng: Generator, sample: TrainingSample, lags: Sequence[int]) -> None:
        if self._smoke_plates:
            plate = self._smoke_plates[int(rng.integers(len(self._smoke_plates)))]
            playback_speed = sample_log_uniform(rng, 0.6, 3)
            plate_lags = [round(lag * playback_speed) for lag in lags]
            frames = plate.get_lagged_frames(plate.sample_frame_index(rng, 1), plate_lags)
            quarter_turns = int(rng.choice([0, 0, 0, 1, 3]))
            age = sample_log_uniform(rng, 4, 100) if rng.random() < 0.5 else np.inf  # half are still getting denser
            densities = np.maximum(1 - np.array(lags) / age, 0)
            paste_smoke(sample, [np.rot90(frame, quarter_turns) for frame in frames], densities, rng)

    def _paste_hard_negative(self, rng: Generator, sample: TrainingSample, lags: Sequence[int]) -> None:
        choice = rng.random()
        if choice < 0.48:
            effects = (
                hard_negatives.add_painted_bars,
                hard_negatives.add_floodlight,
                hard_negatives.add_lamp_in_rain,
                hard_negatives.add_moving_object,
            )
            sample.images = effects[int(choice / 0.48 * len(effects))](sample.images, lags, rng)
        elif choice < 0.7:
            renderers = (hard_negatives.render_sign, hard_negatives.render_reflection, hard_negatives.render_fountain)
            patches = renderers[rng.integers(len(renderers))](rng, lags)
            paste_light_source(sample, patches, rng, is_flame=False, width_range_px=(16, 180))
        else:
            self._paste_rigid_light(rng, sample, lags)

    def _paste_rigid_light(self, rng: Generator, sample: TrainingSample, lags: Sequence[int]) -> None:
        """Paste a bright object that is static, moves or blinks, but keeps its shape."""
        choice = rng.random()
        if choice < 0.35 and len(lags) > 1 and self._flame_boxes:
            patch = self._sample_flame_patch(rng)  # a poster of a fire
        elif choice < 0.7 and self._negative_images:
            image_index = _sample_index(rng, self.hard_negative_weights[: len(self._negative_images)] + 0.02)
            bgr = read_training_image(self._negative_images[image_index].path)
            patch = bgr[(_find_flame_box(bgr, FULL_FRAME) or FULL_FRAME).to_slices(get_size_wh(bgr))]
        else:
            patch = hard_negatives.render_lamp(rng)
        velocity = rng.normal(0, 1, 2) * sample_log_uniform(rng, 0.5, 12) * (rng.random() < 0.45)
        opacities = np.r_[1, rng.uniform(-0.5, 1.5, len(lags) - 1).clip(0, 1)] if rng.random() < 0.5 else None
        shifts_xy = np.outer(lags, velocity)
        paste_light_source(sample, [patch] * len(lags), rng, is_flame=False, shifts_xy=shifts_xy, opacities=opacities)

    def _sample_flame_patch(self, rng: Generator) -> Image:
        image, box = self._flame_boxes[rng.integers(len(self._flame_boxes))]
        bgr = read_training_image(image.path)
        return bgr[box.to_slices(get_size_wh(bgr))]


def _sample_index(rng: Generator, weights: FloatArray) -> int:
    cumulative_weights = np.cumsum(weights)
    return int(np.searchsorted(cumulative_weights, rng.random() * cumulative_weights[-1]))


def _compute_scene_weights(clips: Sequence[DecodedClip]) -> FloatArray:
    """Return per-clip weights that give each scene a similar total, regardless of its clip count."""
    scenes = [decoded.clip.scene for decoded in clips]
    return np.array([scenes.count(scene) ** -0.7 for scene in scenes])


def _augment_sample(rng: Generator, sample: TrainingSample) -> TrainingSample:
    sample.images = augment_photometric(sample.images, rng)
    return sample.flip_horizontally() if rng.random() < 0.5 else sample


def _saturate_randomly(rng: Generator, sample: TrainingSample, probability: float) -> TrainingSample:
    if rng.random() < probability:
        sample.images = [saturate_highlights(sample.images[0], rng)]
    return sample


def _find_flame_box(bgr: Image, search_box: Box) -> Box | None:
    """Return a box, with a margin, around the largest flame-coloured component inside `search_box`."""
    size_wh = (128, 96)
    mask = np.zeros(size_wh[::-1], np.uint8)
    slices = search_box.to_slices(size_wh)
    mask[slices] = compute_flame_alpha(cv2.resize(bgr, size_wh)[slices]) > 0.5
    label_count, _, stats, _ = cv2.connectedComponentsWithStats(cv2.dilate(mask, np.ones((7, 7), np.uint8)))
    if label_count < 2:
        return None
    x, y, width, height, _ = stats[1 + stats[1:, cv2.CC_STAT_AREA].argmax()]
    return Box.from_pixels(x, y, width, height, size_wh)


def _sample_moving_location(rng: Generator, current: Image, previous: Image) -> Box:
    difference = cv2.absdiff(cv2.resize(current, (32, 24)), cv2.resize(previous, (32, 24)))
    return _sample_location(rng, difference[..., 2] + 0.01)


def _sample_flame_coloured_location(rng: Generator, bgr: Image) -> Box:
    alpha = compute_flame_alpha(cv2.resize(bgr, (64, 48)))
    return _sample_location(rng, np.maximum(alpha - cv2.blur(alpha, (7, 7)), 1e-4))


def _sample_location(rng: Generator, weight_map: FloatArray) -> Box:
    y, x = divmod(_sample_index(rng, weight_map.ravel()), weight_map.shape[1])
    return Box.from_pixels(x, y, 1, 1, get_size_wh(weight_map))
