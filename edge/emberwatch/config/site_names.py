"""The names in a configuration, which load even if its secret files or its other values do not."""

import socket

from pydantic import BaseModel

from emberwatch.config.base import Name


class _NamedTable(BaseModel):
    name: Name | None = None


class SiteNames(BaseModel):
    """The `name` keys of `[alerts]`, each `[[camera]]` and each `[[input]]`. Other keys are ignored."""

    alerts: _NamedTable = _NamedTable()
    camera: tuple[_NamedTable, ...] = ()
    input: tuple[_NamedTable, ...] = ()

    @property
    def device_name(self) -> str:
        """`alerts.name`, or the host name if that is not set."""
        return self.alerts.name or socket.gethostname()

    @property
    def camera_names(self) -> list[str]:
        return [camera.name for camera in self.camera if camera.name]

    @property
    def source_names(self) -> list[str]:
        """The names of the cameras and the inputs."""
        return [table.name for table in (*self.camera, *self.input) if table.name]
