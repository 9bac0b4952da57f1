"""Small tools that several test files use."""

import warnings

from akaike import AkaikeWarning


def quietly(function, *arguments, **options):
    with warnings.catch_warnings(action="ignore", category=AkaikeWarning):
        return function(*arguments, **options)
