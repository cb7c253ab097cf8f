//! Ops that rearrange elements without computing.

mod join;
mod pad;
mod repeat;
mod slices;
mod triangle;
mod views;

pub use join::concatenated;
pub use pad::{PadMode, padded};
pub use slices::flipped;
use tenvoy_tensor::prelude::*;

pub const OPS: &[Entry] = &[
    Entry::view("identity", |_| Op::new(|args| args.value(0).cloned())).rank(RankRule::First),
    Entry::fresh("copy", |_| Op::new(|args| args.tensor(0)?.copied())).like_first(),
    Entry::fresh("assign", assign).writing(Writes::First),
    Entry::fresh("shape", views::shape_of).measuring().rank(RankRule::Fixed(1)),
    Entry::fresh("size", |_| Op::new(|args| Tensor::scalar(args.tensor(0)?.len() as i64)))
        .measuring()
        .rank(RankRule::Fixed(0)),
    Entry::fresh("is_reordered", views::is_reordered).stepwise(),
    Entry::view("permute", views::permute).rank(RankRule::Permuted),
    Entry::view("reshape", views::reshape).rank(RankRule::Reshaped),
    Entry::view("flatten", views::flatten).rank(RankRule::Fixed(2)),
    Entry::view("squeeze", views::squeeze).rank(RankRule::AxesDropped),
    Entry::view("unsqueeze", views::unsqueeze).rank(RankRule::AxesAdded),
    Entry::view("broadcast_to", views::broadcast_to).rank(RankRule::Stretched),
    Entry::view("broadcast_like", |_| {
        Op::new(|args| args.tensor(0)?.broadcast_to(args.tensor(1)?.shape()))
    }),
    Entry::view("diagonal", views::diagonal),
    Entry::view("slice", slices::slice).rank(RankRule::First),
    Entry::view("subscript", slices::subscript),
    Entry::view("flip", slices::flip).rank(RankRule::First),
    Entry::view("split", slices::split).rank(RankRule::First),
    Entry::view("unstack", slices::unstack),
    Entry::fresh("concat", join::concat)
        .dtype(DTypeRule::Promoted(Inputs::ALL))
        .rank(RankRule::Shared),
    Entry::fresh("stack", join::stack),
    Entry::fresh("tile", repeat::tile).like_first(),
    Entry::fresh("roll", repeat::roll).like_first(),
    Entry::fresh("repeat", repeat::repeat).shaped_by(1),
    Entry::fresh("pad", pad::pad).like_first(),
    Entry::fresh("trilu", triangle::trilu).like_first(),
];

/// Writes the second input, cast and broadcast, into the first, and gives the first.
fn assign(_: &mut Attrs) -> Result<Op> {
    Op::new(|args| {
        let destination = args.tensor(0)?;
        // SAFETY: hosts and the executor hold no slice while an op runs, and this op takes none.
        unsafe { destination.assign(&args.tensor(1)?.cast(destination.dtype())?)? };
        Ok(destination.clone())
    })
}
