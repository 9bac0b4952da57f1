"""The manual's site: `sphinx-build -W docs site`."""

import akaike

project = "akaike"
release = akaike.__version__
copyright = "the akaike developers"

extensions = ["myst_parser", "sphinx.ext.autodoc", "sphinx.ext.autosummary", "sphinx.ext.napoleon"]
html_theme = "furo"
html_title = f"akaike {release}"
html_show_sourcelink = False

myst_enable_extensions = ["dollarmath"]
myst_heading_anchors = 3

default_role = "literal"
autodoc_member_order = "bysource"
# The docstrings give each parameter's type in words.
autodoc_typehints = "none"
autosummary_generate = False
