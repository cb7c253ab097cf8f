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
