"""The `scan` command. Heavy imports are local, so that `scan --help` is fast."""

import argparse
import json
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import cache, partial
from pathlib import Path
from typing import TYPE_CHECKING

from emberwatch.cli.detector_options import add_detector_arguments, parse_detector_options

if TYPE_CHECKING:
    from emberwatch.media.scanning import ScanResult


def configure_parser(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("paths", nargs="+", type=Path, metavar="PATH", help="a video, an image or a directory of them")
    parser.add_argument("--json", action="store_true", help="print one line of JSON per input")
    parser.add_argument(
        "--annotate", type=Path, metavar="DIR", help="write copies with bounding boxes, and plots of the score, to DIR"
    )
    add_detector_arguments(parser)
    parser.epilog = "Exit status: 0 if every input was scanned completely, with or without fire; otherwise 2."
    parser.set_defaults(handler=_run_scan)


def _run_scan(args: argparse.Namespace) -> int:
    from emberwatch.detectors.factory import create_detector, load_model
    from emberwatch.media.annotate import Annotator
    from emberwatch.media.inputs import ImageFile, find_inputs
    from emberwatch.media.scanning import scan_input

    _raise_malloc_thresholds()
    options = parse_detector_options(args)
    model = load_model(options)
    inputs = list(
        find_inputs(args.paths, group_sequences=options.profile == "lookout", excluded_directory=args.annotate)
    )
    annotator = Annotator(args.annotate, (source.path for source in inputs)) if args.annotate else None
    get_image_detector = cache(partial(create_detector, options, model=model))  # an image leaves no state in it
    results = []
    try:
        with _open_progress_bar(len(inputs)) as update_progress:
            for index, source in enumerate(inputs):
                on_progress = partial(update_progress, source.path, index)
                on_progress(0.0)
                is_image = isinstance(source, ImageFile)
                detector = get_image_detector() if is_image else create_detector(options, model=model)
                results.append(scan_input(source, detector, annotator, on_progress))
                if args.json:
                    print(_format_json_line(results[-1]), flush=True)
    finally:  # an interrupted scan still prints its results so far
        if results and not args.json:
            _print_table(results)
    return 2 if any(result.error for result in results) else 0


def _raise_malloc_thresholds() -> None:
    """Keep glibc from returning each image's buffers to the kernel: faulting them in again costs 7% of a scan.

    Freeing one large block raises its dynamic mmap and trim thresholds (mallopt(3)). The block is never touched.
    """
    bytes(4_000_000)


def _format_json_line(result: "ScanResult") -> str:
    row: dict[str, object] = {"file": str(result.path)}
    if result.duration_s is not None:
        row["duration_s"] = round(result.duration_s, 2)
        row["alarms"] = [alarm.to_record() for alarm in result.alarms]
    if result.error:
        row["error"] = result.error
    return json.dumps(row)


@contextmanager
def _open_progress_bar(input_count: int) -> Iterator[Callable[[Path, int, float], None]]:
    """Yield a callback that takes the current input's path, its index and its completed fraction."""
    if not sys.stderr.isatty():
        yield lambda path, index, fraction: None
        return
    from rich.console import Console
    from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeRemainingColumn

    columns = BarColumn(), MofNCompleteColumn(), TimeRemainingColumn(), TextColumn("{task.description}", markup=False)
    console = Console(stderr=True, soft_wrap=True)
    with Progress(*columns, console=console, transient=True, redirect_stdout=sys.stdout.isatty()) as progress:
        task = progress.add_task("", total=input_count)
        yield lambda path, index, fraction: progress.update(
            task, description=_replace_unprintable(path.name), completed=index + fraction
        )


def _print_table(results: Sequence["ScanResult"]) -> None:
    from rich import box
    from rich.console import Console
    from rich.table import Column, Table
    from rich.text import Text

    from emberwatch.media.plot import format_timestamp

    table = Table(
        Column("File", overflow="fold"),
        Column("Length", justify="right", no_wrap=True),
        Column("Result", overflow="fold"),
        box=box.SIMPLE_HEAD,
        show_edge=False,
    )
    for result in results:
        lines = [
            Text.assemble(
                (alarm.kind.upper(), "bold red"),
                f" at {alarm.capture_time or format_timestamp(alarm.timestamp_s)}" if result.duration_s else "",
                f", view {alarm.view_number}" if alarm.view_number else "",
                f", {_format_position(*alarm.box.centre)}, score {alarm.score:.2f}",
                f", in {_replace_unprintable(alarm.image_path)}" if alarm.image_path else "",
            )
            for alarm in result.alarms
        ]
        if result.error:
            lines.append(Text(f"error: {_replace_unprintable(result.error)}", "yellow"))
        outcome = Text("\n").join(lines) if lines else Text("no fire found", "green")
        duration = format_timestamp(result.duration_s) if result.duration_s else ""
        table.add_row(Text(_replace_unprintable(str(result.path))), duration, outcome)
    console = Console(highlight=False, width=None if sys.stdout.isatty() else 10_000)  # no line wrapping in a pipe
    console.print(table)
    fire_count = sum(bool(result.alarms) for result in results)
    error_count = sum(bool(result.error) for result in results)
    error_summary = f"; {error_count} could not be scanned in full" if error_count else ""
    console.print(f"\nFire in {fire_count} of {len(results)}{error_summary}.")


def _format_position(x: float, y: float) -> str:
    """Name the cell of a 3×3 grid that contains the normalised point (x, y)."""
    row = "top" if y < 1 / 3 else "bottom" if y > 2 / 3 else ""
    column = "left" if x < 1 / 3 else "right" if x > 2 / 3 else ""
    return f"{row} {column}".strip() or "centre"


def _replace_unprintable(text: str) -> str:
    """A file name may contain terminal escape sequences or undecodable bytes."""
    return "".join(character if character.isprintable() else "?" for character in text)
