//! Whether vectors of positions beat vectors of channels, by rough counts of cycles for a position.
//!
//! The counts follow the vector width alone, so that hosts of one width sum in the same order.

use super::lines::need_copy;
use super::tile::ROWS;
use crate::conv::FEW_CHANNELS;
use crate::number::lanes;
use crate::sweep::{Axis, Sweep};

/// To move one element from planes to channels last, and back.
const TO_PIXELS: f64 = 0.6;
const TO_PLANES: f64 = 0.9;
/// With more weights in a group, even a short piece of a line would hold up the deadline.
const MOST_WEIGHTS: usize = 1 << 20;

/// For `groups` of `depth` inputs and `width` outputs, where the input `is_planar` or not.
pub fn is_quicker(sweep: &Sweep, [groups, depth, width]: [usize; 3], is_planar: bool) -> bool {
    // A transposed convolution with an empty output sweeps no axis.
    let Some(across) = sweep.axes.last() else { return false };
    // Lines are copied with their padding, which must not dwarf them.
    let reach = (across.taps as u64).saturating_mul(across.tap_step.unsigned_abs());
    let line = reach.saturating_add(across.positions as u64 * across.stride as u64);
    if line > 4 * across.input as u64 || sweep.positions() == 0 {
        return false;
    }
    if sweep.taps().saturating_mul(depth * width) > MOST_WEIGHTS {
        return false;
    }
    let inputs = (groups * depth) as f64 * sweep.input_pixels() as f64 / sweep.positions() as f64;
    let (outputs, turned) = (groups * width, if groups * depth == 1 { 0.0 } else { inputs });
    // What follows a layer of many channels will want them last.
    let turn_out = if outputs < FEW_CHANNELS { 0.0 } else { TO_PIXELS * outputs as f64 };
    let copy = if need_copy(across) { inputs * 3.0 / lanes::<f32>() as f64 } else { 0.0 };
    let planes = copy + groups as f64 * by_planes(across, sweep.taps() * depth, width);
    let pixels = match depth == 1 && groups > 1 {
        true => by_channels(sweep.taps(), outputs),
        false => groups as f64 * by_products(sweep, groups, depth, width),
    };
    match is_planar {
        true => planes + turn_out < pixels + TO_PIXELS * turned,
        false => planes + TO_PLANES * turned + turn_out < pixels,
    }
}

fn by_planes(across: &Axis, terms: usize, width: usize) -> f64 {
    let (tiles, rows, step) =
        if width == 1 { (1, 1, 0.7) } else { (width.div_ceil(ROWS), ROWS, 0.6) };
    let vectors = across.positions.div_ceil(lanes::<f32>());
    // A narrow tile waits on its sums.
    let each_term = ((rows * vectors) as f64 * step).max(4.0);
    tiles as f64 * (terms as f64 * each_term + (2 * rows * vectors + 60) as f64)
        / across.positions as f64
}

/// What a vector that `count` elements leave partly filled costs, where there are no masks.
fn partial(count: usize) -> f64 {
    if lanes::<f32>() == 4 && !count.is_multiple_of(4) { 4.0 } else { 0.0 }
}

fn by_channels(taps: usize, channels: usize) -> f64 {
    let vectors = channels.div_ceil(lanes::<f32>()) as f64;
    (taps + 4) as f64 * (0.6 * vectors + partial(channels))
}

fn by_products(sweep: &Sweep, groups: usize, depth: usize, width: usize) -> f64 {
    let (taps, vectors) = (sweep.taps(), width.div_ceil(lanes::<f32>()));
    let joined = if groups == 1 && depth < FEW_CHANNELS { sweep.axes.last() } else { None };
    let segments = taps / joined.map_or(1, |across| across.taps.max(1));
    let step = (0.55 * vectors as f64).max(0.8);
    (taps * depth) as f64 * step + (4 * segments + 8) as f64 + partial(width)
}
