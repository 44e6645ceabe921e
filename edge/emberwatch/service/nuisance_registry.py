"""Learns, lists and removes a site's nuisances, and passes those in force to the cameras."""

import logging
import threading
import time
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, cast

from emberwatch.config.camera import CameraSettings
from emberwatch.config.site import Config
from emberwatch.core.detection import FireClass
from emberwatch.core.errors import EmberwatchError
from emberwatch.core.geometry import Box
from emberwatch.detectors.verifier.nuisance import NuisanceModel, NuisancePattern, NuisanceSet
from emberwatch.detectors.verifier.nuisance_learning import learn_pattern
from emberwatch.journal.event_log import append_event
from emberwatch.journal.nuisances import StoredNuisance, delete_nuisance, load_nuisances, save_nuisance
from emberwatch.journal.observations import load_observations
from emberwatch.journal.recording import SNAPSHOT_FILENAME
from emberwatch.journal.store import Incident, IncidentNotFoundError, Journal
from emberwatch.panel.event import Event
from emberwatch.service.camera_channel import CameraChannel
from emberwatch.service.commands import MAX_NUISANCE_DURATION_S, MAX_NUISANCES_PER_CAMERA, CommandError

log = logging.getLogger(__name__)

_CLOCK_TOLERANCE_S = 3600.0


@dataclass(frozen=True)
class NuisanceHost:
    """What the registry needs from the service. A stopped service has no channels, and no recording in progress."""

    get_config: Callable[[], Config]
    record_event: Callable[[Event], object]
    wall_clock: Callable[[], float]
    load_model: Callable[[], NuisanceModel]
    get_channels: Callable[[], Mapping[str, CameraChannel]] = dict
    wait_for_recording: Callable[[str], object] = lambda incident_id: None


class NuisanceRegistry:
    """The nuisances in `journal`. Only the control loop calls `update_channels`; any thread may call the rest."""

    def __init__(self, journal: Journal, host: NuisanceHost) -> None:
        self._journal, self._host = journal, host
        # These two are replaced and never mutated, so the control loop reads them without a lock.
        self._nuisances: Mapping[str, StoredNuisance] = {}
        self._patterns: Mapping[str, NuisancePattern] = {}  # by id, of those that `_model` can apply
        self._model: NuisanceModel | None = None
        self._applied: dict[CameraChannel, dict[str, NuisancePattern]] = {}
        self._storage_lock, self._learning_lock = threading.RLock(), threading.Lock()

    def load(self) -> None:
        """Read the stored nuisances. Raises JournalError if the journal cannot be read."""
        with self._storage_lock:
            nuisances = {nuisance.id: nuisance for nuisance in load_nuisances(self._journal.path)}
            patterns = {}
            for nuisance in nuisances.values():
                try:
                    self._model = self._model or self._host.load_model()
                    if nuisance.encoder_checksum == self._model.encoder_checksum:
                        is_unchanged = nuisance == self._nuisances.get(nuisance.id) and nuisance.id in self._patterns
                        patterns[nuisance.id] = (
                            self._patterns[nuisance.id] if is_unchanged else self._model.parse_pattern(nuisance.pattern)
                        )
                except (EmberwatchError, ValueError, KeyError, TypeError) as error:
                    log.warning("nuisance %s cannot be applied: %s", nuisance.id, error)
            self._patterns, self._nuisances = patterns, nuisances

    def list_nuisances(self) -> list[dict[str, Any]]:
        """Return the public JSON objects, oldest first. `problem` says why one with `active` false has no effect."""
        return [self._serialise_nuisance(nuisance) for nuisance in self._nuisances.values()]

    def get_nuisance(self, nuisance_id: str) -> StoredNuisance | None:
        return self._nuisances.get(nuisance_id)

    def add_nuisance(self, incident_id: str, duration_s: float | None, actor: str, local: bool) -> dict[str, Any]:
        """Learn an incident as a nuisance for `duration_s`, or until its removal if None. Return its JSON object.

        This blocks for some seconds. Repeating it sets the expiry anew. Raises EmberwatchError if nothing was learned.
        """
        if duration_s is not None and not 0 < duration_s <= MAX_NUISANCE_DURATION_S:
            raise CommandError(
                f"a nuisance must last more than 0 and at most {MAX_NUISANCE_DURATION_S / 3600:g} hours, "
                f"not {duration_s / 3600:g}"
            )
        if not self._learning_lock.acquire(blocking=False):
            raise CommandError("another nuisance is being learned: try again in a few seconds")
        try:
            self._host.wait_for_recording(incident_id)
            known = self._nuisances.get(incident_id) if incident_id in self._patterns else None
            self._require_permission(known.camera if known else self._journal.get_incident(incident_id).source, local)
            self._reject_real_fire(incident_id)
            nuisance = known or self._learn_incident(self._journal.get_incident(incident_id))
            now_s = self._host.wall_clock()
            nuisance = replace(nuisance, actor=actor, learned_s=now_s, expiry_s=duration_s and now_s + duration_s)
            with self._storage_lock:
                save_nuisance(self._journal.path, nuisance)
                self.load()
        finally:
            self._learning_lock.release()
        values = self._serialise_nuisance(nuisance)
        self._host.record_event(_create_event(nuisance, f"learned until {values['expires'] or 'it is removed'}", actor))
        return values

    def remove_nuisance(self, nuisance_id: str, actor: str, local: bool) -> dict[str, Any]:
        """Forget a nuisance, and return its JSON object. Raises EmberwatchError if nothing was removed."""
        with self._storage_lock:
            if not (nuisance := self._nuisances.get(nuisance_id)):
                raise CommandError(f"there is no nuisance {nuisance_id!r}")
            self._require_permission(nuisance.camera, local)
            delete_nuisance(self._journal.path, nuisance_id)
            self.load()
        self._host.record_event(_create_event(nuisance, "removed", actor))
        return nuisance.to_json()

    def handle_request(self, request: Mapping[str, Any], actor: str) -> list[dict[str, Any]]:
        """Run a `nuisance` command that was issued at the device, and return the nuisances that it concerns."""
        if request["action"] == "add":
            return [self.add_nuisance(str(request["incident"]), request["duration_s"], actor, local=True)]
        if request["action"] == "remove":
            return [self.remove_nuisance(str(request["incident"]), actor, local=True)]
        return self.list_nuisances()

    def update_channels(self, channels: Mapping[str, CameraChannel]) -> list[Event]:
        """Give each of `channels` the nuisances that are in force. Return an event for each that has just expired."""
        nuisances, patterns, now_s = self._nuisances, self._patterns, self._host.wall_clock()
        previous, self._applied, events = self._applied, {}, []
        for name, channel in channels.items():
            applied = self._applied[channel] = {}
            for nuisance in nuisances.values():
                if nuisance.camera != name or nuisance.id not in patterns:
                    continue
                if not _is_expired(nuisance, now_s):
                    applied[nuisance.id] = patterns[nuisance.id]
                elif nuisance.id in previous.get(channel, ()):
                    events.append(_create_event(nuisance, "expired", None))
            if applied != previous.get(channel, {}):
                channel.nuisances = NuisanceSet([*applied.values()], self._model) if applied and self._model else None
        return events

    def _require_permission(self, camera_name: str, local: bool) -> None:
        # Either direction is unsafe: a new nuisance withholds water, and a forgotten stove releases it.
        if not local and camera_name in self._host.get_config().armed_voter_names:
            raise CommandError(f"{camera_name} votes for an armed release: change its nuisances at the device")

    def _reject_real_fire(self, incident_id: str) -> None:
        with suppress(IncidentNotFoundError):  # a nuisance may outlive its incident
            if self._journal.get_incident(incident_id).label == "real":
                raise CommandError(f"incident {incident_id} is marked as a real fire: remove that verdict first")

    def _learn_incident(self, incident: Incident) -> StoredNuisance:
        if incident.box is None:
            raise CommandError(f"incident {incident.id} came from the input {incident.source}, not from a camera")
        settings = self._get_camera_settings(incident.source)
        if problem := self._explain_unavailable_verifier(incident.source, ("failed", "insufficient_memory")):
            raise CommandError(f"no nuisance can be learned, because {problem}; a zone can mask the position instead")
        assert settings
        others = [nuisance for nuisance in self._nuisances.values() if nuisance.id != incident.id]
        if sum(nuisance.camera == incident.source for nuisance in others) >= MAX_NUISANCES_PER_CAMERA:
            raise CommandError(
                f"{incident.source} has the maximum of {MAX_NUISANCES_PER_CAMERA} nuisances: remove one first"
            )
        directory, model = self._journal.get_incident_directory(incident), self._host.load_model()
        channel = self._host.get_channels().get(incident.source)
        zones = channel.active_spec.zones if channel else settings.create_zones()
        pattern = learn_pattern(
            load_observations(directory), cast(FireClass, incident.kind), incident.box, zones, model
        )
        snapshot_jpeg = b""
        with suppress(OSError):
            snapshot_jpeg = (directory / SNAPSHOT_FILENAME).read_bytes()
        return StoredNuisance(
            id=incident.id,
            camera=incident.source,
            kind=incident.kind,
            box=Box.union(*(extent.region for extent in pattern.extents.values())),
            actor="",
            learned_s=0.0,
            expiry_s=None,
            encoder_checksum=model.encoder_checksum,
            pattern=pattern.to_json(),
            snapshot_jpeg=snapshot_jpeg,
        )

    def _get_camera_settings(self, camera_name: str) -> CameraSettings | None:
        return next((camera for camera in self._host.get_config().camera if camera.name == camera_name), None)

    def _explain_unavailable_verifier(self, camera_name: str, unusable_states: tuple[str, ...]) -> str | None:
        if not (settings := self._get_camera_settings(camera_name)):
            return f"there is no camera called {camera_name} any more"
        options = self._host.get_config().get_detector_options(settings)
        if options.profile != "warehouse" or options.method != "default":
            return f"the {options.model_name} detector has no scene verifier"
        if not options.verifier:
            return "the scene verifier is off (verifier = false)"
        channel = self._host.get_channels().get(camera_name)
        if channel and (status := channel.verifier_status).state in unusable_states:
            return f"the scene verifier is unavailable: {status.detail}"
        return None

    def _serialise_nuisance(self, nuisance: StoredNuisance) -> dict[str, Any]:
        problem = self._explain_unavailable_verifier(nuisance.camera, ("failed", "insufficient_memory", "slow"))
        if _is_expired(nuisance, self._host.wall_clock()):
            problem = "it has expired"
        elif not problem and nuisance.id not in self._patterns:
            problem = "the scene verifier's encoder cannot use it; add it again"
        return {**nuisance.to_json(), "active": not problem, "problem": problem}


def open_offline_registry(config: Config) -> NuisanceRegistry:
    """Return a registry that writes its events straight to the journal of `config`."""
    journal = Journal(config.state_dir)
    host = NuisanceHost(lambda: config, partial(append_event, journal.path), time.time, NuisanceModel.load_bundled)
    registry = NuisanceRegistry(journal, host)
    if journal.path.exists():
        registry.load()
    return registry


def _is_expired(nuisance: StoredNuisance, now_s: float) -> bool:
    """A clock that has been set back must not prolong a nuisance. It stays stored, in case the clock is wrong."""
    return nuisance.expiry_s is not None and not nuisance.learned_s - _CLOCK_TOLERANCE_S <= now_s < nuisance.expiry_s


def _create_event(nuisance: StoredNuisance, outcome: str, actor: str | None) -> Event:
    detail = f"{nuisance.kind} of incident {nuisance.id} {outcome}"
    return Event("changed", nuisance.camera, kind="nuisance", actor=actor, detail=detail, incident_id=nuisance.id)
