fn main() {
    println!("cargo::rerun-if-changed=build.rs");
    // A trap leaves the stack pointer wherever it was, so the host has to put it back.
    if std::env::var("CARGO_CFG_TARGET_ARCH").is_ok_and(|arch| arch == "wasm32") {
        println!("cargo::rustc-link-arg-cdylib=--export=__stack_pointer");
    }
}
