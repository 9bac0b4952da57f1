# Writes fitters.json, the reference values of test_fits_mumin.py. From the repository's root:
#   Rscript tests/oracles/fitters.R
library(MuMIn)

options(na.action = "na.fail")
invisible(Sys.setlocale("LC_COLLATE", "C"))
for (name in c("biochemists", "foodexpenditure", "wine", "housing")) {
  assign(name, read.csv(file.path("tests/data", paste0(name, ".csv")), stringsAsFactors = TRUE))
}
# pscl's Hessian is numerical, with a step too long for a column that reaches 77.
biochemists$ment <- biochemists$ment / 10
wine$rating <- ordered(wine$rating)
housing <- housing[rep(seq_len(nrow(housing)), housing$freq), ]

# Other arguments are dredge's.
reference <- function(largest, rank, ...) {
  table <- dredge(largest, rank = rank, ...)
  average <- model.avg(get.models(table, subset = TRUE), rank = rank)
  coefficients <- function(full) {
    table <- coefTable(average, full = full, adjust.se = FALSE)
    list(name = rownames(table), estimate = unname(table[, "Estimate"]), se = unname(table[, "Std. Error"]))
  }
  importance <- c(sw(average))
  list(
    k = table$df, loglik = c(table$logLik), weight = c(table$weight),
    importance = as.list(importance), full = coefficients(TRUE), scaled = coefficients(FALSE)
  )
}

cases <- list(
  zero_inflated = reference(
    pscl::zeroinfl(art ~ fem + mar + kid5 + phd + ment | 1, biochemists, reltol = 1e-15), "AICc"
  ),
  # statsmodels gives both parts the same terms, and a censored Poisson for the zeros.
  hurdle = reference(
    pscl::hurdle(art ~ fem + mar + kid5 + phd, biochemists, zero.dist = "poisson", reltol = 1e-15), "AIC",
    subset = quote(
      `count_fem` == `zero_fem` & `count_mar` == `zero_mar` & `count_kid5` == `zero_kid5` & `count_phd` == `zero_phd`
    )
  ),
  beta = reference(betareg::betareg(I(food / income) ~ income * persons, foodexpenditure), "AICc"),
  ordinal = reference(ordinal::clm(rating ~ temp * contact, data = wine), "AICc"),
  multinomial = reference(
    nnet::multinom(sat ~ infl + type * cont, housing, trace = FALSE, reltol = 1e-15, maxit = 1000), "AIC"
  )
)

packages <- c("base", "MuMIn", "pscl", "betareg", "ordinal", "nnet")
versions <- sapply(packages, function(name) format(packageVersion(name)), simplify = FALSE)
jsonlite::write_json(
  list(versions = versions, cases = cases), "tests/oracles/fitters.json",
  digits = I(17), auto_unbox = TRUE, pretty = TRUE
)
