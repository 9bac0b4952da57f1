"""When candidates without a score spoil an average, and how a user is told."""

import math
from collections.abc import Sequence
from typing import cast, get_args

from .._checks import choice, first_few
from .._errors import AkaikeError
from ..typing import Failures

#: The share of all the weight that unconverged candidates may be able to hold, and still be left out.
_TOLERATED = 0.01


def parse_failures(failures: object) -> Failures:
    return cast(Failures, choice(failures, get_args(Failures), "failures"))


def tolerated_log_odds(failures: Failures) -> float:
    """The log of the most weight that unconverged candidates may have, relative to the others'."""
    return math.inf if failures == "skip" else math.log(_TOLERATED / (1 - _TOLERATED))


def require_negligible(log_odds: float, failures: Failures, unconverged: str, way_out: str) -> None:
    """Refuses if the candidates that the sentence `unconverged` describes could hold too much weight.

    `log_odds` is an upper bound on the log of their weight, relative to the others'.
    """
    if log_odds > tolerated_log_odds(failures):
        bound = (
            "No fitted model contains them all, so they could hold any share"
            if log_odds == math.inf
            else f"By the fits that contain them, they could hold {1 / (1 + math.exp(-log_odds)):.1%}"
        )
        raise AkaikeError(
            f'{unconverged} {bound} of the weight. {way_out}, or pass failures="skip" to average the others'
        )


def saturation_error(model: str, nobs: int) -> AkaikeError:
    return AkaikeError(
        f"the best model, {model!r}, estimates a dispersion from so few of the {nobs:,} observations that "
        "its AICc is undefined. Such a model wins by chance, so the weights would be noise: use "
        'criterion="aicc", or limit the models with candidates=Subsets(max_size=...)'
    )


def unscored_terms(names: Sequence[str]) -> str:
    """A sentence on the terms whose candidates were all skipped, if there are any."""
    if not names:
        return ""
    shown = first_few(names, 20)
    return f" No scored candidate has {shown}, whose estimates, intervals and importance are therefore NaN."
