"""Writes a site's configuration, state directory and device ID to one zip."""

import json
import os
import sqlite3
import tempfile
from collections.abc import Iterator, Mapping
from contextlib import closing, suppress
from dataclasses import dataclass
from datetime import datetime, timezone
from fnmatch import fnmatch
from pathlib import Path
from typing import Any
from zipfile import ZIP_DEFLATED, ZIP_STORED, ZipFile

from emberwatch import __version__
from emberwatch.alerts.device import RESTORED_ID_FILENAME, compute_device_id
from emberwatch.config.loading import load_partial_settings, read_toml_document
from emberwatch.config.paths import PathSettings
from emberwatch.core.errors import EmberwatchError
from emberwatch.journal.database import open_transaction
from emberwatch.journal.files import atomic_write
from emberwatch.journal.filters import format_journal_time
from emberwatch.journal.store import Journal

BACKUP_FORMAT_VERSION = 1
MANIFEST_MEMBER = "backup.json"
CONFIG_MEMBER = "emberwatch.toml"
JOURNAL_MEMBER = "state/journal.sqlite"
PREVIOUS_STATE_PREFIX = "before-restore-"
STAGING_PREFIX = ".restore-"
MAX_REFERENCED_FILE_BYTES = 32_000_000
# Top-level entries of the state directory that neither a backup nor a restore touches.
UNMANAGED_PATTERNS = (f"{PREVIOUS_STATE_PREFIX}*", f"{STAGING_PREFIX}*", "lost+found", "*.zip")

# The journal is copied through SQLite, and the manifest holds the device ID. A logged-out session must stay invalid.
_OMITTED_PATTERNS = (*UNMANAGED_PATTERNS, "journal.sqlite", "journal.sqlite-*", RESTORED_ID_FILENAME, "web.sessions")
_FILE_KEY_PATTERNS = ("*_file", "*_files", "tls_verify", "reference_image")
_COMPRESSED_SUFFIXES = (".mp4", ".jpg")


class BackupError(EmberwatchError):
    """A backup cannot be written or restored."""


@dataclass(frozen=True)
class BackupSummary:
    """`external_files` are named by the configuration, but are missing, too large or outside its directory."""

    file_count: int
    size_bytes: int
    external_files: tuple[str, ...]


def create_backup(config_path: Path, archive_path: Path) -> BackupSummary:
    """Write the site of `config_path` to `archive_path`, with mode 0600. The service may be running."""
    config_path = config_path.absolute()
    state_directory = load_partial_settings(PathSettings, config_path).state_dir
    _validate_destination(archive_path)
    referenced_files = find_referenced_files(read_toml_document(config_path).unwrap(), config_path.parent)
    paths_by_member = {CONFIG_MEMBER: config_path}
    paths_by_member |= {
        member: path
        for path, member in referenced_files.items()
        if member and path.is_file() and path.stat().st_size <= MAX_REFERENCED_FILE_BYTES
    }
    external_files = tuple(str(path) for path, member in referenced_files.items() if member not in paths_by_member)
    excluded_paths = {path.resolve() for path in (archive_path, *paths_by_member.values())}
    with atomic_write(archive_path) as temporary_path:
        temporary_path.unlink(missing_ok=True)
        descriptor = os.open(temporary_path, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600)
        with os.fdopen(descriptor, "wb") as file, ZipFile(file, "w", ZIP_DEFLATED, strict_timestamps=False) as archive:
            for member, path in paths_by_member.items():
                archive.write(path, member)
            _add_journal(archive, Journal(state_directory).path, archive_path.parent)
            for path in _iterate_state_files(state_directory, _OMITTED_PATTERNS):
                if path.resolve() not in excluded_paths:
                    compression = ZIP_STORED if path.suffix in _COMPRESSED_SUFFIXES else ZIP_DEFLATED
                    with suppress(FileNotFoundError):  # the quota may delete a recording at any time
                        archive.write(path, f"state/{path.relative_to(state_directory)}", compression)
            manifest = {
                "format_version": BACKUP_FORMAT_VERSION,
                "version": __version__,
                "time": format_journal_time(datetime.now(timezone.utc)),
                "device_id": compute_device_id(state_directory),
                "files": (members := archive.namelist()),
            }
            archive.writestr(MANIFEST_MEMBER, json.dumps(manifest))
    return BackupSummary(len(members), archive_path.stat().st_size, external_files)


def find_referenced_files(values: Mapping[str, Any], config_directory: Path) -> dict[Path, str | None]:
    """Map each secret file, certificate and reference image in the configuration `values` to its archive member.

    The member is None for a file outside `config_directory`, where a restore never writes.
    """
    config_directory = Path(os.path.normpath(config_directory))
    paths = (
        Path(os.path.normpath(config_directory / os.path.expanduser(name.strip())))  # noqa: PTH111 (never raises)
        for name in _iterate_file_names(values, is_file_key=False)
    )
    return {
        path: f"config/{path.relative_to(config_directory)}" if config_directory in path.parents else None
        for path in paths
    }


def _iterate_file_names(value: object, is_file_key: bool) -> Iterator[str]:
    if isinstance(value, str) and is_file_key and value.strip().lower() not in ("true", "false"):  # of `tls_verify`
        yield value
    elif isinstance(value, list):
        for element in value:
            yield from _iterate_file_names(element, is_file_key)
    elif isinstance(value, Mapping):
        for key, element in value.items():
            is_match = any(fnmatch(key, pattern) for pattern in _FILE_KEY_PATTERNS)
            yield from _iterate_file_names(element, is_file_key or is_match)


def _validate_destination(archive_path: Path) -> None:
    if not archive_path.parent.is_dir():
        raise BackupError(f"the directory {archive_path.parent} does not exist")
    if archive_path.exists() and not (archive_path.is_file() and archive_path.stat().st_size == 0):
        with suppress(Exception):  # whatever prevents reading it, the file is not known to be a backup
            if archive_path.is_file():
                with ZipFile(archive_path) as archive:
                    archive.getinfo(MANIFEST_MEMBER)
                return
        raise BackupError(f"{archive_path} exists and is not a backup: choose another file name")


def _add_journal(archive: ZipFile, journal_path: Path, scratch_directory: Path) -> None:
    """Add a consistent snapshot. The journal is locked only while it is copied, not while it is compressed."""
    if journal_path.exists():
        with tempfile.TemporaryDirectory(dir=scratch_directory, prefix=STAGING_PREFIX) as directory:
            snapshot_path = Path(directory, journal_path.name)
            with open_transaction(journal_path) as database, closing(sqlite3.connect(snapshot_path)) as snapshot:
                snapshot.execute("PRAGMA synchronous = OFF")  # shortens the read lock on the journal
                database.backup(snapshot)
            archive.write(snapshot_path, JOURNAL_MEMBER)


def _iterate_state_files(directory: Path, omitted_patterns: tuple[str, ...] = ()) -> Iterator[Path]:
    """Yield the regular files under `directory`. An unreadable directory raises, rather than being omitted."""
    try:
        paths = sorted(directory.iterdir())
    except FileNotFoundError:
        return
    for path in paths:
        if path.suffix == ".part" or any(fnmatch(path.name, pattern) for pattern in omitted_patterns):
            continue
        # A top-level link may put `incidents` on another disk. A link to a file could leak what only root can read.
        if path.is_dir() and (omitted_patterns or not path.is_symlink()):
            yield from _iterate_state_files(path)
        elif path.is_file() and not path.is_symlink():
            yield path
