//! Where Winograd's tiles lie. A dilated convolution is that many interleaved plain ones.

use crate::sweep::Axis;

/// The tiles along one axis. Neighbours belong to different phases of the dilation.
pub struct Line {
    axis: Axis,
    tile: usize,
    pub phases: usize,
    per_phase: usize,
    pub count: usize,
}

/// A tile's place on a [`Line`].
#[derive(Clone, Copy, Default)]
struct Place {
    phase: usize,
    index: usize,
}

impl Line {
    /// Tiles of `tile` outputs, with `extra` more at the end of each phase.
    pub fn new(axis: &Axis, tile: usize, extra: usize) -> Self {
        assert!(axis.stride == 1 && axis.tap_step > 0 && axis.positions == axis.output);
        let dilation = axis.tap_step as usize;
        let (phases, per_phase) =
            (dilation.min(axis.output), axis.output.div_ceil(dilation).div_ceil(tile) + extra);
        Self { axis: *axis, tile, phases, per_phase, count: phases * per_phase }
    }

    fn place(&self, tile: usize) -> Place {
        Place { phase: tile % self.phases, index: tile / self.phases }
    }

    /// Steps to the next tile; true on wrapping round to the first.
    #[inline(always)]
    fn advance(&self, place: &mut Place) -> bool {
        place.phase += 1;
        if place.phase == self.phases {
            *place = Place { phase: 0, index: place.index + 1 };
        }
        let wraps = place.index == self.per_phase;
        if wraps {
            *place = Place::default();
        }
        wraps
    }

    /// A tile's first coordinate in the input or the output, and that array's size.
    #[inline(always)]
    fn start<const INPUT: bool>(&self, place: Place) -> (i64, i64) {
        let (shift, size) =
            if INPUT { (self.axis.first_tap, self.axis.input) } else { (0, self.axis.output) };
        (
            (place.index * self.tile) as i64 * self.axis.tap_step + place.phase as i64 + shift,
            size as i64,
        )
    }
}

/// Walks the tiles of a batch in order, and starts again after the last.
pub struct Cursor<'a> {
    lines: &'a [Line; 2],
    batch: usize,
    image: usize,
    places: [Place; 2],
}

impl<'a> Cursor<'a> {
    pub fn new(lines: &'a [Line; 2], batch: usize, tile: usize) -> Self {
        let [down, across] = lines;
        let row = tile / across.count;
        let places = [down.place(row % down.count), across.place(tile % across.count)];
        Self { lines, batch, image: row / down.count % batch, places }
    }

    #[inline(always)]
    pub fn advance(&mut self) {
        if self.lines[1].advance(&mut self.places[1]) && self.lines[0].advance(&mut self.places[0])
        {
            self.image = (self.image + 1) % self.batch;
        }
    }

    /// Calls `found(row, column, offset)` for the tile's pixels, which are `channels` elements
    /// each, with `None` for those outside.
    #[inline(always)]
    pub fn pixels<const INPUT: bool>(
        &self,
        [rows, columns]: [usize; 2],
        channels: usize,
        mut found: impl FnMut(usize, usize, Option<usize>),
    ) {
        let [down, across] = self.lines;
        let ((top, height), (left, width)) =
            (down.start::<INPUT>(self.places[0]), across.start::<INPUT>(self.places[1]));
        let step = (across.axis.tap_step as usize).wrapping_mul(channels);
        let whole = left >= 0 && left + (columns as i64 - 1) * across.axis.tap_step < width;
        for row in 0..rows {
            let y = top + row as i64 * down.axis.tap_step;
            let pixel = (self.image as i64 * height + y).wrapping_mul(width).wrapping_add(left);
            let offset = |column: usize| {
                (pixel as usize).wrapping_mul(channels).wrapping_add(step.wrapping_mul(column))
            };
            let inside = (0..height).contains(&y);
            if inside && whole {
                (0..columns).for_each(|column| found(row, column, Some(offset(column))));
                continue;
            }
            for column in 0..columns {
                let x = left + column as i64 * across.axis.tap_step;
                found(row, column, (inside && (0..width).contains(&x)).then(|| offset(column)));
            }
        }
    }
}
