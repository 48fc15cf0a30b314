"""Online learning by Transductive Centroid Projection."""

from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from .tcp import TCP

__all__ = ["TCP"]


def __getattr__(name: str) -> Any:
    # On first use, so that evaluation does not wait for torch.
    if name == "TCP":
        from .tcp import TCP

        return TCP
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
