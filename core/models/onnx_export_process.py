"""The process that `onnx_export` starts. Its arguments are the network's settings as JSON, and the file to write."""

import json
import sys
from pathlib import Path

import torch
from onnx import numpy_helper
from torch import Tensor, nn

from ..errors import DownloadFailed, PasserbyError
from ..settings import Settings
from ..storage.files import atomic_write
from .network import Network
from .onnx_export import DOWNLOAD_FAILED, REFUSED


class _WeightsAsInputs(nn.Module):
    """The exporter cannot fold inputs into one another, so each keeps its name. onnxruntime folds them on loading."""

    def __init__(self, network: nn.Module, names: list[str]) -> None:
        super().__init__()
        self._call = lambda pixels, weights: torch.func.functional_call(network, dict(zip(names, weights)), pixels)

    def forward(self, pixels: Tensor, weights: list[Tensor]) -> Tensor:
        return self._call(pixels, weights)


def export(network: Network) -> bytes:
    """For any number of crops."""
    weights = network.eval().weights()
    program = torch.onnx.export(
        _WeightsAsInputs(network, list(weights)).eval(),
        (torch.zeros(2, 3, *network.size), [torch.tensor(each) for each in weights.values()]),
        input_names=["pixels", *weights],
        output_names=["features"],
        dynamic_shapes=({0: "crops"}, [None] * len(weights)),
        verbose=False,
    )
    assert program
    model = program.model_proto
    graph = model.graph
    used = {name for node in graph.node for name in node.input}
    graph.initializer.extend(numpy_helper.from_array(each, name) for name, each in weights.items() if name in used)
    del graph.input[1:], graph.metadata_props[:], graph.value_info[:]
    for node in graph.node:
        del node.metadata_props[:]  # stack traces, with the paths of the machine that exported it
    return model.SerializeToString()


if __name__ == "__main__":
    values = json.loads(sys.argv[1])
    values["models"] = values["models"] and Path(values["models"])
    try:
        exported = export(Network(Settings.model_construct(**values)))
    except PasserbyError as error:
        print(error)
        sys.exit(DOWNLOAD_FAILED if isinstance(error, DownloadFailed) else REFUSED)
    with atomic_write(sys.argv[2]) as file:
        file.write(exported)
