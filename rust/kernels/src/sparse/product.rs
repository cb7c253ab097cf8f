//! The product of two sparse matrices, row by row.

use std::ops::Range;

use bytemuck::{Pod, cast_slice, cast_slice_mut};
use tenvoy_runtime::parallel::{self, Disjoint};
use tenvoy_runtime::{Buffer, Result, checkpoint};

use super::sort::{add_repeats, sort_small};
use super::{Compressed, Entries, Number, TASK};
use crate::unrolled::each;

/// A row is summed in a dense window if that has at most this many columns for each term.
const COLUMNS_PER_TERM: usize = 128;

/// What a row of the product is made of: the number of terms, and the columns that they lie in.
#[derive(Clone, Copy)]
struct Extent {
    terms: usize,
    first: usize,
    width: usize,
}

impl Extent {
    fn is_windowed(self) -> bool {
        self.width / COLUMNS_PER_TERM < self.terms
    }

    /// The entries that the row needs while it is built.
    fn room(self) -> usize {
        if self.is_windowed() { self.terms.min(self.width) + 1 } else { self.terms }
    }
}

impl Compressed {
    /// `self @ other`. Sums that cancel to zero stay stored.
    pub fn product<T: Number>(&self, x: &[T], other: &Self, y: &[T]) -> Result<Entries<T>> {
        let mean_row = other.entries() / other.height().max(1) + 1;
        let work = self.entries().saturating_mul(mean_row);
        let count = work.div_ceil(TASK).clamp(1, 256.max(work >> 17).min(self.height().max(1)));
        let mut parts: Vec<Option<Entries<T>>> = (0..count).map(|_| None).collect();
        parallel::for_chunks(&mut parts, 1, 4 * (work / count), |part, slot| {
            slot[0] = Some(self.product_rows(self.part(part, count), x, other, y)?);
            Ok(())
        })?;
        let mut len = 0;
        let mut parts: Vec<_> = parts.into_iter().flatten().map(|part| (0, part)).collect();
        for (start, part) in &mut parts {
            *start = len;
            len += part.keys.len();
        }
        let mut out = Entries::for_overwrite(len, 1)?;
        let (keys, values) = (Disjoint::new(&mut out.keys), Disjoint::new(&mut out.values));
        parallel::for_each(count, len / count, |part| {
            let (start, part) = &parts[part];
            // SAFETY: the parts are laid end to end.
            unsafe {
                keys.slice(*start, part.keys.len()).copy_from_slice(&part.keys);
                values.slice(*start, part.keys.len()).copy_from_slice(&part.values);
            }
            Ok(())
        })?;
        Ok(out)
    }

    /// The extent of the sum of some of this matrix's rows.
    fn extent(&self, rows: &[u32]) -> Extent {
        let (mut terms, mut first, mut last) = (0, u32::MAX, 0);
        for &row in rows {
            let columns = &self.columns()[self.span(row as usize..row as usize + 1)];
            if let (Some(&low), Some(&high)) = (columns.first(), columns.last()) {
                (terms, first, last) = (terms + columns.len(), first.min(low), last.max(high));
            }
        }
        Extent { terms, first: first as usize, width: last.saturating_sub(first) as usize + 1 }
    }

    /// Calls `term(column, value)` for each term of a weighted sum of this matrix's rows.
    #[inline(always)]
    fn terms<T: Number>(&self, values: &[T], rows: (&[u32], &[T]), mut term: impl FnMut(u32, T)) {
        for (&row, &weight) in rows.0.iter().zip(rows.1) {
            let span = self.span(row as usize..row as usize + 1);
            let (columns, values) = (&self.columns()[span.clone()], &values[span]);
            each(columns.len(), |entry| term(columns[entry], weight.times(values[entry])));
        }
    }

    fn product_rows<T: Number>(
        &self,
        rows: Range<usize>,
        x: &[T],
        other: &Self,
        y: &[T],
    ) -> Result<Entries<T>> {
        let width = other.width()? as u64;
        let mut out = Entries::<T>::for_overwrite(0, 1)?;
        let (mut window, mut used) = (Buffer::<T>::zeroed(0)?, Buffer::<u64>::zeroed(0)?);
        let (mut listed, mut counts) = (Entries::<T>::for_overwrite(0, 1)?, Buffer::zeroed(0)?);
        let (mut len, end) = (0, rows.end);
        for (row, entries) in rows.clone().zip(self.rows(rows, x)) {
            let extent = other.extent(entries.0);
            let Extent { terms, first, .. } = extent;
            if terms == 0 {
                continue;
            }
            if len + extent.room() > out.keys.len() {
                let expected = (end - row).saturating_mul(extent.room()).min(8 * TASK);
                grow(&mut out.keys, len + extent.room() + expected)?;
                grow(&mut out.values, out.keys.len())?;
            }
            let (keys, values) = (&mut out.keys[len..], &mut out.values[len..]);
            let base = row as u64 * width;
            let mut count = 0;
            if extent.is_windowed() {
                grow(&mut window, extent.width)?;
                grow(&mut used, extent.width.div_ceil(64))?;
                let (window, used) = (&mut *window, &mut used[..extent.width.div_ceil(64)]);
                other.terms(y, entries, |column, term| {
                    let at = column as usize - first;
                    window[at] = window[at].plus(term);
                    used[at / 64] |= 1 << (at % 64);
                });
                count = take_set_bits(used, keys);
                for (key, value) in keys[..count].iter_mut().zip(values) {
                    *value = std::mem::replace(&mut window[*key as usize], T::ZERO);
                    *key += base + first as u64;
                }
            } else {
                grow(&mut listed.keys, terms)?;
                grow(&mut listed.values, terms)?;
                grow(&mut counts, 2 * terms)?;
                let (from_keys, from) = (&mut listed.keys[..terms], &mut listed.values[..terms]);
                other.terms(y, entries, |column, term| {
                    (from_keys[count], from[count]) = (base + column as u64, term);
                    count += 1;
                });
                let range = [first, first + extent.width - 1].map(|column| base + column as u64);
                let (from, to) = (cast_slice::<T, T::Word>(from), cast_slice_mut(values));
                sort_small(from_keys, from, keys, to, range, &mut counts)?;
                count = add_repeats(&mut keys[..terms], values);
            }
            len += count;
            checkpoint(terms)?;
        }
        out.shortened(len, 1)
    }
}

/// Clears `words`, and lists the bits that were set. `places` has room for one more than that.
fn take_set_bits(words: &mut [u64], places: &mut [u64]) -> usize {
    let mut count = 0;
    for (first, word) in (0u64..).step_by(64).zip(words) {
        let mut bits = std::mem::take(word);
        loop {
            // Most words have few bits, and some wasted steps cost less than a wrong guess.
            for _ in 0..3 {
                places[count] = first + u64::from(bits.trailing_zeros());
                (count, bits) = (count + usize::from(bits != 0), bits & bits.wrapping_sub(1));
            }
            if bits == 0 {
                break;
            }
        }
    }
    count
}

/// Makes the buffer at least `len` long, keeping its contents and adding zeros.
#[inline(always)]
fn grow<T: Pod>(buffer: &mut Buffer<T>, len: usize) -> Result<()> {
    if buffer.len() < len {
        let mut grown = Buffer::zeroed(len.max(buffer.len().saturating_mul(2)))?;
        grown[..buffer.len()].copy_from_slice(buffer);
        *buffer = grown;
    }
    Ok(())
}
