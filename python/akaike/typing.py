"""The types in the package's signatures, for annotating your own code.

Each string option has a `Literal` of its values, which `typing.get_args` lists.
"""

from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any, Literal, Protocol, TypeAlias

import numpy as np
from numpy.typing import ArrayLike, NDArray

#: The response's distribution, or "cox" for proportional hazards.
Family = Literal["gaussian", "binomial", "poisson", "negative_binomial", "gamma", "inverse_gaussian", "cox"]
#: Each family allows only some of these.
Link = Literal["identity", "log", "logit", "probit", "cloglog", "inverse"]

#: The criteria that score each model by its likelihood.
InformationCriterion = Literal["aic", "aicc", "bic", "hqic"]
#: The criteria that choose all the weights of linear models at once.
OptimalCriterion = Literal["mallows", "jackknife"]
#: Either kind.
Criterion = Literal[InformationCriterion, OptimalCriterion]
#: How `c_hat` is estimated, where it is not given as a number.
CHatMethod = Literal["pearson"]
#: The covariance of each model's estimates.
CovType = Literal["nonrobust", "HC0", "HC1", "HC3", "cluster", "HAC"]

#: The sets of candidates that have a name.
CandidateSet = Literal["all", "nested"]
#: The priors over the candidates that have a name.
SizePrior = Literal["beta-binomial"]
#: Whether the candidates are enumerated or sampled.
Search = Literal["auto", "exact", "sample"]
#: What happens to rows with a missing value.
Missing = Literal["drop", "raise"]
#: What happens if candidates that did not converge could hold much of the weight.
Failures = Literal["raise", "skip"]

#: The methods of `conf_int`.
IntervalMethod = Literal[
    "hjort-claeskens", "largest", "buckland", "revised", "mata", "mixture", "asymptotic", "post-aic"
]
#: The intervals that `Average.coverage` measures.
CoverageMethod = Literal[IntervalMethod, "default", "bootstrap"]
#: How a bootstrap resamples.
BootstrapKind = Literal["pairs", "parametric", "residual", "wild"]
#: The scale of a prediction: the response's, or the link's.
Which = Literal["mean", "linear"]
#: The unconditional variance of `combine`.
Variance = Literal["revised", "buckland"]

#: An array of float64.
Floats = NDArray[np.float64]
#: An array of booleans.
Bools = NDArray[np.bool_]
#: A function of the parameters. It gets each one's values, by name, over a batch of models.
Focus = Callable[[Mapping[str, Floats]], ArrayLike]
#: ``X | MaybeNone`` is None only where the documentation says so, and a type checker asks for no test.
MaybeNone: TypeAlias = Any


class NamedNumbers(Protocol):
    """Numbers by name, such as a dict or a pandas Series."""

    def items(self) -> Iterable[tuple[Any, Any]]:
        """Each name with its number."""


class Listing(Protocol):
    """A list, tuple, mapping, array or frame. A string is none, so a misspelt option is not taken for one."""

    def __iter__(self) -> Iterator[Any]: ...

    def __contains__(self, value: object, /) -> bool: ...


class Executor(Protocol):
    """A `concurrent.futures.Executor` or a Dask Client."""

    def submit(self, function: Callable[..., Any], task: Any, /) -> Any:
        """Schedule ``function(task)``, and return its future."""
