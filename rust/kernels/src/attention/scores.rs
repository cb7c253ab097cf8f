//! What happens to one query's scores between the two products.

use crate::number::{Number, map_in_place};
use crate::simd::*;
use crate::unrolled;
use crate::vecmath::exponential::{exp_flushed, tanh};
use crate::vecmath::{Real, quick_max, splat};

/// Rows of scores are padded to this many, which is whole vectors at any level.
pub(super) const GROUP: usize = 16;

/// Element `[i, j]` is `data[i * strides[0] + j * strides[1]]`.
#[derive(Clone, Copy)]
pub struct Grid<'a, T> {
    pub data: &'a [T],
    pub strides: [usize; 2],
}

/// Masks are `[queries, keys]`, and their rows are contiguous.
#[derive(Clone, Copy)]
pub enum Adjustment<'a, T> {
    Multiply(T),
    /// `cap * tanh(score / cap)`.
    Cap(T),
    Add(Grid<'a, T>),
    /// Puts `value` wherever the flag is `when`.
    Replace {
        flags: Grid<'a, u8>,
        when: bool,
        value: T,
    },
}

impl<T: Number + Real> Adjustment<'_, T> {
    #[inline(always)]
    pub(super) fn apply<S: Simd>(&self, simd: S, scores: &mut [T], [query, first_key]: [usize; 2]) {
        match *self {
            Self::Multiply(factor) => {
                scores.iter_mut().for_each(|score| *score = score.times_plus(factor, T::ZERO));
            }
            Self::Cap(cap) => {
                let cap = splat(simd, cap);
                map_in_place(
                    simd,
                    scores,
                    #[inline(always)]
                    |x: T::Lanes<S>| tanh(x / cap) * cap,
                );
            }
            Self::Add(mask) => {
                let mask = &mask.data[query * mask.strides[0] + first_key..][..scores.len()];
                let ((groups, rest), (terms, other_terms)) =
                    (scores.as_chunks_mut::<GROUP>(), mask.as_chunks::<GROUP>());
                for (group, terms) in groups.iter_mut().zip(terms) {
                    for at in (0..GROUP).step_by(T::Lanes::<S>::LEN) {
                        let load = |values: &[T]| {
                            T::Lanes::<S>::from_slice(simd, &values[at..][..T::Lanes::<S>::LEN])
                        };
                        (load(group) + load(terms))
                            .store_slice(&mut group[at..][..T::Lanes::<S>::LEN]);
                    }
                }
                rest.iter_mut()
                    .zip(other_terms)
                    .for_each(|(score, &term)| *score = score.plus(term));
            }
            Self::Replace { flags, when, value } => {
                let flags = &flags.data[query * flags.strides[0] + first_key..][..scores.len()];
                for (score, &flag) in scores.iter_mut().zip(flags) {
                    *score = if (flag != 0) == when { value } else { *score };
                }
            }
        }
    }
}

/// The highest of `floor` and whole groups of scores. A NaN may be missed; it reaches the total.
#[inline(always)]
pub(super) fn highest<S: Simd, T: Number + Real>(simd: S, scores: &[T], floor: T) -> T {
    let lanes = T::Lanes::<S>::LEN;
    // Several chains hide the latency.
    let mut peaks = [splat(simd, floor); 4];
    for group in scores.as_chunks::<GROUP>().0 {
        for index in 0..GROUP / lanes {
            let part = T::Lanes::<S>::from_slice(simd, &group[index * lanes..][..lanes]);
            peaks[index % 4] = quick_max(peaks[index % 4], part);
        }
    }
    let [a, b, c, d] = peaks;
    quick_max(quick_max(a, b), quick_max(c, d)).reduce_max()
}

/// Turns whole groups of scores into weights relative to `peak`. `state` is the highest score so far
/// and the total of the weights; it and the `earlier` sums are brought up to date.
#[inline(always)]
pub(super) fn exponentiate<S: Simd, T: Number + Real>(
    simd: S,
    scores: &mut [T],
    peak: T,
    state: &mut [T; 2],
    earlier: &mut [T],
) {
    let lanes = T::Lanes::<S>::LEN;
    let load = |part: &[T]| T::Lanes::<S>::from_slice(simd, part);
    let previous = splat(simd, std::mem::replace(&mut state[0], peak));
    let shift = splat(simd, if peak.into() == f64::NEG_INFINITY { T::ZERO } else { peak });
    let mut total = splat(simd, T::ZERO);
    for group in scores.as_chunks_mut::<GROUP>().0 {
        // Written out, so that narrow vectors share a loop's cost and its constants.
        unrolled!(index in [0, 1, 2, 3, 4, 5, 6, 7] {
            if index < GROUP / lanes {
                let part = &mut group[index * lanes..][..lanes];
                let weights = exp_flushed(load(part) - shift);
                weights.store_slice(part);
                total += weights;
            }
        });
    }
    let mut decay = T::ZERO;
    if !earlier.is_empty() {
        decay = exp_flushed(previous - shift)[0];
        earlier.iter_mut().for_each(|sum| *sum = sum.times_plus(decay, T::ZERO));
    }
    state[1] = state[1].times_plus(decay, total.reduce_sum());
}

/// Adds one query's sums and state over some keys to those over others.
pub(super) fn merge<T: Number + Real>(
    (sums, state): (&mut [T], &mut [T; 2]),
    (terms, other): (&[T], [T; 2]),
) {
    let peaks: [f64; 2] = [state[0].into(), other[0].into()];
    let peak = peaks[0].max(peaks[1]);
    let shift = if peak == f64::NEG_INFINITY { 0.0 } else { peak };
    let [own, theirs] = peaks.map(|peak| T::of((peak - shift).exp()));
    let blend = |a: T, b: T| a.times_plus(own, b.times_plus(theirs, T::ZERO));
    sums.iter_mut().zip(terms).for_each(|(sum, &term)| *sum = blend(*sum, term));
    *state = [T::of(peak), blend(state[1], other[1])];
}
