"""The one path by which the web UI changes the configuration file and the running service."""

import json
import os
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import tomlkit
from pydantic import ValidationError

from emberwatch.config.loading import read_toml_document, validate_settings
from emberwatch.config.site import Config
from emberwatch.config.validation import format_validation_errors
from emberwatch.core.errors import EmberwatchError
from emberwatch.service.api import ServiceApi
from emberwatch.web.config_writing import write_config_text
from emberwatch.web.request_parsing import get_request_actor
from emberwatch.web.table_text import TableEdit


class ConfigEditError(EmberwatchError):
    """An edit was refused. The file and the running service are unchanged."""


def get_lock_reason(config: Config, camera_name: str | None = None) -> str | None:
    """Return why the configuration, or the camera called `camera_name`, cannot be edited from the network, or None."""
    if config.path is None:
        return "This service has no configuration file to save changes in."
    if camera_name in config.armed_voter_names:
        return f"{camera_name} votes for an armed release, so it can be changed only in the file, at the device."
    return None


def save_table_edit(service: ServiceApi, base: Config, edit: TableEdit) -> None:
    """Make `edit` in the file and in `service`, or in neither. Other changes in the file are kept but not applied.

    `base` is the running configuration, which `edit.index` refers to.
    """
    camera_name = _get_affected_camera_name(base, edit)
    if (reason := get_lock_reason(base, camera_name)) or base.path is None:
        raise ConfigEditError(reason)
    path, tables = base.path, list(getattr(base, edit.key))
    values = read_toml_document(path).unwrap()
    old_content = path.read_bytes()
    stored = validate_settings(Config, values, path)
    if reason := get_lock_reason(stored, camera_name):  # a release that is armed only in the file, until a restart
        raise ConfigEditError(reason)
    stored_edit = _locate_in_file(edit, tables, getattr(stored, edit.key))
    stored_edit.apply_to_values(values)
    expected = _validate_edited_values(values, path, is_addition=edit.index is None)
    text = stored_edit.apply_to_text(path.read_text(json.detect_encoding(old_content)))
    if validate_settings(Config, tomlkit.parse(text).unwrap(), path) != expected:
        raise ConfigEditError(f"The editor cannot preserve the layout of {path.name}. Make the change in the file.")
    if not os.access(path, os.W_OK):
        raise ConfigEditError(f"Nothing was changed: the service has no permission to write to {path}.")
    if edit.index is None or stored_edit.index is None:
        tables.append(getattr(expected, edit.key)[-1])
    elif edit.values is None:
        del tables[edit.index]
    else:
        tables[edit.index] = getattr(expected, edit.key)[stored_edit.index]

    def create_config(running: Config) -> Config:
        if running is not base or path.read_bytes() != old_content:
            raise ConfigEditError("Someone else has just changed the settings. Try again.")
        return running.replace_values({edit.key: tables})

    try:
        service.edit_config(create_config, get_request_actor(), lambda: write_config_text(path, text, base.state_dir))
    except OSError as error:
        raise ConfigEditError(f"Nothing was changed: {path} cannot be saved: {error.strerror}.") from None


def _get_affected_camera_name(config: Config, edit: TableEdit) -> str | None:
    """Return the name of the camera in `config` whose detection `edit` changes, if any."""
    if edit.key == "schedule":
        return (edit.values or {})["camera"] if edit.index is None else config.schedule[edit.index].camera
    return config.camera[edit.index].name if edit.key == "camera" and edit.index is not None else None


def _locate_in_file(edit: TableEdit, running_tables: Sequence[object], stored_tables: Sequence[object]) -> TableEdit:
    """Return `edit` with the index that its table has among `stored_tables`."""
    if edit.index is None:
        return edit
    if running_tables[edit.index] not in stored_tables:
        raise ConfigEditError(
            f"This [[{edit.key}]] table has been changed in the file. Run `emberwatch reload` at the device first."
        )
    table = running_tables[edit.index]
    indices = [index for index, stored_table in enumerate(stored_tables) if stored_table == table]
    # Tables may be identical, and the order of schedules decides which one applies.
    return replace(edit, index=indices[min(running_tables[: edit.index].count(table), len(indices) - 1)])


def _validate_edited_values(values: Mapping[str, Any], path: Path, is_addition: bool) -> Config:
    """The file was valid before the edit, so the message does not blame it."""
    try:
        return Config.model_validate(values, context=path.absolute())
    except ValidationError as error:
        summary = "This cannot be added" if is_addition else "Another setting depends on what you changed or removed"
        raise ConfigEditError(f"{summary}: {format_validation_errors(error, Config)[0]}") from None
