//! Sequences and optionals.

use super::prelude::*;

pub const OPS: &[Lowering] = &[
    ("ConcatFromSequence", concat_from_sequence),
    ("Optional", optional),
    ("OptionalGetElement", |n| n.give(n.optional(0).op("unwrap"))),
    ("OptionalHasElement", |n| n.give(n.optional(0).op("has_value"))),
    ("SequenceAt", |n| n.give(n.input(0)?.op("sequence_at").and(n.input(1)?))),
    ("SequenceConstruct", |n| n.give(n.input(0)?.op("sequence").and_all(&n.inputs(1)))),
    ("SequenceEmpty", sequence_empty),
    ("SequenceErase", |n| n.give(n.input(0)?.op("sequence_erase").and(n.optional(1)))),
    ("SequenceInsert", sequence_insert),
    ("SequenceLength", |n| n.give(n.input(0)?.op("sequence_length"))),
    ("SplitToSequence", split_to_sequence),
];

fn concat_from_sequence(n: &mut Site) -> Result<()> {
    let attrs =
        attrs! { axis: n.attrs.take::<i64>("axis")?, stack: n.attrs.take_or("new_axis", false)? };
    n.give(n.input(0)?.op("sequence_concat").with_all(attrs))
}

/// An optional is its value or nothing, so an empty one needs no type.
fn optional(n: &mut Site) -> Result<()> {
    n.attrs.take::<Attr>("type")?;
    n.give(n.optional(0).op("identity"))
}

/// Nor does an empty sequence, unless it is for strings.
fn sequence_empty(n: &mut Site) -> Result<()> {
    let is_text = n.attrs.take::<Option<i64>>("dtype")? == Some(crate::text::STRING.into());
    n.give(n.builder.op("sequence").text_if(is_text))
}

fn sequence_insert(n: &mut Site) -> Result<()> {
    n.give(n.input(0)?.op("sequence_insert").and(n.input(1)?).and(n.optional(2)))
}

fn split_to_sequence(n: &mut Site) -> Result<()> {
    let attrs = attrs! {
        axis: n.attrs.take_or::<i64>("axis", 0)?,
        keepdims: n.attrs.take_or("keepdims", true)?,
    };
    n.give(n.input(0)?.op("sequence_split").and(n.optional(1)).with_all(attrs))
}
