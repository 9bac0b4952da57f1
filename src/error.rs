//! What can go wrong in the core.

#[derive(Debug, Clone, PartialEq)]
pub enum Error {
    /// A NaN or -inf score, or a comparison in which every score is +inf.
    BadScores,
    /// The model with these terms leaves no residuals, so its likelihood has no maximum.
    PerfectFit(Vec<usize>),
    /// The constraints are too tangled to count their models quickly.
    Uncountable,
    /// Values or weights too large, or too small, to square.
    OutOfRange,
    /// The call cannot be met. The message names the cause and the way out.
    Refused(String),
    /// The search would take about so many nanoseconds.
    TooLong(f64),
    Interrupted,
}

pub type Result<T, E = Error> = std::result::Result<T, E>;
