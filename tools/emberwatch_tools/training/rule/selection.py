"""Selects a rule from the outcomes of replays, and reports its cross-validated errors."""

from collections.abc import Iterable, Sequence
from dataclasses import replace

import numpy as np

from emberwatch.core.arrays import FloatArray
from emberwatch.detectors.verifier.parameters import VerifierParameters
from emberwatch_tools.evaluation.accuracy import build_metrics_row
from emberwatch_tools.evaluation.scoring import EventMetrics
from emberwatch_tools.evaluation.tables import ResultTable, TableRow
from emberwatch_tools.training.rule.runs import AS_RECORDED, CONDITION_WEIGHTS, HARD_NEGATIVE, ClipRun

# Costs, in errors.
_DELAY_COST_PER_S = 0.01
_VIEW_COST = 0.005  # of one view that the verifier encodes in a clip without fire
_UNVERIFIED_WEIGHT = 0.15  # the first stage alarms by itself on a small board
_SMOOTHING_LOGITS = 0.5

_METRIC_COLUMNS = {
    "Detected": "{caught} of {fires}",
    "False alarms": "{false_alarms} in {quiet_clips}",
    "Median delay": "{median_delay_s:.1f} s",
}


def compute_costs(runs: Sequence[ClipRun], outcomes: FloatArray) -> FloatArray:
    """Return (runs, first stages, verifiers) from `outcomes`, the stacked results of `replay_rules` on `runs`."""
    costs = []
    for run, outcome in zip(runs, outcomes, strict=True):
        results = map(run.score_alarm, outcome[..., 0].flat)
        errors = np.reshape(
            [each.missed + each.false_alarm + _DELAY_COST_PER_S * max(each.delay_s or 0, 0) for each in results],
            outcome.shape[:2],
        )
        view_costs = _VIEW_COST * (run.clip.onset_s is None) * outcome[:, :-1, 1]
        total = errors[:, :-1] + _UNVERIFIED_WEIGHT * errors[:, -1:] + view_costs
        costs.append(CONDITION_WEIGHTS[run.condition] * total)
    return np.array(costs)


def select_rule(costs: FloatArray, verifier_rules: Sequence[VerifierParameters]) -> tuple[int, int]:
    """Return the indices of the best first stage and verifier rule, given the result of `compute_costs`.

    Each rule's cost is averaged with those at nearby values of `logit_threshold`, so that a rule in the middle of a
    good range beats one that only just passes the clips at hand. The ends of a range have neighbours on one side
    only, so they are not selected.
    """
    thresholds = np.array([rule.logit_threshold for rule in verifier_rules])
    families = np.array([repr(replace(rule, logit_threshold=0)) for rule in verifier_rules])
    kernel = np.exp(-0.5 * ((thresholds[:, None] - thresholds) / _SMOOTHING_LOGITS) ** 2)
    kernel *= families[:, None] == families
    smoothed_costs = costs.sum(0) @ kernel / kernel.sum(0)
    if (is_interior := (thresholds > thresholds.min()) & (thresholds < thresholds.max())).any():
        smoothed_costs[:, ~is_interior] = np.inf
    return divmod(int(np.argmin(smoothed_costs)), len(verifier_rules))


def cross_validate(
    runs: Sequence[ClipRun], outcomes: FloatArray, verifier_rules: Sequence[VerifierParameters]
) -> ResultTable:
    """Score each fold with the rule that the other folds select."""
    costs, folds = compute_costs(runs, outcomes), np.array([run.fold for run in runs])
    indices = {fold: select_rule(costs[folds != fold], verifier_rules) for fold in {run.fold for run in runs}}
    alarms_s = [outcome[indices[run.fold]][0] for run, outcome in zip(runs, outcomes, strict=True)]
    rows = [{"condition": name, **_summarise(runs, alarms_s, name)} for name in CONDITION_WEIGHTS]
    columns = {"Condition": "{condition}", **_METRIC_COLUMNS}
    return ResultTable("cross_validation", "Cross-validated by scene", columns, rows)


def tabulate_ablations(runs: Sequence[ClipRun], outcomes: FloatArray, names: Iterable[str]) -> ResultTable:
    """Compare the first stages called `names`, each with one verifier rule and by itself."""
    rows = []
    for name, outcome in zip(names, outcomes.swapaxes(0, 1), strict=True):
        alarms_s, view_counts = outcome[:, 0].T
        is_negative = [run.condition == AS_RECORDED and run.clip.onset_s is None for run in runs]
        rows.append(
            {
                "name": name,
                **_summarise(runs, alarms_s, AS_RECORDED),
                "unverified_errors": _summarise(runs, outcome[:, -1, 0], AS_RECORDED)["errors"],
                "hard_negative_alarms": _summarise(runs, alarms_s, HARD_NEGATIVE)["errors"],
                "views": int(view_counts[is_negative].sum()),
            }
        )
    columns = {
        "First stage": "{name}",
        **_METRIC_COLUMNS,
        "Errors without the verifier": "{unverified_errors}",
        "Alarms on hard negatives": "{hard_negative_alarms}",
        "Views encoded in negatives": "{views}",
    }
    return ResultTable("ablation", "Ablation, with out-of-fold networks and heads", columns, rows)


def _summarise(runs: Sequence[ClipRun], alarms_s: Iterable[float], condition: str) -> TableRow:
    pairs = zip(runs, alarms_s, strict=True)
    return build_metrics_row(
        EventMetrics(run.score_alarm(alarm_s) for run, alarm_s in pairs if run.condition == condition)
    )
