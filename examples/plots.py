"""Draw the terms in the best models of infants' birth weight.

Run `python examples/plots.py docs/figures/models.png` to remake the manual's picture. Without a path,
all five plots are shown in windows. The data are Hosmer and Lemeshow's, as distributed in R's MASS.
"""

import sys
from pathlib import Path

import matplotlib.pyplot as plt
import pandas as pd

import akaike

births = pd.read_csv(Path(__file__).parents[1] / "tests" / "data" / "birthwt.csv")
fit = akaike.average("bwt ~ age + lwt + race + smoke + ptl + ht + ui + ftv", births, criterion="aicc")

ax = akaike.plot.models(fit)
ax.set_title("Birth weight: which terms the best models use, by AICc", loc="left")
if len(sys.argv) > 1:
    ax.figure.savefig(sys.argv[1], dpi=130)
else:
    akaike.plot.weights(fit, top=10)
    akaike.plot.importance(fit)
    akaike.plot.coefficients(fit)
    akaike.plot.effects(fit, "lwt", by="smoke")
    plt.show()
