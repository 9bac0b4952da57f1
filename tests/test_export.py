"""Exponentiated summaries, those of any estimate, and LaTeX, HTML and CSV."""

import csv
import io
import shutil
import subprocess
from xml.etree import ElementTree

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf
from numpy.testing import assert_allclose

import akaike
from akaike import AkaikeError

FORMULAS = ["=1+1", "+a", "-1", "@SUM(A1)", "\tb", " =c", "\uff1dd"]
NAMES = [
    *FORMULAS,
    r"\input{x}",
    "50% & $#_^~",
    "[T.b]",
    "*a",
    'a,"b";c',
    "<b>x</b>|y",
    "a--b''c!`",
    "größe é ñ",
    "β µg/m³ ≥5°",
    "体重 вес 😀",
    "two\n\nlines\x07",
]


@pytest.fixture(scope="module")
def data():
    rng = np.random.default_rng(0)
    a, b = rng.normal(size=(2, 200))
    count = rng.poisson(np.exp(0.3 * a - 1))
    return pd.DataFrame(
        {"a": a, "b": b, "count": count, "event": 1 * (count > 0), "time": rng.gamma(3, np.exp(0.2 * a))}
    )


@pytest.fixture(scope="module")
def hostile():
    """A summary with each name in a model's name, and as a row."""
    rng = np.random.default_rng(0)
    fits = {name: akaike.Fit(-rng.random(), 1, params={name: -2.5}, cov=[[0.01]]) for name in NAMES}
    return akaike.compare(fits).average().scaled.summary(top=len(NAMES))


def estimates(summary):
    """The table of estimates, read back from the CSV."""
    rows = list(csv.reader(io.StringIO(summary.as_csv())))
    start = next(i for i, row in enumerate(rows) if row[0] in ("parameter", "row", "quantity"))
    header, *body = rows[start : next(i for i in range(start, len(rows)) if not any(rows[i]))]
    table = pd.DataFrame(body, columns=header).set_index(header[0])
    return table.drop(columns="", errors="ignore").replace("", "nan").astype(float)


@pytest.mark.parametrize(
    ("response", "family", "link", "header"),
    [
        ("event", "binomial", None, "odds ratio"),
        ("event", "binomial", "log", "risk ratio"),
        ("event", "binomial", "cloglog", "hazard ratio"),
        ("count", "poisson", None, "rate ratio"),
        ("count", "negative_binomial", None, "rate ratio"),
        ("time", "gamma", None, "mean ratio"),
        ("np.log(time)", "gaussian", None, "geometric mean ratio"),
        ("log1p(count)", "gaussian", None, "geometric mean ratio of 1 + count"),
        ("log(sqrt(time))", "gaussian", None, "geometric mean ratio"),
        ("time", "inverse_gaussian", "log", "mean ratio"),
        ("Surv(time, event)", "cox", None, "hazard ratio"),
    ],
)
def test_exponentiated_summaries(data, response, family, link, header):
    fit = akaike.average(f"{response} ~ a + b", data, family=family, link=link)
    for estimate in (fit, fit.scaled, fit.focus({"a": 1, "b": -1})):
        table = estimates(estimate.summary(0.1, exponentiate=True))
        expected = np.exp(estimate.summary_frame(0.1).drop(columns="se"))
        assert_allclose(table[[header, "lower", "upper"]], expected, atol=5e-5)
        assert_allclose(table["p"], estimate.pvalues, atol=5e-4)
        assert "se" not in table


def test_outside_fits_are_exponentiated_by_their_link(data):
    def summary(fit):
        return akaike.compare([fit]).average().summary(exponentiate=True)

    for fit, header in (
        (smf.logit("event ~ a", data).fit(disp=0), "odds ratio"),
        (smf.poisson("count ~ a", data).fit(disp=0), "rate ratio"),
        (smf.glm("count ~ a", data, family=sm.families.Poisson()).fit(), "rate ratio"),
        (smf.phreg("time ~ a", data, status=data["event"]).fit(), "hazard ratio"),
        (smf.ols("np.log1p(time) ~ a", data).fit(), "geometric mean ratio of 1 + time"),
        (smf.mnlogit("event ~ a", data).fit(disp=0), "exp(estimate)"),
        (akaike.Fit(-1, 1, params={"a": 1.0}), "exp(estimate)"),
    ):
        assert header in estimates(summary(fit))
    for fit in (smf.ols("time ~ a", data).fit(), smf.probit("event ~ a", data).fit(disp=0)):
        with pytest.raises(AkaikeError, match="no meaning"):
            summary(fit)


def test_meaningless_exponentials_are_refused(data):
    logistic = akaike.average("event ~ a", data, family="binomial")
    for estimate, message in (
        (akaike.average("time ~ a", data), "identity link"),
        (akaike.average("event ~ a", data, family="binomial", link="probit"), "probit link"),
        (akaike.average("time ~ a", data, family="gamma", link="inverse"), "inverse link"),
        (akaike.average("np.log10(time) ~ a", data), r"np.log\(time\).* 10 \*\* fit"),
        (akaike.average("np.log2(time) ~ a", data), r" 2 \*\* fit"),
        (akaike.average("log(time, 3) ~ a", data), r" 3 \*\* fit"),
        (akaike.average("I(log(time) * log(time)) ~ a", data), "identity link"),
        (logistic.get_prediction(data[:2]), "response's scale"),
        (logistic.focus(lambda b: np.exp(b["a"])), "np.exp itself"),
    ):
        with pytest.raises(AkaikeError, match=message):
            estimate.summary(exponentiate=True)
    with pytest.raises(AkaikeError, match="True or False"):
        logistic.summary(exponentiate="no")


def test_any_estimate_has_a_summary(data):
    fit = akaike.average("time ~ a + b", data)
    for estimate, title in (
        (fit.scaled, "Scaled average"),
        (fit.focus(lambda b: b["a"] ** 3), "Focus"),
        (fit.get_prediction(data[5:8]), "Predictions"),
    ):
        summary, expected = estimate.summary(), estimate.summary_frame()
        assert f"{title}, with 95% intervals" in str(summary)
        assert_allclose(estimates(summary)[expected.columns], expected, atol=5e-5)
        assert list(estimates(summary).index) == list(map(str, expected.index))
    assert "p" not in estimates(fit.summary(method="revised"))


def test_names_are_no_formulas_in_a_spreadsheet(hostile):
    table = estimates(hostile)
    assert list(table.index) == ["'" * (name in FORMULAS) + name for name in NAMES]
    # This reader takes all that is not quoted for a number.
    cells = [
        cell
        for row in csv.reader(io.StringIO(hostile.as_csv()), quoting=csv.QUOTE_NONNUMERIC)
        for cell in row
    ]
    assert cells.count(-2.5) == len(NAMES)
    assert not any(cell.lstrip().startswith(tuple("=+-@")) for cell in cells if isinstance(cell, str))


def test_names_stay_text_in_html(hostile):
    page = hostile.as_html()
    assert page.isascii()
    cells = {cell.text for cell in ElementTree.fromstring(page.replace("\x07", "")).iter("td")}
    assert {name.replace("\x07", "") for name in NAMES} <= cells


def test_names_are_escaped_in_latex(hostile):
    source = hostile.as_latex()
    for escaped in (
        r"\textbackslash{}input\{x\} & $-2.5000$",
        r"50\% \& \$\#\_\textasciicircum{}\textasciitilde{}",
        "{[}T.b{]} &",
        r"gr\"{o}\ss{}e \'{e} \~{n}",
        r"$\beta$ $\mu$g/m$^3$",
        r"\akaikechar{体}{4F53}",
    ):
        assert escaped in source


@pytest.mark.parametrize("engine", ["pdflatex", "xelatex"])
def test_the_latex_compiles(hostile, engine, tmp_path):
    if not shutil.which(engine):
        pytest.skip(f"{engine} is not installed")
    document = r"\documentclass{article}\begin{document}" + hostile.as_latex() * 2 + r"\end{document}"
    (tmp_path / "report.tex").write_text(document, encoding="utf-8")
    done = subprocess.run([engine, "-halt-on-error", "report.tex"], cwd=tmp_path, capture_output=True)
    assert done.returncode == 0, done.stdout.decode(errors="replace")
    assert b"Missing character" not in (tmp_path / "report.log").read_bytes()
