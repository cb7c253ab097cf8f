//! Convolutions by each algorithm, and the gradient of their weights.

use tenvoy_kernels::channelwise::Combine;
use tenvoy_kernels::conv::{Filters, weight_grad};
use tenvoy_kernels::gemm::Keeping;
use tenvoy_kernels::planar::Planes;
use tenvoy_kernels::sweep::{Axis, Sweep};

use crate::cases::{Ending, Random, Scalar, Sum};
use crate::products::{ROUNDED_TOLERANCE, keeping};

/// The groups, and the input and output channels in each.
type Channels = [usize; 3];

const DENSE: &[Channels] =
    &[[1, 3, 17], [1, 5, 8], [1, 17, 19], [1, 73, 75], [3, 7, 5], [2, 19, 49]];
const DEPTHWISE: &[Channels] = &[[3, 1, 1], [16, 1, 1], [19, 1, 1], [37, 1, 1]];
const NARROW: &[Channels] = &[[1, 1, 1], [1, 3, 5], [1, 4, 3], [3, 1, 1], [2, 2, 7]];

struct Case {
    sweep: Sweep,
    groups: usize,
    depth: usize,
    width: usize,
}

/// Where a term comes from: the pixel written, the tap, and the pixel read, within one image.
struct Term {
    position: usize,
    tap: usize,
    pixel: usize,
}

impl Case {
    fn new(random: &mut Random, channels: &[Channels]) -> Self {
        let [groups, depth, width] = random.pick(channels);
        let kernels: [&[usize]; 10] =
            [&[1, 1], &[3, 3], &[3, 3], &[3, 3], &[5, 5], &[2, 7], &[3], &[7], &[19], &[2, 1, 3]];
        let (kernel, is_plain) = (random.pick(&kernels), random.flip());
        let longest = [41, 9, 4][kernel.len() - 1];
        let axis = |&taps: &usize| {
            let [stride, dilation] =
                [3, 2].map(|most| 1 + random.below(if is_plain { 1 } else { most }));
            let (positions, reach) = (1 + random.below(longest), (taps - 1) * dilation + 1);
            let [before, after] = [(); 2].map(|()| random.below(reach.div_ceil(2)));
            Axis {
                input: (positions - 1) * stride + reach - before - after,
                output: positions,
                positions,
                stride,
                taps,
                first_tap: -(before as i64),
                tap_step: dilation as i64,
                ..Axis::SINGLE
            }
        };
        let axes = kernel.iter().map(axis).collect();
        Self { sweep: Sweep { batch: 1 + random.below(2), axes }, groups, depth, width }
    }

    /// The taps that fall inside the input, for all positions of one image.
    fn terms(&self) -> Vec<Term> {
        let mut terms = vec![Term { position: 0, tap: 0, pixel: 0 }];
        for axis in &self.sweep.axes {
            let mut longer = Vec::new();
            for term in &terms {
                for index in 0..axis.positions * axis.taps {
                    let (position, tap) = (index / axis.taps, index % axis.taps);
                    let coordinate = usize::try_from(axis.coordinate(position, tap)).ok();
                    longer.extend(coordinate.filter(|&at| at < axis.input).map(|at| Term {
                        position: term.position * axis.positions + position,
                        tap: term.tap * axis.taps + tap,
                        pixel: term.pixel * axis.input + at,
                    }));
                }
            }
            terms = longer;
        }
        terms
    }

    /// The lengths of the input, the weights and the output.
    fn lens(&self) -> [usize; 3] {
        let Self { sweep, groups, depth, width } = self;
        let filters = groups * width * depth * sweep.taps();
        [sweep.input_pixels() * groups * depth, filters, sweep.positions() * groups * width]
    }

    /// Calls `visit` with the indices of each product in the input, the weights and the output.
    /// The images have their channels last, and the weights are `[outputs, depth, taps]`.
    fn for_products(&self, mut visit: impl FnMut([usize; 3])) {
        let &Self { ref sweep, groups, depth, width } = self;
        let (pixels, positions) =
            (sweep.input_pixels() / sweep.batch, sweep.positions() / sweep.batch);
        let (terms, taps) = (self.terms(), sweep.taps());
        for (image, term) in
            (0..sweep.batch).flat_map(|image| terms.iter().map(move |term| (image, term)))
        {
            for output in 0..groups * width {
                let from = ((image * pixels + term.pixel) * groups + output / width) * depth;
                let to = (image * positions + term.position) * groups * width + output;
                for channel in 0..depth {
                    visit([from + channel, (output * depth + channel) * taps + term.tap, to]);
                }
            }
        }
    }

    fn sums<T: Scalar>(&self, input: &[T], weights: &[T]) -> Vec<Sum> {
        let mut sums = vec![Sum::default(); self.lens()[2]];
        self.for_products(|[from, weight, to]| {
            sums[to].add(input[from].wide() * weights[weight].wide())
        });
        sums
    }
}

/// Dense, grouped, depthwise and Winograd convolutions, with weights in each form.
pub fn forward<T: Scalar>(random: &mut Random) {
    let channels = random.pick(&[DENSE, DENSE, DEPTHWISE]);
    let case = Case::new(random, channels);
    let (lens, outputs) = (case.lens(), case.groups * case.width);
    let (mut input, mut weights) = (random.values::<T>(lens[0]), random.values::<T>(lens[1]));
    let mut kept = Keeping::default();
    if T::HOT {
        kept = keeping(random, bytemuck::cast_slice_mut(&mut weights));
        if random.below(6) == 0 {
            input[random.below(lens[0])] = T::from_f64(f64::NAN);
        }
    }
    let kernel: Vec<_> = case.sweep.axes.iter().map(|axis| axis.taps).collect();
    let transform = case.sweep.axes.iter().all(|axis| axis.stride == 1) && random.below(4) > 0;
    let filters = Filters::new(&weights, [outputs, case.depth], &kernel, case.groups, transform);
    let filters = filters.unwrap().kept(kept).unwrap();
    let mut ending = Ending { alpha: T::ONE, ..Ending::new(random, outputs, lens[2]) };
    ending.in_place &= filters.can_accumulate();
    let mut out = ending.output();
    filters.convolve(&case.sweep, &input, &mut out, &ending.epilogue()).unwrap();
    // Winograd's transforms spread rounding over a tile, so its error follows the largest sum.
    let sums = case.sums(&input, &weights);
    let largest = sums.iter().map(|sum| sum.size).fold(0.0, f64::max);
    let error = if kept.may_round { ROUNDED_TOLERANCE } else { T::tolerance() };
    let error = if filters.can_accumulate() { error } else { 10.0 * error };
    for (index, sum) in sums.into_iter().enumerate() {
        let sum = if filters.can_accumulate() { sum } else { Sum { size: largest, ..sum } };
        ending.finished(sum, index % outputs, index).assert_near(out[index].wide(), error);
    }
}

/// The index of the same element once each image has its channels first.
fn planar_index(index: usize, pixels: usize, channels: usize) -> usize {
    let (image, pixel) = (index / channels / pixels, index / channels % pixels);
    (image * channels + index % channels) * pixels + pixel
}

pub fn planar(random: &mut Random) {
    let case = Case::new(random, NARROW);
    let (Case { sweep, groups, depth, width }, lens) = (&case, case.lens());
    let (input, weights) = (random.values::<f32>(lens[0]), random.values::<f32>(lens[1]));
    let mut planes = vec![0.0; lens[0]];
    for (index, &value) in input.iter().enumerate() {
        planes[planar_index(index, sweep.input_pixels() / sweep.batch, groups * depth)] = value;
    }
    let mut ending = Ending::<f32>::new(random, groups * width, lens[2]);
    (ending.alpha, ending.residual) = (1.0, None);
    let kernel = Planes {
        how: Combine::Weighted(&weights),
        groups: *groups,
        depth: *depth,
        width: *width,
        bias: ending.bias.as_deref(),
        activation: ending.activation,
    };
    let mut out = ending.output();
    kernel.run(sweep, &planes, &mut out).unwrap();
    for (index, sum) in case.sums(&input, &weights).into_iter().enumerate() {
        let actual = out[planar_index(index, sweep.positions() / sweep.batch, groups * width)];
        let wanted = ending.finished(sum, index % (groups * width), index);
        wanted.assert_near(actual.wide(), f32::tolerance());
    }
}

pub fn weight_gradient(random: &mut Random) {
    let channels = random.pick(&[DENSE, DEPTHWISE, &[[1, 3, 16], [1, 5, 32]]]);
    let case = Case::new(random, channels);
    let (&Case { ref sweep, groups, depth, width }, lens) = (&case, case.lens());
    let (input, grad) = (random.values::<f32>(lens[0]), random.values::<f32>(lens[2]));
    let (channels, taps) = ([groups * depth, groups * width], sweep.taps());
    let actual = weight_grad(sweep, &input, &grad, channels, groups).unwrap();
    let mut sums = vec![Sum::default(); lens[1]];
    case.for_products(|[from, weight, to]| sums[weight].add(input[from].wide() * grad[to].wide()));
    assert_eq!(actual.len(), sums.len());
    for (index, sum) in sums.into_iter().enumerate() {
        let (output, channel, tap) = (index / taps / depth, index / taps % depth, index % taps);
        let is_depthwise = channels == [groups; 2];
        let at = if is_depthwise {
            tap * groups + output
        } else {
            (output * taps + tap) * depth + channel
        };
        sum.assert_near(actual[at].wide(), f32::tolerance());
    }
}
