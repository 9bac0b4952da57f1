# Writes cox.json, the reference values of test_cox.py. From the repository's root:
#   Rscript tests/oracles/cox.R
library(MuMIn)
library(survival)

options(na.action = "na.fail")
invisible(Sys.setlocale("LC_COLLATE", "C"))
for (name in c("cgd", "heart", "lung", "veteran")) {
  assign(name, na.omit(read.csv(file.path("tests/data", paste0(name, ".csv")), stringsAsFactors = TRUE)))
}
# coxph's own weights share a tie among rows, not among the events that they stand for.
repeated <- veteran[rep(seq_len(nrow(veteran)), veteran$age %% 4), ]
monthly <- transform(veteran, time = ceiling(time / 30))
tight <- coxph.control(eps = 1e-13, toler.chol = 1e-14, iter.max = 100)

# `new` are rows of the file, counted from 1.
reference <- function(formula, data, rank, new, times) {
  largest <- eval(bquote(coxph(.(formula), .(substitute(data)), control = tight)))
  always <- grep("^(offset|strata)", getAllTerms(largest), value = TRUE)
  fits <- get.models(dredge(largest, fixed = if (length(always)) always), subset = TRUE)
  average <- model.avg(fits, rank = rank)
  fits <- attr(average, "modelList")
  weights <- c(Weights(average))
  rows <- data[as.character(new), ]
  curves <- function(fit) {
    sapply(seq_along(new), function(i) {
      # survfit takes no new data for a model without coefficients, and then draws every stratum.
      curve <- if (length(coef(fit))) survfit(fit, rows[i, ], se.fit = FALSE) else survfit(fit, se.fit = FALSE)
      if (length(curve$strata) > 1) {
        stratum <- eval(str2lang(grep("^strata", always, value = TRUE)), data)
        curve <- curve[as.integer(stratum[rownames(data) == new[i]])]
      }
      shift <- 0
      if (!length(coef(fit)) && !is.null(offset <- model.offset(model.frame(fit)))) {
        shift <- offset[rownames(data) == new[i]] - mean(offset)
      }
      summary(curve, times = times, extend = TRUE)$surv^exp(shift)
    })
  }
  coefficients <- function(full) {
    table <- coefTable(average, full = full, adjust.se = FALSE)
    list(name = rownames(table), estimate = unname(table[, "Estimate"]), se = unname(table[, "Std. Error"]))
  }
  importance <- c(sw(average))
  list(
    events = largest$nevent,
    largest = list(
      name = names(coef(largest)), loglik = c(logLik(largest)), estimate = unname(coef(largest)),
      cov = unname(vcov(largest)), survival = curves(largest)
    ),
    models = list(
      terms = unname(sapply(fits, function(fit) paste(setdiff(labels(terms(fit)), always), collapse = " + "))),
      loglik = unname(sapply(fits, function(fit) c(logLik(fit)))),
      df = unname(sapply(fits, function(fit) attr(logLik(fit), "df"))),
      score = unname(sapply(fits, rank)),
      weight = unname(weights)
    ),
    full = coefficients(TRUE),
    conditional = coefficients(FALSE),
    importance = as.list(importance[!names(importance) %in% always]),
    rows = new - 1,
    times = times,
    survival = Reduce(`+`, Map(`*`, lapply(fits, curves), weights))
  )
}

days <- c(0, 1, 30, 100, 250.5, 2000)
cases <- list(
  factor = reference(Surv(time, status) ~ trt + celltype + karno + age, veteran, AIC, c(1, 50, 137), days),
  heavy_ties = reference(Surv(time, status) ~ trt * karno + prior, monthly, AICc, c(1, 50, 137), c(0, 1, 2.5, 12)),
  strata = reference(
    Surv(time, status) ~ age + ph_ecog + wt_loss + strata(sex), lung, AICc, c(2, 7, 228), days
  ),
  offset = reference(
    Surv(time, status) ~ trt + celltype + age + offset(-log(karno)), veteran, BIC, c(1, 50, 137), days
  ),
  frequencies = reference(Surv(time, status) ~ trt + celltype + karno + prior, repeated, BIC, c(1, 3, 137), days),
  episodes = reference(
    Surv(start, stop, event) ~ age + year + surgery + transplant, heart, AICc, c(1, 4, 172), days
  ),
  episodes_in_strata = reference(
    Surv(tstart, tstop, status) ~ treat + age + inherit + steroids + strata(hospital), cgd, BIC, c(1, 100, 203), days
  )
)

versions <- sapply(c("base", "MuMIn", "survival"), function(name) format(packageVersion(name)), simplify = FALSE)
jsonlite::write_json(
  list(versions = versions, cases = cases), "tests/oracles/cox.json",
  digits = I(17), auto_unbox = TRUE, pretty = TRUE
)
