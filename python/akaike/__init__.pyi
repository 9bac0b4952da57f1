from . import plot as plot
from . import typing as typing
from ._arrays import delta as delta
from ._arrays import log_weights as log_weights
from ._arrays import relative_likelihood as relative_likelihood
from ._arrays import scaled_weights as scaled_weights
from ._arrays import score as score
from ._arrays import weights as weights
from ._candidates.matrix import subset_matrix as subset_matrix
from ._candidates.subsets import Subsets as Subsets
from ._combine import combine as combine
from ._combined import Combined as Combined
from ._entry.compare import compare as compare
from ._entry.fits import average_fits as average_fits
from ._entry.likelihood import average_likelihood as average_likelihood
from ._entry.many import average_by as average_by
from ._entry.many import average_many as average_many
from ._entry.options import AverageOptions as AverageOptions
from ._entry.regression import average as average
from ._entry.regression import average_arrays as average_arrays
from ._results.average import Average as Average
from ._results.bootstrap import Bootstrap as Bootstrap
from ._results.bootstrap import BootstrapEstimate as BootstrapEstimate
from ._results.comparison import Comparison as Comparison
from ._results.estimate import Estimate as Estimate
from ._results.many import Averages as Averages
from ._results.prediction import Prediction as Prediction
from ._results.report import Summary as Summary
from ._results.report import SummaryTable as SummaryTable
from ._sources.outside.fit import Fit as Fit

__version__: str

class AkaikeError(ValueError): ...
class AkaikeWarning(UserWarning): ...
