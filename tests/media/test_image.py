import cv2
import numpy as np
import PIL.Image
import pytest
from PIL import ExifTags

from emberwatch.core.resize import resize_image
from emberwatch.media.files import MediaError
from emberwatch.media.image import open_image_frame, read_image, read_image_frame
from tests.media.clips import create_image, truncate_file

BGR = create_image(has_fire=True, size_wh=(200, 300))
PIL_IMAGE = PIL.Image.fromarray(BGR[..., ::-1].copy())
GREY = cv2.cvtColor(BGR, cv2.COLOR_BGR2GRAY)


def assert_reads_as(path, expected):
    frames = read_image_frame(path, 0), open_image_frame(path)
    for bgr in (read_image(path), *(frame.resize(frame.size_wh) for frame in frames)):
        assert (bgr.shape, bgr.dtype) == (BGR.shape, np.uint8)
        assert np.abs(bgr.astype(int) - expected).mean() < 2


@pytest.mark.parametrize(
    ("name", "mode"),
    [("a.JPG", "RGB"), ("a.jpeg", "CMYK"), ("a.Png", "RGBA"), ("a.webp", "RGB"), ("a.bmp", "RGB"), ("a.gif", "RGB")],
)
def test_formats_and_colour_modes_are_read(tmp_path, name, mode):
    PIL_IMAGE.convert(mode).save(tmp_path / name)
    assert_reads_as(tmp_path / name, BGR)


@pytest.mark.parametrize("suffix", [".png", ".tif"])
@pytest.mark.parametrize("source", [BGR, GREY[..., None]], ids=["colour", "grey"])
@pytest.mark.parametrize("dtype", [np.uint8, np.uint16])
def test_greyscale_and_16_bit_images_are_read(tmp_path, suffix, source, dtype):
    cv2.imwrite(str(tmp_path / f"a{suffix}"), source.astype(dtype) * dtype(np.iinfo(dtype).max // 255))
    assert_reads_as(tmp_path / f"a{suffix}", source)


@pytest.mark.parametrize(("orientation", "degrees"), [(3, 180), (6, 90), (8, 270)])
def test_exif_rotation_is_applied(tmp_path, orientation, degrees):
    exif = PIL.Image.Exif()
    exif[ExifTags.Base.Orientation] = orientation
    PIL_IMAGE.rotate(degrees, expand=True).save(tmp_path / "a.jpg", exif=exif)
    assert_reads_as(tmp_path / "a.jpg", BGR)


@pytest.mark.parametrize("orientation", range(1, 9))
@pytest.mark.parametrize(("mode", "progressive"), [("RGB", False), ("RGB", True), ("L", False), ("CMYK", False)])
def test_jpeg_is_decoded_at_the_smallest_sufficient_scale(tmp_path, monkeypatch, orientation, mode, progressive):
    exif = PIL.Image.Exif()
    exif[ExifTags.Base.Orientation] = orientation
    PIL_IMAGE.resize((400, 640)).convert(mode).save(path := tmp_path / "a.jpg", exif=exif, progressive=progressive)
    bgr, frame, decoded_shapes = read_image(path), open_image_frame(path), []
    assert frame.size_wh == bgr.shape[1::-1]
    monkeypatch.setattr(
        "emberwatch.media.image.resize_image",
        lambda image, size_wh: decoded_shapes.append(image.shape) or resize_image(image, size_wh),
    )
    size_wh = frame.size_wh[0] // 5, frame.size_wh[1] // 5
    assert cv2.absdiff(frame.resize(size_wh), resize_image(bgr, size_wh)).mean() < 1
    assert decoded_shapes == [bgr[::4, ::4].shape]


def test_transparent_pixels_become_black(tmp_path):
    cv2.imwrite(str(tmp_path / "a.png"), np.dstack([BGR, np.zeros_like(GREY)]))
    assert not read_image(tmp_path / "a.png").any()


@pytest.mark.parametrize("name", ["a.jpg", "a.png", "a.webp", "a.bmp"])
@pytest.mark.parametrize("fraction", [0.5, 0.7, 0.95])
def test_truncated_image_is_rejected(tmp_path, name, fraction):
    PIL_IMAGE.save(tmp_path / name)
    with pytest.raises(MediaError, match="truncated"):
        read_image_frame(path := truncate_file(tmp_path / name, fraction), 0)
    with pytest.raises(MediaError, match="truncated"):
        open_image_frame(path).resize((40, 60))


@pytest.mark.parametrize("side_px", [9000, 60000])
def test_oversized_image_is_rejected_from_its_header(tmp_path, side_px):
    (tmp_path / "a.pgm").write_bytes(f"P5 {side_px} {side_px} 255 ".encode())
    with pytest.raises(MediaError, match="limit of 64 megapixels"):
        read_image(tmp_path / "a.pgm")
