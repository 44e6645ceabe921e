"""Fits the whole decision rule on the fold models of a run."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from emberwatch.core.arrays import FloatArray
from emberwatch.core.detection import FIRE_CLASSES
from emberwatch.detectors.verifier.head import VerifierHead
from emberwatch.detectors.verifier.parameters import VerifierParameters
from emberwatch.detectors.warehouse.fusion import sigmoid
from emberwatch_tools.evaluation.tables import ResultTable
from emberwatch_tools.training.rule import grid, selection
from emberwatch_tools.training.rule.grid import FirstStageRule
from emberwatch_tools.training.rule.runs import AS_RECORDED, HARD_NEGATIVE, ClipRun
from emberwatch_tools.training.workers import MapFunction, TrainingWorker

_IMAGE_SPECIFICITY = 0.985  # the fraction of negative frames below the single-image threshold


@dataclass(frozen=True)
class RuleFitter:
    """Replays `runs` in `worker`. `heads[fold]` is the verifier's head, trained without the scenes of `fold`."""

    worker: TrainingWorker
    map_tasks: MapFunction
    runs: Sequence[ClipRun]
    heads: Sequence[VerifierHead]

    def fit(
        self, verifier_rules: Sequence[VerifierParameters]
    ) -> tuple[FirstStageRule, VerifierParameters, ResultTable]:
        """Return the best first-stage rule, the best of `verifier_rules`, and the cross-validated errors."""
        outcomes = self._replay(self.runs, grid.FIRST_STAGE_RULES, verifier_rules)
        row, column = selection.select_rule(selection.compute_costs(self.runs, outcomes), verifier_rules)
        table = selection.cross_validate(self.runs, outcomes, verifier_rules)
        return self._fit_image_thresholds(grid.FIRST_STAGE_RULES[row]), verifier_rules[column], table

    def ablate(self, first_stage_rule: FirstStageRule, verifier_rule: VerifierParameters) -> ResultTable:
        """Return the errors of each ablation of `first_stage_rule`."""
        ablations = grid.create_ablations(first_stage_rule)
        runs = [run for run in self.runs if run.condition in (AS_RECORDED, HARD_NEGATIVE)]
        outcomes = self._replay(runs, list(ablations.values()), [verifier_rule])
        return selection.tabulate_ablations(runs, outcomes, ablations)

    def _replay(
        self, runs: Sequence[ClipRun], first_stage_rules: Sequence[FirstStageRule], rules: Sequence[VerifierParameters]
    ) -> FloatArray:
        replay = partial(self.worker.replay_run, first_stage_rules, rules)
        fold_heads = [self.heads[run.fold] for run in runs]
        key = [(run.clip.name, run.condition) for run in runs], first_stage_rules, rules
        return self.worker.run_directory.load_or_compute(
            "replay", key, lambda: np.stack(list(self.map_tasks(replay, runs, fold_heads)))
        )

    def _fit_image_thresholds(self, rule: FirstStageRule) -> FirstStageRule:
        runs = [run for run in self.runs if run.condition == AS_RECORDED and run.clip.onset_s is None]
        peak_logits = self.worker.run_directory.load_or_compute(
            "image-logits",
            [run.clip.name for run in runs],
            lambda: np.concatenate(list(self.map_tasks(self.worker.compute_image_logits, runs))),
        )
        thresholds = sigmoid(np.quantile(peak_logits, _IMAGE_SPECIFICITY, axis=0)).tolist()
        fusion = {
            fire_class: replace(rule.fusion[fire_class], image_threshold=round(threshold, 3))
            for fire_class, threshold in zip(FIRE_CLASSES, thresholds, strict=True)
        }
        return replace(rule, fusion=fusion)
