//! The kinds of model, and the names by which Python asks for them.

use crate::family::Family;

#[derive(Clone, PartialEq)]
pub enum Kind {
    /// With the Gaussian family and the identity link, a linear model. With random terms, a mixed one.
    Glm(Family),
    Cox,
}

impl Kind {
    pub fn named(family: &str, link: &str) -> Option<Self> {
        match family {
            "cox" => Some(Self::Cox),
            _ => Family::named(family, link).map(Self::Glm),
        }
    }
}
