import av
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from emberwatch.cameras.decoder import PacketQueue, StreamDecoder
from emberwatch.media.h264 import FrameGapDetector
from emberwatch.media.video import read_video
from tests.cameras.scenes import create_panning_images, encode_video

SIZE_WH = (160, 96)
ENCODINGS = {
    "baseline": {},
    "high": {"preset": "fast", "slices": "3"},
    "reordered": {"preset": "fast", "x264-params": "bframes=3:b-adapt=0", "bf": "3"},
}


@pytest.fixture(scope="module", params=ENCODINGS)
def video(request, tmp_path_factory):
    """A 3 s video with key frames at indices 0, 20 and 40."""
    path = tmp_path_factory.mktemp("stream") / "pan.ts"
    return encode_video(
        path, create_panning_images(60, SIZE_WH), frame_rate=20, sc_threshold="0", **ENCODINGS[request.param]
    )


def decode_stream(video, sample_indices=range(60), transform_packet=lambda index, packet: packet, decode_budget_s=3600):
    """Decode after each packet in `sample_indices`. A frame's `arrived_s` is the index of its packet."""
    with av.open(str(video)) as container:
        queue, decoder, captured_frames = (
            PacketQueue(container.streams.video[0].codec_context),
            StreamDecoder(container.streams.video[0].codec_context, decode_budget_s),
            [],
        )
        for index, packet in enumerate(container.demux(video=0)):
            if packet.size and (packet := transform_packet(index, packet)):
                queue.push_packet(packet, index)
            if index in sample_indices and (captured := decoder.decode_latest_frame(queue, 0)):
                captured_frames.append(captured)
    return captured_frames


def get_corrupted_indices(captured_frames):
    return [captured.arrived_s for captured in captured_frames if captured.corrupted]


@settings(max_examples=10)
@given(sample_indices=st.sets(st.integers(0, 58), max_size=12))
def test_skipping_packets_preserves_pixels_and_frame_order(video, sample_indices):
    indices_by_pixels = {frame.resize(SIZE_WH).tobytes(): index for index, frame in enumerate(read_video(video))}
    captured_frames = decode_stream(video, sample_indices | {59})
    frame_indices = [indices_by_pixels[captured.frame.resize(SIZE_WH).tobytes()] for captured in captured_frames]
    assert frame_indices == sorted(set(frame_indices))
    assert frame_indices[-1] >= 50
    assert not get_corrupted_indices(captured_frames)


def test_missing_frame_corrupts_frames_until_next_key_frame(video):
    corrupted_indices = get_corrupted_indices(
        decode_stream(video, transform_packet=lambda index, packet: None if index == 25 else packet)
    )
    assert set(range(27, 40)) <= set(corrupted_indices) <= set(range(26, 43))


def test_missing_key_frame_is_detected(video):
    captured_frames = decode_stream(video, transform_packet=lambda index, packet: None if index == 20 else packet)
    assert {captured.corrupted for captured in captured_frames if 22 < captured.arrived_s < 40} == {True}


def test_truncated_packet_corrupts_frames_until_next_key_frame(video):
    def truncate_packet(index, packet):
        return av.Packet(bytes(packet)[: packet.size * 2 // 3]) if index == 25 else packet

    assert (
        set(range(31, 40))
        <= set(get_corrupted_indices(decode_stream(video, transform_packet=truncate_packet)))
        <= set(range(25, 43))
    )


def test_joining_mid_stream_waits_for_key_frame(video):
    captured_frames = decode_stream(video, transform_packet=lambda index, packet: packet if index > 5 else None)
    assert 20 <= captured_frames[0].arrived_s <= 22
    assert not get_corrupted_indices(captured_frames)


def test_overloaded_decoder_returns_partial_progress_and_skips_to_key_frames(video):
    sample_indices = range(9, 60, 10)
    captured_frames = decode_stream(video, sample_indices, decode_budget_s=-1)
    assert [captured.arrived_s // 20 for captured in captured_frames] == [0, 0, 1, 1, 2, 2]
    assert all(captured.arrived_s < index for captured, index in zip(captured_frames, sample_indices, strict=True))
    assert not get_corrupted_indices(captured_frames)


def create_packet(size, is_keyframe=False):
    packet = av.Packet(size)
    packet.is_keyframe = is_keyframe
    return packet


def test_queue_discards_packets_before_latest_key_frame():
    queue = PacketQueue(av.CodecContext.create("hevc", "r"))
    for index in range(25):
        queue.push_packet(create_packet(10, index % 10 == 0), index)
    popped = [queued[1:4] for queued in iter(lambda: queue.pop_packet(0), None)]
    assert popped == [(index, index == 20, index == 24) for index in range(20, 25)]


@pytest.mark.parametrize(("size", "packet_count"), [(1_000_000, 20), (1, 2100)])
def test_queue_without_key_frames_is_bounded(size, packet_count):
    queue = PacketQueue(av.CodecContext.create("mpeg4", "r"))
    for index in range(packet_count):
        queue.push_packet(create_packet(size, index == 0), index)
    assert queue.pop_packet(0) is None
    queue.push_packet(create_packet(size, is_keyframe=True), packet_count)
    assert queue.pop_packet(0).after_discontinuity


@given(st.lists(st.tuples(st.sampled_from(b"\x67\x65\x41\x01\x06"), st.binary(max_size=20))))
def test_malformed_headers_do_not_raise(units):
    gap_detector = FrameGapDetector(b"")
    gaps = [gap_detector.detect_gap(memoryview(b"\0\0\1" + bytes([nal_header]) + body)) for nal_header, body in units]
    assert not np.any(gaps[:2])  # a gap requires an SPS and two slices
