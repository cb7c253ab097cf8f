//! The votes and probabilities of a support vector classifier.

use tenvoy_tensor::prelude::*;

use super::take_list;

/// Each pair of classes has a classifier, as in LIBSVM.
struct Pairs {
    /// Where each class's support vectors start, and where the last ones end.
    starts: Vec<usize>,
    /// The weight of each support vector against each other class, `[classes - 1, vectors]`.
    coefficients: Tensor,
    rho: Tensor,
    /// The slopes and offsets of Platt's sigmoids; empty if there are none.
    platt: [Tensor; 2],
}

/// Kernel values `[rows, vectors]` to each class's votes, and to each pair's decision value or,
/// given `prob_a` and `prob_b`, each class's probability.
pub fn one_against_one(attrs: &mut Attrs) -> Result<Op> {
    let mut starts = vec![0usize];
    for count in attrs.take::<Vec<usize>>("vectors_per_class")? {
        starts.push(starts[starts.len() - 1].saturating_add(count));
    }
    let mut list = |name| take_list(attrs, name, DType::F64);
    let (coefficients, rho, platt) =
        (list("coefficients")?, list("rho")?, [list("prob_a")?, list("prob_b")?]);
    let (classes, vectors) = (starts.len() - 1, starts[starts.len() - 1]);
    let fits = classes > 1
        && coefficients.len() == vectors.saturating_mul(classes - 1)
        && rho.len() == classes.saturating_mul(classes - 1) / 2
        && platt[0].len() == platt[1].len()
        && [0, rho.len()].contains(&platt[0].len());
    ensure!(
        fits,
        Input,
        "the coefficients do not suit {classes} classes and {vectors} support vectors"
    );
    let pairs = Pairs { starts, coefficients, rho, platt };
    Op::new(move |args| {
        let kernel = args.tensor(0)?.contiguous_as(DType::F64)?;
        let [rows, given] = kernel.dims()?;
        ensure!(given == vectors, Input, "expected {vectors} kernel values a row, got {kernel:?}");
        let width = classes + if pairs.platt[0].is_empty() { pairs.rho.len() } else { classes };
        let both = Tensor::build(&[rows, width], |out: &mut [f64]| {
            parallel::for_chunks(out, width, 1 + pairs.coefficients.len() / width, |start, out| {
                let (votes, scores) = out.split_at_mut(classes);
                pairs.decide(&kernel.slice()[start / width * vectors..][..vectors], votes, scores)
            })
        })?;
        let both = both.cast(DType::F32)?;
        Ok([both.narrowed(1, 0, classes)?, both.narrowed(1, classes, width - classes)?])
    })
}

impl Pairs {
    fn decide(&self, kernel: &[f64], votes: &mut [f64], scores: &mut [f64]) -> Result<()> {
        let classes = votes.len();
        let [slopes, offsets] = self.platt.each_ref().map(Tensor::slice::<f64>);
        let part = |class: usize, row: usize| {
            let vectors = self.starts[class]..self.starts[class + 1];
            let coefficients =
                &self.coefficients.slice::<f64>()[row * kernel.len()..][vectors.clone()];
            coefficients.iter().zip(&kernel[vectors]).map(|(a, b)| a * b).sum::<f64>()
        };
        let mut form = Buffer::zeroed(if slopes.is_empty() { 0 } else { classes * classes })?;
        votes.fill(0.0);
        let pairs = (0..classes).flat_map(|i| (i + 1..classes).map(move |j| (i, j)));
        for (pair, ((i, j), rho)) in pairs.zip(self.rho.slice::<f64>()).enumerate() {
            let decision = part(i, j - 1) + part(j, i) + rho;
            votes[if decision > 0.0 { i } else { j }] += 1.0;
            if slopes.is_empty() {
                scores[pair] = decision;
                continue;
            }
            let wins = 1.0 / (1.0 + libm::exp(decision * slopes[pair] + offsets[pair]));
            let wins = wins.clamp(1e-7, 1.0 - 1e-7);
            form[i * classes + i] += (1.0 - wins) * (1.0 - wins);
            form[j * classes + j] += wins * wins;
            form[i * classes + j] = -wins * (1.0 - wins);
            form[j * classes + i] = -wins * (1.0 - wins);
        }
        if slopes.is_empty() { Ok(()) } else { minimize(&form, scores) }
    }
}

/// Couples pairwise probabilities by Wu, Lin and Weng's second method: the distribution `p` that
/// minimizes `p' * form * p`. It stops where LIBSVM does, whose results users compare with.
fn minimize(form: &[f64], p: &mut [f64]) -> Result<()> {
    let classes = p.len();
    let slope = |p: &[f64], class: usize| {
        form[class * classes..].iter().zip(p).map(|(q, p)| q * p).sum::<f64>()
    };
    p.fill(1.0 / classes as f64);
    for _ in 0..100 {
        let mut value: f64 = (0..classes).map(|class| p[class] * slope(p, class)).sum();
        if (0..classes).all(|class| (slope(p, class) - value).abs() < 0.005 / classes as f64) {
            break;
        }
        for class in 0..classes {
            let (slope, curvature) = (slope(p, class), form[class * classes + class]);
            let step = (value - slope) / curvature;
            value =
                (value + step * (step * curvature + 2.0 * slope)) / ((1.0 + step) * (1.0 + step));
            p[class] += step;
            p.iter_mut().for_each(|p| *p /= 1.0 + step);
        }
        checkpoint(4 * form.len())?;
    }
    Ok(())
}
