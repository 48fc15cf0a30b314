"""Transductive Centroid Projection (Liu et al., ECCV 2018). docs/learning.md lists where it departs from the paper."""

import torch
from torch import Tensor, nn
from torch.nn.functional import cross_entropy, normalize


class TCP(nn.Module):
    """A classifier [W | C] without bias: M learnt anchors, and a centroid for each of the batch's l clusters.

    With no classes (M = 0) it is unsupervised; with no clusters in the batch (l = 0), supervised.

    Args:
        dimension: D, the length of a feature.
        classes: M, the number of labelled people.
        scale: the anchors' length at the start, and alpha when M = 0. Larger makes the softmax sharper.
        leave_one_out: keep each crop out of its own centroid, so that it is not recognised for free.
    """

    def __init__(self, dimension: int, classes: int = 0, scale: float = 10.0, leave_one_out: bool = True) -> None:
        super().__init__()
        self.anchors = nn.Parameter(scale * normalize(torch.randn(classes, dimension)))
        self.scale, self.leave_one_out = scale, leave_one_out

    @property
    def alpha(self) -> Tensor | float:
        """Section 3.2: centroids are as long as the anchors are on average."""
        return self.anchors.norm(dim=1).mean() if len(self.anchors) else self.scale

    def forward(self, features: Tensor, targets: Tensor, remembered: Tensor | None = None) -> Tensor:
        """The logits y = [W | C]^T f, of shape n x (M + l).

        Args:
            features: n x D, labelled and unlabelled crops in any order.
            targets: n columns: below M for a labelled person, M + k for cluster k.
            remembered: l x D, for each cluster the sum of the unit features of crops outside this batch.
        """
        rows = torch.nonzero(targets >= len(self.anchors))[:, 0]
        cluster, directions = targets[rows] - len(self.anchors), normalize(features[rows])
        if remembered is None:
            remembered = features.new_zeros(int(cluster.max()) + 1 if len(rows) else 0, features.shape[1])

        sums = remembered.index_add(0, cluster, directions)
        centroids = self.alpha * normalize(sums)  # Eq. 5
        logits = features @ torch.cat([self.anchors, centroids]).T

        if self.leave_one_out:
            others = sums[cluster] - directions
            alone = others.norm(dim=1, keepdim=True) < 1e-3
            own = self.alpha * normalize(torch.where(alone, directions, others))
            logits = logits.index_put((rows, targets[rows]), (features[rows] * own).sum(1))
        return logits

    def loss(self, features: Tensor, targets: Tensor) -> Tensor:
        """The paper's softmax loss (Eq. 2 and 3). The trainer uses a camera-aware form of it, in fitting/loss.py."""
        return cross_entropy(self(features, targets), targets)
