"""Learned nuisances in the service, on the command line, in reports and in backups."""

import json
import shutil
import threading

import pytest

from emberwatch.cli.main import main
from emberwatch.core.errors import EmberwatchError
from emberwatch.detectors.verifier.nuisance import NuisanceModel
from emberwatch.inference.image_encoder import InsufficientMemoryError
from emberwatch.journal.database import open_transaction
from emberwatch.service import nuisance_registry
from tests.nuisance_doubles import create_nuisance_dependencies, create_nuisance_model, record_false_alarm
from tests.service.harness import ARMED_RELEASE_TOML, ServiceHarness


@pytest.fixture
def model(monkeypatch):
    model = create_nuisance_model()
    monkeypatch.setattr(NuisanceModel, "load_bundled", lambda: model)  # for commands without the service
    return model


@pytest.fixture
def start_site(start_harness, model):
    return lambda model=model, **config: start_harness(create_nuisance_dependencies(model), **config)


@pytest.fixture
def run_command(tmp_path, capsys):
    def run_command(*arguments, config_path=tmp_path / "emberwatch.toml"):
        """Return the exit status, and the standard output followed by the standard error."""
        exit_status = main([*map(str, arguments), "--config", str(config_path)])
        return exit_status, "".join(capsys.readouterr())

    return run_command


def add_nuisance(harness, incident_id, duration_s=None, local=True):
    return harness.service.nuisances.add_nuisance(incident_id, duration_s, "tester", local)


def is_alarm_raised_after_reset(harness, camera_name="dock"):
    harness.run_for(0.25).execute_command("reset")
    harness.set_fire(camera_name, normalised_score=1.5).run_for(2)
    return any(alarm.source == camera_name for alarm in harness.service.get_status().alarms)


def test_nuisance_holds_on_its_camera_across_restart_until_removal(start_site, run_command):
    harness = start_site()
    incident_id = record_false_alarm(harness)
    assert is_alarm_raised_after_reset(harness)
    exit_status, output = run_command("nuisance", "add", incident_id, "--json")
    nuisance = json.loads(output)
    assert exit_status == 0
    assert nuisance == {
        "id": incident_id,
        "camera": "dock",
        "kind": "flame",
        "box": [0.25, 0.5, 0.5, 0.75],
        "time": "2027-01-15T08:16:50.250Z",
        "by": harness.run_for(0.25).get_events("changed", kind="nuisance", incident_id=incident_id)[0].actor,
        "expires": None,
        "active": True,
        "problem": None,
    }
    assert not is_alarm_raised_after_reset(harness)
    assert is_alarm_raised_after_reset(harness, "yard")

    harness = start_site()
    assert not is_alarm_raised_after_reset(harness)
    assert harness.service.get_status().alarm_state == "normal"
    assert json.loads(run_command("nuisance", "list", "--json")[1]) == nuisance
    assert run_command("nuisance", "remove", incident_id)[0] == 0
    assert is_alarm_raised_after_reset(harness)
    assert harness.get_events("changed", kind="nuisance")[0].detail == f"flame of incident {incident_id} removed"
    assert run_command("nuisance", "list") == (0, "No nuisances have been learned.\n")


def test_nuisance_survives_camera_replacement_and_applies_to_drills(start_site):
    harness = start_site()
    add_nuisance(harness, record_false_alarm(harness))
    harness.config_path.write_text(harness.config_path.read_text().replace("1/dock", "1/dock2"))
    harness.service.reload_config("tester")
    assert not is_alarm_raised_after_reset(harness)
    frame = harness.service.get_latest_frame("dock").frame
    assert not harness.service.create_detector("dock").process_frame(frame)
    assert harness.service.create_detector("yard").process_frame(frame)


@pytest.mark.parametrize("clock_step_s", [7200, -86_400])
def test_nuisance_expires_and_can_be_renewed_without_recording(start_site, clock_step_s):
    harness = start_site()
    add_nuisance(harness, incident_id := record_false_alarm(harness), duration_s=3600)
    assert not is_alarm_raised_after_reset(harness)
    harness.wall_offset_s += clock_step_s
    assert is_alarm_raised_after_reset(harness)
    assert len(harness.get_events("changed", detail=f"flame of incident {incident_id} expired")) == 1
    assert [entry["problem"] for entry in harness.service.nuisances.list_nuisances()] == ["it has expired"]
    shutil.rmtree(harness.journal.incidents_directory / incident_id)
    assert add_nuisance(harness, incident_id, duration_s=3600)["active"]
    assert not is_alarm_raised_after_reset(harness)


def test_learning_waits_for_end_of_recording(start_site):
    harness = start_site().set_fire("dock", normalised_score=1.5).run_for(1)
    incident_id = harness.get_events("alarm")[0].incident_id
    assert not harness.service.journal_writer.wait_for_recording(incident_id, 0)
    (thread := threading.Thread(target=add_nuisance, args=[harness, incident_id])).start()
    harness.run_for(6)
    thread.join(60)
    assert harness.service.journal_writer.wait_for_recording(incident_id, 0)
    assert not is_alarm_raised_after_reset(harness)


def test_armed_voter_changes_only_at_device(start_site):
    harness = start_site(extra=ARMED_RELEASE_TOML)
    incident_id = record_false_alarm(harness)
    with pytest.raises(EmberwatchError, match="votes for an armed release"):
        add_nuisance(harness, incident_id, local=False)
    assert is_alarm_raised_after_reset(harness)
    expected = add_nuisance(harness, incident_id, duration_s=60)
    with pytest.raises(EmberwatchError, match="votes for an armed release"):
        add_nuisance(harness, incident_id, local=False)
    with pytest.raises(EmberwatchError, match="votes for an armed release"):
        harness.service.nuisances.remove_nuisance(incident_id, "web", local=False)
    assert harness.service.nuisances.list_nuisances() == [expected]


def test_nuisance_of_real_fire_cannot_be_renewed(start_site):
    harness = start_site()
    expected = add_nuisance(harness, incident_id := record_false_alarm(harness), duration_s=60)
    harness.journal.set_incident_label(incident_id, "real", "tester")
    with pytest.raises(EmberwatchError, match="marked as a real fire"):
        add_nuisance(harness, incident_id)
    assert harness.service.nuisances.list_nuisances() == [expected]


def test_invalid_requests_change_nothing(start_site, run_command, monkeypatch):
    def assert_rejected(expected_message, *arguments):
        exit_status, output = run_command("nuisance", *arguments)
        assert (exit_status, expected_message in output) == (2, True), output

    harness = start_site()
    harness.press_button("manual")
    manual_id = harness.journal.list_incidents(1)[0].id
    assert_rejected("not from a camera", "add", manual_id)
    incident_id = record_false_alarm(harness)
    assert_rejected("need an incident ID", "add")
    assert_rejected("there is no incident '../x'", "add", "../x")
    assert_rejected("there is no nuisance", "remove", incident_id)
    assert_rejected("--hours applies only", "list", "--hours", 1)
    for hours in ("0", "nan", "inf", "9000"):
        assert_rejected("at most 8784 hours", "add", incident_id, "--hours", hours)
    harness.journal.set_incident_label(incident_id, "real", "tester")
    assert_rejected("marked as a real fire", "add", incident_id)
    harness.journal.set_incident_label(incident_id, None, "tester")
    (clip_path := harness.journal.incidents_directory / incident_id / "clip.mp4").write_bytes(b"damaged")
    assert_rejected("is unreadable", "add", incident_id)
    clip_path.unlink()
    assert_rejected("is not on the device", "add", incident_id)
    assert harness.service.nuisances.list_nuisances() == []

    monkeypatch.setattr(nuisance_registry, "MAX_NUISANCES_PER_CAMERA", 1)
    harness.execute_command("reset")
    add_nuisance(harness, record_false_alarm(harness))
    assert_rejected("dock has the maximum of 1 nuisances", "add", incident_id)
    assert add_nuisance(harness, record_false_alarm(harness, "yard"))["active"]


@pytest.mark.parametrize(
    ("top", "error", "expected_problem"),
    [("verifier = false", None, "the scene verifier is off"), ("", InsufficientMemoryError("512 MB"), "512 MB")],
)
def test_unavailable_verifier_is_reported(start_site, run_command, model, top, error, expected_problem):
    harness = start_site()
    add_nuisance(harness, record_false_alarm(harness))
    model.verifier.encoder.error = error
    harness = start_site(top=top).set_fire("dock", normalised_score=1.5)
    incident_id = record_false_alarm(harness, "yard")
    output = run_command("nuisance", "list")[1]
    assert "INACTIVE" in output
    assert expected_problem in output
    assert not error or is_alarm_raised_after_reset(harness)
    with pytest.raises(EmberwatchError, match=expected_problem):
        add_nuisance(harness, incident_id)


@pytest.mark.parametrize(
    "statement",
    [
        "json_set(json, '$.encoder', 'other')",
        "json_set(json, '$.pattern.embeddings[0]', 'AAAAAA==')",
        "json_set(json, '$.pattern.extents', 3)",
        "substr(json, 1, 50)",
    ],
)
def test_unusable_nuisance_alarms_and_can_be_learned_again(start_site, statement):
    harness = start_site()
    add_nuisance(harness, incident_id := record_false_alarm(harness))
    with open_transaction(harness.journal.path) as database:
        database.execute(f"UPDATE memory SET json = {statement} WHERE name LIKE 'nuisance %'")
    harness = start_site()
    assert is_alarm_raised_after_reset(harness)
    assert not any(entry["active"] for entry in harness.service.nuisances.list_nuisances())
    add_nuisance(harness, incident_id)
    assert not is_alarm_raised_after_reset(harness)


def test_nuisance_learned_while_stopped_is_reported_and_moves_with_backup(start_site, run_command, model, tmp_path):
    harness = start_site()
    incident_id = record_false_alarm(harness)
    harness.close()
    assert run_command("nuisance", "add", incident_id)[0] == 0
    report = json.loads(run_command("report", "--since", "2026-01-01", "--format", "json")[1])
    assert [entry["id"] for entry in report["nuisances"]] == [incident_id]
    assert [entry["kind"] for entry in report["changes"]] == ["nuisance"]
    assert "Learned nuisances (1)" in run_command("report", "--format", "html")[1]

    (new_directory := tmp_path / "new").mkdir()
    config_path = new_directory / "emberwatch.toml"
    assert run_command("backup", tmp_path / "site.zip")[0] == 0
    assert run_command("restore", tmp_path / "site.zip", config_path=config_path)[0] == 0
    restored = ServiceHarness(config_path, **create_nuisance_dependencies(model))
    try:
        assert restored.journal.path.is_relative_to(new_directory)
        assert not is_alarm_raised_after_reset(restored)
    finally:
        restored.close()
