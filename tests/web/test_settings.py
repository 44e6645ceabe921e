"""The settings API."""

import errno
import os

import cv2
import numpy as np
import pytest
import tomlkit

from emberwatch.cameras import ws_discovery
from emberwatch.config.site import load_config
from emberwatch.service.commands import CommandError
from emberwatch.web import camera_setup
from tests.cameras.onvif_server import serve_onvif
from tests.cameras.rig import serve_http_camera
from tests.service.harness import ARMED_RELEASE_TOML, create_scene_images

SECRET = "Zq7Vx9Kw #\"'\\"
NEW_CAMERA = {"name": "Hall 2", "source": "rtsp://127.0.0.1:1/Zq7Vx9Kw", "username": "viewer", "password": SECRET}
DESTINATIONS_TOML = """
# the guard's phone
[[apprise]]
url = "json://127.0.0.1:1/Zq7Vx9Kw"  # ask Kim

[[webhook]]
url = "http://127.0.0.1:1/first/Zq7Vx9Kw"
[webhook.headers]
Authorization = "Zq7Vx9Kw"  # rotates yearly

[[webhook]]
url = "http://127.0.0.1:1/second/Zq7Vx9Kw"
"""
ZONE_TOML = '[[camera.zone]]\nname = "bay"\npolygon = [[0, 0], [1, 0], [1, 1], [0, 1]]\n'


def assert_file_matches_service(harness):
    assert load_config(harness.config_path) == harness.service.config


def test_added_camera_is_saved_journalled_and_alarms(harness, client):
    old_text = harness.config_path.read_text()
    response = client.post("/api/settings/cameras", json=NEW_CAMERA)
    assert [camera["name"] for camera in response.json["cameras"]] == ["dock", "yard", "Hall 2"]
    assert harness.config_path.read_text().startswith(old_text)
    assert_file_matches_service(harness)
    assert harness.service.config.camera[2].password.get_secret_value() == SECRET
    assert harness.set_fire("Hall 2").run_for(1).get_events("alarm", camera="Hall 2")
    assert harness.get_events("changed", camera="Hall 2", actor="web 127.0.0.1", detail="camera added")
    assert "Zq7Vx9Kw" not in response.text + str(harness.events)
    assert client.delete("/api/settings/cameras/Hall 2").status_code == 200
    assert_file_matches_service(harness)


def test_sensitivity_change_applies_no_other_change_in_the_file(harness, client):
    pending_toml = ARMED_RELEASE_TOML.replace('"dock", ', "") + DESTINATIONS_TOML
    harness.config_path.write_text(harness.config_path.read_text() + pending_toml)
    assert client.patch("/api/settings/cameras/dock", json={"sensitivity": "high"}).status_code == 200
    assert harness.service.channels["dock"].active_spec.options.sensitivity == "high"
    assert (harness.service.config.release, harness.service.config.webhook) == ((), ())
    assert harness.config_path.read_text().endswith(pending_toml)
    assert harness.run_for(1).get_events("changed", detail="sensitivity from normal to high")
    assert "armed release" in client.patch("/api/settings/cameras/yard", json={"sensitivity": "low"}).json["error"]


def test_destination_edits_keep_comments_and_return_no_secret(create_harness):
    harness = create_harness(extra=DESTINATIONS_TOML).run_for(1)
    client, url = harness.create_client(), "/api/settings/destinations"
    responses = [client.get("/api/settings")]
    old_revision = {"revision": responses[0].json["revision"]}
    responses.append(client.delete(f"{url}/webhook/1", json=old_revision))
    responses.append(client.delete(f"{url}/webhook/1", json=old_revision))  # now the number of another webhook
    subscription = {"revision": responses[1].json["revision"], "events": ["alarms"], "pictures": False}
    responses.append(client.patch(f"{url}/apprise/1", json=subscription))
    webhook = {"type": "webhook", "url": "http://127.0.0.1:1/third/Zq7Vx9Kw", "username": "u", "password": SECRET}
    responses.append(client.post(url, json=webhook))
    assert [response.status_code for response in responses] == [200, 200, 409, 200, 200]
    config = harness.service.config
    assert [table.url.get_secret_value().split("/")[3] for table in config.webhook] == ["second", "third"]
    assert (config.apprise[0].events, config.apprise[0].pictures, config.webhook[0].headers) == (("alarms",), False, {})
    assert_file_matches_service(harness)
    for comment in ("# the guard's phone\n[[apprise]]", 'Zq7Vx9Kw"  # ask Kim', "# rotates yearly"):
        assert comment in harness.config_path.read_text()
    assert len(harness.run_for(1).get_events("changed")) == 3
    assert "Zq7Vx9Kw" not in str([response.text for response in responses]) + str(harness.events)


def test_schedule_is_added_applied_and_removed_by_number(create_harness):
    harness = create_harness(top='clock = "rtc"', extra=ZONE_TOML).run_for(1)
    client, url = harness.create_client(), "/api/settings/schedules"
    masked = {"camera": "yard", "zone": "bay", "watch": "neither"}
    night = {"camera": "dock", "sensitivity": "high", "days": ["Friday"], "start": "22:00", "end": "6:00"}
    for body in (masked, {**masked, "watch": "smoke"}, masked, night):
        revision = client.post(url, json=body).json["revision"]
    assert harness.config_path.read_text().endswith('days = ["fri"]\nstart = "22:00"\nend = "06:00"\n')
    assert not harness.run_for(1).set_fire("yard").run_for(2).get_events("alarm")

    assert client.delete(f"{url}/3", json={"revision": revision}).status_code == 200  # identical to the first
    assert client.delete(f"{url}/3", json={"revision": revision}).status_code == 409
    assert [schedule.watch for schedule in harness.service.config.schedule] == ["neither", "smoke", None]
    assert_file_matches_service(harness)
    assert harness.run_for(1).get_events("changed", actor="web 127.0.0.1", detail="schedule #3 removed")


def test_schedules_of_armed_voter_cannot_be_changed(create_harness):
    """The zone does not vote, but it overlaps one that does."""
    schedule = {"camera": "yard", "zone": "bay", "watch": "smoke"}
    toml = ZONE_TOML.replace("bay", "racks") + ZONE_TOML + ARMED_RELEASE_TOML.replace('"yard"', '"yard/racks"')
    harness = create_harness(extra=toml + tomlkit.dumps({"schedule": [schedule]}))
    client, text, config = harness.create_client(), harness.config_path.read_text(), harness.service.config
    settings = client.get("/api/settings").json
    errors = [
        settings["schedules"][0]["locked"],
        client.post("/api/settings/schedules", json={**schedule, "camera": " yard "}).json["error"],
        client.delete("/api/settings/schedules/1", json={"revision": settings["revision"]}).json["error"],
    ]
    assert all("yard votes for an armed release" in error for error in errors)
    with pytest.raises(CommandError, match="yard votes for an armed release"):
        harness.service.edit_config(lambda running: running.replace_values({"schedule": ()}), "tester")
    assert (harness.config_path.read_text(), harness.service.config) == (text, config)


@pytest.mark.parametrize(
    ("method", "path", "body", "message"),
    [
        ("POST", "schedules", {"camera": "spare", "zone": "bay", "watch": "smoke"}, "no zone of spare"),
        ("POST", "schedules", {"camera": "spare", "sensitivity": "low", "start": "7am"}, "start: should be a 24-hour"),
        ("PATCH", "cameras/dock", {"sensitivity": "low"}, "armed release"),
        ("DELETE", "cameras/dock", None, "armed release"),
        ("POST", "cameras", NEW_CAMERA, "also serves dock"),
        ("POST", "test-picture", {"source": "rtsp://127.0.0.1:1/other"}, "also serves dock"),
        ("POST", "streams", {"address": "http://127.0.0.1:1"}, "also serves dock"),
        ("PATCH", "cameras/spare", {"sensitivity": "low", "source": "usb:0"}, "unknown key"),
        ("POST", "cameras", {"name": "Dock", "source": "usb:0"}, 'cannot be added: the name "Dock" is used twice'),
        ("POST", "cameras", {"name": 'a"\n[[release]]', "source": "usb:0"}, "name: should contain only letters"),
        ("POST", "cameras", {"name": "a", "source": "emberwatch.toml"}, "source: should be an rtsp://"),
        ("POST", "cameras", {"name": "a", "source": "usb:0", "password_file": "emberwatch.toml"}, "unknown key"),
        ("POST", "destinations", {"type": "webhook", "url": "Zq7Vx9Kw"}, "url: should be a single URL"),
        ("POST", "destinations", {"type": "apprise", "url": "json://127.0.0.1:1/?template=Zq7Vx9Kw"}, "only these"),
        ("POST", "test-alerts", {}, "does not support"),
    ],
)
def test_refused_request_changes_nothing(create_harness, method, path, body, message):
    harness = create_harness(cameras=("dock", "yard", "spare"), extra=ARMED_RELEASE_TOML)
    text, config = harness.config_path.read_text(), harness.service.config
    error = harness.create_client().open(f"/api/settings/{path}", method=method, json=body).json["error"]
    assert message in error
    assert "Zq7Vx9Kw" not in error
    assert (harness.config_path.read_text(), harness.service.config) == (text, config)


def test_failed_write_adds_no_camera(harness, client, monkeypatch):
    def raise_disk_full(descriptor):
        raise OSError(errno.ENOSPC, "No space left on device")

    with monkeypatch.context() as patch:
        patch.setattr(os, "fsync", raise_disk_full)
        assert "No space" in client.post("/api/settings/cameras", json=NEW_CAMERA).json["error"]
    assert list(harness.service.channels) == ["dock", "yard"]
    assert_file_matches_service(harness)
    assert not harness.run_for(1).get_events("changed")


def test_settings_need_the_password(harness):
    assert harness.create_client(password="secret").get("/api/settings").status_code == 401


def test_test_picture_shows_rotated_frame_or_cause(client):
    jpeg = cv2.imencode(".jpg", create_scene_images(count=1)[0])[1].tobytes()
    with serve_http_camera(lambda request: request.send_reply(jpeg)) as url:
        response = client.post("/api/settings/test-picture", json={"source": url, "rotation": 90})
    assert cv2.imdecode(np.frombuffer(response.data, np.uint8), cv2.IMREAD_COLOR).shape == (160, 90, 3)
    response = client.post("/api/settings/test-picture", json={"source": url})
    assert (response.status_code, "refused" in response.json["error"]) == (409, True)


def test_discovered_device_lists_its_streams(client, monkeypatch):
    with serve_onvif(username="viewer", password="secret") as camera:
        device = ws_discovery.OnvifDevice(f"http://127.0.0.1:{camera.config.onvif_port}", "Gate", "ipycam")
        monkeypatch.setattr(ws_discovery, "discover_devices", lambda: [device])
        monkeypatch.setattr(camera_setup, "list_local_cameras", list)
        address = client.post("/api/settings/discovery", json={}).json["network"][0]["address"]
        body = {"address": address, "username": "viewer", "password": "secret"}
        response = client.post("/api/settings/streams", json=body)
    assert [stream["url"][:16] for stream in response.json["streams"] if stream["recommended"]] == ["rtsp://127.0.0.1"]
    assert "secret" not in response.text
