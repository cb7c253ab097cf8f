//! Each export reads the bytes that the host wrote at the last `request`. A failure traps.

use std::cell::RefCell;

use rten::{Model, ModelOptions, NodeId, Value};

#[derive(Default)]
struct State {
    request: Vec<u8>,
    model: Option<Model>,
    inputs: Vec<(NodeId, Value)>,
    output: Vec<f32>,
}

thread_local! {
    static STATE: RefCell<State> = RefCell::default();
}

#[unsafe(no_mangle)]
pub extern "C" fn request(len: usize) -> *mut u8 {
    STATE.with_borrow_mut(|state| {
        state.request = vec![0; len];
        state.request.as_mut_ptr()
    })
}

/// Request: an ONNX model.
#[unsafe(no_mangle)]
pub extern "C" fn load() {
    STATE.with_borrow_mut(|state| {
        let bytes = std::mem::take(&mut state.request);
        state.model = Some(ModelOptions::with_all_ops().prepack_weights(true).load(bytes).unwrap());
    });
}

/// Request: a name, then 32-bit words for the shape and the elements.
#[unsafe(no_mangle)]
pub extern "C" fn add_input(name_len: usize, rank: usize, is_float: bool) {
    STATE.with_borrow_mut(|state| {
        let (name, words) = state.request.split_at(name_len);
        let (shape, words) = words.as_chunks::<4>().0.split_at(rank);
        let shape: Vec<_> = shape.iter().map(|&word| u32::from_le_bytes(word) as usize).collect();
        let words = words.iter().copied();
        let value = match is_float {
            true => Value::from_shape(shape, words.map(f32::from_le_bytes).collect()).unwrap(),
            false => Value::from_shape(shape, words.map(i32::from_le_bytes).collect()).unwrap(),
        };
        let id = state.model.as_ref().unwrap().node_id(str::from_utf8(name).unwrap()).unwrap();
        state.inputs.push((id, value));
    });
}

/// Gives the length of the first output.
#[unsafe(no_mangle)]
pub extern "C" fn run() -> usize {
    STATE.with_borrow_mut(|state| {
        let model = state.model.as_ref().unwrap();
        let inputs = state.inputs.drain(..).map(|(id, value)| (id, value.into())).collect();
        let first = model.run(inputs, model.output_ids(), None).unwrap().swap_remove(0);
        state.output = first.into_tensor::<f32>().unwrap().into_data();
        state.output.len()
    })
}

#[unsafe(no_mangle)]
pub extern "C" fn output() -> *const f32 {
    STATE.with_borrow(|state| state.output.as_ptr())
}
