"""Learned nuisances in the web API and in Chromium."""

import pytest
from playwright.sync_api import expect

from tests.nuisance_doubles import create_nuisance_dependencies, create_nuisance_model, record_false_alarm
from tests.service.harness import ARMED_RELEASE_TOML, write_config
from tests.web.chromium import PHONE, click_button, get_button
from tests.web.harness import WebHarness


@pytest.fixture
def create_harness(tmp_path):
    """Return a factory of one harness, in which `dock` and `yard` vote for an armed release and `office` does not."""
    config_path = write_config(tmp_path, cameras=("dock", "yard", "office"), extra=ARMED_RELEASE_TOML)
    harness = WebHarness(config_path, **create_nuisance_dependencies(create_nuisance_model()))
    yield lambda: harness
    harness.close()


def test_routes_validate_requests_and_protect_armed_voters(harness, client):
    voter_id, office_id = record_false_alarm(harness), record_false_alarm(harness, "office")
    url = f"/api/nuisances/{office_id}"
    assert harness.create_client("a long password").put(url, json={}).status_code == 401
    assert client.put(f"/api/nuisances/{voter_id}", json={}).status_code == 409
    assert client.put("/api/nuisances/unknown", json={}).status_code == 404
    assert client.put(url, json={"hours": 0}).status_code == 400
    assert client.delete(url).status_code == 404
    nuisance = client.put(url, json={"hours": 24}).json
    assert (nuisance["time"][:10], nuisance["expires"][:10]) == ("2027-01-15", "2027-01-16")
    assert client.get("/api/nuisances").json == {"nuisances": [nuisance], "max_per_camera": 20}
    assert client.get(f"{url}/snapshot.jpg").data == client.get(f"/api/incidents/{office_id}/snapshot.jpg").data
    assert client.delete(url).status_code == 204
    harness.service.nuisances.add_nuisance(voter_id, None, "tester", local=True)
    assert client.delete(f"/api/nuisances/{voter_id}").status_code == 409
    assert [entry["id"] for entry in client.get("/api/nuisances").json["nuisances"]] == [voter_id]


def test_missing_snapshot_is_not_found(harness, client):
    incident_id = record_false_alarm(harness, "office")
    (harness.journal.incidents_directory / incident_id / "snapshot.jpg").unlink()
    assert client.put(f"/api/nuisances/{incident_id}", json={}).status_code == 200
    assert client.get(f"/api/nuisances/{incident_id}/snapshot.jpg").status_code == 404


def test_nuisance_is_learned_listed_and_removed_on_phone(open_web_ui):
    harness, page = open_web_ui(device=PHONE)
    voter_id, office_id = record_false_alarm(harness), record_false_alarm(harness, "office")
    page.evaluate("id => location.hash = `#/incidents/${id}`", voter_id)
    expect(page.get_by_text("its nuisances change only at the device")).to_be_visible()
    expect(get_button(page, "Learn as nuisance")).to_be_disabled()

    page.evaluate("id => location.hash = `#/incidents/${id}`", office_id)
    expect(page.get_by_role("heading", name="Flame at office")).to_be_visible()
    page.get_by_label("Duration").select_option("For 1 day")
    click_button(page, "Learn as nuisance")
    page.get_by_role("link", name="All nuisances").press("Enter")
    expect(page.locator("article")).to_contain_text("Ignored until Jan 16, 2027")
    expect(page.get_by_role("img", name="Flame at office")).to_have_js_property("naturalWidth", 160)
    assert page.evaluate("document.documentElement.scrollWidth") == PHONE["viewport"]["width"]

    get_button(page, "Remove").press("Enter")
    page.get_by_role("dialog").get_by_role("button", name="Remove").press("Enter")
    expect(page.locator(".placeholder")).to_contain_text("No nuisances.")
    assert harness.service.nuisances.list_nuisances() == []
