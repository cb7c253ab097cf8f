//! The right side of a product, in the order that tiles read it.

use std::ops::Range;

use tenvoy_runtime::{Buffer, Result, parallel};

use super::halves::{Half, Halves};
use super::paired::Balance;
use super::paths::{self, KeptPath};
use super::{Matrix, Shape, int16};
use crate::number::Number;

/// Panels of columns, each stored row by row. The last is padded with zeros to whole vectors.
pub struct Packed<T: Number> {
    /// The panels. This is empty if the form holds them in 16 bits.
    data: Buffer<T>,
    depth: usize,
    columns: usize,
    pub(super) form: Form,
}

/// What [`Packed::kept`] has made of float32 weights.
pub(super) enum Form {
    Plain,
    Balanced(Box<Balance>),
    Halves(Box<Halves>),
    Int16(Box<int16::Weights>),
}

/// What a model knows of the weights that it keeps, and what it allows.
#[derive(Clone, Copy, Default, PartialEq)]
pub struct Keeping {
    /// Weights and inputs may be rounded to 16 bits.
    pub may_round: bool,
    /// The weights were widened from this type, so it holds them exactly.
    pub stored_as: Option<Half>,
}

impl<T: Number> Packed<T> {
    pub fn new(b: Matrix<T>) -> Result<Self> {
        Self::from_panels([b.rows, b.columns], &|columns, panel, stride| {
            b.copy_columns(columns, panel, stride);
        })
    }

    /// `fill(columns, panel, stride)` writes those columns of each row, rows `stride` apart.
    pub fn from_panels(
        [depth, columns]: [usize; 2],
        fill: &(dyn Fn(Range<usize>, &mut [T], usize) + Sync),
    ) -> Result<Self> {
        let shape = Shape::of::<T>();
        let width = shape.width();
        let mut data =
            Buffer::for_overwrite(depth.saturating_mul(columns.next_multiple_of(shape.lanes)))?;
        parallel::for_chunks(&mut data, depth.saturating_mul(width), 1, |start, panel| {
            let (first, stride) = (start / depth, panel.len() / depth);
            let end = columns.min(first + width);
            if end - first < stride {
                panel.fill(T::ZERO);
            }
            fill(first..end, panel, stride);
            Ok(())
        })?;
        Ok(Self { data, depth, columns, form: Form::Plain })
    }

    /// Puts weights that will be used many times into the quickest or smallest form that `keeping`
    /// allows. The panels are then no longer plain, so nothing may be derived from them.
    pub fn kept(mut self, keeping: Keeping) -> Result<Self> {
        let dims = self.dims();
        for path in paths::for_kept::<T>(dims, keeping) {
            let panels: &mut [f32] = bytemuck::cast_slice_mut(&mut self.data);
            let form = match path {
                KeptPath::Int16 => {
                    int16::Weights::new(panels, dims)?.map(Box::new).map(Form::Int16)
                }
                KeptPath::Halves(half) => Some(Form::Halves(Box::new(Halves::new(panels, half)?))),
                KeptPath::Paired if cfg!(target_arch = "x86_64") => {
                    Balance::new(panels, dims)?.map(Box::new).map(Form::Balanced)
                }
                KeptPath::Paired => None,
            };
            match form {
                Some(form @ Form::Balanced(_)) => return Ok(Self { form, ..self }),
                Some(form) => return Ok(Self { form, data: Buffer::zeroed(0)?, ..self }),
                None => {}
            }
        }
        Ok(self)
    }

    /// Plain panels that the caller has laid out itself.
    pub(super) fn from_buffer(data: Buffer<T>, [depth, columns]: [usize; 2]) -> Self {
        assert_eq!(data.len(), depth * columns.next_multiple_of(Shape::of::<T>().lanes));
        Self { data, depth, columns, form: Form::Plain }
    }

    /// What the sums of each column must be multiplied by. This is empty for most forms.
    #[inline(always)]
    pub(super) fn scales(&self) -> &[T] {
        match &self.form {
            Form::Balanced(balance) if T::HOT => bytemuck::cast_slice(balance.scales()),
            _ => &[],
        }
    }

    /// The panels in half precision, if that is how they are held.
    #[inline(always)]
    pub(super) fn halves(&self) -> Option<&Halves> {
        match &self.form {
            Form::Halves(halves) if T::HOT => Some(halves),
            _ => None,
        }
    }

    /// New weights with the columns of `sources` and `depth` rows. `fill(panel, sources, stride)`
    /// makes each panel from the same panel of each source.
    pub(crate) fn derived(
        sources: &[&Self],
        depth: usize,
        fill: &(dyn Fn(&mut [T], &[&[T]], usize) + Sync),
    ) -> Result<Self> {
        let shape = Shape::of::<T>();
        Self::from_panels([depth, sources[0].columns], &|columns, panel, stride| {
            let sources: Vec<_> =
                sources.iter().map(|source| source.panel(shape, columns.start, 0).0).collect();
            fill(panel, &sources, stride)
        })
    }

    pub(crate) fn elements(&self) -> &[T] {
        &self.data
    }

    pub fn dims(&self) -> [usize; 2] {
        [self.depth, self.columns]
    }

    /// The index of row `row` of the panel that starts at `column`, and the length of its rows.
    #[inline]
    pub(super) fn place(&self, shape: Shape, column: usize, row: usize) -> (usize, usize) {
        let stride = (self.columns - column).next_multiple_of(shape.lanes).min(shape.width());
        (column * self.depth + row * stride, stride)
    }

    /// The elements from that [`Self::place`] on, and the length of the panel's rows.
    #[inline]
    pub(super) fn panel(&self, shape: Shape, column: usize, row: usize) -> (&[T], usize) {
        let (start, stride) = self.place(shape, column, row);
        (&self.data[start..], stride)
    }

    /// Where that [`Self::place`] is in memory. This is only good for prefetching.
    #[inline]
    pub(super) fn address(&self, shape: Shape, column: usize, row: usize) -> *const u8 {
        let start = self.place(shape, column, row).0;
        match &self.form {
            Form::Halves(halves) => halves.address(start),
            Form::Int16(weights) => weights.first_block().data.as_ptr().cast(),
            _ => self.data.as_ptr().wrapping_add(start).cast(),
        }
    }

    /// Reads one element of each cache line of part of a panel, several pages side by side.
    ///
    /// WebAssembly has no prefetch, and a tile on its own would wait for the lines one by one.
    #[inline]
    pub(super) fn fetch(&self, shape: Shape, column: usize, rows: Range<usize>) {
        const STREAMS: usize = 16;
        if size_of_val(&*self.data) < 1 << 18 {
            return;
        }
        let (panel, stride) = self.panel(shape, column, rows.start);
        let len = rows.len() * stride / STREAMS;
        let panel = &panel[..STREAMS * len];
        for start in (0..len).step_by(64 / size_of::<T>()) {
            for stream in 0..STREAMS {
                // SAFETY: the index is below `STREAMS * len`.
                unsafe { panel.as_ptr().add(stream * len + start).read_volatile() };
            }
        }
    }

    /// A row-major copy, with whatever rounding the form has done.
    pub fn unpacked(&self) -> Result<Buffer<T>> {
        let mut plain = Buffer::for_overwrite(self.depth * self.columns)?;
        if let Form::Int16(weights) = &self.form {
            weights.unpack(bytemuck::cast_slice_mut(&mut plain));
            return Ok(plain);
        }
        let shape = Shape::of::<T>();
        for (row, values) in plain.chunks_mut(self.columns.max(1)).enumerate() {
            for (index, part) in values.chunks_mut(shape.width()).enumerate() {
                let start = self.place(shape, index * shape.width(), row).0;
                match self.halves() {
                    Some(halves) => halves.widen(start, bytemuck::cast_slice_mut(part)),
                    None => part.copy_from_slice(&self.data[start..][..part.len()]),
                }
            }
            for (value, &scale) in values.iter_mut().zip(self.scales()) {
                *value = value.times_plus(scale, T::ZERO);
            }
        }
        Ok(plain)
    }
}
