"""Failed opens of network and file sources leak no file descriptor, thread or child process."""

from itertools import count, cycle, islice
from types import SimpleNamespace

import av
import pytest

from emberwatch.cameras import http
from emberwatch.cameras.factory import create_source
from emberwatch.cameras.login import LoginLimiter
from emberwatch.cameras.source import CameraError, DecodePriority
from emberwatch.config.camera import CameraSettings
from tests.cameras.certificates import create_certificate, create_server_context
from tests.cameras.failed_opens import SLOW_OPEN_COUNT
from tests.cameras.rig import assert_no_resource_leak, find_free_port, serve_http_camera
from tests.cameras.test_http import send_mjpeg

SCHEDULE = SimpleNamespace(
    stopped=False,
    wait_until_due=lambda: True,
    interval_s=0.25,
    priority=DecodePriority.NORMAL,
    record_key_frame=lambda timestamp_s: None,
)


def create_test_source(source, **settings):
    return create_source(CameraSettings(name="dock", source=str(source), **settings), timeout_s=30)


def assert_failed_opens_leak_nothing(sources):
    """Fail to open each of `sources` in turn, SLOW_OPEN_COUNT times in all."""
    with assert_no_resource_leak():
        for source in islice(cycle(sources), SLOW_OPEN_COUNT):
            with pytest.raises((CameraError, av.FFmpegError)):
                list(source(SCHEDULE))


def send_failure(request):
    match request.path.rpartition("?")[2]:
        case "login":
            request.authenticate("Digest")
        case "mjpeg":
            send_mjpeg(request, frame_count=2)
        case "container":
            request.send_reply(bytes(100), "video/mp2t")
        case "snapshot":
            request.send_reply(b"\xff\xd8\xff")
        case _:
            request.send_reply(status=503)


def test_rtsp(rtsp_server):
    urls = [f"rtsp://127.0.0.1:{find_free_port()}/dock", rtsp_server.get_url("absent")]
    assert_failed_opens_leak_nothing([create_test_source(url) for url in urls])


def test_rtsps(tmp_path):
    """The server completes the handshake but does not speak RTSP."""
    certificate_path, other_path = (create_certificate(tmp_path / name) for name in ("camera.pem", "other.pem"))
    with serve_http_camera(send_failure, create_server_context(certificate_path)) as url:
        url = url.replace("https", "rtsps")
        policies = (False, True, str(certificate_path), str(other_path))
        assert_failed_opens_leak_nothing([create_test_source(url, tls_verify=policy) for policy in policies])


@pytest.mark.parametrize("scheme", ["http", "https"])
def test_http(scheme, tmp_path, monkeypatch):
    monkeypatch.setattr(http, "login_limiter", LoginLimiter(count(step=1000).__next__))  # every back-off has expired
    context = create_server_context(create_certificate(tmp_path / "camera.pem")) if scheme == "https" else None
    with serve_http_camera(send_failure, context) as url:
        failures = ("login", "mjpeg", "container", "snapshot", "status")
        sources = [create_test_source(f"{url}?{failure}", username="viewer", tls_verify=False) for failure in failures]
        sources += [create_test_source(url), create_test_source(f"{scheme}://127.0.0.1:{find_free_port()}")]
        assert_failed_opens_leak_nothing(sources)


def test_file(marked_video, tmp_path):
    paths = [tmp_path / f"{name}.mp4" for name in ("deleted", "truncated", "overwritten")]
    for path in paths:
        path.write_bytes(marked_video.read_bytes())
    sources = [create_test_source(path) for path in paths]
    paths[0].unlink()
    paths[1].write_bytes(marked_video.read_bytes()[:500])
    paths[2].write_text("not a video")
    assert_failed_opens_leak_nothing(sources)
