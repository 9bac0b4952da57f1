"""Which of four compounds explain the heat that cement gives off as it sets?

The data are Woods, Steinour and Starke's (1932), as popularised by Hald: heat in calories per gram, and
the percentages of four compounds.
"""

import akaike

cement = {
    "y": [78.5, 74.3, 104.3, 87.6, 95.9, 109.2, 102.7, 72.5, 93.1, 115.9, 83.8, 113.3, 109.4],
    "x1": [7, 1, 11, 11, 7, 11, 3, 1, 2, 21, 1, 11, 10],
    "x2": [26, 29, 56, 31, 52, 55, 71, 31, 54, 47, 40, 66, 68],
    "x3": [6, 15, 8, 8, 6, 9, 17, 22, 18, 4, 23, 9, 8],
    "x4": [60, 52, 20, 47, 33, 22, 6, 44, 22, 26, 34, 12, 12],
}
fit = akaike.average("y ~ x1 + x2 + x3 + x4", cement, criterion="aicc")
print(fit.summary())
print(fit.interpret())
