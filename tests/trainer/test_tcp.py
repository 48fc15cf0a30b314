import pytest
import torch
from passerby.trainer import TCP


def by_the_formulas(features, targets, anchors, scale, leave_one_out):
    """Eq. 1 to 3 and 5, one crop and one column at a time."""
    classes = len(anchors)
    alpha = sum(anchor.norm() for anchor in anchors) / classes if classes else scale
    losses = []
    for row, (feature, target) in enumerate(zip(features, targets)):
        columns = list(anchors)
        for cluster in range(classes, max(targets) + 1):
            crops = [other for other, each in enumerate(targets) if each == cluster]
            if leave_one_out and crops != [row]:
                crops = [other for other in crops if other != row]
            total = sum(features[other] / features[other].norm() for other in crops)
            columns.append(alpha * total / total.norm())
        y = [column @ feature for column in columns]
        losses.append(-torch.log(torch.exp(y[target]) / sum(torch.exp(each) for each in y)))
    return sum(losses) / len(losses)


@pytest.mark.parametrize("leave_one_out", [False, True])
@pytest.mark.parametrize(
    ("classes", "targets"),
    [(0, [0, 0, 0, 1, 1, 2, 2, 2, 3]), (4, [0, 3, 3, 1, 2]), (3, [4, 0, 3, 3, 2, 4, 4, 5, 5, 0])],
    ids=["M=0", "l=0", "mixed"],
)
def test_loss_and_gradients_match_the_formulas(classes, targets, leave_one_out):
    torch.manual_seed(0)
    layer = TCP(6, classes, 3.0, leave_one_out).double()
    layer.anchors.data *= torch.rand(classes, 1) + 0.5
    features = torch.randn(len(targets), 6, dtype=torch.double, requires_grad=True)
    ours = layer.loss(features, torch.tensor(targets))
    theirs = by_the_formulas(features, targets, layer.anchors, 3.0, leave_one_out)
    inputs = [features, layer.anchors] if classes else [features]
    torch.testing.assert_close(ours, theirs)
    torch.testing.assert_close(torch.autograd.grad(ours, inputs), torch.autograd.grad(theirs, inputs))


def test_remembered_crops_count_as_if_they_were_in_the_batch():
    torch.manual_seed(0)
    layer, features, targets = TCP(6), torch.randn(6, 6), torch.tensor([0, 1, 0, 0, 1, 2])
    remembered = torch.nn.functional.normalize(features[3:])
    torch.testing.assert_close(layer(features[:3], targets[:3], remembered), layer(features, targets)[:3])
