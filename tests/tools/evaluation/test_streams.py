import pytest

from emberwatch.core.options import DetectorOptions
from emberwatch.core.standby import STANDBY_INTERVAL_S
from emberwatch.media.video import read_video
from emberwatch_tools.evaluation.camera_streams import StreamFormat, StreamPublisher, run_rtsp_server
from emberwatch_tools.evaluation.service_process import start_service
from emberwatch_tools.evaluation.standby import compare_standby, write_camera_clip
from tests.cameras.rig import wait_until
from tests.media.clips import write_clip
from tests.requirements import require_program
from tests.scripted import create_red_detector
from tests.tools.evaluation.clips import create_clip


@pytest.fixture
def clip(tmp_path):
    return create_clip(path=write_clip(tmp_path / "fire.mp4", onset_s=1, duration_s=7), onset_s=1, duration_s=7)


def test_camera_clip_has_a_lead_in_and_regular_key_frames(clip, tmp_path):
    camera_clip = write_camera_clip(clip, 4.5, tmp_path / "camera.mp4")
    key_times_s = [frame.timestamp_s for frame in read_video(camera_clip.path) if frame.is_key_frame]
    assert key_times_s == pytest.approx(range(0, 12, 2), abs=0.11)
    assert camera_clip.onset_s == 5.5


def test_standby_is_compared_with_every_frame(clip):
    def create_standby_detector():
        detector = create_red_detector()
        detector.interval_s = STANDBY_INTERVAL_S
        return detector

    (table,) = compare_standby([clip], create_standby_detector)
    assert [(row["errors"], row["median_delay_s"]) for row in table.rows] == [(0, 0), (0, pytest.approx(1))]


def test_service_receives_a_published_stream_that_switches_its_video(clip, tmp_path):
    require_program("mediamtx")
    stream_format = StreamFormat(size_wh=(160, 96), fps=5, bit_rate=100_000)
    paths = [stream_format.write_cached_stream(read_video(clip.path), 2, tmp_path, key) for key in "ab"]
    assert stream_format.write_cached_stream([], 2, tmp_path, "a") == paths[0]
    with run_rtsp_server() as url, StreamPublisher(f"{url}/0", paths[0], stream_format.fps) as publisher:
        with start_service([{"source": publisher.url}], DetectorOptions(verifier=False), is_pinned=True) as service:
            assert service.read_cpu_s() > 0
        assert publisher.switched_s is None
        publisher.switch_video(paths[1])
        wait_until(lambda: publisher.switched_s)
