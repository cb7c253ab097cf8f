//! The input is one call from a host. Its lines are the op's name, its attributes, and a JSON list
//! with a dtype and a shape for each input; then come 64 bytes of elements for each.
#![no_main]

use serde_json::Value as Json;
use tenvoy_engine::{DType, Result, Value, error};
use tenvoy_fuzz::{EXTREMES, call, replace, tensor, under_limits};

fn run(message: &[u8]) -> Result<()> {
    let mut parts = message.splitn(4, |&byte| byte == b'\n');
    let mut line = || String::from_utf8_lossy(parts.next().unwrap_or_default());
    let (name, attrs, inputs) = (line(), line(), line());
    let inputs: Vec<Json> = serde_json::from_str(&inputs).map_err(|_| error!(Input, "no list"))?;
    let mut data = parts.next().unwrap_or_default().chunks(64);
    let mut value = |input: &Json| {
        let elements = data.next().unwrap_or_default();
        let Some(code) = input[0].as_i64() else { return Ok(Value::None) };
        let dense = tensor(DType::from_code(code)?, &input[1], elements)?;
        let reversed: Vec<_> = (0..dense.rank()).rev().collect();
        // A third entry asks for a transposed view.
        Ok(if input[2] == 1 { dense.permuted(&reversed)? } else { dense }.into())
    };
    call(&name, &attrs, inputs.iter().map(&mut value).collect::<Result<_>>()?).map(drop)
}

/// Changing bytes seldom makes the numbers that break size arithmetic, so half the mutations put
/// one of those in place of a number.
fn with_extreme_number(message: &[u8], seed: usize) -> Option<Vec<u8>> {
    let starts = |at: &usize| message[*at].is_ascii_digit() && b" [".contains(&message[at - 1]);
    let places: Vec<_> = (1..message.len()).filter(starts).collect();
    let start = *places.get(seed / 64 % places.len().max(1)).filter(|_| seed % 64 < 32)?;
    let len = message[start..].iter().take_while(|byte| byte.is_ascii_digit()).count();
    let number = EXTREMES[seed % EXTREMES.len()].to_string();
    Some([&message[..start], number.as_bytes(), &message[start + len..]].concat())
}

libfuzzer_sys::fuzz_mutator!(|data: &mut [u8], size: usize, most: usize, seed: u32| {
    let new = with_extreme_number(&data[..size], seed as usize);
    replace(data, size, most, new)
});

libfuzzer_sys::fuzz_target!(|message: &[u8]| under_limits(|| run(message)));
