"""The pairwise-constraints Gaussian RBM (Chu et al., 2018). docs/identities.md lists the departures from the paper."""

import json
import math
from numbers import Integral, Real
from pathlib import Path
from typing import Any, ClassVar, Self

import numpy as np
import safetensors.numpy
import torch
from safetensors import safe_open
from scipy.special import expit
from sklearn.base import BaseEstimator, ClassNamePrefixFeaturesOutMixin, TransformerMixin
from sklearn.utils import check_random_state
from sklearn.utils._param_validation import Interval
from sklearn.utils.validation import check_is_fitted, validate_data
from torch import Tensor

from .pcgrbm_pairs import Pairs

NEAREST_FOCUS = 1.5  # the power by which close cannot-links outweigh far ones
FLOOR = 0.1  # of the mean cannot-link distance, so that one wrong pair cannot take over
FEW_PAIRS = 50
INPUT_NOISE = 0.4
FIRST_SPREAD = 0.7  # of the hidden units' inputs: on the sigmoid's straight part
MOMENTUM = 0.9
DIVERGED_ERROR = 1e3  # times the first reconstruction error
LEARNT = ("mean_", "scale_", "weights_", "visible_bias_", "hidden_bias_")


def constraint_gradient(
    weights: Tensor, hidden_bias: Tensor, visible: Tensor, must: Tensor, cannot: Tensor
) -> tuple[Tensor, Tensor]:
    """The gradient of log(J_M / J_C) for the weights and the hidden bias.

    J_M is the mean squared distance between the hidden units of `must` pairs. J_C is a power mean of the
    same for `cannot` pairs, which the closest dominate. Pairs are k x 2 rows of `visible`.
    """
    hidden = torch.sigmoid(visible @ weights + hidden_bias)
    first, second = torch.cat([must, cannot]).T
    differences = hidden[first] - hidden[second]
    near, far = differences.square().sum(1).split([len(must), len(cannot)])
    floored = far + FLOOR * far.mean() + 1e-9
    push = (-NEAREST_FOCUS * floored.log()).softmax(0) / floored
    slopes = torch.cat([(1 / (near.sum() + 1e-9)).expand(len(near)), -push - FLOOR * push.mean()])
    by_pair = 2 * slopes[:, None] * differences
    by_hidden = torch.zeros_like(hidden).index_add_(0, first, by_pair).index_add_(0, second, by_pair, alpha=-1)
    by_input = by_hidden * hidden * (1 - hidden)
    return visible.T @ by_input, by_input.sum(0)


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

    _parameter_constraints: ClassVar[dict[str, Any]] = {
        "n_components": [Interval(Integral, 1, None, closed="left")],
        "constraint_share": [Interval(Real, 0, 1, closed="both")],
        "learning_rate": [Interval(Real, 0, None, closed="neither")],
        "n_steps": [Interval(Integral, 0, None, closed="left")],
        "batch_size": [Interval(Integral, 1, None, closed="left")],
        "random_state": ["random_state"],
    }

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
        self._validate_params()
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

    def _train(self, data: Tensor, pairs: Pairs, rng: np.random.Generator) -> list[Tensor]:
        generator, width = torch.Generator().manual_seed(int(rng.integers(2**62))), data.shape[1]
        learnt = [
            _first_weights(data, self.n_components, rng),
            data.new_zeros(width),
            data.new_zeros(self.n_components),
        ]
        weights, visible_bias, hidden_bias = learnt
        velocities, first_error = [torch.zeros_like(each) for each in learnt], None
        # A handful of pairs would be learnt by heart, so they earn their weight by their number.
        pull = self.constraint_share * (pairs.must_count / (pairs.must_count + FEW_PAIRS)) ** 2
        for step in range(self.n_steps):
            visible = data[rng.integers(len(data), size=self.batch_size)]
            hidden = torch.sigmoid(visible @ weights + hidden_bias)
            sampled = (torch.rand(hidden.shape, generator=generator) < hidden).float()
            rebuilt = sampled @ weights.T + visible_bias
            again = torch.sigmoid(rebuilt @ weights + hidden_bias)
            share = (1 - self.constraint_share) / (self.batch_size * width)  # CD-1, for each row and input
            gradients = [
                share * (rebuilt.T @ again - visible.T @ hidden),
                share * (rebuilt - visible).sum(0),
                share * (again - hidden).sum(0),
            ]
            if pairs:
                must, cannot = pairs.draw(self.batch_size, 4 * self.batch_size, rng)
                rows, places = torch.from_numpy(np.concatenate([must, cannot])).unique(return_inverse=True)
                noisy = data[rows] + INPUT_NOISE * torch.randn(len(rows), width, generator=generator)
                by_weights, by_bias = constraint_gradient(
                    weights, hidden_bias, noisy, *places.split([len(must), len(cannot)])
                )
                gradients[0] += pull * by_weights
                gradients[2] += pull * by_bias
            for parameter, velocity, gradient in zip(learnt, velocities, gradients):
                parameter.sub_(velocity.mul_(MOMENTUM).add_(gradient), alpha=self.learning_rate)
            error = float((rebuilt - visible).square().mean())
            first_error = first_error or error + 1
            if not (error < DIVERGED_ERROR * first_error and math.isfinite(weights.sum())):
                raise FloatingPointError(
                    f"Training diverged at step {step + 1}: learning_rate={self.learning_rate:g} is too high. Lower it."
                )
        return learnt


def _first_weights(data: Tensor, units: int, rng: np.random.Generator) -> Tensor:
    """A random rotation of the data's main directions, so that training starts with its distances nearly intact."""
    sample = data[rng.permutation(len(data))[: 8 * units]].numpy()
    directions = (
        np.linalg.svd(sample, full_matrices=False)[2][:units] if data.shape[1] > units else np.eye(data.shape[1])
    )
    weights = directions.T @ np.linalg.qr(rng.standard_normal((units, len(directions))))[0].T
    return torch.from_numpy(weights * FIRST_SPREAD / max((sample @ weights).std(), 1e-3)).float()
