"""A type checker accepts the documented calls and catches slips, and introspection works."""

import doctest
import inspect
import pickle
import re
import subprocess
import sys
from pathlib import Path
from typing import get_args, get_type_hints

import pytest

import akaike
from public_names import NAMES, PUBLIC

ROOT = Path(__file__).parents[1]
#: Other libraries' types are not under test, and reading them would take most of the time.
CONFIG = """
[mypy]
check_untyped_defs = True
ignore_missing_imports = True
[mypy-distributed.*,formulaic.*,narwhals.*,pandas.*,polars.*,pyarrow.*,scipy.*,sklearn.*]
follow_imports = skip
follow_imports_for_stubs = True
"""
SETUP = """
from concurrent.futures import ThreadPoolExecutor
import numpy as np
import akaike
from akaike.sklearn import AveragingClassifier, AveragingRegressor
X, y, data = np.eye(3), np.ones(3), {"y": [1.0]}
fit, ranking = akaike.average("y ~ x", data), akaike.compare([1.0])
"""
#: Each line is right with the first word in its <right|wrong>, and is a slip with the second.
CALLS = """
akaike.<average|avrage>("y ~ x", data)
akaike.plot.<effects|efects>(fit, "x")
fit.<params|parms>
akaike.plot.models(fit).figure.<savefig|save>("models.png")
fit.get_prediction().<conf_int|confint>(obs=True)
fit.subset(delta=2).<table|tabel>()
akaike.average_many(X, X)[0].<summary|sumary>().as_latex()
akaike.average("y ~ x", data, executor=<ThreadPoolExecutor()|2>)
akaike.average_many(X, X, <criterion|criteria>="bic")
akaike.plot.coefficients(fit, <n_draws|ndraws>=100)
akaike.average_fits(lambda f, d: 1.0, "y ~ x", data, criterion="<aicc|mallows>")
akaike.average_fits(lambda f, d: 1.0, "y ~ x", data, missing="<drop|omit>")
akaike.average_likelihood(np.sum, {"a": 0}, n=9, criterion="<bic|bicc>")
akaike.average_likelihood(np.sum, {"a": 0}, n=9, candidates="<nested|nestd>")
akaike.average_likelihood(np.sum, {"a": 0}, n=9, prior="<beta-binomial|beta>")
akaike.compare([1.0], "<aicc|aiccc>")
akaike.compare([1.0], c_hat="<pearson|person>")
akaike.compare([1.0], failures="<skip|skipp>")
akaike.score(y, 2, criterion="<aic|aci>")
akaike.combine(y, X, variance="<buckland|bukland>")
fit.conf_int(method="<mata|matta>")
fit.scaled.summary_frame(method="<mata|matta>")
fit.focus({"x": 1}).summary(method="<mata|matta>")
fit.predict(which="<linear|link>")
fit.get_prediction(which="<linear|link>")
fit.bootstrap(kind="<wild|wilde>")
fit.bootstrap().get_prediction(which="<linear|link>")
fit.coverage(methods=["default", "<bootstrap|boot>"])
fit.coverage(methods="<mata|matta>")
ranking.predict(which="<linear|link>")
ranking.get_prediction(which="<linear|link>")
akaike.plot.effects(fit, "x", which="<linear|link>")
akaike.plot.effects(ranking, "x", method="<mata|matta>")
akaike.plot.coefficients(fit, method="<mata|matta>")
AveragingRegressor(criterion="<auto|atuo>")
AveragingRegressor(prior="<beta-binomial|beta>")
AveragingClassifier(search="<sample|sampel>")
AveragingRegressor().fit(X, y).average_.<table|tabel>()
AveragingClassifier().fit(X, y).average_.<table|tabel>()
akaike.combine(y, X, X).se.<mean|maen>()
fit.model().params.<items|itmes>()
fit.nobs * fit.c_hat + <1|"1">
""".strip().splitlines()
CALLS += [
    f"akaike.{call}, {option})"
    for call in (
        'average("y ~ x", data',
        "average_arrays(X, y",
        "average_many(X, X",
        'average_by("y ~ x", data, by="g"',
    )
    for option in (
        'family="<gaussian|gausian>"',
        'link="<logit|logti>"',
        'criterion="<mallows|malows>"',
        'candidates="<nested|nestd>"',
        'c_hat="<pearson|person>"',
        'cov_type="<HC3|HC9>"',
        'prior="<beta-binomial|beta>"',
        'search="<sample|sampel>"',
        'missing="<drop|omit>"',
        'failures="<skip|skipp>"',
    )
]


def documented_code():
    for page in [ROOT / "README.md", *ROOT.glob("docs/**/*.md")]:
        blocks = re.findall(r"```python\n(.*?)```", page.read_text(encoding="utf-8"), re.DOTALL)
        yield str(page.relative_to(ROOT)), "\n".join(blocks)
    for script in ROOT.glob("examples/*.py"):
        yield f"example_{script.stem}", script.read_text(encoding="utf-8")
    for name, thing in PUBLIC.items():
        steps = doctest.DocTestParser().get_examples(inspect.getdoc(thing) or "")
        yield name, "".join(step.source for step in steps)


@pytest.fixture(scope="module")
def complaints(tmp_path_factory):
    """mypy's errors, as (script, line, message), from one run on every script."""
    folder = tmp_path_factory.mktemp("scripts")
    scripts = {re.sub(r"\W", "_", name): code for name, code in documented_code() if code}
    for name, word in (("right", r"\1"), ("slips", r"\2")):
        scripts[name] = SETUP + re.sub(r"<(.+?)\|(.+?)>", word, "\n".join(CALLS))
    for name, code in scripts.items():
        (folder / f"{name}.py").write_text(code, encoding="utf-8")
    (folder / "mypy.ini").write_text(CONFIG)
    done = subprocess.run([sys.executable, "-m", "mypy", "."], cwd=folder, capture_output=True, text=True)
    assert done.returncode == 1 and "(checked" in done.stdout, done.stdout + done.stderr
    return re.findall(r"^(.+)\.pyi?:(\d+): error: (.*)", done.stdout, re.MULTILINE)


def test_documented_calls_are_accepted(complaints):
    assert [each for each in complaints if each[0] != "slips"] == []


def test_slips_are_caught(complaints):
    caught = {int(line) for script, line, _ in complaints if script == "slips"}
    assert [call for line, call in enumerate(CALLS, SETUP.count("\n") + 1) if line not in caught] == []


def classes_in(hint):
    parts = hint if isinstance(hint, list) else get_args(hint)
    return {each for part in parts for each in classes_in(part)} | (
        {hint} if inspect.isclass(hint) else set()
    )


@pytest.mark.parametrize("name", PUBLIC)
def test_introspection(name):
    thing = PUBLIC[name]
    assert f" {thing.__name__}" in inspect.getsource(thing)
    hints = get_type_hints(thing)
    if inspect.isclass(thing):
        if issubclass(thing, Exception | dict):
            return
        hints = {field: hint for field, hint in hints.items() if not field.startswith("_")}
        hints |= get_type_hints(thing.__init__)
    else:
        assert inspect.signature(thing).parameters.keys() - {"self"} | {"return"} == hints.keys()
    assert "akaike._" not in str(inspect.signature(thing))
    used = {
        cls for hint in hints.values() for cls in classes_in(hint) if cls.__module__.startswith("akaike._")
    }
    assert used <= set(NAMES.values())


def test_the_options_of_many_averages_are_those_of_one():
    hints = get_type_hints(akaike.average)
    assert get_type_hints(akaike.AverageOptions) == {
        name: hints[name] for name in akaike.average.__kwdefaults__
    }


def test_dir_lists_every_public_name():
    assert set(akaike.__all__) <= set(dir(akaike))


def test_results_are_not_made_directly():
    with pytest.raises(TypeError, match="is a result"):
        akaike.Average()


def test_the_cores_refusals_are_akaike_errors():
    with pytest.raises(akaike.AkaikeError, match="change their units") as caught:
        akaike.average_arrays([[1e305], [-1e305], [2.0], [3.0], [1.0]], [1.0, 2.0, 4.0, 3.0, 7.0])
    assert isinstance(pickle.loads(pickle.dumps(caught.value)), akaike.AkaikeError)


def test_annotations_import_nothing_heavy():
    code = (
        "import sys, akaike; akaike.average, akaike.compare, akaike.plot, akaike.typing, akaike.Averages;"
        "print(*{'pandas', 'scipy', 'matplotlib'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == ""
