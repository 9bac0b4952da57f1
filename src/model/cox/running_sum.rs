//! Running sums on the SIMD lanes, forwards or backwards, that can start again from zero at given places.
//!
//! Each term of a running sum waits for the one before. So the values are cut into *stretches*, which are stored
//! interleaved and summed side by side. Each stretch then gets the total of those before it.

use crate::simd::{Aligned, Pack, Simd};

/// The number of stretches, which fills two of the widest vectors.
const STRETCHES: usize = 16;

/// Where the i-th of `len` values is stored, so that a vector holds one from each stretch.
pub fn place(i: usize, len: usize) -> usize {
    i % (len / STRETCHES) * STRETCHES + i / (len / STRETCHES)
}

pub struct RunningSum {
    is_backward: bool,
    /// Two masks of 0 and 1, by place: whether the sum goes on from the value before, and whether it has done so
    /// ever since the start of the stretch. None if the sum never starts again.
    continues: Option<[Aligned; 2]>,
}

impl RunningSum {
    /// Forwards and backwards, where `joins(i)` says whether value i is summed with value i - 1.
    pub fn pair(len: usize, joins: impl Fn(usize) -> bool) -> [Self; 2] {
        let (joins, steps): (Vec<bool>, _) = ((0..=len).map(joins).collect(), len / STRETCHES);
        [false, true].map(|is_backward| {
            let continues = joins.contains(&false).then(|| {
                let [mut continues, mut unbroken] = [(); 2].map(|()| Aligned::zeros(len));
                for stretch in 0..STRETCHES {
                    let mut so_far = true;
                    for step in (0..steps).map(|step| if is_backward { steps - 1 - step } else { step }) {
                        let goes_on = joins[stretch * steps + step + usize::from(is_backward)];
                        so_far &= goes_on;
                        let at = step * STRETCHES + stretch;
                        (continues[at], unbroken[at]) = (goes_on.into(), so_far.into());
                    }
                }
                [continues, unbroken]
            });
            Self { is_backward, continues }
        })
    }

    /// Replaces the `values` by their running sums, each term times any of the `factors`. The sum starts from
    /// `carry`, which is left at the last one.
    #[inline(always)]
    pub fn apply<S: Simd>(&self, simd: S, values: &mut [f64], factors: Option<&[f64]>, carry: &mut f64) {
        let (len, width) = (values.len(), Pack::<S, 2>::LEN);
        let (continues, unbroken) = self.continues.as_ref().map(|[a, b]| (&a[..len], &b[..len])).unzip();
        let in_order = |at: usize, last: usize| if self.is_backward { last - at } else { at };
        for lane in (0..STRETCHES).step_by(width) {
            let mut sum = Pack::<S, 2>::splat(simd, 0.0);
            for step in 0..len / STRETCHES {
                let at = in_order(step * STRETCHES, len - STRETCHES) + lane;
                let values = &mut values[at..at + width];
                let term = Pack::load(simd, values) * load_or_ones(simd, factors, at);
                sum = sum.mul_add(load_or_ones(simd, continues, at), term);
                sum.store(values);
            }
        }
        // Each stretch still lacks what those before it carry over.
        let (end, mut carried) = (in_order(len - STRETCHES, len - STRETCHES), [0.0; STRETCHES]);
        for stretch in (0..STRETCHES).map(|step| in_order(step, STRETCHES - 1)) {
            carried[stretch] = *carry;
            *carry =
                values[end + stretch] + unbroken.map_or(1.0, |unbroken| unbroken[end + stretch]) * *carry;
        }
        for (step, values) in values.chunks_exact_mut(STRETCHES).enumerate() {
            for lane in (0..STRETCHES).step_by(width) {
                Pack::<S, 2>::load(simd, &carried[lane..])
                    .mul_add(
                        load_or_ones(simd, unbroken, step * STRETCHES + lane),
                        Pack::load(simd, &values[lane..]),
                    )
                    .store(&mut values[lane..]);
            }
        }
    }
}

#[inline(always)]
fn load_or_ones<S: Simd>(simd: S, values: Option<&[f64]>, at: usize) -> Pack<S, 2> {
    match values {
        Some(values) => Pack::load(simd, &values[at..at + Pack::<S, 2>::LEN]),
        None => Pack::splat(simd, 1.0),
    }
}
