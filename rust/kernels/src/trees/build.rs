//! Checks trees as a model gives them, and compiles them for walking.

use tenvoy_runtime::{Buffer, Result, checkpoint, ensure, error};

use super::{Aggregate, Forest, LANES, Node};

/// Keeps every index within 32 bits.
const MAX_COUNT: usize = 1 << 26;

/// Numbered as in ONNX, but for the leaf.
#[derive(Clone, Copy, PartialEq)]
pub enum Test {
    AtMost,
    Below,
    AtLeast,
    Above,
    Equal,
    NotEqual,
    Member,
    Leaf,
}

const TESTS: [Test; 8] = {
    use Test::*;
    [AtMost, Below, AtLeast, Above, Equal, NotEqual, Member, Leaf]
};

/// All the trees' nodes as parallel arrays. Trees may share nodes.
pub struct Source<'a> {
    pub roots: &'a [i64],
    /// The comparison that each node makes, as the number of a [`Test`].
    pub tests: &'a [u8],
    pub features: &'a [i64],
    pub thresholds: &'a [f64],
    pub if_true: &'a [i64],
    pub if_false: &'a [i64],
    /// Not zero where NaN passes the test.
    pub missing_passes: &'a [u8],
    /// The set of each [`Test::Member`] in turn, each ending with NaN.
    pub members: &'a [f64],
    /// Three parallel arrays; a leaf may have any number of weights.
    pub weight_leaves: &'a [i64],
    pub weight_targets: &'a [i64],
    pub weights: &'a [f64],
    pub targets: usize,
    pub aggregate: Aggregate,
}

fn index(value: i64, count: usize, what: &str) -> Result<usize> {
    let index = usize::try_from(value).ok().filter(|&index| index < count);
    index.ok_or_else(|| error!(Input, "the trees have no {what} {value}"))
}

const UNSEEN: u32 = 0;
const OPEN: u32 = u32::MAX;

struct Builder<'a> {
    source: &'a Source<'a>,
    nodes: Buffer<Node>,
    used: usize,
    /// For each of the source's nodes, the test that it starts with.
    heads: Buffer<Node>,
    /// For each of the source's nodes, its depth plus one, or [`UNSEEN`] or [`OPEN`].
    heights: Buffer<u32>,
    /// For each of the source's nodes, where its set starts.
    sets: Buffer<u32>,
}

impl Forest {
    pub fn new(source: &Source) -> Result<Self> {
        let (count, targets) = (source.tests.len(), source.targets);
        let lens = [
            source.features.len(),
            source.thresholds.len(),
            source.if_true.len(),
            source.if_false.len(),
            source.missing_passes.len(),
        ];
        let weight_lens = [source.weight_leaves.len(), source.weight_targets.len()];
        ensure!(
            lens == [count; 5] && weight_lens == [source.weights.len(); 2],
            Input,
            "the trees' lists differ in length"
        );
        let fits = (1..MAX_COUNT).contains(&targets)
            && count.max(source.members.len()).max(source.roots.len()) < MAX_COUNT;
        ensure!(
            fits,
            Input,
            "the trees need a target, and fewer than {MAX_COUNT} nodes and targets"
        );

        let (mut sets, mut start) = (Buffer::zeroed(count)?, 0);
        let mut room = source.roots.len();
        for (node, &test) in source.tests.iter().enumerate() {
            room += match TESTS[index(test.into(), TESTS.len(), "test")?] {
                Test::Leaf => 0,
                Test::Equal | Test::NotEqual => 4,
                Test::Member => {
                    let len = source.members[start..].iter().position(|value| value.is_nan());
                    let len =
                        len.ok_or_else(|| error!(Input, "node {node} of the trees has no set"))?;
                    (sets[node], start) = (start as u32, start + len + 1);
                    6 * len + 2
                }
                _ => 2,
            };
        }
        let (heads, heights) = (Buffer::zeroed(count)?, Buffer::zeroed(count)?);
        let mut builder =
            Builder { source, nodes: Buffer::zeroed(room)?, used: 0, heads, heights, sets };
        let weights = builder.weigh_leaves()?;
        let (mut trees, mut stack) = (Buffer::zeroed(source.roots.len())?, Buffer::zeroed(count)?);
        for (tree, &root) in trees.iter_mut().zip(source.roots) {
            let root = index(root, count, "node")?;
            builder.compile_tree(root, &mut stack)?;
            *tree = [builder.place(builder.heads[root]), builder.heights[root] - 1];
        }
        let steps = trees
            .iter()
            .fold(0usize, |steps, tree: &[u32; 2]| steps.saturating_add(1 + tree[1] as usize));
        let columns = builder.number_columns()?;
        Ok(Self {
            nodes: builder.nodes,
            trees,
            columns,
            weights,
            targets,
            aggregate: source.aggregate,
            steps,
        })
    }
}

impl Builder<'_> {
    /// Until [`Self::number_columns`], a leaf's column is its target, and a test's follows those.
    fn weigh_leaves(&mut self) -> Result<Option<Buffer<f64>>> {
        let Source { tests, weight_leaves, weight_targets, weights, targets, aggregate, .. } =
            *self.source;
        let sums = matches!(aggregate, Aggregate::Sum | Aggregate::Mean);
        let mut single = sums;
        for ((&leaf, &target), &weight) in weight_leaves.iter().zip(weight_targets).zip(weights) {
            let head = &mut self.heads[index(leaf, tests.len(), "leaf")?];
            let column = index(target, targets, "target")? as u32;
            if weight != 0.0 {
                single &= head.threshold == 0.0;
                *head = Node { threshold: weight, column, next: 0 };
            }
        }
        if single {
            return Ok(None);
        }
        // Weights on branches count for nothing; they go to a first row that no leaf has.
        let mut len = targets;
        for (head, &test) in self.heads.iter_mut().zip(tests) {
            let start = if test == Test::Leaf as u8 { len } else { 0 };
            *head = Node { threshold: f64::from_bits(start as u64), column: 0, next: 0 };
            len = len.saturating_add(start.min(targets));
        }
        let mut rows = Buffer::filled(len, if sums { 0.0 } else { f64::NAN })?;
        for ((&leaf, &target), &weight) in weight_leaves.iter().zip(weight_targets).zip(weights) {
            let slot =
                &mut rows[self.heads[leaf as usize].threshold.to_bits() as usize + target as usize];
            *slot = aggregate.join(*slot, weight);
        }
        Ok(Some(rows))
    }

    /// Compiles each node after its children.
    fn compile_tree(&mut self, root: usize, stack: &mut [u32]) -> Result<()> {
        let (source, count) = (self.source, self.source.tests.len());
        let mut depth = usize::from(self.heights[root] == UNSEEN);
        stack[0] = root as u32;
        while depth > 0 {
            let node = stack[depth - 1] as usize;
            checkpoint(16)?;
            if source.tests[node] == Test::Leaf as u8 {
                (self.heights[node], depth) = (1, depth - 1);
                continue;
            }
            self.heights[node] = OPEN;
            let children = [
                index(source.if_true[node], count, "node")?,
                index(source.if_false[node], count, "node")?,
            ];
            let heights = children.map(|child| self.heights[child]);
            ensure!(!heights.contains(&OPEN), Input, "the trees have a cycle");
            if let Some(unseen) = heights.iter().position(|&height| height == UNSEEN) {
                (stack[depth], depth) = (children[unseen] as u32, depth + 1);
                continue;
            }
            let (head, levels) =
                self.compile_node(node, children.map(|child| self.heads[child]))?;
            (self.heads[node], self.heights[node]) = (head, heights[0].max(heights[1]) + levels);
            depth -= 1;
        }
        Ok(())
    }

    /// Gives the first of the node's tests, and how many it may take.
    fn compile_node(&mut self, node: usize, [yes, no]: [Node; 2]) -> Result<(Node, u32)> {
        let source = self.source;
        let column =
            (source.targets + 2 * index(source.features[node], MAX_COUNT, "feature")?) as u32;
        let (threshold, missing_passes) =
            (source.thresholds[node], source.missing_passes[node] != 0);
        let test = TESTS[source.tests[node] as usize];
        let (set, [yes, no], missing_passes) = match test {
            Test::Equal => (&[threshold][..], [yes, no], missing_passes),
            // NaN differs from everything.
            Test::NotEqual => (&[threshold][..], [no, yes], false),
            Test::Member => {
                let rest = &source.members[self.sets[node] as usize..];
                (
                    &rest[..rest.iter().take_while(|value| !value.is_nan()).count()],
                    [yes, no],
                    missing_passes,
                )
            }
            _ => {
                return Ok((
                    self.comparison(test, column, threshold, missing_passes, [yes, no]),
                    1,
                ));
            }
        };
        // Members go in ascending order, so that the first not below the value decides.
        let mut set = Buffer::from_slice(set)?;
        set.sort_unstable_by(f64::total_cmp);
        if set.is_empty() || set[0].is_nan() {
            return Ok((
                self.comparison(Test::AtMost, column, f64::NAN, missing_passes, [yes, no]),
                1,
            ));
        }
        Ok((
            self.membership(&set, column, missing_passes, [yes, no]),
            2 + set.len().next_power_of_two().ilog2(),
        ))
    }

    fn membership(
        &mut self,
        set: &[f64],
        column: u32,
        missing_passes: bool,
        [yes, no]: [Node; 2],
    ) -> Node {
        if let [value] = *set {
            let reached = self.comparison(Test::AtLeast, column, value, missing_passes, [yes, no]);
            return self.comparison(Test::AtMost, column, value, missing_passes, [reached, no]);
        }
        let (low, high) = set.split_at(set.len() / 2);
        let halves =
            [low, high].map(|half| self.membership(half, column, missing_passes, [yes, no]));
        self.comparison(Test::AtMost, column, low[low.len() - 1], false, halves)
    }

    /// NaN fails the compiled test, so where it must pass, the opposite test is compiled.
    fn comparison(
        &mut self,
        test: Test,
        column: u32,
        threshold: f64,
        missing_passes: bool,
        [yes, no]: [Node; 2],
    ) -> Node {
        let negated = matches!(test, Test::AtLeast | Test::Above) != missing_passes;
        let strict = matches!(test, Test::Below | Test::Above) != missing_passes;
        let threshold = match if negated { -threshold } else { threshold } {
            // No number passes, so each passes the opposite test.
            limit if limit.is_nan() && missing_passes => f64::INFINITY,
            f64::NEG_INFINITY if strict => f64::NAN,
            limit if strict => limit.next_down(),
            limit => limit,
        };
        let [first, second] = if missing_passes { [no, yes] } else { [yes, no] };
        let next = self.place(first);
        self.place(second);
        Node { threshold, column: column + u32::from(negated), next }
    }

    fn place(&mut self, mut node: Node) -> u32 {
        let position = self.used as u32;
        if (node.column as usize) < self.source.targets {
            node.next = position.wrapping_sub(1);
        }
        self.nodes[self.used] = node;
        self.used += 1;
        position
    }

    /// Leaves out the columns that no test reads, and gives the others.
    fn number_columns(&mut self) -> Result<Vec<u32>> {
        let targets = self.source.targets;
        self.nodes.truncate(self.used);
        let end = self.nodes.iter().map(|node| node.column as usize + 1).max().unwrap_or(0);
        let mut numbers = Buffer::<u32>::zeroed(end)?;
        self.nodes.iter().for_each(|node| numbers[node.column as usize] = 1);
        let mut columns = vec![];
        for (column, number) in numbers.iter_mut().enumerate().filter(|(_, used)| **used != 0) {
            *number = column.min(targets + columns.len()) as u32;
            columns.extend(column.checked_sub(targets).map(|column| column as u32));
        }
        self.nodes
            .iter_mut()
            .for_each(|node| node.column = numbers[node.column as usize] * LANES as u32);
        Ok(columns)
    }
}
