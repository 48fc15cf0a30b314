"""A torch network as an ONNX model.

Exporting takes about eight seconds, and the trainer needs a model after every round. So each architecture's graph is
exported once, with its weights as inputs, and kept in the user's cache. A model is that graph with weights filled in.
"""

import copy
import logging
import warnings

import onnx
import torch
from onnx import numpy_helper
from torch import Tensor, nn

from ..records import digest
from ..storage.files import atomic_write
from .weights import cache_folder


def to_onnx(network: nn.Module, size: tuple[int, int], architecture: str) -> bytes:
    """For any number of crops of this height and width. `architecture` must change whenever the graph would."""
    weights = {name: each.detach().cpu() for name, each in network.state_dict().items() if each.is_floating_point()}
    shapes = [(name, tuple(each.shape)) for name, each in weights.items()]
    path = cache_folder() / f"graph-{digest(architecture, size, shapes)}.onnx"
    if not path.exists():
        with atomic_write(path) as file:
            file.write(_export_graph(network, size, weights))
    model = onnx.load_from_string(path.read_bytes())
    used = {name for node in model.graph.node for name in node.input}
    del model.graph.input[1:]
    model.graph.initializer.extend(
        numpy_helper.from_array(each.numpy(), name) for name, each in weights.items() if name in used
    )
    return model.SerializeToString()


class _WeightsAsInputs(nn.Module):
    """The exporter cannot fold inputs into one another, so each keeps its name. onnxruntime folds them on loading."""

    def __init__(self, network: nn.Module, names: list[str]) -> None:
        super().__init__()
        self._call = lambda pixels, weights: torch.func.functional_call(network, dict(zip(names, weights)), pixels)

    def forward(self, pixels: Tensor, weights: list[Tensor]) -> Tensor:
        return self._call(pixels, weights)


def _export_graph(network: nn.Module, size: tuple[int, int], weights: dict[str, Tensor]) -> bytes:
    logging.getLogger("torch.onnx").setLevel(logging.ERROR)
    wrapper = _WeightsAsInputs(copy.deepcopy(network).cpu().eval(), list(weights)).eval()
    with warnings.catch_warnings(action="ignore"):
        program = torch.onnx.export(
            wrapper,
            (torch.zeros(2, 3, *size), [each.contiguous() for each in weights.values()]),
            input_names=["pixels", *weights],
            output_names=["features"],
            dynamic_shapes=({0: "crops"}, [None] * len(weights)),
            verbose=False,
        )
    assert program
    model = program.model_proto
    del model.graph.metadata_props[:], model.graph.value_info[:]
    for node in model.graph.node:
        del node.metadata_props[:]  # stack traces, with the paths of the machine that exported it
    return model.SerializeToString()
