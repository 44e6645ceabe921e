"""Pastes signs and captions on images. SigLIP reads text, so the verifier must learn to ignore it."""

from pathlib import Path

import matplotlib
import numpy as np
import PIL.Image
from PIL import ImageDraw, ImageFont

from emberwatch.core.arrays import Image
from emberwatch.core.resize import get_size_wh, resize_image

_FIRE_TEXTS = (
    "FIRE EXIT", "FIRE", "Fire exit", "FIRE DOOR\nKEEP SHUT", "FIRE\nEXTINGUISHER", "NO SMOKING", "SMOKE", "FLAMMABLE",
    "DANGER\nFIRE RISK", "FIRE ALARM", "Fire assembly\npoint", "SMOKE DETECTOR", "BREAKING: warehouse fire",
    "Blaze caught on CCTV", "Flames and smoke", "WILDFIRE", "FIRE HOSE", "FEUER", "INCENDIO", "Burning building",
)  # fmt: skip
_OTHER_TEXTS = (
    "LOADING BAY", "EXIT", "CAM 04  2024-03-11 22:14", "FOG", "Fountain", "WAREHOUSE", "LIVE NEWS", "FORKLIFT\nTRAFFIC",
    "PARKING", "Weather: clouds and rain", "Aisle 12", "SHOP",
)  # fmt: skip
_FONT_NAMES = ("DejaVuSans-Bold", "DejaVuSans", "DejaVuSerif-Bold", "DejaVuSansMono-Bold", "STIXGeneralBol")
_SIGN_COLOURS = ((40, 140, 20), (30, 30, 200), (255, 255, 255), (20, 210, 240), (150, 60, 10), (10, 10, 10))


def paste_text(bgr: Image, rng: np.random.Generator) -> Image:
    """Return a copy of uint8 `bgr` with a sign or a caption on it. Most of the texts mention fire or smoke."""
    text = str(rng.choice(_FIRE_TEXTS if rng.random() < 0.75 else _OTHER_TEXTS))
    glyphs = _render_text(text, str(rng.choice(_FONT_NAMES)), padding_px=int(rng.integers(6, 24)))
    image_width, image_height = get_size_wh(bgr)
    width = round(image_width * rng.uniform(0.25, 0.9 if len(text) > 12 else 0.65))
    height = int(np.clip(width * glyphs.shape[0] / glyphs.shape[1] * rng.uniform(1, 1.8), 8, image_height / 3))
    # Near the top or the bottom edge, so that it seldom hides the fire in a positive image.
    margin_px = int(rng.integers(0, image_height // 8))
    top = margin_px if rng.random() < 0.5 else image_height - height - margin_px
    left = rng.integers(0, image_width - width + 1)
    result, background = bgr.copy(), _SIGN_COLOURS[rng.integers(len(_SIGN_COLOURS))]
    target = result[top : top + height, left : left + width]
    if rng.random() < 0.8:
        target[...] = background
    foreground = np.array((20, 20, 190) if sum(background) > 450 else (250, 250, 250))
    target[...] = target + (foreground - target) * (resize_image(glyphs, (width, height))[..., None] / 255)
    return result


def _render_text(text: str, font_name: str, padding_px: int) -> Image:
    font = ImageFont.truetype(Path(matplotlib.get_data_path(), "fonts", "ttf", f"{font_name}.ttf"), 48)
    _, _, right, bottom = ImageDraw.Draw(PIL.Image.new("L", (1, 1))).multiline_textbbox((0, 0), text, font)
    canvas = PIL.Image.new("L", (round(right) + 2 * padding_px, round(bottom) + 2 * padding_px))
    ImageDraw.Draw(canvas).multiline_text((padding_px, padding_px - 4), text, 255, font, align="center")
    return np.asarray(canvas)
