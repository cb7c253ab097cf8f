//! The input is a model file, which is read, optimised and run.
#![no_main]

use std::hash::{DefaultHasher, Hasher};

use tenvoy_engine::{DType, Result, Tensor, Value, error};
use tenvoy_fuzz::{call, json, replace, tensor, under_limits, wire};

fn load_and_run(file: &[u8]) -> Result<()> {
    let reader = call("open_onnx", &format!(r#"{{"size":{}}}"#, file.len()), vec![])?.remove(0);
    let mut bytes = Value::None;
    loop {
        let request = json(&call("read_onnx", "{}", vec![reader.clone(), bytes])?[0])?;
        let (Some(offset), Some(len)) = (request[1].as_u64(), request[2].as_u64()) else { break };
        if !request[0].is_null() {
            return Err(error!(Model, "a model given as bytes has no other files"));
        }
        bytes = Tensor::vector(&file[offset as usize..][..len as usize])?.into();
    }
    let mut loaded = call("load_onnx", "{}", vec![reader])?;
    let description = json(&loaded.remove(1))?;
    for input in description["inputs"].as_array().into_iter().flatten() {
        let dtype = DType::from_name(input["dtype"].as_str().unwrap_or("int64"))?;
        // Small numbers, so that some are valid indices and sizes.
        let mut pattern = vec![0; 3 * dtype.size()];
        (pattern[0], pattern[dtype.size()]) = (1, file[file.len() / 2] % 4);
        loaded.push(tensor(dtype, &input["shape"], &pattern)?.into());
    }
    call("run_onnx", "{}", loaded).map(drop)
}

libfuzzer_sys::fuzz_mutator!(|data: &mut [u8], size: usize, most: usize, seed: u32| {
    let mut hasher = DefaultHasher::new();
    let mut pick = |count: usize| {
        hasher.write_u32(seed);
        hasher.finish() as usize % count
    };
    let new = if pick(8) == 0 { None } else { wire::mutated(&data[..size], &mut pick) };
    replace(data, size, most, new)
});

libfuzzer_sys::fuzz_target!(|file: &[u8]| under_limits(|| load_and_run(file)));
