//! The elementwise ops. Each is a program of one step; `elementwise` runs a longer one.

mod builder;
mod cast;
mod flat;
mod gamma;
mod primitives;
mod program;

use tenvoy_tensor::prelude::*;

pub use primitives::{OPS, is_fusable};
pub use program::Program;

/// Runs the elementwise op of that name.
pub fn apply(name: &str, inputs: &[&Tensor]) -> Result<Tensor> {
    let operands: Shape = (0..inputs.len()).collect();
    Program::new(&[(name, &operands)])?.run(inputs)
}

/// Runs `steps`, each `[op, [operands]]`, in one pass. Operands number the inputs and then the
/// steps, and the last step is the result. With `into`, it is written to the last input.
fn elementwise(attrs: &mut Attrs) -> Result<Op> {
    let steps: Vec<Vec<Attr>> = attrs.take("steps")?;
    let into = attrs.take_or("into", false)?;
    let program = Program::from_attr(&steps)?;
    Op::new(move |args| program.run_on(args, into))
}

/// Only a `complex` step makes complex numbers of real ones.
fn program_dtype(attrs: &Attrs, _: &dyn Fn(usize) -> bool) -> DTypeRule {
    let steps = attrs.peek::<Vec<Vec<Attr>>>("steps").unwrap_or_default();
    let joins = |step: &Vec<Attr>| matches!(step.first(), Some(Attr::Text(op)) if op == "complex");
    if steps.iter().any(joins) { DTypeRule::Complex } else { DTypeRule::Unknown }
}
