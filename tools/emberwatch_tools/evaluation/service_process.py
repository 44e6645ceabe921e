"""Runs the installed commands in a subprocess, and reads their CPU time, memory and events."""

import json
import os
import re
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import psutil
import tomlkit

from emberwatch.core.errors import EmberwatchError
from emberwatch.core.geometry import FULL_FRAME, Box
from emberwatch.core.options import DetectorOptions

_START_UP_TIMEOUT_S = 180.0


class ServiceProcess:
    """A running `emberwatch run --json`.

    Attributes:
        events: (monotonic arrival time, JSON object) for each event so far.
        start_up_s: The wall time from the launch to the first analysed frame of every camera.
    """

    def __init__(self, process: "subprocess.Popen[str]", launch_s: float) -> None:
        self._process = process
        self.events: list[tuple[float, dict[str, Any]]] = []
        timer = threading.Timer(_START_UP_TIMEOUT_S, process.kill)
        timer.start()
        try:
            if not any(self._record_event(line) == "ready" for line in process.stdout or ()):
                raise EmberwatchError(
                    f"`emberwatch run` exited, or had not analysed every camera after {_START_UP_TIMEOUT_S:g} s"
                )
        finally:
            timer.cancel()
        self.start_up_s = time.monotonic() - launch_s
        self._reader = threading.Thread(target=lambda: [*map(self._record_event, process.stdout or ())], daemon=True)
        self._reader.start()

    def stop(self) -> None:
        """Terminate the service and read its remaining events."""
        self._process.terminate()
        self._reader.join()

    def read_cpu_s(self) -> float:
        """Return the CPU time of all threads so far."""
        cpu_times = psutil.Process(self._process.pid).cpu_times()
        return cpu_times.user + cpu_times.system

    def read_peak_memory_mb(self) -> float:
        """Return the peak resident size. Raises EmberwatchError if the service has exited."""
        if (peak_mb := _read_peak_memory_mb(self._process)) is None:
            raise EmberwatchError("`emberwatch run` exited during the measurement")
        return peak_mb

    def find_first_alarm_s(self, camera_index: int, box: Box = FULL_FRAME) -> float | None:
        """Return the monotonic time of the first alarm that overlaps `box` on the camera at `camera_index`, or None."""
        alarms = ((time_s, event) for time_s, event in self.events if event["event"] == "alarm")
        for time_s, event in alarms:
            if event["camera"] == f"camera {camera_index}" and Box(*event["box"]).overlaps(box):
                return time_s
        return None

    def _record_event(self, line: str) -> str:
        self.events.append((time.monotonic(), event := json.loads(line)))
        return str(event["event"])


@contextmanager
def start_service(
    cameras: Sequence[Mapping[str, Any]], options: DetectorOptions, is_pinned: bool = False
) -> Iterator[ServiceProcess]:
    """Yield the service once it is ready. `cameras` are `[[camera]]` tables; `is_pinned` limits it to one core."""
    with tempfile.TemporaryDirectory(prefix="emberwatch-") as directory:
        detector_settings = {"method": options.method, "sensitivity": options.sensitivity}
        config = {
            "state_dir": directory,
            "runtime": options.runtime,
            "verifier": options.verifier,
            "camera": [
                {"name": f"camera {index}", **table, **detector_settings} for index, table in enumerate(cameras)
            ],
            "gpio": {"driver": "mock"},
            "output": [{"name": "siren", "role": "siren", "pin": 17}],
        }
        config_path = Path(directory, "emberwatch.toml")
        config_path.write_text(tomlkit.dumps(config), encoding="utf-8")
        if options.model_directory:
            with start_command("model", "use", str(options.model_directory), "--config", str(config_path)) as process:
                wait_for_success(process)
        launch_s = time.monotonic()
        with start_command("run", "--config", str(config_path), "--json") as process:
            if is_pinned:  # the interpreter is still starting, so its threads inherit this
                os.sched_setaffinity(process.pid, {max(os.sched_getaffinity(0))})
            service = ServiceProcess(process, launch_s)
            try:
                yield service
            finally:
                service.stop()


@contextmanager
def start_command(*arguments: str) -> Iterator["subprocess.Popen[str]"]:
    """Yield the running command `emberwatch` with `arguments`, and terminate it afterwards."""
    command = [sys.executable, "-m", "emberwatch", *arguments]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        try:
            yield process
        finally:
            process.terminate()
            process.communicate()


def wait_for_success(process: "subprocess.Popen[str]") -> float:
    """Wait for `process` to exit with status 0, and return its last observed peak memory in MB."""
    peak_mb = 0.0
    while process.poll() is None:
        peak_mb = _read_peak_memory_mb(process) or peak_mb
        time.sleep(0.01)
    if process.returncode:
        raise EmberwatchError(f"a measured command failed with exit status {process.returncode}")
    return peak_mb


def _read_peak_memory_mb(process: "subprocess.Popen[str]") -> float | None:
    """Return None if `process` has exited. `ru_maxrss` is unsuitable, because a child inherits its parent's."""
    match = re.search(r"VmHWM:\s*(\d+) kB", Path(f"/proc/{process.pid}/status").read_text())
    return int(match[1]) * 1024 / 1e6 if match else None
