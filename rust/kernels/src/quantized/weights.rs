//! 8-bit weights, in the order that the kernels read them.

use tenvoy_runtime::{Buffer, Result, checkpoint, parallel};

use super::dot::byte_dot;
use super::excess::{Excess, survey};
use super::{SLACK, tile};
use crate::number::lanes;
use crate::simd::*;
use crate::vectorized;

/// Which instructions multiply the bytes. That decides how the weights are laid out.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Form {
    /// By the dot instruction, which cannot saturate on these weights.
    Bytes,
    /// By its first step, with two rows of words summed before they are widened.
    Doubled,
    /// In 16 bits. Each vector holds its columns' even depths and then their odd ones, so that half
    /// of it widens as it loads. Shifts would do too, but are slow in Safari's engine.
    Widened,
    /// Each column has a channel of its own.
    Depthwise,
}

pub struct Weights {
    /// For each group, panels of [`tile::VECTORS`] vectors whose lanes hold four depths of a column.
    /// If depthwise, for each two taps a row whose lanes hold both, less the zero point.
    pub(super) words: Buffer<i32>,
    pub(super) form: Form,
    /// Whether the form reads the left side as signed.
    pub(super) signed: bool,
    pub(super) excess: Option<Excess>,
    /// Each column's sum, less its zero point.
    pub(super) totals: Buffer<i32>,
    /// The zero points, unless `words` needs none.
    pub(super) zeros: Option<Buffer<i32>>,
    pub(super) groups: usize,
    pub(super) depth: usize,
    pub(super) columns: usize,
}

/// Signed or unsigned bytes; element `[i, j]` is `data[i * strides[0] + j * strides[1]]`.
struct Source<'a> {
    data: &'a [u8],
    strides: [usize; 2],
    /// What a byte is xored with to make it signed: 128 if it is unsigned, else 0.
    flip: u8,
}

impl Weights {
    /// `data` is `[depth, columns]`, and `zeros` one byte like it for all columns or for each.
    /// The columns divide into `groups`, each with its own part of the left side's channels.
    pub fn new(
        data: &[u8],
        [depth, columns]: [usize; 2],
        strides: [usize; 2],
        signed: bool,
        zeros: &[u8],
        groups: usize,
        depthwise: bool,
    ) -> Result<Self> {
        let source = Source { data, strides, flip: u8::from(!signed) << 7 };
        let zero = |column: usize| {
            i32::from((zeros.get(column).or(zeros.first()).unwrap_or(&0) ^ source.flip) as i8)
        };
        let zeros = Buffer::from_fn(columns + SLACK, zero)?;
        let totals = Buffer::zeroed(columns + SLACK)?;
        let (words, form) = (Buffer::zeroed(0)?, Form::Depthwise);
        let mut this = Self {
            words,
            form,
            signed: false,
            excess: None,
            totals,
            zeros: None,
            groups,
            depth,
            columns,
        };
        if depthwise {
            this.pack_taps(&source, &zeros)?;
        } else {
            this.pack_panels(&source)?;
            for (total, zero) in this.totals.iter_mut().zip(&*zeros) {
                *total = total.wrapping_sub(zero.wrapping_mul(depth as i32));
            }
            this.zeros = zeros.iter().any(|&zero| zero != 0).then_some(zeros);
        }
        Ok(this)
    }

    pub fn groups(&self) -> usize {
        self.groups
    }

    pub fn is_depthwise(&self) -> bool {
        self.form == Form::Depthwise
    }

    /// Words along the depth of a panel: an even number.
    pub(super) fn quads(&self) -> usize {
        2 * self.depth.div_ceil(8).max(1)
    }

    fn pack_taps(&mut self, source: &Source, zeros: &[i32]) -> Result<()> {
        let stride = self.columns.next_multiple_of(SLACK);
        self.words = Buffer::zeroed(self.depth.div_ceil(2).saturating_mul(stride))?;
        for tap in 0..self.depth {
            for column in 0..self.columns {
                let weight = i32::from(source.at(tap, column) as i8) - zeros[column];
                self.totals[column] = self.totals[column].wrapping_add(weight);
                self.words[tap / 2 * stride + column] |= (weight & 0xFFFF) << (tap % 2 * 16);
            }
            checkpoint(self.columns)?;
        }
        Ok(())
    }

    fn pack_panels(&mut self, source: &Source) -> Result<()> {
        let width = tile::VECTORS * lanes::<i32>();
        let (depth, group_columns) = (self.depth, self.columns / self.groups);
        let (panels, panel_len) =
            (group_columns.div_ceil(width), self.quads().saturating_mul(width));
        let columns_of = |panel: usize| {
            let (first, offset) = (panel / panels * group_columns, panel % panels * width);
            first + offset..first + group_columns.min(offset + width)
        };
        self.words = Buffer::for_overwrite((self.groups * panels).saturating_mul(panel_len))?;
        parallel::for_chunks(&mut self.words, panel_len, 1, |start, panel| {
            let columns = columns_of(start / panel_len);
            for (quad, words) in panel.chunks_exact_mut(width).enumerate() {
                let (words, padding) = words.split_at_mut(columns.len());
                source.gather(
                    4 * quad,
                    depth.saturating_sub(4 * quad).min(4),
                    columns.start,
                    words,
                );
                padding.iter_mut().for_each(|word| *word = 0);
            }
            Ok(())
        })?;
        let mut unsafe_sums = [0; 2];
        for (index, panel) in self.words.chunks_exact(panel_len).enumerate() {
            let totals = &mut self.totals[columns_of(index).start..][..width];
            let counts = vectorized!(simd => survey(simd, panel, totals));
            unsafe_sums = [unsafe_sums[0] + counts[0], unsafe_sums[1] + counts[1]];
            checkpoint(panel_len)?;
        }
        self.choose_form(panel_len, unsafe_sums)?;
        if self.form != Form::Widened {
            return Ok(());
        }
        parallel::for_chunks(&mut self.words, panel_len, 1, |_, panel| {
            vectorized!(simd => separate_even_bytes(simd, bytemuck::cast_slice_mut(panel)));
            Ok(())
        })
    }

    /// The quickest form that leaves little in [`Excess`].
    fn choose_form(&mut self, panel_len: usize, unsafe_sums: [usize; 2]) -> Result<()> {
        self.form = Form::Widened;
        let Some(dot) = vectorized!(simd => byte_dot(simd)) else { return Ok(()) };
        let are_few =
            |rows: usize, one_in: usize| unsafe_sums[rows - 1] <= self.words.len() * 4 / one_in;
        let (form, rows) = if dot.in_steps && are_few(2, 400) {
            (Form::Doubled, 2)
        } else if !dot.saturates || are_few(1, if cfg!(target_arch = "wasm32") { 100 } else { 400 })
        {
            (Form::Bytes, 1)
        } else {
            return Ok(());
        };
        (self.form, self.signed) = (form, dot.signed);
        if dot.saturates && unsafe_sums[rows - 1] > 0 {
            self.excess =
                Some(Excess::take(&mut self.words, panel_len, rows, unsafe_sums[rows - 1])?);
        }
        Ok(())
    }
}

/// Reorders each vector for [`Form::Widened`].
#[inline(always)]
fn separate_even_bytes<S: Simd>(simd: S, panel: &mut [u8]) {
    for vector in panel.chunks_exact_mut(S::u8s::LEN) {
        let bytes = S::u8s::from_slice(simd, vector);
        let ((evens, odds), half) = (bytes.deinterleave(bytes), vector.len() / 2);
        vector[..half].copy_from_slice(&evens.as_slice()[..half]);
        vector[half..].copy_from_slice(&odds.as_slice()[..half]);
    }
}

impl Source<'_> {
    fn at(&self, row: usize, column: usize) -> u8 {
        self.data[row * self.strides[0] + column * self.strides[1]] ^ self.flip
    }

    /// Fills each word with `count` rows of a column.
    fn gather(&self, row: usize, count: usize, first_column: usize, words: &mut [i32]) {
        let [down, across] = self.strides;
        let (start, len) = (row * down + first_column * across, words.len());
        let flips = i32::from_le_bytes([self.flip; 4]);
        if count == 4 && across == 1 {
            let [a, b, c, d] = [0, 1, 2, 3].map(|row| &self.data[start + row * down..][..len]);
            vectorized!(_ => for i in 0..len {
                words[i] = i32::from_le_bytes([a[i], b[i], c[i], d[i]]) ^ flips;
            });
        } else if count == 4 && down == 1 {
            for (column, word) in words.iter_mut().enumerate() {
                let bytes = &self.data[start + column * across..][..4];
                *word = bytemuck::pod_read_unaligned::<i32>(bytes) ^ flips;
            }
        } else {
            for (column, word) in (first_column..).zip(words) {
                let byte = |index| if index < count { self.at(row + index, column) } else { 0 };
                *word = i32::from_le_bytes(std::array::from_fn(byte));
            }
        }
    }
}
