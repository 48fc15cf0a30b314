"""A transformer's linear layers in 8-bit integers, which onnxruntime multiplies twice as fast as floats."""

from collections.abc import Callable

import numpy as np
import onnxruntime
import torch
from onnx import TensorProto, helper, numpy_helper

WEIGHT_LEVELS = 64  # on each side of 0. With more, AVX2's sums of two products can overflow.
TINY = 1e-6


class Int8Linear(torch.nn.Module):
    """Each token has its own scale. As in SmoothQuant (Xiao et al., 2023), large input channels are first evened out.

    `input_sizes` has the root mean square of each input channel.
    """

    def __init__(self, layer: torch.nn.Linear, input_sizes: torch.Tensor) -> None:
        super().__init__()
        self._smoothing = (layer.weight.abs().amax(0).clamp(TINY) / input_sizes.clamp(TINY)).sqrt()
        weights, self._bias = layer.weight / self._smoothing, layer.bias
        scales = weights.abs().amax(1).clamp(TINY) / WEIGHT_LEVELS
        self._session = _product_with((weights.T / scales).round().to(torch.int8).numpy(), scales.numpy())

    def forward(self, tokens: torch.Tensor) -> torch.Tensor:
        tokens = tokens * self._smoothing
        largest = tokens.abs().amax(-1, keepdim=True).clamp(TINY)
        (product,) = self._session.run(None, {"tokens": tokens.div_(largest).numpy()})
        return torch.addcmul(self._bias, torch.from_numpy(product), largest)


def quantise(network: torch.nn.Module, is_wanted: Callable[[str], bool], calibrate: Callable[[], object]) -> None:
    """Replace the linear layers whose names are wanted. `calibrate` runs the network once, on typical input."""
    sizes: dict[torch.nn.Module, torch.Tensor] = {}

    def measure(layer: torch.nn.Module, inputs: tuple[torch.Tensor]) -> None:
        sizes[layer] = inputs[0].flatten(0, -2).square().mean(0).sqrt()

    layers = {
        name: each for name, each in network.named_modules() if isinstance(each, torch.nn.Linear) and is_wanted(name)
    }
    for layer in layers.values():
        layer.register_forward_pre_hook(measure)
    calibrate()
    for name, layer in layers.items():
        network.set_submodule(name, Int8Linear(layer, sizes[layer]))


def _product_with(weights: np.ndarray, scales: np.ndarray) -> onnxruntime.InferenceSession:
    node = helper.make_node("DynamicQuantizeMatMul", ["tokens", "weights", "scales"], ["out"], domain="com.microsoft")
    given, out = ([helper.make_tensor_value_info(name, TensorProto.FLOAT, None)] for name in ("tokens", "out"))
    constants = [numpy_helper.from_array(weights, "weights"), numpy_helper.from_array(scales, "scales")]
    versions = [helper.make_opsetid("", 21), helper.make_opsetid("com.microsoft", 1)]
    model = helper.make_model(
        helper.make_graph([node], "linear", given, out, constants), opset_imports=versions, ir_version=10
    )
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.enable_cpu_mem_arena = 1, False  # an arena for each layer would add up
    return onnxruntime.InferenceSession(model.SerializeToString(), options, providers=["CPUExecutionProvider"])
