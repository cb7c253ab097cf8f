//! Rewrites that keep a graph's results, one a file.

use tenvoy_tensor::prelude::*;

use crate::Graph;

const PASSES: &[fn(&mut Graph) -> Result<()>] = &[];

pub fn optimize(graph: &mut Graph) -> Result<()> {
    for (_, body) in graph.nodes.iter_mut().flat_map(|node| &mut node.bodies) {
        optimize(body)?;
    }
    PASSES.iter().try_for_each(|pass| pass(graph))
}
