//! Holds every product, convolution and integer kernel to a plain scalar loop, over seeded odd shapes.
//!
//! Each array has exactly the size that its kernel is promised, and outputs start unwritten. So under
//! valgrind (`make test-memory`), a read or write past an end fails, and so does a result that
//! depends on memory that nothing wrote.
//!
//! A process can use only one instruction set, so the tester runs itself once for each.

mod cases;
mod convolutions;
mod integers;
mod products;

use std::process::Command;
use std::{env, panic};

use cases::Random;
use tenvoy_kernels::simd;
use tenvoy_runtime::Limits;

const LEVEL_VARIABLE: &str = "TENVOY_SIMD";

/// Draws one case and checks it.
type Check = fn(&mut Random);

/// Each check's name, and how many seeds it runs with.
const CHECKS: &[(&str, Check, u64)] = &[
    ("float32 products", products::plain::<f32>, 150),
    ("float64 products", products::plain::<f64>, 50),
    ("int32 products", products::plain::<i32>, 30),
    ("int64 products", products::plain::<i64>, 30),
    ("deep products", products::deep, 4),
    ("products with kept weights", products::kept, 80),
    ("float32 convolutions", convolutions::forward::<f32>, 200),
    ("float64 convolutions", convolutions::forward::<f64>, 30),
    ("int32 convolutions", convolutions::forward::<i32>, 20),
    ("planar convolutions", convolutions::planar, 50),
    ("weight gradients", convolutions::weight_gradient, 50),
    ("8-bit products and convolutions", integers::bytes, 150),
    ("products with blocks of few bits", integers::nibbles, 50),
];

fn main() {
    let Ok(level) = env::var(LEVEL_VARIABLE) else {
        for (level, _) in simd::available() {
            let mut tester = Command::new(env::current_exe().unwrap());
            assert!(tester.env(LEVEL_VARIABLE, level).status().unwrap().success(), "at {level}");
        }
        return;
    };
    simd::force(&level).unwrap();
    for &(name, check, seeds) in CHECKS {
        for seed in 0..seeds {
            let threads = if seed % 5 == 0 { 3 } else { 1 };
            let run = || Limits::new(threads, None).run(&|| Ok(()), || check(&mut Random(seed)));
            assert!(panic::catch_unwind(run).is_ok(), "{name} failed at {level} with seed {seed}");
        }
    }
    println!("{level}: {} cases passed", CHECKS.iter().map(|check| check.2).sum::<u64>());
}
