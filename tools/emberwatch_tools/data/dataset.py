"""The training data of the warehouse detector, and the subset that each training stage samples from."""

from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

from emberwatch.core.arrays import FloatArray
from emberwatch_tools.data.corpus import TRAINING_SPLITS, Clip, Corpus, LabelledImage
from emberwatch_tools.data.decoded_clip import DecodedClip
from emberwatch_tools.data.sampler import TrainingSampler, read_training_image
from emberwatch_tools.models.warehouse import NetworkName

FOLD_COUNT = 3


def get_training_clips(corpus: Corpus) -> list[Clip]:
    """Return the unambiguous real-time and time-lapse clips of the training splits of `corpus`."""
    clips = [*corpus.get_clips(TRAINING_SPLITS), *corpus.get_clips(TRAINING_SPLITS, "timelapse")]
    return [clip for clip in clips if clip.label != "ambiguous"]


@dataclass(frozen=True)
class TrainingDataset:
    """Images, decoded clips and smoke plates, with the teacher's features by image path and the fold of each scene."""

    images: Sequence[LabelledImage]
    clips: Sequence[DecodedClip]
    smoke_plates: Sequence[DecodedClip]
    teacher_features: Mapping[Path, FloatArray]
    scene_folds: Mapping[str, int]

    @classmethod
    def from_corpus(
        cls,
        corpus: Corpus,
        images: Sequence[LabelledImage],
        teacher_features: Mapping[Path, FloatArray],
        scene_folds: Mapping[str, int],
    ) -> "TrainingDataset":
        """Decode the clips and smoke plates of the training splits of `corpus`, and combine them with `images`."""
        with ThreadPoolExecutor() as executor:
            clips, plates = (
                list(executor.map(DecodedClip.from_clip, group))
                for group in (get_training_clips(corpus), corpus.get_clips(TRAINING_SPLITS, "plate"))
            )
            list(executor.map(read_training_image, (image.path for image in images)))  # so that workers share the cache
        return cls(images, clips, plates, teacher_features, scene_folds)

    def create_image_sampler(self) -> TrainingSampler:
        """Return a sampler that uses no clip, so that every fold can share the network trained on it."""
        return TrainingSampler(self.images, [], self.smoke_plates, self.teacher_features)

    def create_sampler(self, network_name: NetworkName, held_out_fold: int | None = None) -> TrainingSampler:
        """Return a sampler for `network_name` that excludes the clips of `held_out_fold`."""
        clips = [decoded for decoded in self.clips if self.scene_folds[decoded.clip.scene] != held_out_fold]
        if network_name != "motion":
            return TrainingSampler(self.images, clips, self.smoke_plates, self.teacher_features)
        # Clouds in a time-lapse move like smoke. Images are only backgrounds here, so a quarter of them suffices.
        clips = [decoded for decoded in clips if decoded.clip.timebase == "realtime" or decoded.clip.onsets_s]
        return TrainingSampler(self.images[::4], clips, self.smoke_plates)
