//! What a kernel is given, and the macros that define one for every SIMD level.

use bytemuck::Pod;

use crate::simd::*;

/// Kernels work on whole groups of this many elements, so none has code for a remainder.
pub const GROUP: usize = 16;

/// Costs, in units of [`tenvoy_runtime::checkpoint`] for a group.
pub(super) const LIGHT: u8 = 3;
pub(super) const HEAVY: u8 = 12;
pub(super) const SERIAL: u8 = 255;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[rustfmt::skip]
pub enum Type { Bool, U8, U16, U32, U64, I8, I16, I32, I64, F16, BF16, F32, F64, C64, C128 }

impl Type {
    /// The type to use for ops that ignore the sign, so that they share code.
    pub(super) fn unsigned(self) -> Self {
        match self {
            Self::I8 => Self::U8,
            Self::I16 => Self::U16,
            Self::I32 => Self::U32,
            Self::I64 => Self::U64,
            other => other,
        }
    }
}

/// The Rust type of each [`Type`]. Half-precision floats are handled as their bits.
#[allow(clippy::upper_case_acronyms)]
pub(super) mod types {
    pub type Bool = u8;
    pub type U8 = u8;
    pub type U16 = u16;
    pub type U32 = u32;
    pub type U64 = u64;
    pub type I8 = i8;
    pub type I16 = i16;
    pub type I32 = i32;
    pub type I64 = i64;
    pub type F16 = u16;
    pub type BF16 = u16;
    pub type F32 = f32;
    pub type F64 = f64;
    pub type C64 = num_complex::Complex32;
    pub type C128 = num_complex::Complex64;
}

#[derive(Clone, Copy)]
pub struct Kernel {
    pub(super) run: fn(&Chunk),
    /// Bytes of an element of each input; zero for one that it does not have.
    pub(super) inputs: [u8; 3],
    pub(super) output: u8,
    pub(super) cost: u8,
}

impl Kernel {
    pub(super) const fn new(run: fn(&Chunk), sizes: &[usize], output: usize, cost: u8) -> Self {
        let (mut inputs, mut index) = ([0; 3], 0);
        while index < sizes.len() {
            inputs[index] = sizes[index] as u8;
            index += 1;
        }
        Self { run, inputs, output: output as u8, cost }
    }
}

#[derive(Clone, Copy)]
pub(super) struct Source {
    pub data: *const u8,
    /// All ones, or zero where one group of equal elements stands for the whole chunk.
    pub index_mask: usize,
}

/// Only the driver makes one. It checks the kernel's element sizes, and gives addresses that are
/// valid for `len` elements rounded up to whole groups. `out` may be the same as an input.
#[derive(Clone, Copy)]
pub(super) struct Chunk {
    pub len: usize,
    pub out: *mut u8,
    pub inputs: [Source; 3],
}

impl Chunk {
    /// An element, or a group of them, from position `start` of an input whose elements are `T`.
    #[inline(always)]
    pub fn read<T: Pod, Part: Pod>(&self, input: usize, start: usize) -> Part {
        let Source { data, index_mask } = self.inputs[input];
        // SAFETY: the driver makes each input valid for `len` elements of `T`, rounded up to groups.
        unsafe { data.cast::<T>().add(start & index_mask).cast::<Part>().read_unaligned() }
    }

    #[inline(always)]
    pub fn write<T: Pod, Part: Pod>(&self, start: usize, part: Part) {
        // SAFETY: the driver makes the output valid for `len` elements of `T`, rounded up to groups.
        unsafe { self.out.cast::<T>().add(start).cast::<Part>().write_unaligned(part) }
    }

    #[inline(always)]
    pub fn load<S: Simd, V: SimdBase<S>>(&self, simd: S, input: usize, start: usize) -> V {
        let Source { data, index_mask } = self.inputs[input];
        let data = data.cast::<V::Element>().wrapping_add(start & index_mask);
        // SAFETY: the driver makes each input valid for whole groups, and a vector is no longer.
        V::from_slice(simd, unsafe { std::slice::from_raw_parts(data, V::LEN) })
    }

    #[inline(always)]
    pub fn store<S: Simd, V: SimdBase<S>>(&self, start: usize, vector: V) {
        let out = self.out.cast::<V::Element>().wrapping_add(start);
        // SAFETY: the driver makes the output valid for whole groups, and a vector is no longer.
        vector.store_slice(unsafe { std::slice::from_raw_parts_mut(out, V::LEN) });
    }

    /// The value of an input that is the same throughout.
    pub fn uniform<T: Pod>(&self, input: usize) -> Option<T> {
        (self.inputs[input].index_mask == 0).then(|| self.read::<T, T>(input, 0))
    }
}

/// A function that runs `body` for each group. `vectorized!` would do, but it puts all its uses in
/// one codegen unit, and there are hundreds of these.
macro_rules! for_groups {
    (|$simd:pat_param, $chunk:ident, $start:ident| $body:block) => {{
        #[inline(always)]
        fn groups<S: Simd>($simd: S, chunk: &Chunk) {
            let ($chunk, mut $start) = (*chunk, 0);
            while $start < $chunk.len {
                $body
                $start += GROUP;
            }
        }
        #[cfg(target_arch = "x86_64")]
        fn run(chunk: &Chunk) {
            fearless_simd::kernel!(fn avx512(simd: Avx512, chunk: &Chunk) { groups(simd, chunk) });
            fearless_simd::kernel!(fn avx2(simd: Avx2, chunk: &Chunk) { groups(simd, chunk) });
            match $crate::simd::current().1 {
                Level::Avx512(simd) => avx512(simd, chunk),
                Level::Avx2(simd) => avx2(simd, chunk),
                level => groups(level.as_sse2().expect("x86-64 has SSE2"), chunk),
            }
        }
        #[cfg(not(target_arch = "x86_64"))]
        fn run(chunk: &Chunk) {
            groups($crate::simd::only_token(Level::baseline()), chunk)
        }
        run
    }};
}

/// Binds each name to `read`, with `input` counting up.
macro_rules! read_inputs {
    ($input:ident: $($name:ident = $read:expr),+) => {
        let mut $input = usize::MAX;
        $(
            $input = $input.wrapping_add(1);
            let $name = $read;
        )+
    };
}

/// A kernel from an expression on vectors of the float type `T`.
macro_rules! vectors {
    ($cost:expr, |$($x:ident),+| $value:expr) => {{
        let run = for_groups!(|simd, chunk, start| {
            type V<S> = <T as Real>::Lanes<S>;
            for vector in 0..GROUP / V::<S>::LEN {
                let start = start + vector * V::<S>::LEN;
                read_inputs!(input: $($x = chunk.load::<S, V<S>>(simd, input, start)),+);
                chunk.store::<S, V<S>>(start, $value);
            }
        });
        Kernel::new(run, &[$({ stringify!($x); size_of::<T>() }),+], size_of::<T>(), $cost)
    }};
}

/// A kernel from an expression on arrays of one group.
macro_rules! groups {
    ($cost:expr, |$simd:tt; $($x:ident: $type:ty),+| -> $out:ty $value:block) => {{
        let run = for_groups!(|$simd, chunk, start| {
            read_inputs!(input: $($x = chunk.read::<$type, [$type; GROUP]>(input, start)),+);
            chunk.write::<$out, [$out; GROUP]>(start, $value);
        });
        Kernel::new(run, &[$(size_of::<$type>()),+], size_of::<$out>(), $cost)
    }};
}

/// A group from an expression on the elements of others.
macro_rules! map_group {
    (|$($x:ident),+| $value:expr) => { map_group!(GROUP; |$($x),+| $value) };
    ($len:expr; |$($x:ident),+| $value:expr) => {{
        let mut out = [bytemuck::Zeroable::zeroed(); $len];
        for lane in 0..$len {
            $(let $x = $x[lane];)+
            out[lane] = $value;
        }
        out
    }};
}

/// A kernel from an expression on elements, plain enough for the compiler to vectorise.
macro_rules! lanes {
    (|$($x:ident: $type:ty),+| -> $out:ty $value:block) => {
        groups!(LIGHT, |_; $($x: $type),+| -> $out { map_group!(|$($x),+| $value) })
    };
    (|$($x:ident),+| $value:expr) => { lanes!(|$($x: T),+| -> T { $value }) };
}

/// As `lanes!`, on bytes. A group of those fills only a narrow vector, so four go at once.
macro_rules! bytes {
    (|$($x:ident),+| $value:expr) => {{
        let run = for_groups!(|_, chunk, start| {
            let in_place = chunk.inputs[..[$(stringify!($x)),+].len()].iter().all(|x| x.index_mask != 0);
            while S::u8s::LEN > GROUP && in_place && start + 4 * GROUP < chunk.len {
                read_inputs!(input: $($x = chunk.read::<u8, [u8; 4 * GROUP]>(input, start)),+);
                chunk.write::<u8, [u8; 4 * GROUP]>(start, map_group!(4 * GROUP; |$($x),+| $value));
                start += 4 * GROUP;
            }
            read_inputs!(input: $($x = chunk.read::<u8, [u8; GROUP]>(input, start)),+);
            chunk.write::<u8, [u8; GROUP]>(start, map_group!(|$($x),+| $value));
        });
        Kernel::new(run, &[$({ stringify!($x); 1 }),+], 1, 1)
    }};
}

/// A kernel that takes one element at a time.
macro_rules! serial {
    (|$($x:ident: $type:ty),+| -> $out:ty $value:block) => {{
        fn run(chunk: &Chunk) {
            for index in 0..chunk.len {
                read_inputs!(input: $($x = chunk.read::<$type, $type>(input, index)),+);
                chunk.write::<$out, $out>(index, $value);
            }
        }
        Kernel::new(run, &[$(size_of::<$type>()),+], size_of::<$out>(), SERIAL)
    }};
    (|$($x:ident),+| $value:expr) => { serial!(|$($x: T),+| -> T { $value }) };
}

/// `by_type!(ty; F32 F64 => kernel; ..)` picks a kernel, in whose text `T` is the element type.
macro_rules! by_type {
    ($type:expr; $($($variant:ident)+ => $kernel:expr;)+) => {
        match $type {
            $($(Type::$variant => {
                #[allow(dead_code)]
                type T = types::$variant;
                Some($kernel)
            })+)+
            #[allow(unreachable_patterns)]
            _ => None,
        }
    };
}

/// The complex kernel of an op that treats real and imaginary parts alike.
macro_rules! on_parts {
    ($op:ident, $($x:ident),+) => {{
        fn run(chunk: &Chunk) {
            let part = $op(if size_of::<T>() == 8 { Type::F32 } else { Type::F64 });
            (part.expect("the op takes floats").run)(&Chunk { len: 2 * chunk.len, ..*chunk });
        }
        Kernel::new(run, &[$({ stringify!($x); size_of::<T>() }),+], size_of::<T>(), 2 * LIGHT)
    }};
}

/// The [`Type`] of a Rust number, for kernels that call others.
pub(super) trait Typed {
    const TYPE: Type;
}

macro_rules! typed {
    ($($variant:ident)+) => {$(
        impl Typed for types::$variant {
            const TYPE: Type = Type::$variant;
        }
    )+};
}

typed!(U8 U16 U32 U64 F32 F64 C64 C128);
