"""The `events` command."""

import argparse
import json
import sys
from pathlib import Path
from typing import Any

from emberwatch.cli.config_option import add_config_argument, load_path_settings
from emberwatch.cli.event_text import format_event_row
from emberwatch.cli.filter_options import add_filter_arguments, parse_filter_arguments
from emberwatch.config.loading import ConfigError, read_toml_document, validate_settings
from emberwatch.config.site_names import SiteNames
from emberwatch.config.validation import format_suggestion
from emberwatch.core.errors import EmberwatchError
from emberwatch.journal.store import Incident, Journal
from emberwatch.panel.event import Event
from emberwatch.service.api import NotRunningError, send_request

_MAX_ROW_COUNT = 100_000


def configure_parser(parser: argparse.ArgumentParser) -> None:
    selection_group = parser.add_mutually_exclusive_group()
    selection_group.add_argument("--incidents", action="store_true", help="list incidents instead of events")
    selection_group.add_argument("--incident", metavar="ID", help="list one incident's events, from alarm to reset")
    parser.add_argument("--limit", type=int, default=50, metavar="COUNT", help="list the latest COUNT (default: 50)")
    parser.add_argument("--json", action="store_true", help="print one line of JSON per event or incident")
    add_filter_arguments(parser)
    add_config_argument(parser)
    parser.set_defaults(handler=_run_events)


def _run_events(args: argparse.Namespace) -> int:
    if not 1 <= args.limit <= _MAX_ROW_COUNT:
        raise EmberwatchError(f"--limit should be from 1 to {_MAX_ROW_COUNT}, not {args.limit}")
    rows = _fetch_rows(args)
    if not rows and not args.json:
        hint = _describe_unknown_source(args.camera, args.config) if args.camera else ""
        print(f"No {'incidents' if args.incidents else 'events'} found.{hint}", file=sys.stderr)
    for row in rows:
        if args.json:
            print(json.dumps(row))
        elif args.incidents:
            print(_format_incident(Incident.from_json(row)))
        else:
            print(f"{row['time']}  {format_event_row(Event.from_json(row))}")
    return 0


def _fetch_rows(args: argparse.Namespace) -> list[dict[str, Any]]:
    row_filter, paths = parse_filter_arguments(args), load_path_settings(args)
    # With their offsets, because the service may have another time zone.
    since, until = (time and time.isoformat() for time in (row_filter.since, row_filter.until))
    try:
        rows: list[dict[str, Any]] = send_request(
            paths.socket_path,
            "events",
            limit=args.limit,
            incidents=args.incidents,
            incident=args.incident,
            camera=args.camera,
            since=since,
            until=until,
        )
    except NotRunningError:  # after a fire, the journal file may be all that remains of the device
        journal = Journal(paths.state_dir)
        if not journal.path.exists():
            raise EmberwatchError(f"nothing has been recorded: {journal.path} does not exist") from None
        rows = journal.list_as_json(args.limit, args.incidents, args.incident, row_filter)
    return rows


def _describe_unknown_source(name: str, config_path: Path) -> str:
    """Return a sentence if no camera or input is called `name`. That is no error, as it may have been removed."""
    try:
        names = validate_settings(SiteNames, read_toml_document(config_path).unwrap(), config_path).source_names
    except ConfigError:
        return ""
    return "" if name in names else f" No camera or input is called {name!r}; {format_suggestion(name, names)}"


def _format_incident(incident: Incident) -> str:
    annotations = [
        incident.silenced_by and f"silenced by {incident.silenced_by}",
        incident.reset_by and f"reset by {incident.reset_by}",
        incident.label and f"marked as a {incident.label} alarm",
    ]
    return ", ".join(filter(None, [f"{incident.id}  {incident.kind} at {incident.source}", *annotations]))
