"""The settings view in Chromium."""

from pathlib import Path

import cv2
from playwright.sync_api import expect

from emberwatch.alerts.dispatcher import AlertDispatcher
from emberwatch.cameras import ws_discovery
from emberwatch.cameras.discovery import LocalCamera
from emberwatch.cameras.first_frame import capture_first_frame
from emberwatch.config.camera import CameraSettings
from emberwatch.web import camera_setup
from tests.alerts.receivers import WebhookServer
from tests.cameras.rig import serve_http_camera
from tests.service.harness import create_scene_images
from tests.web.chromium import PHONE


def test_site_is_set_up_on_a_phone(open_web_ui, monkeypatch, request):
    monkeypatch.setattr(ws_discovery, "discover_devices", list)
    monkeypatch.setattr(camera_setup, "list_local_cameras", lambda: [LocalCamera("usb:3", "<b>Webcam</b>")])
    request.addfinalizer((webhook := WebhookServer().start()).close)
    harness, page = open_web_ui(device=PHONE)
    AlertDispatcher(harness.service).start()
    page.goto(f"{harness.web_server.url}#/settings")

    def press_button(name):
        """The keyboard is used because the UI ignores a second tap at one position."""
        expect(button := page.get_by_role("button", name=name, exact=True)).to_be_enabled()
        button.press("Enter")

    page.get_by_label("Sensitivity of dock").select_option("high")
    expect(page.locator("#toast")).to_have_text("dock now has high sensitivity.")

    page.get_by_text("Add a camera").press("Enter")
    press_button("Search for cameras")
    press_button("<b>Webcam</b> (usb:3)")
    expect(page.get_by_label("Address")).to_have_value("usb:3")
    jpeg = cv2.imencode(".jpg", create_scene_images(count=1)[0])[1].tobytes()
    with serve_http_camera(lambda request: request.send_reply(jpeg)) as url:
        # This imports the libraries, which on a loaded machine takes longer than the request's timeout.
        capture_first_frame(CameraSettings(name="gate", source=url), Path(), "warehouse", 120)
        page.get_by_label("Address").fill(url)
        press_button("Test picture")
        expect(page.get_by_alt_text("The camera's test picture")).to_have_js_property("naturalWidth", 160)
    page.get_by_label("Name", exact=True).fill("Dock")
    press_button("Add camera")
    expect(page.get_by_text('the name "Dock" is used twice')).to_be_visible()
    page.get_by_label("Name", exact=True).fill("gate")
    press_button("Add camera")
    expect(page.get_by_label("Sensitivity of gate")).to_be_visible()

    page.get_by_text("Add a destination").press("Enter")
    page.get_by_label("Type").select_option("webhook")
    page.get_by_label("URL").fill(webhook.url)
    press_button("Add destination")
    press_button("Send a test alert")
    expect(page.get_by_text("webhook #1: delivered")).to_be_visible()
    press_button("Edit webhook #1")
    page.get_by_role("dialog").get_by_label("Pictures").press("Space")
    press_button("Save")
    expect(page.locator("#toast")).to_have_text("webhook #1 was saved.")

    config = harness.service.config
    assert [(camera.name, camera.sensitivity) for camera in config.camera][::2] == [
        ("dock", "high"),
        ("gate", "normal"),
    ]
    assert (config.webhook[0].pictures, len(webhook.get_alerts("test_picture"))) == (False, 1)
    assert "Zq7Vx9Kw" not in page.content()
    assert page.evaluate("document.documentElement.scrollWidth") == PHONE["viewport"]["width"]


def test_schedule_is_added_and_removed_on_a_phone(open_web_ui):
    zone_toml = '[[camera.zone]]\nname = "bay"\npolygon = [[0, 0], [1, 0], [1, 1]]\n'
    harness, page = open_web_ui(device={**PHONE, "timezone_id": "Europe/Oslo"}, extra=zone_toml)
    page.goto(f"{harness.web_server.url}#/settings")
    page.get_by_text("Add a schedule").press("Enter")
    page.get_by_label("Camera or zone").select_option("yard/bay")
    expect(page.get_by_label("The camera then has")).to_be_hidden()
    page.get_by_label("The zone then detects").select_option("smoke")
    for day in ("Sat", "Sun"):
        page.get_by_label(day, exact=True).press("Space")
    page.get_by_label("From", exact=True).fill("07:00")
    page.get_by_label("Until", exact=True).fill("17:30")
    assert page.evaluate("document.documentElement.scrollWidth") == PHONE["viewport"]["width"]
    page.get_by_role("button", name="Add schedule").press("Enter")
    expect(page.get_by_text("Mon, Tue, Wed, Thu, Fri · 07:00 to 17:30 · Europe/Oslo")).to_be_visible()
    (schedule,) = harness.service.config.schedule
    assert (schedule.camera, schedule.zone, schedule.watch, schedule.sensitivity) == ("yard", "bay", "smoke", None)

    page.get_by_role("button", name="Remove schedule #1").press("Enter")
    page.get_by_role("dialog").get_by_role("button", name="Remove").press("Enter")
    expect(page.locator("#toast")).to_have_text("The schedule was removed.")
    assert harness.service.config.schedule == ()
