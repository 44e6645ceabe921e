"""Routes of the settings view: cameras, alert destinations and schedules. No response contains a secret."""

import re
import secrets
import threading
from typing import Any, Literal

from flask import Blueprint
from pydantic import Field
from werkzeug.exceptions import BadRequest, NotFound

from emberwatch.config.alerts import AppriseSettings, EventCategory, SubscriptionSettings, WebhookSettings
from emberwatch.config.base import Settings
from emberwatch.config.schedule import ScheduleSettings
from emberwatch.config.site import Config
from emberwatch.core.options import Sensitivity
from emberwatch.service.api import ServiceApi
from emberwatch.web.camera_setup import NewCameraRequest
from emberwatch.web.config_editing import ConfigEditError, get_lock_reason, save_table_edit
from emberwatch.web.request_parsing import get_camera_or_404, get_request_actor, parse_json_body, parse_values
from emberwatch.web.table_text import TableEdit

DestinationType = Literal["webhook", "apprise"]

# Other Apprise parameters, such as `template` and `keyfile`, make it read a file of the device.
_ALLOWED_APPRISE_PARAMETERS = (
    *("to", "from", "cc", "bcc", "name", "user", "pass", "smtp", "mode", "auth", "token", "topic", "channel"),
    *("priority", "tags", "sound", "format", "image", "silent", "retry", "expire"),
)


class _SensitivityRequest(Settings):
    sensitivity: Sensitivity


class _RevisionRequest(Settings):
    revision: str  # destinations and schedules are addressed by number, which a concurrent change may have shifted


class _SubscriptionRequest(_RevisionRequest):
    events: tuple[EventCategory, ...] = Field(min_length=1)
    pictures: bool = Field(strict=True)


class _NewDestinationRequest(SubscriptionSettings):
    type: DestinationType
    url: str = Field(repr=False)
    username: str = ""
    password: str = Field(default="", repr=False)

    def to_toml_values(self) -> dict[str, Any]:
        """Return the keys and values of the destination's table. Raises BadRequest if they are invalid."""
        values = self.model_dump(mode="json", exclude={"type"}, exclude_defaults=True) | {"url": self.url.strip()}
        parse_values(WebhookSettings if self.type == "webhook" else AppriseSettings, values)
        if self.type == "apprise":
            _validate_apprise_parameters(values["url"])
        return values


class _RevisionTracker:
    """Gives each configuration a random token. A checksum would either miss a changed secret or help to guess it."""

    def __init__(self) -> None:
        self._config: Config | None = None
        self._revision = ""
        self._lock = threading.Lock()

    def get_revision(self, config: Config) -> str:
        with self._lock:
            if config is not self._config:
                self._config, self._revision = config, secrets.token_hex(8)
            return self._revision


def create_blueprint(service: ServiceApi) -> Blueprint:  # noqa: C901
    """Create the routes under /api/settings. Each route that changes the settings of `service` returns them."""
    blueprint = Blueprint("settings", __name__, url_prefix="/api/settings")
    revisions = _RevisionTracker()
    destination_route = "/destinations/<any(webhook, apprise):key>/<int:number>"

    @blueprint.get("")
    def get_settings() -> dict[str, Any]:
        config = service.config
        return {
            "revision": revisions.get_revision(config),
            "locked": get_lock_reason(config),
            "restart_needed": service.get_status().restart_needed,
            "cameras": _serialise_cameras(config),
            "destinations": _serialise_destinations(config),
            "schedules": [
                {**schedule.model_dump(mode="json"), "locked": get_lock_reason(config, schedule.camera)}
                for schedule in config.schedule
            ],
        }

    def save_edit(config: Config, edit: TableEdit) -> dict[str, Any]:
        save_table_edit(service, config, edit)
        return get_settings()

    def edit_camera(camera_name: str, values: dict[str, Any] | None) -> dict[str, Any]:
        config = service.config
        index = config.camera.index(get_camera_or_404(config, camera_name))
        if values is None and len(config.camera) == 1:
            raise ConfigEditError("The only camera cannot be removed. Add its replacement first.")
        return save_edit(config, TableEdit("camera", index, values))

    def edit_numbered_table(key: str, number: int, revision: str, values: dict[str, Any] | None) -> dict[str, Any]:
        config = service.config
        if revision != revisions.get_revision(config):
            raise ConfigEditError("The settings have changed since they were shown. Check them and try again.")
        if not 1 <= number <= len(getattr(config, key)):
            raise NotFound(f"There is no {key} #{number}.")
        return save_edit(config, TableEdit(key, number - 1, values))

    @blueprint.post("/cameras")
    def add_camera() -> dict[str, Any]:
        body, config = parse_json_body(NewCameraRequest), service.config
        body.create_settings(config)
        return save_edit(config, TableEdit("camera", None, body.to_toml_values()))

    @blueprint.patch("/cameras/<camera_name>")
    def set_sensitivity(camera_name: str) -> dict[str, Any]:
        return edit_camera(camera_name, parse_json_body(_SensitivityRequest).model_dump())

    @blueprint.delete("/cameras/<camera_name>")
    def remove_camera(camera_name: str) -> dict[str, Any]:
        return edit_camera(camera_name, None)

    @blueprint.post("/destinations")
    def add_destination() -> dict[str, Any]:
        body = parse_json_body(_NewDestinationRequest)
        return save_edit(service.config, TableEdit(body.type, None, body.to_toml_values()))

    # The URL cannot be edited, because the stored credentials would then be sent to the new address.
    @blueprint.patch(destination_route)
    def set_subscription(key: str, number: int) -> dict[str, Any]:
        body = parse_json_body(_SubscriptionRequest)
        return edit_numbered_table(key, number, body.revision, body.model_dump(mode="json", exclude={"revision"}))

    @blueprint.delete(destination_route)
    def remove_destination(key: str, number: int) -> dict[str, Any]:
        return edit_numbered_table(key, number, parse_json_body(_RevisionRequest).revision, None)

    @blueprint.post("/schedules")
    def add_schedule() -> dict[str, Any]:
        schedule = parse_json_body(ScheduleSettings)
        values = schedule.model_dump(mode="json", exclude_defaults=True)
        values |= {"start": f"{schedule.start:%H:%M}", "end": f"{schedule.end:%H:%M}"}
        return save_edit(service.config, TableEdit("schedule", None, values))

    @blueprint.delete("/schedules/<int:number>")
    def remove_schedule(number: int) -> dict[str, Any]:
        return edit_numbered_table("schedule", number, parse_json_body(_RevisionRequest).revision, None)

    @blueprint.post("/test-alerts")
    def send_test_alerts() -> Any:
        parse_json_body(Settings)
        return service.call_request_handler("test_alerts", get_request_actor())

    return blueprint


def _serialise_cameras(config: Config) -> list[dict[str, Any]]:
    return [
        {
            "name": camera.name,
            "source": camera.redacted_source,
            "sensitivity": camera.sensitivity,
            "locked": get_lock_reason(config, camera.name),
        }
        for camera in config.camera
    ]


def _serialise_destinations(config: Config) -> list[dict[str, Any]]:
    """Only the scheme of a URL is returned, because some services take their token in the host's position."""
    tables: list[tuple[str, int | None, str, SubscriptionSettings]] = [
        (key, number, table.url.get_secret_value().partition(":")[0], table)
        for key in ("webhook", "apprise")
        for number, table in enumerate(getattr(config, key), 1)
    ]
    if config.mqtt:
        tables.append(("mqtt", None, "mqtts" if config.mqtt.tls else "mqtt", config.mqtt))
    return [
        {"type": key, "number": number, "scheme": scheme, "events": table.events, "pictures": table.pictures}
        for key, number, scheme, table in tables
    ]


def _validate_apprise_parameters(url: str) -> None:
    names = [parameter.partition("=")[0] for parameter in re.split("[?&;]", url)[1:]] if "?" in url else []
    if not all(name.lower() in _ALLOWED_APPRISE_PARAMETERS for name in names):
        raise BadRequest(
            f"url: only these parameters can be set here: {', '.join(_ALLOWED_APPRISE_PARAMETERS)}. "
            "Add a URL with others in the configuration file."
        )
