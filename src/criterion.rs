//! Information criteria: score = -2 log L / c_hat + penalty, for k parameters and n observations.
//!
//! ```text
//! AIC   2 k        AICc   2 k + 2 k (k + 1) / (n - k - 1)
//! BIC   k log n    HQIC   2 k log log n
//! ```
//!
//! An overdispersion c_hat, if there is one, counts in k. That gives QAIC and its kin.

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Penalty {
    /// This much for each parameter: 2 gives AIC.
    Fixed(f64),
    Aicc,
    Bic,
    Hqic,
}

#[derive(Debug, Clone, Copy)]
pub struct Criterion {
    pub penalty: Penalty,
    pub c_hat: Option<f64>,
}

impl Criterion {
    /// The least that one more parameter adds to the score.
    pub fn per_parameter(&self, n: f64) -> f64 {
        match self.penalty {
            Penalty::Fixed(each) => each,
            Penalty::Aicc => 2.0,
            Penalty::Bic => n.ln(),
            Penalty::Hqic => 2.0 * n.ln().ln(),
        }
    }

    /// The penalty for `k` parameters, given `per_parameter(n)`. Infinite where AICc is undefined.
    #[inline(always)]
    pub fn penalty_term(&self, k: f64, n: f64, per_parameter: f64) -> f64 {
        let k = if self.c_hat.is_some() { k + 1.0 } else { k };
        let correction = if n - k > 1.0 { 2.0 * k * (k + 1.0) / (n - k - 1.0) } else { f64::INFINITY };
        per_parameter * k + if self.penalty == Penalty::Aicc { correction } else { 0.0 }
    }

    /// -2 log L / c_hat.
    #[inline(always)]
    pub fn fit_term(&self, loglik: f64) -> f64 {
        loglik * (-2.0 / self.c_hat.unwrap_or(1.0))
    }
}
