//! Runs a program over arrays: broadcasting, strides, remainders and threads.

use std::mem::MaybeUninit;
use std::ptr;

use smallvec::SmallVec;
use tenvoy_runtime::{Buffer, Result, parallel};

use super::chunk::{Chunk, GROUP, Kernel, Source};
use super::tiling::{Access, Array, PerAxis, Tiling, transfer};

/// With the arrays that are read in place, this stays within a first-level cache.
const SCRATCH_BYTES: usize = 24 << 10;
/// Between slots, so that their addresses do not collide in the cache.
const SLOT_GAP: usize = 64;
const STACK_BYTES: usize = SCRATCH_BYTES + 64 * SLOT_GAP;
/// What one tile reads and writes when nothing is staged.
const STREAM_BYTES: usize = 192 << 10;
const MAX_ITEM: usize = 16;
const TINY_NODES: usize = 8;

#[repr(align(64))]
struct Aligned<T>(MaybeUninit<T>);

/// A value of a program: an array's elements, or a kernel's on earlier values. A kernel with
/// fewer than three inputs repeats one.
#[derive(Clone, Copy)]
pub enum Node<'a> {
    Load(Array<'a>),
    Step(Kernel, [usize; 3]),
}

impl Node<'_> {
    #[inline]
    fn item(&self) -> usize {
        match self {
            Self::Load(array) => array.item,
            Self::Step(kernel, _) => kernel.output as usize,
        }
    }
}

const NOTHING: Source = Source { data: ptr::null(), index_mask: 0 };

/// Writes the values of the last node, a step, to `out`.
///
/// # Safety
/// Each array must be valid and broadcast to the shape of `out`, whose elements are distinct.
/// An array that overlaps `out` must have each element where `out` has it.
pub unsafe fn run(nodes: &[Node], out: &Array) -> Result<()> {
    for (index, node) in nodes.iter().enumerate() {
        if let Node::Step(kernel, inputs) = node {
            for (&size, &input) in kernel.inputs.iter().zip(inputs) {
                assert!(size == 0 || nodes[..index][input].item() == size as usize);
            }
        }
    }
    assert!(matches!(nodes.last(), Some(step @ Node::Step(..)) if step.item() == out.item));
    // SAFETY: the caller has checked that each array broadcasts to `out`, and the assertions above
    // that the element sizes agree.
    if out.shape.contains(&0) || unsafe { run_tiny(nodes, out) }.is_some() {
        return Ok(());
    }
    let mut arrays = SmallVec::<[&Array; 8]>::new();
    arrays.push(out);
    arrays.extend(nodes.iter().filter_map(|node| match node {
        Node::Load(array) => Some(array),
        Node::Step(..) => None,
    }));
    let (mut single, mut bytes, mut cost) = (SmallVec::<[bool; 16]>::new(), 0, 0);
    for (index, node) in nodes.iter().enumerate() {
        let (one_value, own_cost) = match node {
            Node::Load(array) => (array.flat_len() == Some(1), 0),
            Node::Step(kernel, inputs) => (inputs.iter().all(|&input| single[input]), kernel.cost),
        };
        single.push(one_value && index + 1 < nodes.len());
        if !single[index] {
            (bytes, cost) = (bytes + node.item(), cost + own_cost as usize);
        }
    }
    let chunk_len = (1 << (SCRATCH_BYTES / bytes).max(4 * GROUP).ilog2()).min(4096);
    let mut tiling = Tiling::new(&arrays, chunk_len);
    // One step on arrays that are read in place keeps nothing in the cache, so long tiles cost it
    // nothing and spare it most of their set-up.
    let steps = nodes
        .iter()
        .zip(&single)
        .filter(|(node, single)| matches!(node, Node::Step(..)) && !**single);
    let streams = steps.count() == 1
        && tiling.sizes.len() == 1
        && arrays.iter().all(|array| tiling.access(array) != Access::Staged);
    let chunk_len =
        if streams { STREAM_BYTES / bytes / (4 * GROUP) * (4 * GROUP) } else { chunk_len };
    if streams {
        tiling = Tiling::new(&arrays, chunk_len);
    }
    let (tiles, tile_len) = (tiling.count(), tiling.extents.iter().product::<usize>());
    let in_place = arrays[1..].iter().any(|input| input.data == out.data);
    let capacity = if streams { GROUP } else { tile_len.next_multiple_of(4 * GROUP) };
    let job = Job { nodes, out, tiling, capacity, chunk_len, single, in_place, streams };
    let tile_work = (tile_len * cost).div_ceil(GROUP) + 16;
    let per_task = (tiles / 16).clamp(1 + 1024 / tile_work, 1 + 32768 / tile_work).min(tiles);
    parallel::for_each(tiles.div_ceil(per_task), per_task * tile_work, |task| {
        job.run(task * per_task, per_task.min(tiles - task * per_task))
    })
}

/// Runs a short program on one group of row-major elements, with no set-up.
#[inline]
unsafe fn run_tiny(nodes: &[Node], out: &Array) -> Option<()> {
    let len = out.flat_len().filter(|&len| len <= GROUP && nodes.len() <= TINY_NODES)?;
    let mut scratch = Aligned::<[[u8; GROUP * MAX_ITEM]; TINY_NODES]>(MaybeUninit::uninit());
    let slots = scratch.0.as_mut_ptr().cast::<[u8; GROUP * MAX_ITEM]>();
    let slot = |index: usize| slots.wrapping_add(index).cast::<u8>();
    let mut sources = [NOTHING; TINY_NODES];
    for (index, node) in nodes.iter().enumerate() {
        let data = slot(index);
        let index_mask = match node {
            // SAFETY: the array has this many elements, and the slot holds a group.
            Node::Load(array) => unsafe {
                match array.flat_len()? {
                    1 => splat(data, array.data, array.item),
                    own if own == len => pad_group(data, array.data, array.item, len),
                    _ => return None,
                }
            },
            Node::Step(kernel, inputs) => {
                let inputs = inputs.map(|input| sources[input]);
                (kernel.run)(&Chunk { len, out: data, inputs });
                inputs.iter().fold(0, |mask, input| mask | input.index_mask)
            }
        };
        sources[index] = Source { data, index_mask };
    }
    // SAFETY: the output is `len` contiguous elements.
    unsafe { out.data.copy_from_nonoverlapping(slot(nodes.len() - 1), len * out.item) };
    Some(())
}

impl Kernel {
    /// The [`tenvoy_runtime::checkpoint`] work of `len` elements, if too little to share among threads.
    #[inline]
    pub fn work_if_brief(&self, len: usize) -> Option<usize> {
        Some((len / GROUP).saturating_mul(self.cost as usize)).filter(|&work| work < 1 << 14)
    }

    /// Runs on the bytes of contiguous elements. Each input has as many as `out`, or just one.
    pub fn run_flat(&self, inputs: &[&[u8]], out: &mut [u8]) {
        let (item, count) = (self.output as usize, inputs.len());
        let len = out.len() >> item.ilog2();
        let (whole, rest) = (len / GROUP * GROUP, len % GROUP);
        assert!(self.inputs.get(count).is_none_or(|&size| size == 0));
        let mut scratch = Aligned::<[[u8; GROUP * MAX_ITEM]; 4]>(MaybeUninit::uninit());
        let slots = scratch.0.as_mut_ptr().cast::<[u8; GROUP * MAX_ITEM]>();
        let (mut body, mut tail) = ([NOTHING; 3], [NOTHING; 3]);
        // SAFETY: the lengths are checked, and each slot holds a group.
        unsafe {
            for (index, input) in inputs.iter().enumerate() {
                let (size, data) = (self.inputs[index] as usize, slots.add(index).cast());
                if input.len() == size {
                    tail[index] = Source { data, index_mask: splat(data, input.as_ptr(), size) };
                    body[index] = tail[index];
                    continue;
                }
                assert!(input.len() == len * size);
                body[index] = Source { data: input.as_ptr(), index_mask: usize::MAX };
                if rest > 0 {
                    let index_mask = pad_group(data, input.as_ptr().add(whole * size), size, rest);
                    tail[index] = Source { data, index_mask };
                }
            }
            if whole > 0 {
                (self.run)(&Chunk { len: whole, out: out.as_mut_ptr(), inputs: body });
            }
            if rest > 0 {
                let slot = slots.add(3).cast();
                (self.run)(&Chunk { len: rest, out: slot, inputs: tail });
                out.as_mut_ptr().add(whole * item).copy_from_nonoverlapping(slot, rest * item);
            }
        }
    }
}

/// Fills a group with one element, and gives the index mask for it.
#[inline]
unsafe fn splat(group: *mut u8, element: *const u8, item: usize) -> usize {
    unsafe fn fill<T: Copy>(group: *mut u8, element: *const u8) {
        // SAFETY: the caller gives a slot, and an element of this size.
        unsafe { group.cast::<[T; GROUP]>().write([element.cast::<T>().read(); GROUP]) }
    }
    // SAFETY: each arm fills with elements of `item` bytes, and a slot has room for a group of
    // the widest.
    unsafe {
        match item {
            1 => fill::<u8>(group, element),
            2 => fill::<u16>(group, element),
            4 => fill::<u32>(group, element),
            8 => fill::<u64>(group, element),
            _ => fill::<[u64; 2]>(group, element),
        }
    }
    0
}

/// Fills a group with `len` elements, then the first again: stray values could be slow ones.
#[inline]
unsafe fn pad_group(group: *mut u8, elements: *const u8, item: usize, len: usize) -> usize {
    // SAFETY: the caller gives a slot, and that many elements.
    unsafe {
        splat(group, elements, item);
        group.copy_from_nonoverlapping(elements, len * item);
    }
    usize::MAX
}

struct Job<'a> {
    nodes: &'a [Node<'a>],
    out: &'a Array<'a>,
    tiling: Tiling,
    /// How many elements each node's slot in the scratch can hold.
    capacity: usize,
    /// Elements that pass through all the steps at a time, so that those stay in the first-level
    /// cache when a tile does not.
    chunk_len: usize,
    /// Whether each node is one value throughout, for which a slot of one group will do.
    single: SmallVec<[bool; 16]>,
    /// Whether an input is the output, so that no element may be computed twice.
    in_place: bool,
    /// Whether nothing is staged, so that a slot holds only a tile's last group.
    streams: bool,
}

// SAFETY: tasks write different tiles of the output, and read nothing that another writes.
unsafe impl Sync for Job<'_> {}

/// One task's view of a node. For the last node, that is of the output.
struct Port {
    slot: *mut u8,
    item: usize,
    access: Access,
    strides: PerAxis<isize>,
    data: *mut u8,
    /// Where the current tile starts.
    place: *mut u8,
    source: Source,
}

impl Job<'_> {
    fn run(&self, first: usize, count: usize) -> Result<()> {
        let needed: usize = (0..self.nodes.len()).map(|index| self.slot_bytes(index)).sum();
        let mut stack = Aligned::<[u8; STACK_BYTES]>(MaybeUninit::uninit());
        let mut heap = (needed > STACK_BYTES).then(|| Buffer::for_overwrite(needed)).transpose()?;
        let scratch = heap.as_mut().map_or(stack.0.as_mut_ptr().cast(), |heap| heap.as_mut_ptr());
        let mut ports = self.ports(scratch);
        let mut corner = self.tiling.corner(first);
        let mut extents = self.tiling.extents.clone();
        let (corner, extents) = (&mut corner[..], &mut extents[..]);
        for _ in 0..count {
            let mut reshaped = false;
            for (axis, extent) in extents.iter_mut().enumerate() {
                let left = self.tiling.extents[axis].min(self.tiling.sizes[axis] - corner[axis]);
                reshaped |= std::mem::replace(extent, left) != left;
            }
            // SAFETY: the tile is within the shape, and the scratch has a slot for each node.
            unsafe { self.run_tile(&mut ports, corner, extents, reshaped) };
            self.tiling.advance(corner);
        }
        Ok(())
    }

    fn slot_bytes(&self, index: usize) -> usize {
        let len = match self.nodes[index] {
            _ if self.single[index] => GROUP,
            Node::Step(..) if index + 1 < self.nodes.len() => self.chunk_len.min(self.capacity),
            _ => self.capacity,
        };
        (len * self.nodes[index].item()).next_multiple_of(SLOT_GAP) + SLOT_GAP
    }

    fn ports(&self, mut scratch: *mut u8) -> SmallVec<[Port; 8]> {
        let mut ports = SmallVec::new();
        for (index, node) in self.nodes.iter().enumerate() {
            let array = match node {
                Node::Load(array) => Some(array),
                Node::Step(..) => (index + 1 == self.nodes.len()).then_some(self.out),
            };
            let axes = 0..self.tiling.sizes.len();
            let strides = |array| axes.map(|axis| self.tiling.stride(array, axis)).collect();
            ports.push(Port {
                slot: scratch,
                item: node.item(),
                access: array.map_or(Access::Staged, |array| self.tiling.access(array)),
                strides: array.map(strides).unwrap_or_default(),
                data: array.map_or(ptr::null_mut(), |array| array.data),
                place: ptr::null_mut(),
                source: NOTHING,
            });
            scratch = scratch.wrapping_add(self.slot_bytes(index));
        }
        ports
    }

    unsafe fn run_tile(
        &self,
        ports: &mut [Port],
        corner: &[usize],
        extents: &[usize],
        reshaped: bool,
    ) {
        let len: usize = extents.iter().product();
        let (whole, last) = (len / GROUP * GROUP, ports.len() - 1);
        // SAFETY: `Job::run` keeps the tile within the shape, and each pointer is a slot or the start of
        // this tile.
        unsafe {
            for (index, port) in ports.iter_mut().enumerate().filter(|(_, p)| !p.data.is_null()) {
                let steps = corner.iter().zip(&port.strides).map(|(&at, step)| at as isize * step);
                let place = port.data.offset(steps.sum::<isize>() * port.item as isize);
                // A tile that repeats the one before is in its slot already.
                if (std::mem::replace(&mut port.place, place) != place || reshaped) && index < last
                {
                    match port.access {
                        Access::Direct => {}
                        Access::Uniform => _ = splat(port.slot, place, port.item),
                        Access::Staged => {
                            if whole < len {
                                splat(port.slot.add(whole * port.item), place, port.item);
                            }
                            transfer(place, &port.strides, extents, (port.slot, port.item), true);
                        }
                    }
                }
            }
            for start in (0..whole).step_by(self.chunk_len) {
                self.run_steps(ports, start, self.chunk_len.min(whole - start));
            }
            // A last group that overlaps the one before needs no padding.
            let overlaps = whole > 0 && !self.in_place;
            if whole < len {
                let start = if overlaps { len - GROUP } else { whole };
                self.run_steps(ports, start, len - start);
            }
            let Port { slot, item, place, ref strides, access, .. } = ports[last];
            if access == Access::Staged {
                transfer(place, strides, extents, (slot, item), false);
            } else if whole < len && !overlaps {
                let (done, rest) = (whole * item, (len - whole) * item);
                place
                    .add(done)
                    .copy_from_nonoverlapping(slot.add(if self.streams { 0 } else { done }), rest);
            }
        }
    }

    /// Computes `len` elements of the tile from `start`: whole groups, or the part of one.
    #[inline]
    unsafe fn run_steps(&self, ports: &mut [Port], start: usize, len: usize) {
        let last = ports.len() - 1;
        for (index, node) in self.nodes.iter().enumerate() {
            let Port { slot, item, access, place, .. } = ports[index];
            let staged = slot.wrapping_add(if self.streams { 0 } else { start * item });
            let place = place.wrapping_add(start * item);
            let data = if access == Access::Direct && len >= GROUP { place } else { staged };
            let mut source = Source { data, index_mask: usize::MAX };
            match node {
                Node::Load(_) if access == Access::Uniform => {
                    source = Source { data: slot, index_mask: 0 };
                }
                Node::Load(_) if access == Access::Direct && len < GROUP => {
                    // SAFETY: the tile has these elements, and the slot room for a group.
                    unsafe { pad_group(staged, place, item, len) };
                }
                Node::Load(_) => {}
                Node::Step(kernel, inputs) => {
                    let inputs = inputs.map(|input| ports[input].source);
                    let mut chunk = Chunk { len, out: data, inputs };
                    if index < last {
                        let index_mask = inputs.iter().fold(0, |mask, x| mask | x.index_mask);
                        source = Source { data: slot, index_mask };
                        (chunk.len, chunk.out) = (if index_mask == 0 { GROUP } else { len }, slot);
                    }
                    (kernel.run)(&chunk);
                }
            }
            ports[index].source = source;
        }
    }
}
