/// A helper thread is another instance on the same memory, so the host makes that memory, and
/// gives each instance its own stack and thread-locals. It also puts the stack back after a trap.
const LINKER_FLAGS: &[&str] = &[
    "--shared-memory",
    "--import-memory=tenvoy,memory",
    "--max-memory=4294967296",
    "--export=__stack_pointer",
    "--export=__wasm_init_tls",
    "--export=__tls_size",
];

fn main() {
    println!("cargo::rerun-if-changed=build.rs");
    if std::env::var("CARGO_CFG_TARGET_ARCH").is_ok_and(|arch| arch == "wasm32") {
        LINKER_FLAGS.iter().for_each(|flag| println!("cargo::rustc-link-arg-cdylib={flag}"));
    }
}
