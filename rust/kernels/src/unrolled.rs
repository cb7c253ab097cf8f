//! A scalar loop that suits WebAssembly's compilers.

/// Visits `0..len`. They do not unroll, and each turn of a loop looks for a request to stop, so
/// there a turn has several steps, each with its own way out.
#[inline(always)]
pub fn each(len: usize, mut visit: impl FnMut(usize)) {
    let mut index = 0;
    loop {
        for _ in 0..if cfg!(target_arch = "wasm32") { 4 } else { 1 } {
            if index == len {
                return;
            }
            visit(index);
            index += 1;
        }
    }
}
