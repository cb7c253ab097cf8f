//! Ensembles of decision trees.
//!
//! Every test becomes `value <= threshold` on a feature or its negation, and every leaf a test that
//! leads back to itself. A step then has no branch, so many walks run interleaved: several rows
//! down one tree, or one row down several trees.

mod build;

pub use build::{Source, Test};
use bytemuck::{Pod, Zeroable};
use tenvoy_runtime::{Buffer, Result, checkpoint, parallel};

/// How many walks from root to leaf advance together, so that their loads overlap.
const LANES: usize = 16;
/// Walks in trees no deeper than this do not look for an early end.
const SHALLOW: u32 = 8;
/// The values that a task gathers, so that they stay in cache beside a tree.
const BLOCK_VALUES: usize = 1 << 15;

#[derive(Clone, Copy, PartialEq)]
pub enum Aggregate {
    Sum,
    Mean,
    Min,
    Max,
}

#[derive(Clone, Copy)]
#[repr(C)]
struct Node {
    /// In a leaf, the weight, or as bits where its row of weights starts.
    threshold: f64,
    /// A column of the gathered values, times [`LANES`]. The first columns are NaN, one for each
    /// target, and only leaves test those.
    column: u32,
    /// The next node if the test passes; else the one after it.
    next: u32,
}

// SAFETY: plain numbers with no padding.
unsafe impl Zeroable for Node {}
// SAFETY: a node is plain numbers with no padding, so any bytes are a valid one.
unsafe impl Pod for Node {}

pub struct Forest {
    nodes: Buffer<Node>,
    /// Each tree's root and depth.
    trees: Buffer<[u32; 2]>,
    /// What each column after the targets' holds: twice a feature, plus one if it is negated.
    columns: Vec<u32>,
    /// A row for each leaf, if some leaf has several weights.
    weights: Option<Buffer<f64>>,
    targets: usize,
    aggregate: Aggregate,
    /// The sum of the trees' depths.
    steps: usize,
}

/// Reads a feature of a row.
pub trait Feature: Copy + Sync + Into<f64> {}
impl Feature for f32 {}
impl Feature for f64 {}

impl Forest {
    /// The fewest features that a row may have.
    pub fn features(&self) -> usize {
        self.columns.last().map_or(0, |column| *column as usize / 2 + 1)
    }

    /// Writes the targets of each row of `x`. Each sum is taken in the order of the trees.
    pub fn predict<T: Feature>(&self, x: &[T], features: usize, out: &mut [f64]) -> Result<()> {
        self.predict_gathered(out, &|row, values, stride| {
            let row = &x[row * features..][..features];
            for (value, &column) in values.iter_mut().step_by(stride).zip(&self.columns) {
                let feature: f64 = row[column as usize / 2].into();
                *value = f64::from_bits(feature.to_bits() ^ u64::from(column) << 63);
            }
        })
    }

    /// `gather(row, values, stride)` writes a row's columns.
    fn predict_gathered(
        &self,
        out: &mut [f64],
        gather: &(dyn Fn(usize, &mut [f64], usize) + Sync),
    ) -> Result<()> {
        let (targets, width) = (self.targets, self.targets + self.columns.len());
        let share = (out.len() / targets).div_ceil(parallel::threads());
        let height = (BLOCK_VALUES / width).min(share).clamp(1, 1024).next_multiple_of(LANES);
        parallel::for_chunks(out, height * targets, 1 + self.steps / targets, |start, out| {
            let (first, groups) = (start / targets, out.len() / targets / LANES);
            let sums = matches!(self.aggregate, Aggregate::Sum | Aggregate::Mean);
            out.fill(if sums { 0.0 } else { f64::NAN });
            let (grouped, rest) = out.split_at_mut(groups * LANES * targets);
            let mut values = Buffer::for_overwrite(width.saturating_mul((groups * LANES).max(1)))?;
            for (group, values) in values.chunks_exact_mut(width * LANES).enumerate() {
                values[..targets * LANES].fill(f64::NAN);
                for lane in 0..LANES {
                    let values = values.get_mut(targets * LANES + lane..).unwrap_or_default();
                    gather(first + group * LANES + lane, values, LANES);
                }
            }
            if groups > 0 {
                self.walk_rows(&values, grouped)?;
            }
            values[..targets].fill(f64::NAN);
            for (row, out) in (first + groups * LANES..).zip(rest.chunks_exact_mut(targets)) {
                gather(row, &mut values[targets..width], 1);
                self.walk_trees(&values[..width], out)?;
            }
            match self.aggregate {
                Aggregate::Sum => {}
                Aggregate::Mean => {
                    out.iter_mut().for_each(|sum| *sum /= self.trees.len().max(1) as f64)
                }
                _ => out
                    .iter_mut()
                    .filter(|score| score.is_nan())
                    .for_each(|unscored| *unscored = 0.0),
            }
            Ok(())
        })
    }

    /// `values` is `[group, column, lane]`.
    fn walk_rows(&self, values: &[f64], out: &mut [f64]) -> Result<()> {
        let width = self.targets + self.columns.len();
        for &[root, depth] in &*self.trees {
            for (values, out) in
                values.chunks_exact(width * LANES).zip(out.chunks_exact_mut(LANES * self.targets))
            {
                let leaves = self.walk::<true>([root; LANES], depth, values);
                self.collect(&leaves, out, self.targets);
            }
            checkpoint(out.len().saturating_mul(1 + depth as usize))?;
        }
        Ok(())
    }

    fn walk_trees(&self, values: &[f64], out: &mut [f64]) -> Result<()> {
        for trees in self.trees.chunks(LANES) {
            let (mut roots, mut deepest) = ([trees[0][0]; LANES], 0);
            for (lane, &[root, depth]) in roots.iter_mut().zip(trees) {
                (*lane, deepest) = (root, deepest.max(depth));
            }
            self.collect(&self.walk::<false>(roots, deepest, values)[..trees.len()], out, 0);
            checkpoint(LANES * (1 + deepest as usize))?;
        }
        Ok(())
    }

    /// `values` has each column once or, if `BY_LANE`, once for each lane.
    #[inline(always)]
    fn walk<const BY_LANE: bool>(
        &self,
        mut at: [u32; LANES],
        depth: u32,
        values: &[f64],
    ) -> [u32; LANES] {
        assert!(
            values.len() == (self.targets + self.columns.len()) * if BY_LANE { LANES } else { 1 }
        );
        let nodes = &*self.nodes;
        let step = |at: &mut [u32; LANES]| {
            let mut last_column = 0;
            for lane in 0..LANES {
                // SAFETY: `build` makes each root and next index a node, and each column one of
                // `values`. A leaf's column is NaN, so its test fails and leads to itself.
                let (node, value) = unsafe {
                    let node = nodes.get_unchecked(at[lane] as usize);
                    let column = node.column as usize;
                    (
                        node,
                        *values.get_unchecked(if BY_LANE { column + lane } else { column / LANES }),
                    )
                };
                at[lane] =
                    node.next.wrapping_add(1).wrapping_sub(u32::from(value <= node.threshold));
                last_column = node.column.max(last_column);
            }
            last_column as usize
        };
        for _ in 0..depth.min(SHALLOW) {
            step(&mut at);
        }
        for _ in SHALLOW..depth {
            if step(&mut at) < self.targets * LANES {
                break;
            }
        }
        at
    }

    /// Adds each leaf to its row of `out`; the rows are `stride` apart.
    #[inline(always)]
    fn collect(&self, leaves: &[u32], out: &mut [f64], stride: usize) {
        let leaves = leaves.iter().map(|&leaf| &self.nodes[leaf as usize]).enumerate();
        let Some(weights) = &self.weights else {
            for (lane, leaf) in leaves {
                out[lane * stride + leaf.column as usize / LANES] += leaf.threshold;
            }
            return;
        };
        for (lane, leaf) in leaves {
            let weights = &weights[leaf.threshold.to_bits() as usize..][..self.targets];
            let pairs = out[lane * stride..].iter_mut().zip(weights);
            match self.aggregate {
                Aggregate::Sum | Aggregate::Mean => {
                    pairs.for_each(|(score, weight)| *score += weight)
                }
                aggregate => {
                    pairs.for_each(|(score, weight)| *score = aggregate.join(*score, *weight))
                }
            }
        }
    }
}

impl Aggregate {
    /// For the least and the greatest, NaN stands for no score.
    fn join(self, a: f64, b: f64) -> f64 {
        match self {
            Self::Sum | Self::Mean => a + b,
            // With relaxed SIMD, `min` and `max` can be compiled to forms that keep a NaN.
            _ if a.is_nan() => b,
            _ if b.is_nan() => a,
            Self::Min => a.min(b),
            Self::Max => a.max(b),
        }
    }
}
