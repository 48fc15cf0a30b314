"""The pairwise-constraints Gaussian RBM (Chu et al., 2018). docs/identities.md lists the departures from the paper."""

import json
import math
from functools import partial
from numbers import Integral, Real
from pathlib import Path
from typing import Any, Self

import numpy as np
import safetensors.numpy
import torch
from safetensors import safe_open
from scipy.special import expit
from sklearn.base import BaseEstimator, ClassNamePrefixFeaturesOutMixin, TransformerMixin
from sklearn.utils import check_random_state, check_scalar
from sklearn.utils.validation import check_is_fitted, validate_data
from torch import Tensor
from torch.optim.sgd import sgd

from .pcgrbm_pairs import Pairs

# Chosen on digits, faces and person embeddings, with other draws than benchmarks/identities/pcgrbm.py scores.
CANNOT_LINK_POWER = 1.5  # of the power mean; a higher one lets the closest cannot-links dominate more
DISTANCE_FLOOR = 0.1  # of the mean cannot-link distance, added to each so that one wrong pair cannot take over
PRIOR_PAIRS = 50  # with this many must-links, the constraints have a quarter of their weight
INPUT_NOISE = 0.4  # standard deviations, added to the inputs of the constraint term
INITIAL_SPREAD = 0.7  # of the hidden units' inputs at the start: on the sigmoid's straight part
MOMENTUM = 0.9
DIVERGED_ERROR = 1e3  # times the first reconstruction error
LEARNT = ("mean_", "scale_", "weights_", "visible_bias_", "hidden_bias_")


def contrastive_divergence(
    weights: Tensor, visible_bias: Tensor, hidden_bias: Tensor, visible: Tensor, generator: torch.Generator
) -> tuple[list[Tensor], float]:
    """CD-1 for Gaussian visible units: each parameter's gradient, summed over rows; and the reconstruction error."""
    hidden = torch.sigmoid(visible @ weights + hidden_bias)
    sampled = (torch.rand(hidden.shape, generator=generator) < hidden).float()
    reconstructed = sampled @ weights.T + visible_bias
    hidden_again = torch.sigmoid(reconstructed @ weights + hidden_bias)
    error = reconstructed - visible
    gradients = [reconstructed.T @ hidden_again - visible.T @ hidden, error.sum(0), (hidden_again - hidden).sum(0)]
    return gradients, float(error.square().mean())


def constraint_loss(hidden: Tensor, must: Tensor, cannot: Tensor) -> Tensor:
    """log(J_M / J_C), for k x 2 rows of `hidden`.

    J_M is the mean squared distance of the must-link pairs. J_C is a power mean of the same for the cannot-link pairs,
    which the closest ones dominate.
    """
    first, second = torch.cat([must, cannot]).T
    distances = (hidden.index_select(0, first) - hidden.index_select(0, second)).square().sum(1)
    near, far = distances.split([len(must), len(cannot)])
    far = far + DISTANCE_FLOOR * far.mean() + 1e-9
    log_j_m = ((near.sum() + 1e-9) / len(near)).log()
    log_j_c = -((-CANNOT_LINK_POWER * far.log()).logsumexp(0) - math.log(len(far))) / CANNOT_LINK_POWER
    return log_j_m - log_j_c


class PCGRBM(ClassNamePrefixFeaturesOutMixin, TransformerMixin, BaseEstimator):
    """Hidden features in which must-link pairs lie close, and cannot-link pairs far apart.

    Args:
        n_components: hidden units.
        constraint_share: the constraints' share of each update (1 - lambda in the paper); the rest is CD-1's.
        learning_rate: for gradient descent with momentum. Too much diverges.
        n_steps: mini-batches to train on, whatever the size of the data.
        batch_size: rows for CD-1, and must-link pairs, in a step. It has four times as many cannot-links.
        random_state: as everywhere in scikit-learn.
    """

    def __init__(
        self,
        n_components: int = 256,
        *,
        constraint_share: float = 0.8,
        learning_rate: float = 0.025,
        n_steps: int = 200,
        batch_size: int = 256,
        random_state: Any = None,
    ) -> None:
        self.n_components, self.constraint_share, self.learning_rate = n_components, constraint_share, learning_rate
        self.n_steps, self.batch_size, self.random_state = n_steps, batch_size, random_state

    def fit(self, X: Any, y: Any = None, *, must_link: Any = None, cannot_link: Any = None) -> Self:
        """`y` has a label for each row, or -1 where it is unknown. Links are k x 2 row numbers."""
        self._check_parameters()
        X = validate_data(self, X, dtype=[np.float64, np.float32])
        pairs = Pairs(len(X), y, must_link, cannot_link)
        self.mean_, spread = X.mean(0, dtype=np.float64), X.std(0, dtype=np.float64)
        self.scale_ = np.where(spread > 1e-12 * np.abs(self.mean_), spread, 1)
        if not np.isfinite(self.scale_).all():
            raise ValueError("X holds values too large to standardise. Rescale it.")
        seed = check_random_state(self.random_state).randint(2**31)
        learnt = self._train(torch.from_numpy(self._standard(X).astype(np.float32)), pairs, np.random.default_rng(seed))
        self.weights_, self.visible_bias_, self.hidden_bias_ = (each.contiguous().numpy() for each in learnt)
        return self

    def transform(self, X: Any) -> np.ndarray:
        """The chance that each hidden unit is on."""
        check_is_fitted(self)
        X = validate_data(self, X, dtype=[np.float64, np.float32], reset=False)
        return expit(self._standard(X) @ self.weights_ + self.hidden_bias_)

    def save(self, path: str | Path) -> None:
        """As safetensors. A `random_state` that is not a number is saved as None."""
        check_is_fitted(self)
        state = self.random_state if isinstance(self.random_state, Integral) else None
        about = {
            "parameters": self.get_params() | {"random_state": state},
            "names": getattr(self, "feature_names_in_", None),
        }
        arrays = {name: getattr(self, name) for name in LEARNT}
        safetensors.numpy.save_file(arrays, path, {"pcgrbm": json.dumps(about, default=lambda each: each.tolist())})

    @classmethod
    def load(cls, path: str | Path) -> Self:
        with safe_open(path, "numpy") as file:
            if "pcgrbm" not in (file.metadata() or {}):
                raise ValueError(f"{path} was not written by PCGRBM.save.")
            about = json.loads(file.metadata()["pcgrbm"])
            model: Any = cls(**about["parameters"])
            vars(model).update({name: file.get_tensor(name) for name in LEARNT})
        model.n_features_in_ = len(model.mean_)
        if about["names"]:
            model.feature_names_in_ = np.array(about["names"], object)
        return model

    @property
    def _n_features_out(self) -> int:
        return len(self.hidden_bias_)

    def __sklearn_tags__(self) -> Any:
        tags: Any = super().__sklearn_tags__()
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags

    def _standard(self, X: np.ndarray) -> np.ndarray:
        return (X - self.mean_.astype(X.dtype)) / self.scale_.astype(X.dtype)

    def _check_parameters(self) -> None:
        try:
            for name, least in (("n_components", 1), ("n_steps", 0), ("batch_size", 1)):
                check_scalar(getattr(self, name), name, Integral, min_val=least)
            check_scalar(self.constraint_share, "constraint_share", Real, min_val=0, max_val=1)
            check_scalar(self.learning_rate, "learning_rate", Real, min_val=0, include_boundaries="neither")
        except TypeError as error:
            raise ValueError(str(error)) from None

    @torch.inference_mode(False)  # which also turns gradients on, whatever the caller's mode
    def _train(self, data: Tensor, pairs: Pairs, rng: np.random.Generator) -> list[Tensor]:
        """The update: SGD with momentum, on a weighted sum of CD-1's gradient and the constraint loss's."""
        generator, width = torch.Generator().manual_seed(int(rng.integers(2**62))), data.shape[1]
        weights, hidden_bias = _initial_weights(data, self.n_components, rng), data.new_zeros(self.n_components)
        visible_bias = data.new_zeros(width)
        learnt = [weights, visible_bias, hidden_bias]
        momenta: list[Tensor | None] = [None] * len(learnt)
        cd_weight = (1 - self.constraint_share) / (self.batch_size * width)
        # A handful of pairs would be overfitted, so their weight grows with their number.
        constraint_weight = self.constraint_share * (pairs.must_count / (pairs.must_count + PRIOR_PAIRS)) ** 2
        first_error = None
        for step in range(self.n_steps):
            visible = data[rng.integers(len(data), size=self.batch_size)]
            gradients, error = contrastive_divergence(weights, visible_bias, hidden_bias, visible, generator)
            for_weights, for_visible_bias, for_hidden_bias = (cd_weight * each for each in gradients)
            if pairs:
                must, cannot = pairs.draw(self.batch_size, 4 * self.batch_size, rng)
                by_weights, by_bias = _constraint_gradients(weights, hidden_bias, data, must, cannot, generator)
                for_weights += constraint_weight * by_weights
                for_hidden_bias += constraint_weight * by_bias
            _sgd_step(learnt, [for_weights, for_visible_bias, for_hidden_bias], momenta, lr=self.learning_rate)
            first_error = first_error or error + 1
            if not (error < DIVERGED_ERROR * first_error and math.isfinite(weights.sum())):
                raise FloatingPointError(
                    f"Training diverged at step {step + 1}: learning_rate={self.learning_rate:g} is too high. Lower it."
                )
        return learnt


# torch.optim's functional form. Its SGD class imports the compiler, which takes longer than most fits.
_sgd_step = partial(sgd, momentum=MOMENTUM, weight_decay=0, dampening=0, nesterov=False, maximize=False)


def _constraint_gradients(
    weights: Tensor, hidden_bias: Tensor, data: Tensor, must: np.ndarray, cannot: np.ndarray, generator: torch.Generator
) -> tuple[Tensor, ...]:
    rows, places = torch.from_numpy(np.concatenate([must, cannot])).unique(return_inverse=True)
    noisy = data[rows] + INPUT_NOISE * torch.randn(len(rows), data.shape[1], generator=generator)
    weights, hidden_bias = weights.detach().requires_grad_(), hidden_bias.detach().requires_grad_()
    loss = constraint_loss(torch.sigmoid(noisy @ weights + hidden_bias), *places.split([len(must), len(cannot)]))
    return torch.autograd.grad(loss, (weights, hidden_bias))


def _initial_weights(data: Tensor, units: int, rng: np.random.Generator) -> Tensor:
    """A random rotation of the data's main directions, so that training starts with its distances nearly intact."""
    sample = data[rng.permutation(len(data))[: 8 * units]].numpy()
    directions = (
        np.linalg.svd(sample, full_matrices=False)[2][:units] if data.shape[1] > units else np.eye(data.shape[1])
    )
    weights = directions.T @ np.linalg.qr(rng.standard_normal((units, len(directions))))[0].T
    return torch.from_numpy(weights * INITIAL_SPREAD / max((sample @ weights).std(), 1e-3)).float()
