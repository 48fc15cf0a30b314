"""What can be searched by. A query names its embedding space, and turns itself into a vector there."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple, Protocol

import numpy as np

from ...core.images import is_featureless
from ...core.models.embedder import Embedder, Picture, l2_normalise, resize_crop
from ...core.models.versions import APPEARANCE


class QueryEmbedding(NamedTuple):
    vector: np.ndarray  # of length 1
    is_blank: bool = False  # it shows nobody, so nothing can match it


class Query(Protocol):
    @property
    def space(self) -> str: ...

    def embed(self, model: Embedder) -> QueryEmbedding: ...


@dataclass(frozen=True)
class PictureQuery:
    """Crops of one person, each with its camera if that is known."""

    pictures: Sequence[Picture]
    cameras: Sequence[str] | None = None
    space: str = APPEARANCE

    def embed(self, model: Embedder) -> QueryEmbedding:
        pixels = [resize_crop(picture, model.backbone.height, model.backbone.width) for picture in self.pictures]
        return QueryEmbedding(
            l2_normalise(model.queries(pixels, self.cameras).mean(0)), all(map(is_featureless, pixels))
        )
