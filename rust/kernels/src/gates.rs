//! Arithmetic on the gates of a recurrent cell, in the same vectors as their activations.

use num_traits::Float;

use crate::vectorized;

pub fn add<T: Float>(values: &mut [T], others: &[T]) {
    vectorized!(_ => values.iter_mut().zip(others).for_each(|(a, &b)| *a = *a + b))
}

pub fn multiply<T: Float>(values: &mut [T], others: &[T]) {
    vectorized!(_ => values.iter_mut().zip(others).for_each(|(a, &b)| *a = *a * b))
}

/// Adds `a * b` to `values`.
pub fn add_product<T: Float>(values: &mut [T], a: &[T], b: &[T]) {
    vectorized!(_ => {
        values.iter_mut().zip(a.iter().zip(b)).for_each(|(value, (&a, &b))| *value = *value + a * b)
    })
}

/// Keeps the share `kept` of each of `values`, and takes the rest from `new`.
pub fn blend<T: Float>(values: &mut [T], new: &[T], kept: &[T]) {
    vectorized!(_ => {
        for (value, (&new, &kept)) in values.iter_mut().zip(new.iter().zip(kept)) {
            *value = (T::one() - kept) * new + kept * *value;
        }
    })
}

/// Writes the gradients of the sums behind an LSTM's four gates, and takes `dc` a step back.
///
/// `shown` is the tanh of this step's memory, and `before` is the memory of the step before.
pub fn lstm_slopes<T: num_traits::Float>(
    gates: &[T],
    [dh, before, shown]: [&[T]; 3],
    dc: &mut [T],
    sums: &mut [T],
) {
    let (size, one) = (dc.len(), T::one());
    let [admit, emit, retain, new] = [0, 1, 2, 3].map(|gate| &gates[gate * size..][..size]);
    let (dh, before, shown) = (&dh[..size], &before[..size], &shown[..size]);
    let mut outs = sums.chunks_exact_mut(size);
    let [d_admit, d_emit, d_retain, d_new] = [(); 4].map(|_| outs.next().expect("four gates"));
    // Each loop writes one slice, which lets the compiler use vectors.
    macro_rules! fill {
        ($out:ident, |$at:ident| $value:expr) => {
            let out = &mut $out[..size];
            for $at in 0..size {
                out[$at] = $value;
            }
        };
    }
    vectorized!(_ => {
        fill!(d_emit, |at| dh[at] * (emit[at] * (one - emit[at]) * shown[at]));
        for at in 0..size {
            dc[at] = dc[at] + dh[at] * ((one - shown[at] * shown[at]) * emit[at]);
        }
        fill!(d_admit, |at| dc[at] * (admit[at] * (one - admit[at]) * new[at]));
        fill!(d_retain, |at| dc[at] * (retain[at] * (one - retain[at]) * before[at]));
        fill!(d_new, |at| dc[at] * ((one - new[at] * new[at]) * admit[at]));
        dc.iter_mut().zip(retain).for_each(|(dc, &retain)| *dc = *dc * retain);
    })
}
