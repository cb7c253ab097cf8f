//! Time, on targets with and without a system clock.

use std::sync::OnceLock;

static SOURCE: OnceLock<fn() -> f64> = OnceLock::new();

/// Gives the engine its host's clock. WebAssembly has none of its own.
pub fn set_source(source: fn() -> f64) {
    SOURCE.get_or_init(|| source);
}

/// Monotonic seconds since an arbitrary moment.
pub fn seconds() -> f64 {
    SOURCE.get_or_init(|| system_seconds)()
}

fn system_seconds() -> f64 {
    static START: OnceLock<std::time::Instant> = OnceLock::new();
    START.get_or_init(std::time::Instant::now).elapsed().as_secs_f64()
}
