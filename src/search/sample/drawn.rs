//! The models that chains drew, as one weighted sample.

pub struct Drawn {
    pub chain: usize,
    pub depths: Vec<usize>,
    pub weight: f64,
}

/// At most `size` of one chain's models by systematic sampling, with repeats merged.
pub fn thin(chain: usize, models: &[(Vec<usize>, f64)], size: usize) -> Vec<Drawn> {
    let step = models.iter().map(|model| model.1).sum::<f64>() / size as f64;
    let (mut drawn, mut reached) = (Vec::new(), 0.5);
    for (depths, weight) in models {
        reached += weight / step;
        let weight = if models.len() <= size { *weight } else { step * reached.floor() };
        reached = reached.fract();
        drawn.extend((weight > 0.0).then(|| Drawn { chain, depths: depths.clone(), weight }));
    }
    drawn.sort_by(|a, b| a.depths.cmp(&b.depths));
    drawn.dedup_by(|later, first| {
        let is_repeat = later.depths == first.depths;
        if is_repeat {
            first.weight += later.weight;
        }
        is_repeat
    });
    drawn
}

/// By term, the places of the models that have it.
pub fn members(sample: &[Drawn], n_terms: usize) -> Vec<Vec<usize>> {
    let mut members = vec![Vec::new(); n_terms];
    sample
        .iter()
        .enumerate()
        .for_each(|(at, model)| model.depths.iter().for_each(|&term| members[term].push(at)));
    members
}
