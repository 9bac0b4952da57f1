//! What is reported of each item.

use crate::space::Space;

/// Has a row for each item.
pub struct Figures {
    /// By the user's coefficient.
    pub params: Vec<f64>,
    pub se: Vec<f64>,
    /// By term id.
    pub importance: Vec<f64>,
    pub best: Vec<bool>,
    /// NaN unless the item is ordinary.
    pub nobs: Vec<f64>,
    /// The residual degrees of freedom, if there is only one candidate.
    pub df: Vec<f64>,
    /// Of the item that is most clearly overdispersed, where that has a meaning.
    pub dispersion: Option<Dispersion>,
}

/// Some items' rows of `Figures`.
pub struct FigureRows<'a> {
    pub params: &'a mut [f64],
    pub se: &'a mut [f64],
    pub importance: &'a mut [f64],
    pub best: &'a mut [bool],
    pub nobs: &'a mut [f64],
    pub df: &'a mut [f64],
}

/// Of one item's largest model.
pub struct Dispersion {
    pub item: usize,
    pub pearson: f64,
    pub df: f64,
    pub params: Vec<f64>,
}

impl Dispersion {
    /// About how many standard errors it is above 1, up to a constant factor.
    pub fn excess(&self) -> f64 {
        (self.pearson - 1.0) * self.df.sqrt()
    }
}

impl Figures {
    /// With no item ordinary.
    pub fn unknown(items: usize, space: &Space) -> Self {
        let (p, q, nan) = (space.n_columns, space.terms.len(), |width: usize| vec![f64::NAN; items * width]);
        Self {
            params: nan(p),
            se: nan(p),
            importance: nan(q),
            best: vec![false; items * q],
            nobs: nan(1),
            df: nan(1),
            dispersion: None,
        }
    }

    /// Its rows, `size` at a time.
    pub(super) fn split(&mut self, size: usize) -> impl Iterator<Item = FigureRows<'_>> {
        let items = self.nobs.len().max(1);
        let (p, q) = (self.params.len() / items, self.best.len() / items);
        let (mut params, mut se) = (&mut self.params[..], &mut self.se[..]);
        let (mut importance, mut best) = (&mut self.importance[..], &mut self.best[..]);
        self.nobs.chunks_mut(size).zip(self.df.chunks_mut(size)).map_while(move |(nobs, df)| {
            Some(FigureRows {
                params: params.split_off_mut(..nobs.len() * p)?,
                se: se.split_off_mut(..nobs.len() * p)?,
                importance: importance.split_off_mut(..nobs.len() * q)?,
                best: best.split_off_mut(..nobs.len() * q)?,
                nobs,
                df,
            })
        })
    }

    /// The parts' rows, one after another.
    pub(super) fn joined(mut parts: Vec<Self>) -> Self {
        let (mut dispersion, mut first) = (None::<Dispersion>, 0);
        for part in &mut parts {
            if let Some(own) = part.dispersion.take()
                && dispersion.as_ref().is_none_or(|most| own.excess() > most.excess())
            {
                dispersion = Some(Dispersion { item: first + own.item, ..own });
            }
            first += part.nobs.len();
        }
        fn join<T: Copy>(parts: &[Figures], field: fn(&Figures) -> &[T]) -> Vec<T> {
            parts.iter().map(field).collect::<Vec<_>>().concat()
        }
        Self {
            params: join(&parts, |part| &part.params),
            se: join(&parts, |part| &part.se),
            importance: join(&parts, |part| &part.importance),
            best: join(&parts, |part| &part.best),
            nobs: join(&parts, |part| &part.nobs),
            df: join(&parts, |part| &part.df),
            dispersion,
        }
    }
}
