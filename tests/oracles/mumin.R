# Writes mumin.json, the reference values of test_mumin.py. From the repository's root:
#   Rscript tests/oracles/mumin.R
library(MASS)
library(MuMIn)

options(na.action = "na.fail")
invisible(Sys.setlocale("LC_COLLATE", "C"))
for (name in c("birthwt", "cement", "esoph", "insurance", "mtcars", "quine", "swiss")) {
  assign(name, read.csv(file.path("tests/data", paste0(name, ".csv")), stringsAsFactors = TRUE))
}
insurance$District <- factor(insurance$District)
tight <- glm.control(epsilon = 1e-13, maxit = 200)

# glm stops on the deviance, which leaves half of the coefficients' digits unsettled, and it takes the
# covariance from the step before the last. Restarts settle both.
polish <- function(fit) {
  if (!inherits(fit, "glm")) return(fit)
  for (restart in 1:25) fit <- eval(bquote(update(fit, start = .(unname(coef(fit))))))
  fit$call$start <- NULL
  fit
}

# R's logLik plugs deviance / n in for a Gamma's dispersion. This maximises over it.
gamma_loglik <- function(fit) {
  shape <- gamma.shape(fit, it.lim = 100, eps.max = 1e-10)$alpha
  sum(dgamma(fit$y, shape = shape, rate = shape / fitted(fit), log = TRUE))
}
gamma_aic <- function(fit) -2 * gamma_loglik(fit) + 2 * attr(logLik(fit), "df")

reference <- function(largest, data, rank, loglik = logLik, dispersion = NULL) {
  offsets <- grep("^offset", getAllTerms(largest), value = TRUE)
  candidates <- dredge(largest, fixed = if (length(offsets)) offsets)
  fits <- lapply(get.models(candidates, subset = TRUE), polish)
  # model.avg's own dispersion argument makes Weights, and so coefTable and predict, weigh all models alike.
  average <- model.avg(fits, rank = rank, ct.args = c(dispersion = dispersion))
  fits <- attr(average, "modelList")
  rows <- round(seq(1, nrow(data), length.out = 6))
  # Without se.fit, MuMIn leaves the offset out of a linear prediction.
  prediction <- function(type) {
    predict(average, data[rows, ], type = type, se.fit = TRUE, dispersion = dispersion)
  }
  coefficients <- function(full) {
    table <- coefTable(average, full = full, adjust.se = FALSE)
    list(name = rownames(table), estimate = unname(table[, "Estimate"]), se = unname(table[, "Std. Error"]))
  }
  importance <- c(sw(average))
  list(
    models = list(
      terms = unname(sapply(fits, function(fit) paste(labels(terms(fit)), collapse = " + "))),
      loglik = unname(sapply(fits, function(fit) c(loglik(fit)))),
      df = unname(sapply(fits, function(fit) attr(logLik(fit), "df"))),
      score = unname(sapply(fits, rank)),
      weight = unname(c(Weights(average)))
    ),
    full = coefficients(TRUE),
    conditional = coefficients(FALSE),
    importance = as.list(importance[!names(importance) %in% offsets]),
    rows = rows - 1,
    mean = prediction("response"),
    linear = prediction(if (inherits(largest, "glm")) "link" else "response")
  )
}

hald <- lm(y ~ x1 + x2 + x3 + x4, cement)
births <- lm(bwt ~ age + lwt + race * smoke + ui, birthwt)
risk <- low ~ age + lwt + race * smoke + ht
absence <- glm(Days ~ Eth * Age + Sex + Lrn, poisson, quine, control = tight)
c_hat <- sum(residuals(polish(absence), "pearson")^2) / df.residual(absence)
fuel <- mpg ~ wt + hp + qsec + am

cases <- list(
  cement_aic = reference(hald, cement, AIC),
  cement_aicc = reference(hald, cement, AICc),
  cement_bic = reference(hald, cement, BIC),
  swiss_aicc = reference(
    lm(Fertility ~ Agriculture + Examination + Education + Catholic + Infant.Mortality, swiss), swiss, AICc
  ),
  births_aic = reference(births, birthwt, AIC),
  births_bic = reference(births, birthwt, BIC),
  weights_and_offset = reference(
    lm(mpg ~ wt + hp + qsec + am + offset(log(disp)), mtcars, weights = carb), mtcars, AICc
  ),
  logit = reference(glm(risk, binomial("logit"), birthwt, control = tight), birthwt, AIC),
  probit = reference(glm(risk, binomial("probit"), birthwt, control = tight), birthwt, AICc),
  cloglog = reference(glm(risk, binomial("cloglog"), birthwt, control = tight), birthwt, BIC),
  trials = reference(
    glm(cbind(ncases, ncontrols) ~ agegp + alcgp + tobgp, binomial, esoph, control = tight), esoph, BIC
  ),
  poisson_offset = reference(
    glm(Claims ~ District + Group + Age + offset(log(Holders)), poisson, insurance, control = tight),
    insurance, AICc
  ),
  qaicc = c(
    reference(absence, quine, function(fit) QAICc(fit, chat = c_hat), dispersion = c_hat),
    c_hat = c_hat
  ),
  negative_binomial = reference(glm.nb(Days ~ Eth * Age + Sex + Lrn, quine, control = tight), quine, AIC),
  gamma_log = reference(glm(fuel, Gamma("log"), mtcars, control = tight), mtcars, gamma_aic, gamma_loglik),
  gamma_inverse = reference(glm(fuel, Gamma, mtcars, control = tight), mtcars, gamma_aic, gamma_loglik),
  inverse_gaussian = reference(glm(fuel, inverse.gaussian("log"), mtcars, control = tight), mtcars, AICc)
)

versions <- sapply(c("base", "MASS", "MuMIn"), function(name) format(packageVersion(name)), simplify = FALSE)
jsonlite::write_json(
  list(versions = versions, cases = cases), "tests/oracles/mumin.json",
  digits = I(17), auto_unbox = TRUE, pretty = TRUE
)
