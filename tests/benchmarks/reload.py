"""Measures the gap between analysed frames of an unchanged camera while `reload` changes the others.

Usage: python -m tests.benchmarks.reload
It runs the real detector and verifier on simulated 640×360 cameras. Each change also undoes the previous one.
"""

import math
import tempfile
import time
from pathlib import Path

import numpy as np

from emberwatch.config.site import load_config
from emberwatch.service.dependencies import ServiceDependencies
from emberwatch.service.service import Service
from tests.cameras.rig import wait_until
from tests.service.harness import write_config
from tests.service.runners import run_in_thread
from tests.service.scripted_run import create_live_source

OBSERVATION_S = 3.0
ROUND_COUNT = 3
ZONE_TOML = '[[camera.zone]]\nname = "bay"\npolygon = [[0, 0], [0.5, 0], [0.5, 0.5]]\nwatch = "neither"\n'
CHANGES = {
    "no reload": None,
    "sensitivity": {"extra": 'sensitivity = "low"'},
    "zones": {"extra": ZONE_TOML},
    "reconnect": {"extra": "rotation = 180"},
    "add a camera": {"cameras": ("dock", "yard", "gate")},
    "another model": {"extra": 'method = "flame-cnn"'},
    "remove a camera": {"cameras": ("dock",)},
}


def measure_gap_s(service, directory, change):
    """Return the longest interval between analysed frames of "dock" around one reload of `change`.

    The result is (elapsed time, CPU time of the inference thread). Other processes affect only the first.
    """
    channel = service.channels["dock"]
    channel.viewed_until_s = math.inf  # a viewer prevents standby, whose 2 s interval would hide a shorter gap
    times_s, record_result = [], channel.record_result

    def record_time(now_s, *arguments):
        times_s.append((now_s, time.thread_time()))
        return record_result(now_s, *arguments)

    channel.record_result = record_time
    wait_until(lambda: times_s)
    if change:
        write_config(directory, **change)
        assert service.reload_config("benchmark").events
    time.sleep(OBSERVATION_S)
    frame_count = len(times_s)
    wait_until(lambda: len(times_s) > frame_count)
    del channel.record_result
    return np.diff(times_s, axis=0).max(axis=0)


def main():
    sources = {name: create_live_source(lambda: False, (640, 360)) for name in ("dock", "yard", "gate")}
    with tempfile.TemporaryDirectory() as name:
        directory = Path(name)
        service = Service(load_config(write_config(directory)), ServiceDependencies(sources=sources))
        with run_in_thread(service):
            time.sleep(5 * OBSERVATION_S)  # the verifier loads in the background
            gaps_s = {label: [] for label in CHANGES}
            for _ in range(ROUND_COUNT):
                for label, change in CHANGES.items():
                    gaps_s[label].append(measure_gap_s(service, directory, change))
    for label, values_s in gaps_s.items():
        print(f"{label:<16}", *(f"{gap_s:.2f} s ({cpu_s:.2f} s of CPU)" for gap_s, cpu_s in values_s))


if __name__ == "__main__":
    main()
