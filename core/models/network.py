"""The trainable backbone: any timm model, pooled into one row of features. Importing this loads torch."""

import math
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np
import timm
import torch
from huggingface_hub import hf_hub_download
from timm.data.constants import IMAGENET_DEFAULT_MEAN, IMAGENET_DEFAULT_STD
from torch import Tensor, nn
from torch.nn import functional

from ..errors import DownloadFailed, PasserbyError, first_line
from ..settings import Settings
from .onnx_export import exported_base, with_weights
from .weights import local_backbone_weights

# Like the training settings, these were chosen on 150 people split off Market-1501's training set.
STRIPES = 8  # horizontal bands that each feature map is pooled over
CENTRE_SPREAD = 0.25  # of a Gaussian weight across the width, as a crop's sides are mostly background
STRIDES = range(4, 17)  # the stages used; their colour and texture tell people apart better than later stages


class Network(nn.Module):
    """`stripes` pooling averages three middle stages over horizontal bands; `global` averages the last stage."""

    def __init__(self, settings: Settings) -> None:
        super().__init__()
        self.size = (settings.crop_height, settings.crop_width)
        self._settings = settings
        self.body: Any = _pretrained(settings)
        self._rescaling = _rescaling(self.body.pretrained_cfg)
        stages = self.body.feature_info
        striped = settings.pooling == "stripes"
        middle = [index for index, stage in enumerate(stages) if stage["reduction"] in STRIDES][-3:]
        self._taps = middle if striped and middle else [len(stages) - 1]
        self.body.prune_intermediate_layers(self._taps)
        with torch.no_grad():
            shapes = [each.shape[2:] for each in self.eval()._maps(torch.zeros(1, 3, *self.size))]
        # Products with fixed matrices export to ONNX for any size, which adaptive pooling does not.
        self.bands = nn.ParameterList(_bands(height, STRIPES if striped else 1) for height, _ in shapes)
        self.columns = nn.ParameterList(_columns(width, CENTRE_SPREAD if striped else math.inf) for _, width in shapes)
        self._frozen = self._stages_up_to(settings.frozen_stages)
        for module in self._frozen:
            for parameter in module.parameters(recurse=False):
                parameter.requires_grad = False

    def forward(self, pixels: Tensor) -> Tensor:
        pooling = zip(self._maps(pixels), self.columns, self.bands)
        return torch.cat([((each * columns).sum(3) @ bands).flatten(1) for each, columns, bands in pooling], 1)

    def train(self, mode: bool = True) -> "Network":
        super().train(mode)
        for module in getattr(self, "_frozen", []):
            module.training = False
        return self

    def weights(self) -> dict[str, np.ndarray]:
        return {name: each.cpu().numpy() for name, each in self.state_dict().items() if each.is_floating_point()}

    def to_onnx(self) -> bytes:
        return with_weights(exported_base(self._settings), self.weights())

    def _maps(self, pixels: Tensor) -> list[Tensor]:
        if self._rescaling:
            scale, shift = (pixels.new_tensor(each).view(3, 1, 1) for each in self._rescaling)
            pixels = pixels * scale + shift
        return self.body.forward_intermediates(pixels, indices=self._taps, stop_early=True, intermediates_only=True)

    def _stages_up_to(self, count: int) -> list[nn.Module]:
        """Every layer from the input to the end of the `count`th stage of stride 4 or more."""
        stages = [stage["module"] for stage in self.body.feature_info if stage["reduction"] >= STRIDES.start][:count]
        named = list(self.body.named_modules())[1:]
        inside = [index for index, (name, _) in enumerate(named) if stages and f"{name}.".startswith(f"{stages[-1]}.")]
        return [module for _, module in named[: max(inside, default=-1) + 1]]


def _rescaling(card: dict[str, Any]) -> tuple[list[float], list[float]] | None:
    """Backbones all take pixels standardised as for ImageNet. This turns those into what a model was trained on."""
    mean, spread = np.array(card["mean"]), np.array(card["std"])
    scale, shift = IMAGENET_DEFAULT_STD / spread, (IMAGENET_DEFAULT_MEAN - mean) / spread
    return None if np.allclose(scale, 1) and np.allclose(shift, 0) else (scale.tolist(), shift.tolist())


def _bands(height: int, count: int) -> nn.Parameter:
    return nn.Parameter(functional.adaptive_avg_pool1d(torch.eye(height), min(count, height)), requires_grad=False)


def _columns(width: int, spread: float) -> nn.Parameter:
    offsets = (torch.arange(width) + 0.5) / width - 0.5
    return nn.Parameter((-((offsets / spread) ** 2) / 2).softmax(0), requires_grad=False)


def _pretrained(settings: Settings) -> nn.Module:
    name = settings.backbone
    try:
        card: Any = timm.get_pretrained_cfg(name, allow_unregistered=False)
    except RuntimeError:
        card = None
    if not card or not card.hf_hub_id:
        raise PasserbyError(f"Unknown backbone {name!r}. Give a pretrained timm model's name, or an .onnx file.")
    weights = local_backbone_weights(settings) or _download(card.hf_hub_id, name)
    sized: Any = {"img_size": (settings.crop_height, settings.crop_width)} if card.fixed_input_size else {}
    try:
        body = timm.create_model(name, pretrained=True, pretrained_cfg_overlay={"file": str(weights)}, **sized)
    except Exception as error:  # safetensors and torch each have errors of their own
        raise PasserbyError(f"{weights} does not hold {name}: {first_line(error)}. Download it again.") from None
    if not hasattr(body, "prune_intermediate_layers"):
        raise PasserbyError(f"timm cannot give the stages of {name}. Choose another, or export it as ONNX.")
    return body


def _download(repository: str, name: str) -> Path:
    with suppress(OSError):
        return Path(hf_hub_download(repository, "model.safetensors", local_files_only=True))
    try:
        return Path(hf_hub_download(repository, "model.safetensors"))
    except Exception as error:  # the hub's errors and its HTTP client's
        raise DownloadFailed(
            f"Cannot download {repository} from huggingface.co ({type(error).__name__}).\n"
            f"Put its model.safetensors in PASSERBY_MODELS as {name}.safetensors."
        ) from None
