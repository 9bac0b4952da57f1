"""Everything public has a docstring, which names its options and whose examples run."""

import doctest
import inspect
import re
from typing import Literal, get_args, get_origin, get_type_hints

import matplotlib
import pytest

from public_names import PUBLIC

matplotlib.use("Agg")

#: Each once, though several classes may inherit it.
DOCUMENTED = {thing: name for name, thing in reversed(PUBLIC.items())}


def literals(hint):
    if get_origin(hint) is Literal:
        return set(get_args(hint))
    return {value for part in get_args(hint) for value in literals(part)}


def test_everything_is_described_in_public_terms():
    assert [name for thing, name in DOCUMENTED.items() if not thing.__doc__] == []
    assert [name for thing, name in DOCUMENTED.items() if re.search(r"[`\s.]_[A-Za-z]", thing.__doc__)] == []


@pytest.mark.parametrize(
    "name",
    [
        "akaike.average",
        "akaike.average_likelihood",
        "akaike.compare",
        "akaike.combine",
        "akaike.score",
        "akaike.Average.bootstrap",
        "akaike.Average.conf_int",
        "akaike.Average.predict",
    ],
)
def test_options_and_their_values_are_listed(name):
    function = PUBLIC[name]
    hints = get_type_hints(function)
    headings = re.findall(r"^([\w, ]+)(?: : .*)?$", inspect.getdoc(function), re.MULTILINE)
    assert hints.keys() - {"return"} <= {option for line in headings for option in line.split(", ")}
    values = {value for hint in hints.values() for value in literals(hint)}
    assert [value for value in values if f'"{value}"' not in function.__doc__] == []


@pytest.mark.parametrize(
    "name", [name for thing, name in DOCUMENTED.items() if ">>>" in (thing.__doc__ or "")]
)
def test_examples(name):
    from matplotlib import pyplot

    example = doctest.DocTestParser().get_doctest(inspect.getdoc(PUBLIC[name]), {}, name, None, 0)
    assert not any(step.options.get(doctest.SKIP) for step in example.examples)
    report = []
    outcome = doctest.DocTestRunner(verbose=False, optionflags=doctest.NORMALIZE_WHITESPACE).run(
        example, out=report.append
    )
    pyplot.close("all")
    assert not outcome.failed, "".join(report)
