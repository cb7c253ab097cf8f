//! The implicit QR iteration on a real matrix of two diagonals, whose largest element is near 1.
//!
//! A sweep chases one rotation down the diagonals, and shrinks the last element beside them. Each
//! rotation also turns two of the vectors.
//!
//! faer's divide and conquer would take fewer steps, but in 0.24 its SVD of a matrix with repeated
//! zero values can be wrong in the fourth digit.

use std::ops::Range;

use tenvoy_runtime::{Result, checkpoint, ensure};

use crate::matrix::Block;
use crate::turning::Turning;
use crate::vectors::scale;

/// Beside the diagonal, less than this is zero. Its square is still far from vanishing.
const FLOOR: f64 = 1e-140;
/// Beside the diagonal, this share of the neighbours is zero. Between equal ones no less would do,
/// since a shift could not tell their values apart.
const TOLERANCE: f64 = 8.0 * f64::EPSILON;
/// After so many sweeps that split nothing off, an element need only be small beside the matrix.
const PATIENCE: usize = 30;

pub struct Diagonals<'a, 'b> {
    diagonal: &'a mut [f64],
    /// Element `i` joins elements `i` and `i + 1` of the diagonal.
    beside: &'a mut [f64],
    vectors: [Turning<'b>; 2],
}

impl<'a, 'b> Diagonals<'a, 'b> {
    /// The left and the right vectors are rows. A side that is not wanted has none.
    #[inline(always)]
    pub fn new(
        diagonal: &'a mut [f64],
        beside: &'a mut [f64],
        [left, right]: [Block<'b, f64>; 2],
    ) -> Result<Self> {
        let vectors = [Turning::new(left, diagonal.len())?, Turning::new(right, diagonal.len())?];
        Ok(Self { diagonal, beside, vectors })
    }

    /// Leaves a symmetric matrix's eigenvalues from the least up. It turns the left vectors only.
    pub fn find_eigenvalues(&mut self) -> Result<()> {
        self.converge(Self::symmetric_sweep, false)?;
        self.sort(1.0)
    }

    /// Leaves an upper bidiagonal matrix's singular values from the greatest down.
    pub fn find_singular_values(&mut self) -> Result<()> {
        self.converge(Self::bidiagonal_sweep, true)?;
        let right = self.vectors[1].rows()?;
        for (index, value) in self.diagonal.iter_mut().enumerate() {
            if *value < 0.0 && right.rows > 0 {
                scale(right.row(index), -1.0);
            }
            *value = value.abs();
        }
        self.sort(-1.0)
    }

    fn converge(&mut self, sweep: fn(&mut Self, Range<usize>), two_sided: bool) -> Result<()> {
        let (mut end, mut turned_from) = (self.diagonal.len(), usize::MAX);
        let (mut last, mut repeats, mut transposed) = (0..0, 0, false);
        while end > 1 {
            let floor = if repeats < PATIENCE { FLOOR } else { 8.0 * TOLERANCE };
            let part = self.start_of_part(end, floor)..end;
            repeats = if part == last { repeats + 1 } else { 0 };
            if part.len() == 1 {
                end -= 1;
                continue;
            }
            // Without a shift, a sweep gains only the ratio of two neighbouring values.
            let most = 100 * (part.len() + PATIENCE);
            ensure!(repeats < most, LinAlg, "the iteration did not converge");
            if part.start < turned_from {
                // A small shift would be lost in a sweep that started among larger elements.
                let turns = self.diagonal[part.start].abs() < self.diagonal[end - 1].abs();
                if turns {
                    self.reverse(part.clone())?;
                }
                // The reverse of an upper matrix is a lower one, so the sweeps see its transpose.
                if two_sided && turns != transposed {
                    self.vectors.swap(0, 1);
                }
                (turned_from, transposed) = (part.start, turns);
            }
            self.vectors.iter_mut().try_for_each(|side| side.make_room(part.len()))?;
            sweep(self, part.clone());
            checkpoint(32 * part.len())?;
            last = part;
        }
        if two_sided && transposed {
            self.vectors.swap(0, 1);
        }
        Ok(())
    }

    /// Where the last part before `end` starts, within which no element beside is negligible.
    fn start_of_part(&mut self, end: usize, floor: f64) -> usize {
        for start in (1..end).rev() {
            let neighbours = (self.diagonal[start - 1] * self.diagonal[start]).abs();
            let link = &mut self.beside[start - 1];
            if *link * *link <= TOLERANCE * TOLERANCE * neighbours + floor * floor {
                *link = 0.0;
                return start;
            }
        }
        0
    }

    fn reverse(&mut self, part: Range<usize>) -> Result<()> {
        self.beside[part.start..part.end - 1].reverse();
        (0..part.len() / 2)
            .try_for_each(|step| self.exchange(part.start + step, part.end - 1 - step))
    }

    fn exchange(&mut self, earlier: usize, later: usize) -> Result<()> {
        self.diagonal.swap(earlier, later);
        for side in &mut self.vectors {
            let rows = side.rows()?;
            if rows.rows > 0 {
                rows.swap_rows(earlier, later);
            }
        }
        Ok(())
    }

    /// Sorts by `sign` times the values, and moves each vector at most once to its place.
    fn sort(&mut self, sign: f64) -> Result<()> {
        for place in 0..self.diagonal.len() {
            let mut least = place;
            for index in place + 1..self.diagonal.len() {
                if sign * self.diagonal[index] < sign * self.diagonal[least] {
                    least = index;
                }
            }
            self.exchange(place, least)?;
            checkpoint(2 * self.diagonal.len())?;
        }
        Ok(())
    }

    /// One sweep with Wilkinson's shift: the last corner's eigenvalue nearer to its last element.
    fn symmetric_sweep(&mut self, part: Range<usize>) {
        let (d, e, last) = (&mut *self.diagonal, &mut *self.beside, part.end - 1);
        let (gap, square) = ((d[last - 1] - d[last]) / 2.0, e[last - 1] * e[last - 1]);
        let tangent = e[last - 1] / (gap + (gap * gap + square).sqrt().copysign(gap));
        let shift = d[last] - tangent * e[last - 1];
        if part.len() == 2 {
            // The corner is the whole part, so one rotation by this tangent ends it.
            (d[last - 1], d[last], e[last - 1]) = (d[last - 1] + tangent * e[last - 1], shift, 0.0);
            let (cos, sin, _) = rotation(1.0, tangent);
            return self.vectors[0].turn(last - 1, cos, sin);
        }
        let (mut kept, mut bulge) = (d[part.start] - shift, e[part.start]);
        for at in part.start..last {
            let (cos, sin, length) = rotation(kept, bulge);
            if at > part.start {
                e[at - 1] = length;
            }
            let mixed = sin * (d[at + 1] - d[at]) + 2.0 * cos * e[at];
            (d[at], d[at + 1]) = (d[at] + sin * mixed, d[at + 1] - sin * mixed);
            kept = cos * mixed - e[at];
            if at + 1 < last {
                (bulge, e[at + 1]) = (sin * e[at + 1], cos * e[at + 1]);
            }
            self.vectors[0].turn(at, cos, sin);
        }
        e[last - 1] = kept;
    }

    /// One sweep whose shift is the lesser singular value of the last corner.
    fn bidiagonal_sweep(&mut self, part: Range<usize>) {
        let (d, e, last) = (&mut *self.diagonal, &mut *self.beside, part.end - 1);
        let (mut least, mut most) = (d[last].abs(), d[last].abs());
        for at in part.start..last {
            least = if d[at].abs() < least { d[at].abs() } else { least };
            most = if d[at].abs() + e[at].abs() > most { d[at].abs() + e[at].abs() } else { most };
        }
        if least <= 1e-8 * most {
            return self.unshifted_sweep(part);
        }
        let (above, below, square) = (d[last - 1].abs(), d[last].abs(), e[last - 1] * e[last - 1]);
        let [wide, narrow] = [above + below, above - below].map(|x| (x * x + square).sqrt());
        let (shift, head) = (2.0 * above * below / (wide + narrow), d[part.start]);
        let (mut kept, mut bulge) = ((head - shift) * (1.0 + shift / head), e[part.start]);
        for at in part.start..last {
            let (cos, sin, length) = rotation(kept, bulge);
            if at > part.start {
                e[at - 1] = length;
            }
            let (link, next) = (cos * e[at] - sin * d[at], cos * d[at + 1]);
            let (left_cos, left_sin, length) = rotation(cos * d[at] + sin * e[at], sin * d[at + 1]);
            (d[at], d[at + 1]) = (length, left_cos * next - left_sin * link);
            kept = left_cos * link + left_sin * next;
            if at + 1 < last {
                (bulge, e[at + 1]) = (left_sin * e[at + 1], left_cos * e[at + 1]);
            }
            self.vectors[0].turn(at, left_cos, left_sin);
            self.vectors[1].turn(at, cos, sin);
        }
        e[last - 1] = kept;
    }

    /// Demmel and Kahan's sweep. It subtracts nothing, so tiny values keep their digits, and a zero
    /// on the diagonal splits off at once.
    fn unshifted_sweep(&mut self, part: Range<usize>) {
        let (d, e, last) = (&mut *self.diagonal, &mut *self.beside, part.end - 1);
        let (mut cos, mut left_cos, mut left_sin) = (1.0, 1.0, 0.0);
        for at in part.start..last {
            let (sin, length);
            (cos, sin, length) = rotation(cos * d[at], e[at]);
            if at > part.start {
                e[at - 1] = left_sin * length;
            }
            (left_cos, left_sin, d[at]) = rotation(left_cos * length, sin * d[at + 1]);
            self.vectors[0].turn(at, left_cos, left_sin);
            self.vectors[1].turn(at, cos, sin);
        }
        (d[last], e[last - 1]) = (left_cos * cos * d[last], left_sin * cos * d[last]);
    }
}

/// The cosine and sine that turn `(kept, cleared)` into `(length, 0)`, and that length.
#[inline(always)]
fn rotation(kept: f64, cleared: f64) -> (f64, f64, f64) {
    let square = kept * kept + cleared * cleared;
    if square < 1e-290 {
        return tiny_rotation(kept, cleared);
    }
    // The root and the reciprocal do not wait for each other, and the next rotation waits for both.
    let (length, reciprocal) = (square.sqrt(), 1.0 / square);
    (kept * reciprocal * length, cleared * reciprocal * length, length)
}

#[cold]
fn tiny_rotation(kept: f64, cleared: f64) -> (f64, f64, f64) {
    const LIFT: f64 = 1e200;
    if cleared == 0.0 {
        return (1.0, 0.0, kept);
    }
    let (cos, sin, length) = rotation(kept * LIFT, cleared * LIFT);
    (cos, sin, length / LIFT)
}
