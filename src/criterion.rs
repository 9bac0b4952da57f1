//! Information criteria.

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Penalty {
    /// So much for each parameter: 2 is AIC.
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
    /// The least that one more parameter costs.
    pub fn per_parameter(&self, n: f64) -> f64 {
        match self.penalty {
            Penalty::Fixed(each) => each,
            Penalty::Aicc => 2.0,
            Penalty::Bic => n.ln(),
            Penalty::Hqic => 2.0 * n.ln().ln(),
        }
    }

    /// What `k` parameters cost, given `per_parameter(n)`. Infinite where AICc is undefined.
    #[inline(always)]
    pub fn penalty_term(&self, k: f64, n: f64, per_parameter: f64) -> f64 {
        let k = if self.c_hat.is_some() { k + 1.0 } else { k };
        let correction = if n - k > 1.0 { 2.0 * k * (k + 1.0) / (n - k - 1.0) } else { f64::INFINITY };
        per_parameter * k + if self.penalty == Penalty::Aicc { correction } else { 0.0 }
    }

    /// The likelihood's part of a score.
    #[inline(always)]
    pub fn fit_term(&self, loglik: f64) -> f64 {
        loglik * (-2.0 / self.c_hat.unwrap_or(1.0))
    }
}
