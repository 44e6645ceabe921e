"""Reports of a service that runs on a simulated clock."""

import csv
import io
import json
import time
from datetime import datetime
from types import SimpleNamespace
from zipfile import ZipFile

import pytest

from emberwatch.cli.main import main
from emberwatch.journal.database import prepare_database
from emberwatch.journal.filters import IncidentFilter
from emberwatch.journal.store import Journal
from emberwatch.panel.event import Event
from emberwatch.records.recorder import ReportRecorder
from emberwatch.records.report import create_report
from emberwatch.records.storage import RunRecord, save_run_record
from tests.service.harness import ARMED_RELEASE_TOML, write_config
from tests.web.harness import WebHarness


@pytest.fixture
def harness(tmp_path):
    release = ARMED_RELEASE_TOML.replace("armed = true", "armed = false").replace("delay_s = 20", "delay_s = 10")
    harness = WebHarness(write_config(tmp_path, extra=f'{release}[alerts]\nname = "Depot"\n'), attach=ReportRecorder)
    yield harness.run_for(1)
    harness.close()


@pytest.fixture
def journal(tmp_path):
    prepare_database(Journal(tmp_path).path)
    return Journal(tmp_path)


@pytest.fixture
def berlin_time_zone(monkeypatch):
    with monkeypatch.context() as patch:
        patch.setenv("TZ", "CET-1CEST,M3.5.0,M10.5.0/3")
        time.tzset()
        yield
    time.tzset()


def record_events(journal, *rows):
    """Each row is (UTC time in March 2030, as "DDTHH" or in full; uptime in hours; event type; fields)."""
    for wall_time, uptime_hours, event_type, fields in rows:
        wall_time = wall_time if "Z" in wall_time else f"2030-03-{wall_time}:00:00.000Z"
        event = Event(event_type, **fields, timestamp_s=3600 * uptime_hours + 0.001, wall_time=wall_time)
        journal.record_events([event], [], {})


def get_report(journal, since, until, uptime_s=None, now="2030-04-02T00:00+00:00"):
    selection = IncidentFilter.from_text(None, since, until)
    return create_report(
        journal, "Depot", ["dock", "yard"], selection, datetime.fromisoformat(now).timestamp(), uptime_s
    )


def get_column(report, key):
    return {row["name"]: round(row[key], 3) for row in report["cameras"]}


def test_hours_exclude_faults_isolations_and_stops(journal):
    record_events(
        journal,
        ("01T00", 0, "started", {}),
        ("01T00", 0, "ready", {}),
        ("01T02", 2, "fault", {"camera": "dock", "kind": "no_video"}),
        ("01T04", 4, "isolated", {"camera": "dock"}),
        ("01T05", 5, "restored", {"camera": "dock", "kind": "no_video"}),
        ("01T06", 6, "isolation_ended", {"camera": "dock"}),
        ("01T06", 6, "isolated", {"camera": "yard", "zones": ("racks",)}),
        ("01T07", 7, "changed", {"camera": "gate", "detail": "camera added"}),
        ("01T10", 10, "stopped", {}),
    )
    report = get_report(journal, "2030-03-01T01:00Z", "2030-03-02T00:00Z")
    assert get_column(report, "hours_watched") == {"dock": 5, "yard": 9, "gate": 3}
    assert get_column(report, "hours_degraded") == {"dock": 0, "yard": 4, "gate": 0}
    assert (report["total"]["hours_fault"], report["total"]["hours_isolated"]) == pytest.approx((2, 2), abs=1e-3)
    assert [entry["duration_s"] / 3600 for entry in report["faults"] + report["isolations"]] == [3, 2, 4]


def test_power_cut_and_wrong_boot_date_add_no_hours(journal):
    save_run_record(journal, "2030-03-01T00:00:00.000Z", RunRecord(["dock"], 1898571600, 5 * 3600))  # at 05:00
    record_events(
        journal,
        ("01T00", 0, "started", {}),
        ("01T00", 0, "ready", {}),
        ("1970-01-01T00:00:00.000Z", 0, "started", {}),
        ("1970-01-01T00:00:00.000Z", 0, "ready", {}),
    )
    report = get_report(journal, "2030-01-01", None, uptime_s=2 * 3600)
    assert get_column(report, "hours_watched") == {"dock": 7, "yard": 2}
    assert report["unclean_stops"] == 1


def test_days_are_local_across_daylight_saving(journal, berlin_time_zone):
    record_events(journal, ("29T00", 0, "started", {}), ("29T00", 0, "ready", {}))
    report = get_report(journal, "2030-03-30", "2030-03-31", uptime_s=96 * 3600)
    assert [(day["date"], day["hours_watched"]) for day in report["intervals"]] == [
        ("2030-03-30", 2 * 24),
        ("2030-03-31", 2 * 23),
    ]


def test_near_miss_has_picture_and_an_alarm_is_no_near_miss(harness):
    harness.set_fire("dock", "yard", normalised_score=0.9).run_for(1)
    harness.set_fire("yard").set_fire("dock", normalised_score=0).run_for(7)
    assert harness.attached.worker.wait_until_idle(30)
    client = harness.create_client()
    (near_miss,) = client.get("/api/report.json").json["near_misses"]
    state_directory = harness.service.config.state_dir
    assert near_miss["camera"] == "dock"
    assert list(state_directory.glob("near-misses/*")) == [state_directory / near_miss["picture"]]
    page = client.get("/api/report.html")
    assert page.text.count("data:image/jpeg;base64,/9j/") == 1
    assert "default-src 'none'" in page.headers["Content-Security-Policy"]


def test_verdicts_releases_and_export(harness, berlin_time_zone):
    harness.set_fire("dock", "yard").run_for(12).set_fire("dock", "yard", normalised_score=0).run_for(1)
    harness.execute_command("reset", actor="<b>Kim</b>")
    harness.execute_command("test_output", targets=("siren",), duration_s=1)
    client = harness.create_client()
    (incident,) = harness.journal.list_incidents(incident_filter=IncidentFilter("dock"))
    client.put(f"/api/incidents/{incident.id}/verdict", json={"verdict": "false"})
    harness.run_for(1)

    report = client.get("/api/report.json").json
    dock = report["cameras"][0]
    assert dock["false_alarms_per_camera_day"] == pytest.approx(86400 / 14.75, rel=0.02)
    assert [incident["verdict"] for incident in report["releases"][0]["incidents"]] == ["false", None]
    columns = ("camera", "false_alarms", "unlabelled_alarms", "would_release", "output_tests")
    rows = csv.DictReader(io.StringIO(client.get("/api/report.csv").text))
    assert [" ".join(row[key] for key in columns) for row in rows] == [
        "dock 1 0 1 0",
        "yard 0 1 1 0",
        "(total) 1 1 1 1",
    ]
    assert [entry["source"] for entry in client.get("/api/report.json?camera=yard").json["incidents"]] == ["yard"]

    with client.get(f"/api/incidents/{incident.id}/export.zip") as response:
        page = ZipFile(io.BytesIO(response.data)).read(f"{incident.id}/incident.html").decode()
    for text in ("Depot", "2027-01-15 09:16:41 CET", "False alarm", "image/jpeg", "verdict of dock changed by web"):
        assert text in page
    for html in (page, client.get("/api/report.html").text):
        assert "&lt;b&gt;Kim" in html
        assert "<b>" not in html


@pytest.mark.parametrize(
    "query",
    ["since=03/04/2030", "since=2030-02-30", "since=2999-01-01", "since=2020-02-02&until=2020-02-01", "camera=x"],
)
def test_invalid_query_is_rejected(harness, query):
    assert harness.create_client().get(f"/api/report.html?{query}").status_code == 400


@pytest.mark.parametrize("is_running", [True, False])
def test_commands_filter_by_date_and_camera(harness, capsys, monkeypatch, is_running):
    monkeypatch.setattr("emberwatch.cli.report.time", SimpleNamespace(time=harness.service.get_wall_time_s))
    harness.record_incident("dock")
    harness.wall_offset_s += 5 * 86400
    harness.record_incident("yard")
    expected_id = harness.record_incident("dock").id
    if not is_running:
        harness.close()

    def run_command(*arguments):
        options = ["--since", "2027-01-18", "--camera", "dock", "--config", str(harness.config_path)]
        assert main([*arguments, *options]) == 0
        return [json.loads(line) for line in capsys.readouterr().out.splitlines()]

    assert [row["id"] for row in run_command("events", "--json", "--incidents")] == [expected_id]
    assert [row["incident"] for row in run_command("events", "--json")] == [expected_id]
    assert run_command("events", "--json", "--until", "2027-01-18") == []
    (report,) = run_command("report", "--format", "json")
    assert [incident["id"] for incident in report["incidents"]] == [expected_id]
    assert report["total"]["hours_watched"] > 0


@pytest.mark.parametrize(
    ("name", "expected_hint"),
    [("Dock", """ No camera or input is called 'Dock'; did you mean "dock"?"""), ("dock", ""), ("manual-in", "")],
)
def test_empty_event_list_names_unknown_camera(harness, capsys, name, expected_hint):
    assert main(["events", "--incidents", "--camera", name, "--config", str(harness.config_path)]) == 0
    assert capsys.readouterr().err == f"No incidents found.{expected_hint}\n"


def test_output_test_without_service_is_journalled(harness):
    harness.close()
    assert main(["test-outputs", "siren", "--seconds", "0.01", "--config", str(harness.config_path)]) == 0
    assert [(event.event_type, event.name) for event in harness.journal.list_events(1)] == [("output_test", "siren")]
