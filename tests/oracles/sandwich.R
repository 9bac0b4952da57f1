# Writes sandwich.json, the reference values of test_robust.py. From the repository's root:
#   Rscript tests/oracles/sandwich.R
library(sandwich)
library(survival)

for (name in c("cgd", "lung", "veteran")) {
  assign(name, na.omit(read.csv(file.path("tests/data", paste0(name, ".csv")))))
}
veteran$cluster <- veteran$age %/% 2
# coxph's own weights share a tie among rows, not among the events that they stand for.
repeated <- veteran[rep(seq_len(nrow(veteran)), veteran$age %% 4), ]
tight <- coxph.control(eps = 1e-13, toler.chol = 1e-14, iter.max = 100)
cox <- function(formula, data) vcov(coxph(formula, data, control = tight))
counts <- glm(time ~ karno + age, poisson, veteran, control = glm.control(1e-14))

covariances <- list(
  ties = cox(Surv(ceiling(time / 30), status) ~ karno + prior + cluster(cluster), veteran),
  frequencies = cox(Surv(time, status) ~ trt + age + offset(-log(karno)) + cluster(cluster), repeated),
  strata = cox(Surv(time, status) ~ ph_ecog + wt_loss + strata(sex) + cluster(age), lung),
  episodes = cox(Surv(tstart, tstop, status) ~ age + steroids + strata(hospital) + cluster(id), cgd),
  HC1 = vcovHC(counts, "HC1"),
  HC3 = vcovHC(counts, "HC3")
)
jsonlite::write_json(lapply(covariances, unname), "tests/oracles/sandwich.json", digits = NA)
