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
    ("identity", |_| Op::new(|args| args.value(0).cloned())),
    ("copy", |_| Op::new(|args| args.tensor(0)?.copied())),
    ("assign", assign),
    ("shape", views::shape_of),
    ("size", |_| Op::new(|args| Tensor::scalar(args.tensor(0)?.len() as i64))),
    ("permute", views::permute),
    ("reshape", views::reshape),
    ("flatten", views::flatten),
    ("squeeze", views::squeeze),
    ("unsqueeze", views::unsqueeze),
    ("broadcast_to", views::broadcast_to),
    ("broadcast_like", |_| Op::new(|args| args.tensor(0)?.broadcast_to(args.tensor(1)?.shape()))),
    ("diagonal", views::diagonal),
    ("slice", slices::slice),
    ("subscript", slices::subscript),
    ("flip", slices::flip),
    ("split", slices::split),
    ("unstack", slices::unstack),
    ("concat", join::concat),
    ("stack", join::stack),
    ("tile", repeat::tile),
    ("repeat", repeat::repeat),
    ("pad", pad::pad),
    ("trilu", triangle::trilu),
];

/// Writes the second input, cast and broadcast, into the first, and gives the first.
fn assign(_: &mut Attrs) -> Result<Op> {
    Op::new(|args| {
        let destination = args.tensor(0)?;
        destination.assign(&args.tensor(1)?.cast(destination.dtype())?)?;
        Ok(destination.clone())
    })
}
