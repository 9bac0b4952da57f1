# Writes mixed.json, the reference values of test_mixed_oracle.py. From the repository's root:
#   Rscript tests/oracles/mixed.R
library(lme4)
library(glmmTMB)
library(MuMIn)

options(na.action = "na.fail")
invisible(Sys.setlocale("LC_COLLATE", "C"))
for (name in c(
  "bacteria", "cbpp", "epil", "grouseticks", "oats", "orchardsprays", "orthodont", "penicillin", "sleepstudy"
)) {
  assign(name, read.csv(file.path("tests/data", paste0(name, ".csv")), stringsAsFactors = TRUE))
}
cbpp$period <- factor(cbpp$period)
grouseticks$year <- factor(grouseticks$year)
grouseticks$altitude <- (grouseticks$height - 450) / 100

# With their default settings, both packages stop short by more than the tests allow.
tight_lmer <- lmerControl("bobyqa", optCtrl = list(rhoend = 1e-11), check.conv.singular = "ignore")
tight_tmb <- glmmTMBControl(
  optimizer = function(par, fn, gr, ...) {
    fit <- nlminb(par, fn, gr)
    for (step in 1:2) fit$par <- fit$par - solve(optimHess(fit$par, fn, gr), c(gr(fit$par)))
    fit$objective <- c(fn(fit$par))
    fit
  }
)

conditional <- function(part, fit) if (inherits(fit, "glmmTMB")) part$cond else part
unwrapped <- function(names) sub("^cond\\((.*)\\)$", "\\1", sub("(Int)", "(Intercept)", names, fixed = TRUE))
by_column <- function(table) lapply(as.data.frame(table), function(x) as.list(setNames(x, rownames(table))))

one_fit <- function(fit) {
  coefficients <- conditional(fixef(fit), fit)
  components <- conditional(VarCorr(fit), fit)
  list(
    terms = I(labels(terms(fit))),
    loglik = c(logLik(fit)),
    df = attr(logLik(fit), "df"),
    name = I(names(coefficients)),
    estimate = I(unname(coefficients)),
    covariance = unname(as.matrix(conditional(vcov(fit), fit))),
    sigma = sigma(fit),
    components = lapply(unclass(components), function(covariance) by_column(covariance[, , drop = FALSE]))
  )
}

reference <- function(largest, data) {
  offsets <- grep("offset", getAllTerms(largest), value = TRUE)
  calls <- dredge(largest, fixed = if (length(offsets)) offsets, evaluate = FALSE)
  fits <- unname(lapply(calls, eval, globalenv()))
  fits <- fits[order(sapply(fits, AICc))]
  weights <- c(Weights(sapply(fits, AICc)))
  averaged <- function(f) Reduce(`+`, Map(function(fit, weight) weight * f(fit), fits, weights))
  modes <- function(fit) conditional(ranef(fit, condVar = FALSE), fit)
  rows <- round(seq(1, nrow(data), length.out = 6))
  prediction <- function(form) {
    unname(averaged(function(fit) predict(fit, re.form = form, type = "response")[rows]))
  }
  result <- list(
    models = lapply(fits, one_fit),
    weights = I(weights),
    modes = sapply(names(modes(largest)), simplify = FALSE, function(group) {
      by_column(head(averaged(function(fit) as.matrix(modes(fit)[[group]])), 8))
    }),
    rows = rows - 1,
    population = prediction(NA),
    within_groups = prediction(NULL)
  )
  if (length(fits) == 1) return(result)

  average <- model.avg(fits, rank = AICc)
  coefficients <- function(full) {
    table <- coefTable(average, full = full, adjust.se = FALSE)
    list(name = unwrapped(rownames(table)), estimate = unname(table[, 1]), se = unname(table[, 2]))
  }
  importance <- c(sw(average))
  importance <- importance[!grepl("offset", names(importance))]
  c(result, list(
    full = coefficients(TRUE),
    conditional = coefficients(FALSE),
    importance = as.list(setNames(importance, unwrapped(names(importance))))
  ))
}

linear <- function(formula, data) {
  reference(eval(bquote(lmer(.(formula), .(substitute(data)), REML = FALSE, control = tight_lmer))), data)
}
generalised <- function(formula, data, family) {
  fit <- bquote(glmmTMB(.(formula), .(substitute(data)), .(substitute(family)), control = tight_tmb))
  reference(eval(fit), data)
}

cases <- list(
  slope = linear(distance ~ age * sex + (age | subject), orthodont),
  uncorrelated = linear(reaction ~ days + (days || subject), sleepstudy),
  nested = linear(yield ~ nitro * variety + (1 | block / variety), oats),
  crossed = linear(diameter ~ 1 + (1 | plate) + (1 | sample), penicillin),
  singular = linear(log(decrease) ~ treatment + (1 | rowpos) + (1 | colpos), orchardsprays),
  trials = generalised(cbind(incidence, size - incidence) ~ period + (1 | herd), cbpp, binomial),
  cloglog = generalised(cbind(incidence, size - incidence) ~ period + (1 | herd), cbpp, binomial("cloglog")),
  probit = generalised(y ~ trt + week + (1 | id), bacteria, binomial("probit")),
  poisson_slope = generalised(y ~ trt + period + offset(log(base)) + (period | subject), epil, poisson),
  observation_level = generalised(
    ticks ~ year + altitude + (1 | location) + (1 | brood) + (1 | index), grouseticks, poisson
  ),
  negative_binomial = generalised(y ~ trt + period + log(base) + (1 | subject), epil, nbinom2)
)

packages <- c("base", "lme4", "glmmTMB", "MuMIn")
versions <- sapply(packages, function(name) format(packageVersion(name)), simplify = FALSE)
jsonlite::write_json(
  list(versions = versions, cases = cases), "tests/oracles/mixed.json",
  digits = I(12), auto_unbox = TRUE, pretty = TRUE
)
