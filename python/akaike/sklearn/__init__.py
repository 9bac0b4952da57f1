"""Model averaging as scikit-learn estimators. They need scikit-learn, which the extra `sklearn` installs."""

try:
    import sklearn  # noqa: F401
except ImportError as error:
    raise ImportError("akaike.sklearn needs scikit-learn: pip install scikit-learn") from error

from ._estimators import AveragingClassifier, AveragingRegressor

__all__ = ["AveragingClassifier", "AveragingRegressor"]
