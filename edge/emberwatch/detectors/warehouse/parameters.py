"""The numbers of the first stage's decision rule, other than the fusion weights, as a manifest holds them.

The defaults serve a manifest that lacks them, such as that of a site model from release 0.3.0.
"""

from collections.abc import Mapping
from dataclasses import asdict, dataclass, field, fields
from typing import Any

from emberwatch.detectors.common.stabilisation import StabiliserParameters


@dataclass(frozen=True)
class GateParameters:
    """The motion gate. Changes and colours are in intensity steps, from 0 to 255."""

    # Inference intervals. The idle interval finds a fire that moves too little to trigger the gate.
    flicker_interval_s: float = 0.5
    motion_interval_s: float = 1.0
    idle_interval_s: float = 2.0
    min_block_change: int = 4
    noise_factor: int = 5  # times the median change
    flicker_gain: float = 6
    max_flicker: int = 16  # so that persistent flicker outweighs one strong flash
    flicker_energy_threshold: float = 6.0
    chroma_noise_floor: float = 10
    cue_time_constant_s: float = 2.0
    background_time_constant_s: float = 30.0
    min_roi_score: float = 0.6
    roi_logit_weight: float = 0.3
    roi_clutter_floor: float = 4.0  # a peak is divided by this plus the mean cue around it
    roi_suppression_s: float = 6.0


@dataclass(frozen=True)
class CascadeParameters:
    """When a candidate is examined, and the regions of interest (ROIs)."""

    candidate_score: float = 0.15
    candidate_interval_s: float = 0.5
    max_roi_count: int = 4
    min_roi_zoom: float = 1.5  # relative to the full-frame input
    max_roi_zoom: float = 6.0
    max_peak_px: float = 36  # the zoom is reduced so that a peak fits in this, as the networks need its surroundings
    min_roi_lifetime_s: float = 0.6
    max_roi_lifetime_s: float = 6.0
    roi_keep_score: float = 0.08  # a normalised score that carries an ROI over passes in which its flame scores low
    # An ROI is the most flame-like of many locations, so a longer average offsets the selection bias.
    roi_time_constant_factor: float = 2.5


@dataclass(frozen=True)
class AccumulationParameters:
    """How scores add up over time."""

    max_effective_dt_s: float = 0.5  # the time that one inference pass accounts for, so that no single frame alarms
    max_drift: float = 0.15  # in mean score: one step of sensitivity
    drift_time_constant_s: float = 40.0


@dataclass(frozen=True)
class CellVerifierParameters:
    """The cell verifier runs if any cell's first-stage logit reaches `run_logit`, and applies above `apply_logit`."""

    run_logit: float = 0
    apply_logit: float = -3
    unverified_logit: float = -3.0
    cache_lifetime_s: float = 1.4
    cache_lifetime_in_alarm_s: float = 3.9


@dataclass(frozen=True)
class StrobeParameters:
    """Strobe rejection. Changes are in grey levels."""

    min_score: float = 0.15  # a lower flame score cannot raise a pre-alarm, so it is not checked
    frame_count: int = 7
    noise_floor: float = 3
    # Bounds on the mean change. The upper bound passes a flame that a beacon's light sweeps over.
    min_mean_change: float = 0.25
    max_mean_change: float = 4.0
    # The bidirectional change ratios that map to 0 and to 1. Flames in the training set reach 0.12 or more.
    lamp_ratio: float = 0.02
    flame_ratio: float = 0.08


@dataclass(frozen=True)
class HazeParameters:
    """The haze detector. A block's transmission is the fraction of the background's contrast that it retains."""

    background_time_constant_s: float = 1800.0  # so that the background does not absorb smoke that builds for minutes
    mismatch_timeout_s: float = 20.0  # a block that matches the background for none of this time shows a new scene
    min_background_energy: float = 12.0  # well above sensor noise
    min_textured_block_count: int = 6
    min_intensity: float = 35  # outside these, noise reduction or clipping removes detail
    max_intensity: float = 235
    max_transmission_step: float = 0.25  # per sample; a switch to infrared or a passing object changes more
    hazy_transmission: float = 0.5
    cleared_transmission: float = 0.6
    min_tracking_correlation: float = 0.5
    min_haze_correlation: float = 0.8
    alarm_fraction: float = 0.3  # of the textured blocks
    time_constant_s: float = 2.0


@dataclass(frozen=True)
class ObscurationParameters:
    """The candidate for smoke that blots out the view. Contrast is relative to the background, after dimming."""

    background_time_constant_s: float = 30.0
    min_energy: float = 12.0  # of a textured block
    min_block_count: int = 20
    max_contrast: float = 0.6
    min_fraction: float = 0.35  # of the textured blocks
    normalised_score: float = 0.49  # below a pre-alarm


@dataclass(frozen=True)
class StandbyParameters:
    """When the pipeline analyses every frame that it can use. Scores are fractions of the alarm threshold."""

    wake_score: float = 0.2  # below the score from which the scene verifier may confirm a candidate
    roi_wake_score: float = 0.6  # for an ROI's first pass, as it is the most flame-like of many locations
    smoke_motion_offset: float = 2.0  # in logits: the motion network underrates smoke in frames that are 2 s apart
    wake_growth: float = 2.0  # a score must also exceed its cell's baseline by this factor
    baseline_gain: float = 0.75  # the fraction of a new score that one inference pass adds to the baseline
    baseline_time_constant_s: float = 300.0
    min_hold_s: float = 2.0  # at the full rate, after a wake-up or `hold_score`; less loses fires that grow slowly
    hold_score: float = 0.5  # a detection that the verifier leaves above this prevents standby
    max_dip_s: float = 3.0  # a weak fire's score often falls below `wake_score` for a few passes
    max_hold_s: float = 6.0  # the same, while scores at the full rate keep exceeding `wake_score`
    roi_count: int = 1  # per standby frame; a second finds slightly more tiny flames, for a quarter more CPU time


@dataclass(frozen=True)
class FirstStageParameters:
    """Each attribute is the entry of the same name in a manifest's "thresholds"."""

    stabiliser: StabiliserParameters = field(default_factory=StabiliserParameters)
    gate: GateParameters = field(default_factory=GateParameters)
    cascade: CascadeParameters = field(default_factory=CascadeParameters)
    accumulation: AccumulationParameters = field(default_factory=AccumulationParameters)
    cell_verifier: CellVerifierParameters = field(default_factory=CellVerifierParameters)
    strobe: StrobeParameters = field(default_factory=StrobeParameters)
    haze: HazeParameters = field(default_factory=HazeParameters)
    obscuration: ObscurationParameters = field(default_factory=ObscurationParameters)
    standby: StandbyParameters = field(default_factory=StandbyParameters)

    @classmethod
    def from_manifest(cls, thresholds: Mapping[str, Any]) -> "FirstStageParameters":
        """Parse a manifest's `thresholds`. An unknown key within an entry raises TypeError."""
        types: dict[str, Any] = {entry.name: entry.type for entry in fields(cls)}
        return cls(**{name: entry_type(**thresholds.get(name, {})) for name, entry_type in types.items()})

    def to_manifest(self) -> dict[str, Any]:
        """Return the entries that `from_manifest` parses."""
        return asdict(self)
