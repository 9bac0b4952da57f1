//! The random effects' system H = I + U'WU, with U = Z Lambda, for linear and generalised models alike.
//!
//! In blocks, the leading factor's effects first, its Cholesky factor is
//!
//! ```text
//! [ L   0 ]      L L' = H11, a small matrix for each group
//! [ B'  N ]      B = L^-1 H12,  N N' = H22 - B'B
//! ```
//!
//! The groups' small matrices are worked out side by side in the lanes, and N within its envelope.

use super::structure::{Base, Structure};
use crate::linalg::{Columns, PADDING, add_multiple, add_products, long_dot, multiply, symmetric, triangle};
use crate::simd::{Aligned, Pack, Simd, with_simd};
use crate::threads::Job;

pub struct System<'a> {
    pub structure: &'a Structure,
    job: &'a Job,
    /// The columns of U, by row.
    u: Columns,
    /// Each leading group's L^-1, with a column for each entry of the packed triangle.
    inverse_root: Columns,
    /// The entries of B: `width` for each link.
    coupling: Vec<f64>,
    /// N, and the same entries of the inverse of N N'.
    other_root: Vec<f64>,
    other_inverse: Vec<f64>,
    /// L^-1 times each row of U's leading columns.
    whitened: Columns,
    /// H^-1 times each row of U, at that row's own effects.
    solved: Columns,
    /// Scratch space: by row, by leading group, and like `coupling`.
    weighted: Aligned,
    by_group: Aligned,
    by_link: Vec<f64>,
}

impl<'a> System<'a> {
    pub fn new(structure: &'a Structure, job: &'a Job) -> Self {
        let Structure { len, lanes, width, .. } = *structure;
        let (columns, links, size) = (structure.z.count(), structure.linked.len(), structure.envelope.size());
        Self {
            structure,
            job,
            u: Columns::zeros(len, columns),
            inverse_root: Columns::zeros(lanes, triangle(width)),
            coupling: vec![0.0; width * links],
            other_root: vec![0.0; size],
            other_inverse: vec![0.0; size],
            whitened: Columns::zeros(len, width),
            solved: Columns::zeros(len, columns),
            weighted: Aligned::zeros(len),
            by_group: Aligned::zeros(lanes * triangle(width)),
            by_link: vec![0.0; width * links],
        }
    }

    pub fn set_theta(&mut self, theta: &[f64]) {
        self.u.fill(0.0);
        with_simd!(simd => for (&(a, b), &value) in self.structure.entries.iter().zip(theta) {
            add_multiple(simd, self.u.column_mut(b), value, self.structure.z.column(a));
        });
    }

    /// Sets `rows` to `base` plus `sign` U `effects`.
    #[inline(always)]
    pub fn add_effects<S: Simd>(&self, simd: S, rows: &mut [f64], base: Base, effects: &[f64], sign: f64) {
        let Structure { lanes, width, ref others, .. } = *self.structure;
        let term = |a: usize| (self.u.column(a), &effects[a * lanes..]);
        self.structure.combine_by_group(simd, rows, base, (width, term), sign);
        let effects = &effects[width * lanes..];
        for (c, other) in others.iter().enumerate() {
            for ((row, u), &effect) in rows.iter_mut().zip(self.u.column(width + c)).zip(&other.effect) {
                *row += sign * u * effects[effect as usize];
            }
        }
    }

    /// Sets `effects` to U' `rows`.
    #[inline(always)]
    pub fn sum_rows<S: Simd>(&self, simd: S, rows: &[f64], effects: &mut [f64]) {
        let Structure { lanes, width, ref others, .. } = *self.structure;
        self.structure.sum_by_group(simd, &self.u, width, rows, effects);
        let effects = &mut effects[width * lanes..];
        if !others.is_empty() {
            effects.fill(0.0);
        }
        for (c, other) in others.iter().enumerate() {
            for ((row, u), &effect) in rows.iter().zip(self.u.column(width + c)).zip(&other.effect) {
                effects[effect as usize] += row * u;
            }
        }
    }

    /// In each of the first `count` columns, which start with the rows x: sets the modes u = H^-1 U'x from position
    /// `modes_at`, and takes U u from the rows.
    #[inline(always)]
    pub fn remove_effects<S: Simd>(&self, simd: S, columns: &mut Columns, count: usize, modes_at: usize) {
        let Structure { len, width, ref others, .. } = *self.structure;
        for j in 0..count {
            let (rows, modes) = columns.column_mut(j).split_at_mut(modes_at);
            match (width, others.is_empty()) {
                (1, true) => self.remove_by_slice::<S, 1>(simd, rows, modes),
                (2, true) => self.remove_by_slice::<S, 2>(simd, rows, modes),
                _ => {
                    self.sum_rows(simd, &rows[..len], modes);
                    self.solve(simd, modes);
                    self.add_effects(simd, &mut rows[..len], Base::Own, modes, -1.0);
                }
            }
        }
    }

    /// The same for one factor with `WIDTH` effects a group. A slice's three steps then stay in the registers.
    #[inline(always)]
    fn remove_by_slice<S: Simd, const WIDTH: usize>(&self, simd: S, rows: &mut [f64], modes: &mut [f64]) {
        let Structure { len, lanes, ref slice_ends, .. } = *self.structure;
        let (rows, zero, mut start) = (&mut rows[..len], Pack::<S, 1>::splat(simd, 0.0), 0);
        let (mut u, mut roots, step) = ([&[][..]; WIDTH], [[&[][..]; WIDTH]; WIDTH], Pack::<S, 1>::LEN);
        for a in 0..WIDTH {
            u[a] = &self.u.column(a)[..len];
            for (b, root) in roots[a][..=a].iter_mut().enumerate() {
                *root = &self.inverse_root.column(triangle(a) + b)[..lanes];
            }
        }
        for (slice, &end) in slice_ends.iter().enumerate() {
            for lane in (0..PADDING / step).map(|vector| vector * step) {
                let (group, places) = (
                    slice * PADDING + lane,
                    (start / PADDING..end / PADDING).map(|row| row * PADDING + lane),
                );
                let (mut sums, mut found) = ([zero; WIDTH], [zero; WIDTH]);
                for at in places.clone() {
                    for (a, sum) in sums.iter_mut().enumerate() {
                        *sum = Pack::load(simd, &u[a][at..]).mul_add(Pack::load(simd, &rows[at..]), *sum);
                    }
                }
                for (a, roots) in roots.iter().enumerate() {
                    let (mut row, mut whitened) = ([zero; WIDTH], zero);
                    for b in 0..=a {
                        row[b] = Pack::load(simd, &roots[b][group..]);
                        whitened = row[b].mul_add(sums[b], whitened);
                    }
                    for b in 0..=a {
                        found[b] = row[b].mul_add(whitened, found[b]);
                    }
                }
                for at in places {
                    let mut row = Pack::load(simd, &rows[at..]);
                    for (a, mode) in found.iter().enumerate() {
                        row = (-*mode).mul_add(Pack::load(simd, &u[a][at..]), row);
                    }
                    row.store(&mut rows[at..at + step]);
                }
                for (a, mode) in found.iter().enumerate() {
                    mode.store(&mut modes[a * lanes + group..][..step]);
                }
            }
            start = end;
        }
    }

    /// Factors H for these weights, and returns its log determinant.
    pub fn factor(&mut self, weights: &[f64]) -> f64 {
        let leading = with_simd!(simd => self.factor_leading(simd, weights));
        if self.structure.others.is_empty() {
            return leading;
        }
        leading + with_simd!(simd => self.factor_others(simd, weights))
    }

    #[inline(always)]
    fn factor_leading<S: Simd>(&mut self, simd: S, weights: &[f64]) -> f64 {
        let Structure { lanes, width, .. } = *self.structure;
        for a in 0..width {
            multiply(simd, &mut self.weighted, weights, self.u.column(a));
            let sums = &mut self.by_group[triangle(a) * lanes..];
            self.structure.sum_by_group(simd, &self.u, a + 1, &self.weighted, sums);
        }
        let (block, inverse) = (&mut self.by_group[..], &mut self.inverse_root);
        let mut log_determinant = Pack::<S, 1>::splat(simd, 0.0);
        for at in (0..lanes).step_by(Pack::<S, 1>::LEN) {
            let mut determinant = log_determinant.constant(1.0);
            let place = |a: usize, b: usize| (triangle(a) + b) * lanes + at;
            for a in 0..width {
                // Row a of L is L^-1, as far as it is known, times the block's row. It replaces that row.
                let mut pivot = Pack::<S, 1>::load(simd, &block[place(a, a)..]) + 1.0;
                for b in (0..a).rev() {
                    let mut entry = pivot.constant(0.0);
                    for c in 0..=b {
                        entry +=
                            inverse.load(simd, at, triangle(b) + c) * Pack::load(simd, &block[place(a, c)..]);
                    }
                    entry.store(&mut block[place(a, b)..]);
                    pivot = pivot - entry * entry;
                }
                determinant = determinant * pivot;
                let reciprocal = pivot.sqrt().recip();
                inverse.store(reciprocal, at, triangle(a) + a);
                for c in 0..a {
                    let mut entry = pivot.constant(0.0);
                    for b in c..a {
                        entry +=
                            Pack::load(simd, &block[place(a, b)..]) * inverse.load(simd, at, triangle(b) + c);
                    }
                    inverse.store(-entry * reciprocal, at, triangle(a) + c);
                }
            }
            log_determinant += determinant.gt(0.0).select(determinant.ln(), f64::NAN);
        }
        log_determinant.sum()
    }

    #[inline(always)]
    fn whiten<S: Simd>(&mut self, simd: S) {
        for a in 0..self.structure.width {
            let term = |b: usize| (self.u.column(b), self.inverse_root.column(triangle(a) + b));
            self.structure.combine_by_group(
                simd,
                self.whitened.column_mut(a),
                Base::Zero,
                (a + 1, term),
                1.0,
            );
        }
    }

    #[inline(always)]
    fn factor_others<S: Simd>(&mut self, simd: S, weights: &[f64]) -> f64 {
        let Structure { width, ref others, ref envelope, ref linked, .. } = *self.structure;
        self.whiten(simd);
        self.coupling.fill(0.0);
        envelope.set_identity(&mut self.other_root);
        for (c, other) in others.iter().enumerate() {
            multiply(simd, &mut self.weighted, weights, self.u.column(width + c));
            for a in 0..width {
                for ((weighted, v), &link) in
                    self.weighted.iter().zip(self.whitened.column(a)).zip(&other.link)
                {
                    self.coupling[link as usize * width + a] += weighted * v;
                }
            }
            for (d, earlier) in others[..=c].iter().enumerate() {
                let places = other.effect.iter().zip(&earlier.effect);
                for ((weighted, u), (&i, &j)) in
                    self.weighted.iter().zip(self.u.column(width + d)).zip(places)
                {
                    self.other_root[envelope.at(i as usize, j as usize)] += weighted * u;
                }
            }
        }
        for span in self.structure.link_starts.windows(2) {
            for link in span[0]..span[1] {
                let row = envelope.row_origin(linked[link] as usize);
                for a in 0..width {
                    let (own, theirs) =
                        (self.coupling[link * width + a], &self.coupling[span[0] * width + a..]);
                    for (&j, other) in linked[span[0]..=link].iter().zip(theirs.iter().step_by(width)) {
                        self.other_root[row.wrapping_add(j as usize)] -= own * other;
                    }
                }
            }
        }
        envelope.factor(simd, &mut self.other_root, self.job)
    }

    /// Multiplies `effects` by H^-1.
    #[inline(always)]
    pub fn solve<S: Simd>(&self, simd: S, effects: &mut [f64]) {
        // The commonest widths get copies whose loops unroll.
        match self.structure.width {
            1 => self.solve_with_width(simd, 1, effects),
            2 => self.solve_with_width(simd, 2, effects),
            width => self.solve_with_width(simd, width, effects),
        }
    }

    #[inline(always)]
    fn solve_with_width<S: Simd>(&self, simd: S, width: usize, effects: &mut [f64]) {
        let lanes = self.structure.lanes;
        let (leading, others) = effects.split_at_mut(width * lanes);
        for at in (0..lanes).step_by(Pack::<S, 1>::LEN) {
            for a in (0..width).rev() {
                let mut sum = Pack::<S, 1>::splat(simd, 0.0);
                for b in 0..=a {
                    sum += self.inverse_root.load(simd, at, triangle(a) + b)
                        * Pack::load(simd, &leading[b * lanes + at..]);
                }
                sum.store(&mut leading[a * lanes + at..]);
            }
        }
        if !others.is_empty() {
            self.solve_others(leading, others);
        }
        for at in (0..lanes).step_by(Pack::<S, 1>::LEN) {
            for b in 0..width {
                let mut sum = Pack::<S, 1>::splat(simd, 0.0);
                for a in b..width {
                    sum += self.inverse_root.load(simd, at, triangle(a) + b)
                        * Pack::load(simd, &leading[a * lanes + at..]);
                }
                sum.store(&mut leading[b * lanes + at..]);
            }
        }
    }

    /// The steps of `solve` between those by L^-1 and by its transpose.
    fn solve_others(&self, leading: &mut [f64], others: &mut [f64]) {
        let Structure { lanes, width, ref link_starts, ref linked, ref envelope, .. } = *self.structure;
        let links = |a: usize, lane: usize| {
            (link_starts[lane]..link_starts[lane + 1])
                .map(move |link| (linked[link] as usize, self.coupling[link * width + a]))
        };
        for (a, leading) in leading.chunks_exact(lanes).enumerate() {
            for (lane, value) in leading.iter().enumerate() {
                links(a, lane).for_each(|(effect, coupling)| others[effect] -= coupling * value);
            }
        }
        with_simd!(simd => envelope.solve(simd, &self.other_root, others));
        for (a, leading) in leading.chunks_exact_mut(lanes).enumerate() {
            for (lane, value) in leading.iter_mut().enumerate() {
                *value -= links(a, lane).map(|(effect, coupling)| coupling * others[effect]).sum::<f64>();
            }
        }
    }

    /// Sets `leverages` to the diagonal of U H^-1 U', and adds to `gradient` the derivatives of -log|H| / 2
    /// by theta at fixed weights, which are -tr(H^-1 U'W Z dLambda).
    pub fn differentiate(&mut self, weights: &[f64], leverages: &mut [f64], gradient: &mut [f64]) {
        with_simd!(simd => {
            let structure = self.structure;
            if structure.others.is_empty() {
                self.whiten(simd);
            } else {
                self.solve_rows_through_others(simd);
            }
            for b in 0..structure.width {
                let term = |i: usize| (self.whitened.column(b + i), self.inverse_root.column(triangle(b + i) + b));
                structure.combine_by_group(simd, self.solved.column_mut(b), Base::Zero, (structure.width - b, term), 1.0);
            }
            multiply(simd, leverages, self.u.column(0), self.solved.column(0));
            for c in 1..self.u.count() {
                add_products(simd, leverages, self.u.column(c), self.solved.column(c));
            }
            let mut last_row = None;
            for (slope, &(a, b)) in gradient.iter_mut().zip(&structure.entries) {
                // Theta has Lambda's entries row by row, so `weighted` serves a run of them.
                if last_row.replace(a) != Some(a) {
                    multiply(simd, &mut self.weighted, weights, structure.z.column(a));
                }
                *slope -= long_dot(simd, &self.weighted, self.solved.column(b));
            }
        });
    }

    /// With C the inverse of N N', and v and u a row's whitened and other columns: sets the other columns of
    /// `solved` to C (u - B'v), and takes B times that from `whitened`.
    #[inline(always)]
    fn solve_rows_through_others<S: Simd>(&mut self, simd: S) {
        let Structure { lanes, width, ref others, ref envelope, ref linked, ref link_starts, .. } =
            *self.structure;
        self.solved.fill(0.0);
        envelope.invert(simd, &self.other_root, &mut self.other_inverse, self.job);
        // C B' for each link, and B C B' for each group.
        for (lane, span) in link_starts.windows(2).enumerate() {
            let (effects, links) = (&linked[span[0]..span[1]], span[0] * width..span[1] * width);
            let (coupling, products) = (&self.coupling[links.clone()], &mut self.by_link[links]);
            for a in 0..width {
                for (i, &effect) in effects.iter().enumerate() {
                    let (row, own) = (envelope.row_origin(effect as usize), coupling[i * width + a]);
                    let mut sum = own * self.other_inverse[row.wrapping_add(effect as usize)];
                    for (j, &other) in effects[..i].iter().enumerate() {
                        let entry = self.other_inverse[row.wrapping_add(other as usize)];
                        sum += entry * coupling[j * width + a];
                        products[j * width + a] += entry * own;
                    }
                    products[i * width + a] = sum;
                }
                for b in 0..=a {
                    let pairs = products.chunks_exact(width).zip(coupling.chunks_exact(width));
                    self.by_group[(triangle(a) + b) * lanes + lane] = pairs.map(|(p, c)| p[a] * c[b]).sum();
                }
            }
        }
        // The leading columns of `solved` are free to hold the change to `whitened`.
        for a in 0..width {
            let term = |b: usize| (self.whitened.column(b), &self.by_group[symmetric(a, b) * lanes..]);
            self.structure.combine_by_group(simd, self.solved.column_mut(a), Base::Zero, (width, term), 1.0);
        }
        for (c, other) in others.iter().enumerate() {
            for (d, second) in others.iter().enumerate() {
                let places = other.effect.iter().zip(&second.effect);
                let rows = self.solved.column_mut(width + c).iter_mut().zip(self.u.column(width + d));
                for ((solved, u), (&i, &j)) in rows.zip(places) {
                    *solved += u * self.other_inverse[envelope.at(i as usize, j as usize)];
                }
            }
            for a in 0..width {
                for (product, &link) in self.weighted.iter_mut().zip(&other.link) {
                    *product = -self.by_link[link as usize * width + a];
                }
                add_products(
                    simd,
                    self.solved.column_mut(width + c),
                    &self.weighted,
                    self.whitened.column(a),
                );
                add_products(simd, self.solved.column_mut(a), &self.weighted, self.u.column(width + c));
            }
        }
        for a in 0..width {
            add_multiple(simd, self.whitened.column_mut(a), 1.0, self.solved.column(a));
        }
    }

    /// Adds to `gradient`, for each parameter in theta, `scale` times `rows`' Z dLambda `effects`.
    #[inline(always)]
    pub fn add_slopes<S: Simd>(
        &mut self,
        simd: S,
        rows: &[f64],
        effects: &[f64],
        scale: f64,
        gradient: &mut [f64],
    ) {
        let Structure { lanes, width, ref z, ref others, ref entries, .. } = *self.structure;
        self.structure.sum_by_group(simd, z, width, rows, &mut self.by_group);
        for (slope, &(a, b)) in gradient.iter_mut().zip(entries) {
            *slope += scale
                * if b < width {
                    long_dot(simd, &self.by_group[a * lanes..][..lanes], &effects[b * lanes..])
                } else {
                    let effects = &effects[width * lanes..];
                    for ((slot, z), &effect) in
                        self.weighted.iter_mut().zip(z.column(a)).zip(&others[b - width].effect)
                    {
                        *slot = z * effects[effect as usize];
                    }
                    long_dot(simd, &self.weighted, rows)
                };
        }
    }
}
