"""Parses the H.264 headers that reveal lost frames and intra refresh (ITU-T H.264, 7.3 and 7.4.3)."""

import re
from collections.abc import Iterator
from contextlib import suppress

_NAL_UNIT_START = re.compile(b"\x00\x00\x01(.)", re.DOTALL)
_NAL_SLICE, _NAL_IDR_SLICE, _NAL_SPS = 1, 5, 7
_PROFILES_WITHOUT_CHROMA_FORMAT = (66, 77, 88)  # Baseline, Main and Extended
_HEADER_BYTES = 16
_INTRA_SLICE_TYPES = (2, 4, 7, 9)


class _BitReader:
    """Reads big-endian bit fields from the first `_HEADER_BYTES` of a NAL unit. Raises ValueError past the end."""

    def __init__(self, data: bytes) -> None:
        self._value = int.from_bytes(data.ljust(_HEADER_BYTES, b"\0"), "big")
        self._remaining_bits = 8 * _HEADER_BYTES

    def read_bits(self, bit_count: int) -> int:
        self._remaining_bits -= bit_count
        field, self._value = divmod(self._value, 1 << self._remaining_bits)
        return field

    def read_exp_golomb(self) -> int:
        leading_zero_count = self._remaining_bits - self._value.bit_length()
        return self.read_bits(2 * leading_zero_count + 1) - 1


def _is_length_prefixed(extradata: bytes) -> bool:
    return extradata.startswith(b"\x01")  # AVCC, as in MP4 and FLV, has no start codes


def _find_nal_offsets(packet: memoryview, extradata: bytes) -> Iterator[int]:
    """Yield the offset of each NAL unit's first byte in `packet`."""
    if not _is_length_prefixed(extradata) or len(extradata) < 5:
        yield from (match.start(1) for match in _NAL_UNIT_START.finditer(packet))
        return
    prefix_bytes = offset = (extradata[4] & 3) + 1
    while offset < len(packet):
        yield offset
        offset += int.from_bytes(packet[offset - prefix_bytes : offset], "big") + prefix_bytes


def has_intra_slice(packet: memoryview, extradata: bytes) -> bool:
    """Return whether the first slice of `packet` is intra-coded. `extradata` holds the codec's parameter sets."""
    with suppress(ValueError):
        for offset in _find_nal_offsets(packet, extradata):
            if packet[offset] % 32 in (_NAL_SLICE, _NAL_IDR_SLICE):
                reader = _BitReader(bytes(packet[offset + 1 : offset + 1 + _HEADER_BYTES]))
                reader.read_exp_golomb()  # first_mb_in_slice
                return reader.read_exp_golomb() in _INTRA_SLICE_TYPES
    return False


class FrameGapDetector:
    """Detects lost frames, which FFmpeg conceals without an error, by the `frame_num` of each reference frame.

    `extradata` holds the codec's parameter sets. A stream that cannot be parsed reports no gaps.
    """

    def __init__(self, extradata: bytes) -> None:
        self._frame_num_bits: int | None = None
        self._previous_frame_num: int | None = None
        self._length_prefixed = _is_length_prefixed(extradata)
        self.detect_gap(memoryview(extradata))

    def detect_gap(self, packet: memoryview) -> bool:
        """Parse the Annex B `packet` and return whether a reference frame is missing before it."""
        if self._length_prefixed:
            return False
        try:
            for match in _NAL_UNIT_START.finditer(packet):
                nal_ref_idc, nal_type = divmod(match[1][0], 32)
                reader = _BitReader(bytes(packet[match.end() : match.end() + _HEADER_BYTES]))
                if nal_type == _NAL_SPS:
                    self._frame_num_bits = _parse_frame_num_bits(reader)
                elif nal_type in (_NAL_SLICE, _NAL_IDR_SLICE) and self._frame_num_bits:
                    has_gap = self._advance_frame_num(reader, self._frame_num_bits, is_reference=bool(nal_ref_idc))
                    return has_gap and nal_type == _NAL_SLICE
        except ValueError:
            self._previous_frame_num = None
        return False

    def _advance_frame_num(self, reader: _BitReader, bit_count: int, is_reference: bool) -> bool:
        """Read `frame_num` from a slice header and return whether it advanced by more than one."""
        for _ in ("first_mb_in_slice", "slice_type", "pic_parameter_set_id"):
            reader.read_exp_golomb()
        frame_num, previous = reader.read_bits(bit_count), self._previous_frame_num
        self._previous_frame_num = frame_num if is_reference else frame_num - 1
        return previous is not None and (frame_num - previous) % (1 << bit_count) > 1


def _parse_frame_num_bits(reader: _BitReader) -> int | None:
    """Return the bit width of `frame_num` from a sequence parameter set, or None if its layout is unsupported."""
    profile_idc = reader.read_bits(8)
    reader.read_bits(16)  # constraint flags and level_idc
    reader.read_exp_golomb()  # seq_parameter_set_id
    if profile_idc not in _PROFILES_WITHOUT_CHROMA_FORMAT:
        if reader.read_exp_golomb() == 3 and reader.read_bits(1):  # separate_colour_plane_flag
            return None
        reader.read_exp_golomb()  # bit_depth_luma_minus8
        reader.read_exp_golomb()  # bit_depth_chroma_minus8
        if reader.read_bits(2) & 1:  # custom scaling matrices precede the field
            return None
    return reader.read_exp_golomb() + 4
