"""Decides which part of a new configuration the running service takes, and describes it for the journal."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from emberwatch.config.changes import describe_changes, list_changed_keys
from emberwatch.config.loading import ConfigError
from emberwatch.config.schedule import ScheduleSettings
from emberwatch.config.site import Config
from emberwatch.panel.event import Event
from emberwatch.service.commands import CommandError

# Every other key needs a restart. Pins and releases do by design, so that no reload can arm or open a valve.
LIVE_KEYS = ("camera", "schedule", "clock", "alerts", "webhook", "apprise", "mqtt", "deadman")


@dataclass(frozen=True)
class ReloadResult:
    """`events` describes what was applied. `restart_needed` names the changed settings that were not."""

    events: tuple[Event, ...]
    restart_needed: tuple[str, ...]

    def to_json(self) -> dict[str, Any]:
        return {"events": [event.to_json() for event in self.events], "restart_needed": list(self.restart_needed)}


def list_restart_changes(running: Config, requested: Config) -> tuple[str, ...]:
    """Return a description of each difference outside LIVE_KEYS."""
    return tuple(describe_changes(running, requested, Config.model_fields.keys() - LIVE_KEYS))


def merge_live_settings(running: Config, requested: Config) -> Config:
    """Return `running` with the LIVE_KEYS of `requested`. Raises ConfigError if that combination is invalid."""
    try:
        return running.replace_values({key: getattr(requested, key) for key in LIVE_KEYS})
    except ConfigError:
        if restart_changes := list_restart_changes(running, requested):
            raise ConfigError(
                f"the other changes depend on settings that need a restart: {'; '.join(restart_changes)}"
            ) from None
        raise


def require_armed_voters_unchanged(running: Config, requested: Config) -> None:
    """Raise CommandError if `requested` changes a voter of an armed release of `running`, or its schedules.

    Either direction is unsafe: less sensitivity withholds water, and an unmasked furnace releases it.
    """
    for camera in running.camera:
        if camera.name in running.armed_voter_names and (
            camera not in requested.camera
            or _list_schedules(running, camera.name) != _list_schedules(requested, camera.name)
        ):
            raise CommandError(f"{camera.name} votes for an armed release: change its settings at the device")


def _list_schedules(config: Config, camera_name: str) -> list[ScheduleSettings]:
    return [schedule for schedule in config.schedule if schedule.camera == camera_name]


def create_change_events(old: Config, new: Config, actor: str) -> Iterator[Event]:
    """Yield a `changed` event for each camera that differs, and one for all the other LIVE_KEYS."""
    old_cameras, new_cameras = ({camera.name: camera for camera in config.camera} for config in (old, new))
    for name in old_cameras | new_cameras:
        if name not in old_cameras or name not in new_cameras:
            detail = "camera added" if name in new_cameras else "camera removed"
        else:
            keys = list_changed_keys(old_cameras[name], new_cameras[name])
            if "zone" in keys:
                yield Event("changed", camera=name, kind="zones", actor=actor)
            detail = "; ".join(describe_changes(old_cameras[name], new_cameras[name], {*keys} - {"zone"}))
        if detail:
            yield Event("changed", camera=name, kind="settings", actor=actor, detail=detail)
    descriptions = list(describe_changes(old, new, {*LIVE_KEYS} - {"camera"}))
    if old_cameras.keys() == new_cameras.keys() and list(old_cameras) != list(new_cameras):
        descriptions.append("camera reordered")
    if descriptions:
        yield Event("changed", kind="settings", actor=actor, detail="; ".join(descriptions))
