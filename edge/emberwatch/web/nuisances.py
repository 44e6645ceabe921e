"""Routes that list, learn and remove nuisances."""

from typing import Any

from flask import Blueprint, Response
from pydantic import Field
from werkzeug.exceptions import NotFound

from emberwatch.config.base import Settings
from emberwatch.journal.nuisances import StoredNuisance
from emberwatch.journal.store import IncidentNotFoundError
from emberwatch.service.api import MAX_NUISANCE_DURATION_S, MAX_NUISANCES_PER_CAMERA, ServiceApi
from emberwatch.web.request_parsing import get_request_actor, parse_json_body


class _NuisanceRequest(Settings):
    hours: float | None = Field(default=None, gt=0, le=MAX_NUISANCE_DURATION_S / 3600)


def create_blueprint(service: ServiceApi) -> Blueprint:
    """Create the routes under /api/nuisances. A nuisance has the ID of its incident."""
    registry = service.nuisances
    blueprint = Blueprint("nuisances", __name__, url_prefix="/api")

    def get_nuisance_or_404(incident_id: str) -> StoredNuisance:
        if nuisance := registry.get_nuisance(incident_id):
            return nuisance
        raise NotFound(f"There is no nuisance with the ID {incident_id!r}.")

    @blueprint.get("/nuisances")
    def list_nuisances() -> dict[str, Any]:
        return {"nuisances": registry.list_nuisances(), "max_per_camera": MAX_NUISANCES_PER_CAMERA}

    @blueprint.get("/nuisances/<incident_id>/snapshot.jpg")
    def get_snapshot(incident_id: str) -> Response:
        if snapshot_jpeg := get_nuisance_or_404(incident_id).snapshot_jpeg:
            return Response(snapshot_jpeg, mimetype="image/jpeg")
        raise NotFound(f"The nuisance {incident_id!r} has no snapshot.")

    @blueprint.put("/nuisances/<incident_id>")
    def add_nuisance(incident_id: str) -> dict[str, Any]:
        hours = parse_json_body(_NuisanceRequest).hours
        try:
            return registry.add_nuisance(incident_id, hours and hours * 3600, get_request_actor(), local=False)
        except IncidentNotFoundError:
            raise NotFound(f"There is no incident with the ID {incident_id!r}.") from None

    @blueprint.delete("/nuisances/<incident_id>")
    def remove_nuisance(incident_id: str) -> tuple[str, int]:
        registry.remove_nuisance(get_nuisance_or_404(incident_id).id, get_request_actor(), local=False)
        return "", 204

    return blueprint
