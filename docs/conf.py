"""The manual's site: `sphinx-build -W docs site`."""

from docutils import nodes
from docutils.utils.math.latex2mathml import tex2mathml

import akaike

project = "akaike"
release = akaike.__version__
copyright = "the akaike developers"

extensions = ["myst_parser", "sphinx.ext.autodoc", "sphinx.ext.autosummary", "numpydoc"]
html_theme = "furo"
html_title = f"akaike {release}"
html_show_sourcelink = False
html_static_path = html_css_files = ["wide.css"]

myst_enable_extensions = ["dollarmath"]
myst_heading_anchors = 3

default_role = "py:obj"
autodoc_member_order = "bysource"
# The docstrings give each parameter's type in words.
autodoc_typehints = "none"
autosummary_generate = False
numpydoc_show_class_members = False
toc_object_entries_show_parents = "hide"

# Browsers draw MathML themselves, so formulas need no script from the web.
html_math_renderer = "mathml"


def write_mathml(writer, node):
    writer.body.append(tex2mathml(node.astext(), as_block=isinstance(node, nodes.math_block)))
    raise nodes.SkipNode


def setup(app):
    app.add_html_math_renderer("mathml", (write_mathml, None), (write_mathml, None))
