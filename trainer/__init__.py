"""The learning stages: online training by Transductive Centroid Projection (TCP), and identity refinement.

`tcp.py` and `pcgrbm.py` are the two papers' methods, apart from the rest of the system. It may import core.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from .pcgrbm import PCGRBM
    from .tcp import TCP

__all__ = ["PCGRBM", "TCP"]


def __getattr__(name: str) -> Any:
    # On first use, so that evaluation does not wait for torch.
    if name in __all__:
        return getattr(import_module(f".{name.lower()}", __name__), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
