//! Chooses the instruction set at run time.

use std::sync::OnceLock;

pub use fearless_simd::{Level, prelude::*};
use tenvoy_runtime::{Result, ensure, error};

static LEVEL: OnceLock<(&str, Level)> = OnceLock::new();

/// Relaxed SIMD with the loops that suit Cranelift on x86. Only the host knows to pick it.
pub const CRANELIFT: &str = "relaxed-simd-cranelift";

/// WebAssembly whose host has replaced the relaxed instructions, for an engine that lacks them.
pub const PLAIN: &str = "simd128";

/// Whether the relaxed dot products may run. A [`PLAIN`] module has a trap in their place, and an
/// exact equivalent of each other relaxed instruction.
#[inline]
pub fn has_relaxed_simd() -> bool {
    cfg!(target_feature = "relaxed-simd") && current().0 != PLAIN
}

pub fn is_cranelift() -> bool {
    cfg!(target_feature = "relaxed-simd") && current().0 == CRANELIFT
}

/// Whether the processor can start two vector additions beside two multiply-adds, as AMD's can from
/// Zen 3 on. Intel's adders share ports with the multipliers.
pub fn has_spare_adders() -> bool {
    #[cfg(target_arch = "x86_64")]
    {
        use std::arch::x86_64::__cpuid;
        let (vendor, version) = (__cpuid(0).ebx.to_le_bytes(), __cpuid(1).eax);
        vendor == *b"Auth" && (version >> 8 & 0xF) + (version >> 20 & 0xFF) >= 0x19
    }
    #[cfg(not(target_arch = "x86_64"))]
    false
}

/// The levels that this machine has, best first.
pub fn available() -> Vec<(&'static str, Level)> {
    let best = Level::new();
    #[cfg(target_arch = "x86_64")]
    let levels = [
        best.as_avx512().map(|simd| ("avx512", simd.level())),
        best.as_avx2().map(|simd| ("avx2", Level::Avx2(simd))),
        best.as_sse2().map(|simd| ("sse2", Level::Sse2(simd))),
    ];
    #[cfg(not(target_arch = "x86_64"))]
    let levels = [Some((
        if cfg!(target_arch = "aarch64") {
            "neon"
        } else if cfg!(target_feature = "relaxed-simd") {
            "relaxed-simd"
        } else if cfg!(target_feature = "simd128") {
            PLAIN
        } else {
            "scalar"
        },
        best,
    ))];
    let variants: &[&str] =
        if cfg!(target_feature = "relaxed-simd") { &[CRANELIFT, PLAIN] } else { &[] };
    levels.into_iter().flatten().chain(variants.iter().map(|&name| (name, best))).collect()
}

/// Picks a level by name. Packed weights depend on it, so it is fixed at the first kernel call.
pub fn force(name: &str) -> Result<()> {
    let levels = available();
    let names: Vec<_> = levels.iter().map(|level| level.0).collect();
    let wanted = levels.iter().find(|level| level.0 == name);
    let wanted = wanted.ok_or_else(|| error!(Input, "SIMD level {name:?} is not in {names:?}"))?;
    let chosen = LEVEL.get_or_init(|| *wanted).0;
    ensure!(chosen == name, Input, "the SIMD level is already {chosen}");
    Ok(())
}

/// The level in use and its name.
#[inline]
pub fn current() -> (&'static str, Level) {
    *LEVEL.get_or_init(|| available()[0])
}

/// `vectorized!(simd => kernel(simd, ..))` compiles the expression for each level and runs the
/// current one. What it calls must be `#[inline(always)]` to get that level's instructions.
#[macro_export]
macro_rules! vectorized {
    ($simd:pat => $body:expr) => {{
        use $crate::simd::{Level, Simd};
        macro_rules! run {
            ($token:expr) => {{
                let token = $token;
                let $simd = token;
                Simd::vectorize(
                    token,
                    #[inline(always)]
                    || $body,
                )
            }};
        }
        #[cfg(target_arch = "x86_64")]
        let result = match $crate::simd::current().1 {
            Level::Avx512(token) => run!(token),
            Level::Avx2(token) => run!(token),
            level => run!(level.as_sse2().expect("x86-64 has SSE2")),
        };
        #[cfg(not(target_arch = "x86_64"))]
        let result = run!($crate::simd::only_token(Level::baseline()));
        result
    }};
}

/// The token of a target that has a single level.
#[cfg(not(target_arch = "x86_64"))]
#[inline(always)]
pub fn only_token(level: Level) -> impl Simd {
    #[cfg(target_arch = "aarch64")]
    return level.as_neon().expect("AArch64 has NEON");
    #[cfg(target_arch = "wasm32")]
    return level.as_wasm_simd128().expect("the module is built with SIMD128");
    #[cfg(not(any(target_arch = "aarch64", target_arch = "wasm32")))]
    return fearless_simd::Fallback::new();
}

/// `unrolled!(i in [0, 1, 2] { .. })` repeats the block for each value, whatever its size.
/// With `const I`, the value can be a generic argument.
#[macro_export]
macro_rules! unrolled {
    (const $name:ident in [$($value:expr),+] $body:block) => {
        $({
            const $name: usize = $value;
            $body
        })+
    };
    ($name:ident in [$($value:expr),+] $body:block) => {
        $({
            let $name: usize = $value;
            $body
        })+
    };
}
