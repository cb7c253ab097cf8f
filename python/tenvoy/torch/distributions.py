"""`torch.distributions`: the common ones, written on this package's tensors."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import Any

import tenvoy as tv
from tenvoy import torch

from . import _modules
from .nn import functional

__all__ = [
    "Bernoulli",
    "Categorical",
    "Distribution",
    "Exponential",
    "Independent",
    "Laplace",
    "LogNormal",
    "Multinomial",
    "MultivariateNormal",
    "Normal",
    "OneHotCategorical",
    "Poisson",
    "Uniform",
    "kl_divergence",
]

Shape = Sequence[int]
_LOG_ROOT_TAU = math.log(math.tau) / 2


def _broadcast(*given: Any) -> Any:
    dtype = next((x.dtype for x in given if torch.is_tensor(x)), torch.get_default_dtype())
    tensors = [x if torch.is_tensor(x) else torch.tensor(x, dtype=dtype) for x in given]
    return torch.broadcast_tensors(*tensors)


def _inside(probs: Any) -> Any:
    """Chances moved off 0 and 1, so that their logarithms are finite."""
    eps = torch.finfo(probs.dtype).eps
    return probs.clamp(eps, 1 - eps)


def _one_of(probs: Any, logits: Any) -> None:
    if (probs is None) == (logits is None):
        raise tv.InputError("give one of probs and logits")


class Distribution:
    """The base of all. A draw's shape is that of the samples, the batch and then one event.

    Parameters, and the values given to `log_prob`, are checked unless `validate_args` is false.
    """

    has_rsample = False
    variance: Any

    def __init__(
        self, batch_shape: Shape = (), event_shape: Shape = (), validate_args: bool | None = None
    ) -> None:
        self.batch_shape, self.event_shape = torch.Size(batch_shape), torch.Size(event_shape)
        self._validates = validate_args is not False

    def _require(self, rule: str, holds: Callable[[], Any]) -> None:
        if self._validates and not holds().all():
            raise tv.InputError(f"{type(self).__name__}: {rule}")

    def _noise(self, draw: Any, sample_shape: Shape, like: Any) -> Any:
        return draw((*sample_shape, *self.batch_shape, *self.event_shape), dtype=like.dtype)

    def rsample(self, sample_shape: Shape = ()) -> Any:
        """A draw that has a gradient with respect to the parameters."""
        raise NotImplementedError(f"{type(self).__name__} has no rsample")

    def sample(self, sample_shape: Shape = ()) -> Any:
        """A draw, with no gradient."""
        with tv.no_grad():
            return self.rsample(sample_shape)

    def log_prob(self, value: Any) -> Any:
        """The logarithm of the density, or of the chance, of each event."""
        raise NotImplementedError(f"{type(self).__name__} has no log_prob")

    def entropy(self) -> Any:
        """The entropy of each distribution in the batch."""
        raise NotImplementedError(f"{type(self).__name__} has no entropy")

    @property
    def stddev(self) -> Any:
        """The root of the variance."""
        return self.variance.sqrt()


class _LocationScale(Distribution):
    has_rsample = True
    mean = mode = property(lambda self: self.loc, doc="`loc`.")

    def __init__(self, loc: Any, scale: Any, validate_args: bool | None = None) -> None:
        self.loc, self.scale = _broadcast(loc, scale)
        super().__init__(self.loc.shape, (), validate_args)
        valid = "scale must be positive, and loc a number"
        self._require(valid, lambda: (self.scale > 0) & ~self.loc.isnan())


class Normal(_LocationScale):
    """The normal distribution with mean `loc` and standard deviation `scale`."""

    variance = property(lambda self: self.scale**2, doc="The square of `scale`.")
    stddev = property(lambda self: self.scale, doc="`scale`.")

    def rsample(self, sample_shape: Shape = ()) -> Any:
        return self.loc + self._noise(torch.randn, sample_shape, self.loc) * self.scale

    def log_prob(self, value: Any) -> Any:
        return -(((value - self.loc) / self.scale) ** 2) / 2 - self.scale.log() - _LOG_ROOT_TAU

    def cdf(self, value: Any) -> Any:
        """The chance of a draw below `value`."""
        return (1 + torch.erf((value - self.loc) / self.scale / math.sqrt(2))) / 2

    def icdf(self, value: Any) -> Any:
        """The inverse of `cdf`."""
        return self.loc + self.scale * torch.erfinv(2 * value - 1) * math.sqrt(2)

    def entropy(self) -> Any:
        return self.scale.log() + (0.5 + _LOG_ROOT_TAU)


class LogNormal(Distribution):
    """The exponential of a `Normal`."""

    has_rsample = True
    mean = property(lambda self: (self.loc + self.scale**2 / 2).exp(), doc="The mean.")
    variance = property(lambda self: (self.scale**2).expm1() * self.mean**2, doc="The variance.")

    def __init__(self, loc: Any, scale: Any, validate_args: bool | None = None) -> None:
        self.base_dist = Normal(loc, scale, validate_args)
        self.loc, self.scale = self.base_dist.loc, self.base_dist.scale
        super().__init__(self.loc.shape, (), validate_args)

    def rsample(self, sample_shape: Shape = ()) -> Any:
        return self.base_dist.rsample(sample_shape).exp()

    def log_prob(self, value: Any) -> Any:
        self._require("a value must be positive", lambda: value > 0)
        return self.base_dist.log_prob(value.log()) - value.log()

    def entropy(self) -> Any:
        return self.base_dist.entropy() + self.loc


class Laplace(_LocationScale):
    """The distribution whose density falls exponentially on both sides of `loc`."""

    variance = property(lambda self: 2 * self.scale**2, doc="The variance.")

    def rsample(self, sample_shape: Shape = ()) -> Any:
        up, down = (torch.log1p(-self._noise(torch.rand, sample_shape, self.loc)) for _ in range(2))
        return self.loc + (up - down) * self.scale

    def log_prob(self, value: Any) -> Any:
        return -abs(value - self.loc) / self.scale - (2 * self.scale).log()

    def entropy(self) -> Any:
        return 1 + (2 * self.scale).log()


class Uniform(Distribution):
    """Even from `low` to below `high`."""

    has_rsample = True
    mean = property(lambda self: (self.low + self.high) / 2, doc="The mean.")
    variance = property(lambda self: (self.high - self.low) ** 2 / 12, doc="The variance.")

    def __init__(self, low: Any, high: Any, validate_args: bool | None = None) -> None:
        self.low, self.high = _broadcast(low, high)
        super().__init__(self.low.shape, (), validate_args)
        self._require("low must be below high", lambda: self.low < self.high)

    def rsample(self, sample_shape: Shape = ()) -> Any:
        return self.low + self._noise(torch.rand, sample_shape, self.low) * (self.high - self.low)

    def log_prob(self, value: Any) -> Any:
        self._require(
            "a value must be in range", lambda: (self.low <= value) & (value <= self.high)
        )
        return ((self.low <= value) & (value < self.high)).type_as(self.low).log() - self.entropy()

    def entropy(self) -> Any:
        return (self.high - self.low).log()


class _Rate(Distribution):
    def __init__(self, rate: Any, validate_args: bool | None = None) -> None:
        (self.rate,) = _broadcast(rate)
        super().__init__(self.rate.shape, (), validate_args)
        self._require("the rate must not be negative", lambda: self.rate >= 0)


class Exponential(_Rate):
    """The wait for an event that comes at this rate."""

    has_rsample = True
    mean = property(lambda self: 1 / self.rate, doc="The mean.")
    variance = property(lambda self: self.rate**-2, doc="The variance.")

    def rsample(self, sample_shape: Shape = ()) -> Any:
        return -torch.log1p(-self._noise(torch.rand, sample_shape, self.rate)) / self.rate

    def log_prob(self, value: Any) -> Any:
        self._require("a value must not be negative", lambda: value >= 0)
        return self.rate.log() - self.rate * value

    def entropy(self) -> Any:
        return 1 - self.rate.log()


class Poisson(_Rate):
    """The count of events that come at this rate."""

    mean = variance = property(lambda self: self.rate, doc="The rate.")

    def sample(self, sample_shape: Shape = ()) -> Any:
        return torch.poisson(self.rate.expand((*sample_shape, *self.batch_shape)))

    def log_prob(self, value: Any) -> Any:
        self._require("a value must be a count", lambda: (value >= 0) & (value % 1 == 0))
        return value.xlogy(self.rate) - self.rate - (value + 1).lgamma()


class Bernoulli(Distribution):
    """1 with the chance `probs`, or with the sigmoid of `logits`, and else 0."""

    mean = property(lambda self: self.probs, doc="The chance of 1.")
    variance = property(lambda self: self.probs * (1 - self.probs), doc="The variance.")

    def __init__(
        self, probs: Any = None, logits: Any = None, validate_args: bool | None = None
    ) -> None:
        _one_of(probs, logits)
        (given,) = _broadcast(logits if probs is None else probs)
        self.probs = given.sigmoid() if probs is None else given
        self.logits = given if probs is None else _inside(given).logit()
        super().__init__(given.shape, (), validate_args)
        self._require("probs must be from 0 to 1", lambda: (self.probs >= 0) & (self.probs <= 1))

    def sample(self, sample_shape: Shape = ()) -> Any:
        return self.probs.expand((*sample_shape, *self.batch_shape)).bernoulli()

    def _cross_entropy(self, target: Any) -> Any:
        loss: Any = functional.binary_cross_entropy_with_logits
        return loss(*_broadcast(self.logits, target), reduction="none")

    def log_prob(self, value: Any) -> Any:
        self._require("a value must be 0 or 1", lambda: (value == 0) | (value == 1))
        return -self._cross_entropy(value)

    def entropy(self) -> Any:
        return self._cross_entropy(self.probs)


class Categorical(Distribution):
    """The number of a class, by the weights `probs` or the `logits` along the last axis."""

    mode = property(lambda self: self.probs.argmax(-1), doc="The likeliest class.")

    def __init__(
        self, probs: Any = None, logits: Any = None, validate_args: bool | None = None
    ) -> None:
        _one_of(probs, logits)
        self.probs = logits.softmax(-1) if probs is None else probs / probs.sum(-1, keepdim=True)
        self.logits = logits.log_softmax(-1) if probs is None else _inside(self.probs).log()
        super().__init__(self.probs.shape[:-1], (), validate_args)
        self._require("the chances must be numbers, and not negative", lambda: self.probs >= 0)

    def sample(self, sample_shape: Shape = ()) -> Any:
        rows = self.probs.detach().reshape(-1, self.probs.shape[-1])
        drawn = rows.multinomial(math.prod(sample_shape), True)
        return drawn.T.reshape((*sample_shape, *self.batch_shape))

    def log_prob(self, value: Any) -> Any:
        classes, logits = torch.broadcast_tensors(value.long().unsqueeze(-1), self.logits)
        return logits.gather(-1, classes[..., :1]).squeeze(-1)

    def entropy(self) -> Any:
        return -(self.logits.clamp(min=torch.finfo(self.logits.dtype).min) * self.probs).sum(-1)


class Multinomial(Distribution):
    """How often each class comes up in `total_count` draws of a `Categorical`."""

    mean = property(lambda self: self.probs * self.total_count, doc="The mean.")
    variance = property(lambda self: self.mean * (1 - self.probs), doc="The variance.")

    def __init__(
        self,
        total_count: int = 1,
        probs: Any = None,
        logits: Any = None,
        validate_args: bool | None = None,
    ) -> None:
        self.total_count, self._classes = total_count, Categorical(probs, logits, validate_args)
        self.probs, self.logits = self._classes.probs, self._classes.logits
        super().__init__(self.probs.shape[:-1], self.probs.shape[-1:], validate_args)

    def sample(self, sample_shape: Shape = ()) -> Any:
        drawn = self._classes.sample((self.total_count, *sample_shape)).movedim(0, -1)
        counts = self._noise(torch.zeros, sample_shape, self.probs)
        return counts.scatter_add(-1, drawn, torch.ones_like(drawn, dtype=counts.dtype))

    def log_prob(self, value: Any) -> Any:
        orders = (value.sum(-1) + 1).lgamma() - (value + 1).lgamma().sum(-1)
        return orders + (torch.where(value == 0, 0, self.logits) * value).sum(-1)


class OneHotCategorical(Multinomial):
    """A `Categorical` whose draws are rows of zeros with a one."""

    def __init__(
        self, probs: Any = None, logits: Any = None, validate_args: bool | None = None
    ) -> None:
        super().__init__(1, probs, logits, validate_args)

    def entropy(self) -> Any:
        return self._classes.entropy()


class MultivariateNormal(Distribution):
    """Normal vectors, by their covariance, its inverse, or its lower Cholesky factor."""

    has_rsample = True
    mean = mode = property(lambda self: self.loc, doc="`loc`.")
    covariance_matrix = property(lambda self: self.scale_tril @ self.scale_tril.mT, doc="It.")
    variance = property(lambda self: self.scale_tril.square().sum(-1), doc="Each element's.")

    def __init__(
        self,
        loc: Any,
        covariance_matrix: Any = None,
        precision_matrix: Any = None,
        scale_tril: Any = None,
        validate_args: bool | None = None,
    ) -> None:
        if sum(x is not None for x in (covariance_matrix, precision_matrix, scale_tril)) != 1:
            raise tv.InputError("give one of covariance_matrix, precision_matrix and scale_tril")
        if precision_matrix is not None:
            covariance_matrix = torch.linalg.inv(precision_matrix)
        factor = (
            scale_tril if covariance_matrix is None else torch.linalg.cholesky(covariance_matrix)
        )
        batch = torch.broadcast_shapes(loc.shape[:-1], factor.shape[:-2])
        self.loc, self.scale_tril = loc.expand(*batch, -1), factor.expand(*batch, -1, -1)
        super().__init__(batch, loc.shape[-1:], validate_args)

    def _half_log_determinant(self) -> Any:
        return self.scale_tril.diagonal(0, -2, -1).log().sum(-1)

    def _whitened_square(self, columns: Any) -> Any:
        solved = torch.linalg.solve_triangular(self.scale_tril, columns, upper=False)
        return solved.square().sum((-2, -1))

    def rsample(self, sample_shape: Shape = ()) -> Any:
        noise = self._noise(torch.randn, sample_shape, self.loc)
        return self.loc + (self.scale_tril @ noise[..., None])[..., 0]

    def log_prob(self, value: Any) -> Any:
        distance = self._whitened_square((value - self.loc)[..., None])
        return -distance / 2 - self._half_log_determinant() - self.event_shape[0] * _LOG_ROOT_TAU

    def entropy(self) -> Any:
        return self._half_log_determinant() + self.event_shape[0] * (0.5 + _LOG_ROOT_TAU)


class Independent(Distribution):
    """Another distribution, with the last axes of its batch counted as one event."""

    mean = property(lambda self: self.base_dist.mean, doc="The mean.")
    variance = property(lambda self: self.base_dist.variance, doc="The variance.")

    def __init__(
        self,
        base_distribution: Distribution,
        reinterpreted_batch_ndims: int,
        validate_args: bool | None = None,
    ) -> None:
        base = self.base_dist = base_distribution
        self.reinterpreted_batch_ndims, self.has_rsample = (
            reinterpreted_batch_ndims,
            base.has_rsample,
        )
        kept = len(base.batch_shape) - reinterpreted_batch_ndims
        event = base.batch_shape[kept:] + base.event_shape
        super().__init__(base.batch_shape[:kept], event, validate_args)

    def _summed(self, parts: Any) -> Any:
        axes = tuple(range(-self.reinterpreted_batch_ndims, 0))
        return parts.sum(axes) if axes else parts

    def sample(self, sample_shape: Shape = ()) -> Any:
        return self.base_dist.sample(sample_shape)

    def rsample(self, sample_shape: Shape = ()) -> Any:
        return self.base_dist.rsample(sample_shape)

    def log_prob(self, value: Any) -> Any:
        return self._summed(self.base_dist.log_prob(value))

    def entropy(self) -> Any:
        return self._summed(self.base_dist.entropy())


def _between_classes(p: Any, q: Any) -> Any:
    terms = torch.where(q.probs == 0, math.inf, p.probs * (p.logits - q.logits))
    return torch.where(p.probs == 0, 0, terms).sum(-1)


def _between_vectors(p: Any, q: Any) -> Any:
    spread = (q._whitened_square(p.scale_tril) + p.event_shape[0] * 2 * _LOG_ROOT_TAU) / 2
    return spread - q.log_prob(p.loc) - p.event_shape[0] * _LOG_ROOT_TAU - p.entropy()


_DIVERGENCES: dict[type, Callable[[Any, Any], Any]] = {
    Normal: lambda p, q: (p.scale / q.scale) ** 2 / 2 - q.log_prob(p.loc) - p.entropy(),
    Bernoulli: lambda p, q: q._cross_entropy(p.probs) - p.entropy(),
    Categorical: _between_classes,
    OneHotCategorical: _between_classes,
    MultivariateNormal: _between_vectors,
    Independent: lambda p, q: p._summed(kl_divergence(p.base_dist, q.base_dist)),
}


def kl_divergence(p: Distribution, q: Distribution) -> Any:
    """The Kullback-Leibler divergence between two distributions of one family."""
    for family, divergence in _DIVERGENCES.items():
        if isinstance(p, family) and isinstance(q, family):
            return divergence(p, q)
    raise NotImplementedError(f"there is no KL({type(p).__name__} || {type(q).__name__})")


# Programs name these by the files that PyTorch keeps them in.
_FILES = """bernoulli categorical distribution exponential independent kl laplace log_normal
    multinomial multivariate_normal normal one_hot_categorical poisson uniform""".split()
_ALL = {name: globals()[name] for name in __all__}
globals().update({n: _modules.module(f"distributions.{n}", "Distributions.", _ALL) for n in _FILES})
__path__: list[str] = []
__getattr__ = _modules.lacking(__name__)
