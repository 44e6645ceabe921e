"""Exports SigLIP 2's image tower as an int8 ONNX file of under 100 MB, and embeds text prompts."""

import tempfile
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import torch
from torch import Tensor, nn

from emberwatch.core.arrays import FloatArray, Image
from emberwatch.inference.network import import_onnxruntime

REPOSITORY = "google/siglip2-base-patch16-224"
REVISION = "75de2d55ec2d0b4efc50b3e9ad70dba96a7b2fa2"
_FILE_NAMES = ("config.json", "model.safetensors", "tokenizer.json", "tokenizer_config.json", "special_tokens_map.json")
_PROMPT_TEMPLATE = "this is a photo of {}."


class SmoothedLinear(nn.Module):
    """Computes the same function as `linear`, in a form that survives dynamic int8 quantisation.

    A vision transformer has activation outliers in a few channels and tokens, and one scale per tensor rounds all the
    rest to zero. So channels are centred and rescaled from `calibration_inputs` (..., input count), as in SmoothQuant,
    and each token is divided by its own maximum.
    """

    def __init__(self, linear: nn.Linear, calibration_inputs: Tensor) -> None:
        super().__init__()
        inputs = calibration_inputs.flatten(0, -2)
        mean = inputs.mean(0)
        scale = ((inputs - mean).abs().amax(0).clamp_min(1e-3) / linear.weight.abs().amax(0).clamp_min(1e-4)).sqrt()
        self.mean, self.inverse_scale = nn.Buffer(mean), nn.Buffer(1 / scale)
        self.weight = nn.Buffer((linear.weight * scale).T.contiguous())
        self.bias = nn.Buffer(linear.bias + linear.weight @ mean)

    def forward(self, inputs: Tensor) -> Tensor:
        smoothed = (inputs - self.mean) * self.inverse_scale
        token_scale = smoothed.abs().amax(-1, keepdim=True) + 1e-6
        return (smoothed / token_scale) @ self.weight * token_scale + self.bias


class TorchImageEncoder(nn.Module):
    """The `ImageEncoder` in floating point, from the model in `directory`."""

    def __init__(self, directory: Path) -> None:
        from transformers import SiglipVisionModel

        super().__init__()
        self.tower = SiglipVisionModel.from_pretrained(directory, attn_implementation="eager", dtype=torch.float32)
        self.eval()

    def open(self) -> None:
        """Do nothing, as the constructor loads the weights."""

    def embed_image(self, bgr: Image) -> FloatArray:
        with torch.no_grad():
            embedding: FloatArray = self(torch.from_numpy(bgr[None]).to(self.tower.device))[0].cpu().numpy()
        return embedding

    def forward(self, bgr: Tensor) -> Tensor:
        rgb = bgr.flip(3).permute(0, 3, 1, 2).float() / 127.5 - 1
        return nn.functional.normalize(self.tower(rgb).pooler_output, dim=-1)


def smooth_linear_layers(module: nn.Module, calibration_inputs: Tensor) -> None:
    """Replace each `nn.Linear` in `module` by a `SmoothedLinear`, calibrated on `module(calibration_inputs)`."""
    # The attention pooling layer reads its own subclass of Linear by attribute, and never calls it.
    names = {layer: name for name, layer in module.named_modules() if type(layer) is nn.Linear}
    replacements: dict[str, nn.Module] = {}
    for layer in names:
        layer.register_forward_pre_hook(
            lambda layer, inputs: replacements.update({names[layer]: SmoothedLinear(layer, inputs[0])})
        )
    with torch.no_grad():
        module(calibration_inputs)
    for name, replacement in replacements.items():
        module.set_submodule(name, replacement)


def export_encoder(calibration_images: Sequence[Image], path: Path) -> None:
    """Write the encoder to `path`. `calibration_images` are uint8 BGR of shape (224, 224, 3)."""
    import_onnxruntime()
    from onnxruntime.quantization import QuantType, quant_pre_process, quantize_dynamic

    encoder, images = TorchImageEncoder(download_model()), torch.from_numpy(np.stack(calibration_images))
    smooth_linear_layers(encoder, images)
    with tempfile.TemporaryDirectory() as directory:
        float_path, folded_path = Path(directory, "float.onnx"), Path(directory, "folded.onnx")
        torch.onnx.export(
            encoder.eval(),
            (images[:1],),
            float_path,
            input_names=["image"],
            output_names=["image_embedding"],
            opset_version=20,
            external_data=False,
            verbose=False,
        )
        quant_pre_process(float_path, folded_path, skip_symbolic_shape=True)
        # 7-bit weights cannot saturate the fast kernel of an x86 processor without VNNI.
        quantize_dynamic(
            folded_path,
            path,
            op_types_to_quantize=["MatMul"],
            per_channel=True,
            reduce_range=True,
            weight_type=QuantType.QInt8,
        )


def embed_prompts(subjects: Sequence[str]) -> FloatArray:
    """Return the text embeddings (subject count, 768) of photos of `subjects`, multiplied by the logit scale."""
    from transformers import AutoTokenizer, SiglipModel

    directory = download_model()
    model = SiglipModel.from_pretrained(directory)
    prompts = [_PROMPT_TEMPLATE.format(subject) for subject in subjects]
    tokens = AutoTokenizer.from_pretrained(directory)(prompts, padding="max_length", max_length=64, return_tensors="pt")
    with torch.no_grad():
        embeddings = nn.functional.normalize(model.text_model(**tokens).pooler_output, dim=-1)
        scaled: FloatArray = (embeddings * model.logit_scale.exp()).numpy()
    return scaled


def download_model() -> Path:
    """Return the directory of the pinned revision of SigLIP 2, downloading it if necessary."""
    from huggingface_hub import hf_hub_download

    paths = [hf_hub_download(REPOSITORY, file_name, revision=REVISION) for file_name in _FILE_NAMES]
    return Path(paths[0]).parent
