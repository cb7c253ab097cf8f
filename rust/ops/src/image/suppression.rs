//! Non-max suppression.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use tenvoy_runtime::limits::Reservation;
use tenvoy_tensor::prelude::*;

struct Rule {
    limit: usize,
    overlap: f32,
    /// Whether an overlap of exactly that much suppresses too.
    inclusive: bool,
    least_score: Option<f32>,
    /// Above 0, each chosen box also scales the scores of those that it overlaps.
    sigma: f32,
}

/// From boxes `[batch, n, 4]` and scores `[batch, classes, n]`, gives `[batch, class, box]` for each
/// box kept, best first, and its score. A box is two corners, or with `centres` a centre and a size.
pub fn non_max_suppression(attrs: &mut Attrs) -> Result<Op> {
    let rule = Rule {
        limit: usize::try_from(attrs.take_or("limit", 0i64)?.max(0)).unwrap_or(usize::MAX),
        overlap: attrs.take_or("iou_threshold", 0.0)?,
        inclusive: attrs.take_or("inclusive", false)?,
        least_score: attrs.take("score_threshold")?,
        sigma: attrs.take_or("sigma", 0.0)?,
    };
    let centres = attrs.take_or("centres", false)?;
    ensure!(
        (0.0..=1.0).contains(&rule.overlap),
        Input,
        "iou_threshold {} is not from 0 to 1",
        rule.overlap
    );
    ensure!(rule.sigma >= 0.0, Input, "sigma {} is negative", rule.sigma);
    Op::new(move |args| {
        let (boxes, scores) = (
            args.tensor(0)?.contiguous_as(DType::F32)?,
            args.tensor(1)?.contiguous_as(DType::F32)?,
        );
        let [batch, classes, count] = scores.dims()?;
        ensure!(
            boxes.shape() == [batch, count, 4],
            Input,
            "boxes {:?} do not fit scores {:?}",
            boxes.shape(),
            scores.shape()
        );
        let corners = Buffer::from_fn(batch * count, |index| {
            let [a, b, c, d] = boxes.slice::<f32>().as_chunks().0[index];
            let [a, b, c, d] = if centres {
                [a - c / 2.0, b - d / 2.0, a + c / 2.0, b + d / 2.0]
            } else {
                [a, b, c, d]
            };
            [a.min(c), b.min(d), a.max(c), b.max(d)]
        })?;
        let most = batch * classes * count.min(rule.limit);
        let (mut places, mut kept_scores, mut kept) =
            (Buffer::<[i64; 3]>::for_overwrite(most)?, Buffer::for_overwrite(most)?, 0);
        for (group, scores) in scores.slice::<f32>().chunks(count.max(1)).enumerate() {
            rule.choose(&corners[group / classes * count..], scores, &mut |index, score| {
                places[kept] = [group / classes, group % classes, index].map(|place| place as i64);
                kept_scores[kept] = score;
                kept += 1;
            })?;
        }
        places.truncate(kept);
        kept_scores.truncate(kept);
        Ok([
            Tensor::from_buffer(DType::I64, &[kept, 3], places)?,
            Tensor::from_buffer(DType::F32, &[kept], kept_scores)?,
        ])
    })
}

/// Maps a float to an integer that sorts as it does, and back.
fn ordered(bits: i32) -> i32 {
    bits ^ ((bits >> 31) & i32::MAX)
}

fn overlap(a: [f32; 4], b: [f32; 4]) -> f32 {
    let area =
        |[top, left, bottom, right]: [f32; 4]| (bottom - top).max(0.0) * (right - left).max(0.0);
    let shared = area([a[0].max(b[0]), a[1].max(b[1]), a[2].min(b[2]), a[3].min(b[3])]);
    if shared > 0.0 { shared / (area(a) + area(b) - shared) } else { 0.0 }
}

impl Rule {
    fn choose(
        &self,
        boxes: &[[f32; 4]],
        scores: &[f32],
        keep: &mut dyn FnMut(usize, f32),
    ) -> Result<()> {
        let counts = |score: f32| self.least_score.map_or(!score.is_nan(), |least| score > least);
        // The score, the box, and how many chosen boxes it has been compared with.
        let entry = |score: f32, index: usize, seen: usize| {
            (ordered((score + 0.0).to_bits() as i32), Reverse(index), seen)
        };
        let _heap_memory = Reservation::new(scores.len().saturating_mul(24))?;
        let candidates = scores.iter().enumerate().filter(|(_, score)| counts(**score));
        let mut waiting: BinaryHeap<_> =
            candidates.map(|(index, &score)| entry(score, index, 0)).collect();
        let (mut chosen, mut count) =
            (Buffer::<[f32; 4]>::for_overwrite(scores.len().min(self.limit))?, 0);
        while count < self.limit
            && let Some((key, Reverse(index), seen)) = waiting.pop()
        {
            checkpoint(32 + 4 * (count - seen))?;
            let before = f32::from_bits(ordered(key) as u32);
            let after = chosen[seen..count].iter().rev().try_fold(before, |score, &other| {
                let shared = overlap(boxes[index], other);
                let suppressed = shared > self.overlap || self.inclusive && shared == self.overlap;
                let decay = if self.sigma > 0.0 {
                    libm::expf(-0.5 * shared * shared / self.sigma)
                } else {
                    1.0
                };
                (!suppressed).then_some(score * decay).filter(|&score| counts(score))
            });
            match after {
                Some(score) if score == before => {
                    keep(index, score);
                    chosen[count] = boxes[index];
                    count += 1;
                }
                Some(score) => waiting.push(entry(score, index, count)),
                None => {}
            }
        }
        Ok(())
    }
}
