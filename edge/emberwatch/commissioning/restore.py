"""Restores a backup. The archive is extracted and verified in a staging directory before anything is replaced."""

import fcntl
import json
import lzma
import os
import shutil
import tempfile
import zlib
from collections.abc import Collection, Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from fnmatch import fnmatch
from itertools import count
from pathlib import Path
from typing import BinaryIO
from zipfile import BadZipFile, ZipFile

from pydantic import BaseModel, Field, ValidationError

from emberwatch.alerts.device import DEVICE_ID_PATTERN, RESTORED_ID_FILENAME, serialise_restored_id
from emberwatch.commissioning.backup import (
    BACKUP_FORMAT_VERSION,
    CONFIG_MEMBER,
    JOURNAL_MEMBER,
    MANIFEST_MEMBER,
    MAX_REFERENCED_FILE_BYTES,
    PREVIOUS_STATE_PREFIX,
    STAGING_PREFIX,
    UNMANAGED_PATTERNS,
    BackupError,
    find_referenced_files,
)
from emberwatch.config.loading import ConfigError, load_partial_settings, read_toml_document, validate_settings
from emberwatch.config.paths import PathSettings
from emberwatch.config.site import load_config
from emberwatch.journal.database import JournalError, open_transaction, prepare_database
from emberwatch.journal.event_log import append_event
from emberwatch.journal.store import Journal
from emberwatch.panel.event import Event
from emberwatch.web.config_writing import write_config_bytes

_MAX_MANIFEST_BYTES = 64_000_000
_MAX_CONFIG_FILE_BYTES = 1_000_000
_RESERVED_BYTES = 20_000_000  # below this much free space, the service raises the fault `storage`
# RuntimeError is raised for an encrypted member or an unknown compression method.
_ARCHIVE_ERRORS = (BadZipFile, zlib.error, lzma.LZMAError, EOFError, RuntimeError, UnicodeError)


class _Manifest(BaseModel):
    time: str = Field(pattern=r"^[0-9TZ:.-]{1,30}$")
    device_id: str = Field(pattern=DEVICE_ID_PATTERN)
    files: list[str]


@dataclass(frozen=True)
class RestoreSummary:
    """`previous_directory` holds what was replaced, if anything was. `config_error` is why the service cannot start."""

    backup_time: str
    device_id: str
    previous_directory: Path | None
    has_latched_alarm: bool
    config_error: str | None


def restore_backup(archive_file: BinaryIO, config_path: Path, actor: str) -> RestoreSummary:
    """Replace the site at `config_path` with the backup in `archive_file`. `actor` is recorded in the journal.

    Raises BackupError or OSError, with nothing changed, if the backup is unusable or the service is running.
    """
    config_path = config_path.absolute()
    try:
        with ZipFile(archive_file) as archive:
            return _restore_archive(archive, config_path, actor)
    except _ARCHIVE_ERRORS as error:
        raise BackupError(f"the file is not a zip archive, or is corrupt ({error})") from None


def _restore_archive(archive: ZipFile, config_path: Path, actor: str) -> RestoreSummary:
    manifest = _read_manifest(archive)
    state_directory, config_files = _read_config_files(archive, config_path)
    with ExitStack() as cleanup, ExitStack() as rollback:
        old_state_directory = state_directory
        with suppress(ConfigError):
            old_state_directory = load_partial_settings(PathSettings, config_path).state_dir
        cleanup.enter_context(rollback_directories := ExitStack())
        _create_directories(state_directory, rollback_directories)
        for directory in {path.resolve() for path in (state_directory, old_state_directory) if path.is_dir()}:
            cleanup.enter_context(_lock_state_directory(directory))
        # Inside the state directory, which may be a mount point, so that the renames stay on one filesystem.
        staging_directory = Path(
            cleanup.enter_context(tempfile.TemporaryDirectory(dir=state_directory, prefix=STAGING_PREFIX))
        )
        staged_state = _extract_state(archive, staging_directory)
        has_latched_alarm = JOURNAL_MEMBER in manifest.files and _prepare_journal(staged_state, manifest.time, actor)
        (staged_state / RESTORED_ID_FILENAME).write_text(serialise_restored_id(state_directory, manifest.device_id))
        os.sync()
        retained_paths = [*config_files, Path(str(archive.filename))]
        previous_directory = _replace_state(staged_state, state_directory, retained_paths, rollback)
        _replace_config_files(config_files, previous_directory / "config", rollback)
        rollback.pop_all()
        rollback_directories.pop_all()
        with suppress(OSError):  # it is empty on a new board
            previous_directory.rmdir()
        os.sync()
    config_error = None
    try:
        load_config(config_path)
    except ConfigError as error:
        config_error = str(error)
    kept_directory = previous_directory if previous_directory.exists() else None
    return RestoreSummary(manifest.time, manifest.device_id, kept_directory, has_latched_alarm, config_error)


def _read_member(archive: ZipFile, member: str, max_bytes: int) -> bytes:
    if member not in archive.namelist():
        raise BackupError(f"the archive is not an Emberwatch backup: it has no {member}")
    if archive.getinfo(member).file_size > max_bytes:
        raise BackupError(f"{member} in the backup is larger than the limit of {max_bytes / 1e6:g} MB")
    return archive.read(member)


def _read_manifest(archive: ZipFile) -> _Manifest:
    """Return the manifest, after checking that the archive has exactly its files, and that their names are safe."""
    try:
        values = json.loads(_read_member(archive, MANIFEST_MEMBER, _MAX_MANIFEST_BYTES))
        if (version := values["format_version"]) != BACKUP_FORMAT_VERSION:
            raise BackupError(f"the backup has format version {version!r}; this release reads {BACKUP_FORMAT_VERSION}")
        manifest = _Manifest.model_validate(values)
    except (ValidationError, ValueError, KeyError, TypeError):
        raise BackupError(f"{MANIFEST_MEMBER} in the backup is corrupt") from None
    members = {entry.filename for entry in archive.infolist() if not entry.is_dir()} - {MANIFEST_MEMBER}
    if mismatched := members.symmetric_difference(manifest.files):
        member = min(mismatched)
        raise BackupError(f"the backup {'has the unlisted file' if member in members else 'lacks'} {member!r}")
    for member in members - {CONFIG_MEMBER}:
        root, *parts = member.split("/")
        if root not in ("state", "config") or not parts or {"", ".", ".."}.intersection(parts):
            raise BackupError(f"the backup has the invalid path {member!r}")
    return manifest


def _read_config_files(archive: ZipFile, config_path: Path) -> tuple[Path, dict[Path, bytes]]:
    """Return the restored configuration's state directory, and the content by path of it and the files it names."""
    content = _read_member(archive, CONFIG_MEMBER, _MAX_CONFIG_FILE_BYTES)
    with tempfile.NamedTemporaryFile() as file:
        Path(file.name).write_bytes(content)
        try:
            values = read_toml_document(Path(file.name)).unwrap()
        except ConfigError as error:
            raise BackupError(str(error).replace(file.name, f"{CONFIG_MEMBER} in the backup")) from None
    path_values = {key: value for key, value in values.items() if key in PathSettings.model_fields}
    members = set(archive.namelist())
    config_files = {
        path: _read_member(archive, member, MAX_REFERENCED_FILE_BYTES)
        for path, member in find_referenced_files(values, config_path.parent).items()
        if member and member in members
    }
    return validate_settings(PathSettings, path_values, config_path).state_dir, {**config_files, config_path: content}


def _create_directories(directory: Path, rollback: ExitStack) -> None:
    for path in (*reversed(directory.parents), directory):
        if not path.exists():
            path.mkdir(0o750)
            rollback.callback(path.rmdir)


@contextmanager
def _lock_state_directory(directory: Path) -> Iterator[None]:
    """Hold the lock that the service takes, so that it neither runs nor starts during the restore."""
    descriptor = os.open(directory, os.O_RDONLY)
    try:
        try:
            fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise BackupError(f"the service is running in {directory}: stop it first") from None
        yield
    finally:
        os.close(descriptor)


def _extract_state(archive: ZipFile, staging_directory: Path) -> Path:
    """Extract the state, which verifies each file's CRC, and return its directory."""
    entries = [entry for entry in archive.infolist() if entry.filename.startswith("state/") and not entry.is_dir()]
    required_bytes = sum(entry.file_size for entry in entries) + _RESERVED_BYTES
    if required_bytes > (free_bytes := shutil.disk_usage(staging_directory).free):
        raise BackupError(
            f"the backup needs {required_bytes / 1e6:.0f} MB in {staging_directory.parent}, "
            f"but {free_bytes / 1e6:.0f} MB is free"
        )
    (staging_directory / "state").mkdir()
    for entry in entries:
        Path(archive.extract(entry, staging_directory)).chmod(entry.external_attr >> 16 & 0o040 | 0o600)
    return staging_directory / "state"


def _prepare_journal(staged_state: Path, backup_time: str, actor: str) -> bool:
    """Check and migrate the staged journal, and return whether it has a latched alarm."""
    journal = Journal(staged_state)
    try:
        if prepare_database(journal.path):
            raise BackupError("the journal in the backup is corrupt")
        if state := journal.load_panel_state():
            # An abort or an isolation may have followed the backup. An unfinished run locks out each armed release.
            journal.record_events([], [], {**state, "run": "restore", "boot": None})
        with open_transaction(journal.path) as database:
            database.execute("DELETE FROM outbox")  # an old alarm must not be sent again as a new one
        detail = f"restored from the backup of {backup_time}"
        append_event(journal.path, Event("changed", kind="settings", actor=actor, detail=detail))
    except (JournalError, ValueError, TypeError) as error:
        raise BackupError(f"the backup is unusable: {str(error).replace(str(journal.path), JOURNAL_MEMBER)}") from None
    return bool(state and state.get("alarms"))


def _replace_state(
    staged_state: Path, state_directory: Path, retained_paths: Collection[Path], rollback: ExitStack
) -> Path:
    """Move the old state to a new subdirectory, which is returned, and the staged state into `state_directory`."""
    resolved_paths = [path.resolve() for path in retained_paths]
    old_paths = [
        path
        for path in state_directory.iterdir()
        if not any(fnmatch(path.name, pattern) for pattern in UNMANAGED_PATTERNS)
        and not any(retained.is_relative_to(path.resolve()) for retained in resolved_paths)
    ]
    if not any(path.name.startswith(("journal.sqlite", RESTORED_ID_FILENAME)) for path in old_paths):
        old_paths = []  # no service has used this directory, so its files belong to something else
    candidates = (state_directory / f"{PREVIOUS_STATE_PREFIX}{number}" for number in count(1))
    previous_directory = next(path for path in candidates if not path.exists())
    _create_directories(previous_directory, rollback)
    moves = [(path, previous_directory / path.name) for path in old_paths]
    for source, destination in [*moves, *((path, state_directory / path.name) for path in staged_state.iterdir())]:
        if os.path.lexists(destination):
            raise BackupError(f"{destination} exists and does not belong to a journal: move it elsewhere")
        source.rename(destination)
        rollback.callback(destination.rename, source)
    return previous_directory


def _replace_config_files(contents: Mapping[Path, bytes], previous_directory: Path, rollback: ExitStack) -> None:
    """Write `contents`, by path, and keep a copy of each replaced file in `previous_directory`."""
    for path, content in contents.items():
        path = path.resolve()
        if path.exists():
            if (old_content := path.read_bytes()) == content:
                continue
            _create_directories(previous_directory, rollback)
            (copy_path := previous_directory / path.name).touch(0o600)
            rollback.callback(copy_path.unlink, missing_ok=True)
            copy_path.write_bytes(old_content)
            rollback.callback(_revert_file, path, old_content)
        else:
            _create_directories(path.parent, rollback)
            path.touch(0o640)
            rollback.callback(path.unlink)
        write_config_bytes(path, content)


def _revert_file(path: Path, content: bytes) -> None:
    if path.read_bytes() != content:
        write_config_bytes(path, content)
