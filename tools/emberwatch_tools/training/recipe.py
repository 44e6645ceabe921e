"""The whole recipe of the warehouse detector: the first stage's networks, the verifier's head and the decision rule."""

from collections.abc import Iterator, Sequence

from emberwatch.detectors.verifier.scene_verifier import SceneVerifier
from emberwatch.inference.model import Model
from emberwatch_tools.data.corpus import TRAINING_SPLITS, Corpus, LabelledImage
from emberwatch_tools.data.dataset import FOLD_COUNT, TrainingDataset, get_training_clips
from emberwatch_tools.data.folds import assign_folds
from emberwatch_tools.evaluation.scoring import get_scored_clips
from emberwatch_tools.evaluation.tables import ResultTable
from emberwatch_tools.training.networks import NetworkTrainer
from emberwatch_tools.training.provenance import describe_provenance
from emberwatch_tools.training.rule import grid
from emberwatch_tools.training.rule.fitting import RuleFitter
from emberwatch_tools.training.rule.runs import create_runs
from emberwatch_tools.training.teacher import compute_teacher_features
from emberwatch_tools.training.verifier.train import ENCODER_FILE_NAME, VerifierTrainer
from emberwatch_tools.training.workers import TrainingWorker, start_workers


def train_on_corpus(
    trainer: NetworkTrainer, corpus: Corpus, custom_images: Sequence[LabelledImage], trains_verifier: bool
) -> Iterator[ResultTable]:
    """Train on `corpus` and `custom_images`, and yield the cross-validated errors and the ablation. A run can resume.

    Unless `trains_verifier`, the first stage's rule is fitted to the bundled verifier.
    """
    run_directory = trainer.run_directory
    clips, images = get_training_clips(corpus), [*corpus.get_images(TRAINING_SPLITS), *custom_images]
    scene_folds = assign_folds(clips, FOLD_COUNT)
    runs = create_runs(get_scored_clips(corpus, TRAINING_SPLITS), scene_folds)
    provenance = describe_provenance([*clips, *images], trainer.seed, trainer.step_multiplier)
    teacher_features = compute_teacher_features(images, run_directory.get_checkpoint_path("teacher"))
    _train_networks(trainer, TrainingDataset.from_corpus(corpus, images, teacher_features, scene_folds))
    with start_workers() as map_tasks:
        if trains_verifier:
            worker = TrainingWorker(corpus.root, run_directory, run_directory.path / ENCODER_FILE_NAME)
            verifier_trainer = VerifierTrainer(worker, map_tasks, images, runs, trainer.seed)
            heads, verifier_rules = verifier_trainer.fit_heads(), grid.VERIFIER_PARAMETERS
        else:
            verifier = SceneVerifier.from_model(model := Model.load("verifier"), "fire")
            worker = TrainingWorker(corpus.root, run_directory, model.directory / ENCODER_FILE_NAME)
            heads, verifier_rules = [verifier.head] * FOLD_COUNT, [verifier.parameters]
        fitter = RuleFitter(worker, map_tasks, runs, heads)
        first_stage_rule, verifier_rule, table = fitter.fit(verifier_rules)
        run_directory.save_thresholds(first_stage_rule.to_manifest(), provenance)
        if trains_verifier:
            verifier_trainer.save_verifier(run_directory.path / "verifier", heads[-1], verifier_rule, provenance)
        yield table
        yield fitter.ablate(first_stage_rule, verifier_rule)


def _train_networks(trainer: NetworkTrainer, dataset: TrainingDataset) -> None:
    trainer.train_appearance(dataset)
    trainer.train_motion(dataset)
    trainer.train_cell_verifier(dataset)
    for fold in range(FOLD_COUNT):
        trainer.run_directory.save_fold_model(fold)
