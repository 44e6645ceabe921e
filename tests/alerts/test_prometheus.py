import re
import subprocess
from pathlib import Path

import pytest

from tests.requirements import require_program

REPOSITORY_ROOT = Path(__file__).parents[2]
PROMETHEUS_DIRECTORY = REPOSITORY_ROOT / "deploy/prometheus"


def find_metric_names(path):
    return set(re.findall(r"emberwatch_\w+", path.read_text()))


@pytest.mark.parametrize("arguments", ["check config prometheus.yml", "test rules rules_test.yml"])
def test_promtool_passes(arguments):
    subprocess.run([require_program("promtool"), *arguments.split()], cwd=PROMETHEUS_DIRECTORY, check=True)


def test_rules_use_only_documented_metrics():
    assert find_metric_names(PROMETHEUS_DIRECTORY / "rules.yml") <= find_metric_names(
        REPOSITORY_ROOT / "docs/http-api.md"
    )
