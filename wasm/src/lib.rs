//! The engine as a WebAssembly module with one import and no way out.
//!
//! Each export takes four `i32` and gives one: a handle or address, 0, or an error kind negated, with
//! the message in the reply. Bytes go in through `request` and come out through `reply`.
#![cfg(target_arch = "wasm32")]

use std::cell::RefCell;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use tenvoy_engine::{
    self as engine, Buffer, DType, Handles, Limits, Result, Shape, Tensor, Value, error, shape,
};

#[link(wasm_import_module = "tenvoy")]
unsafe extern "C" {
    /// Called every few milliseconds of a long call, with `first` set the first time. Gives 0 to go
    /// on, 1 if the deadline has passed, 2 if the user has interrupted.
    safe fn poll(first: i32) -> i32;
}

#[derive(Default)]
struct State {
    handles: Handles,
    request: Option<Buffer<u8>>,
    /// Its length in 4 bytes, then the bytes.
    reply: Vec<u8>,
    /// The elements that the last `contents` pointed to.
    lent: Option<Tensor>,
}

thread_local! {
    static STATE: RefCell<State> = RefCell::default();
}

impl State {
    fn request(&self) -> &[u8] {
        self.request.as_deref().unwrap_or_default()
    }

    fn request_words<T: bytemuck::Pod>(&self) -> Result<&[T]> {
        bytemuck::try_cast_slice(self.request()).map_err(|_| error!(Input, "malformed request"))
    }

    fn set_reply(&mut self, bytes: &[u8]) {
        self.reply.clear();
        self.reply.extend((bytes.len() as u32).to_le_bytes());
        self.reply.extend(bytes);
    }

    /// Replies with 64-bit words: the type code, `address`, then the shape.
    fn reply_layout(&mut self, value: &Value, address: usize) -> u32 {
        let mut words = vec![engine::type_code(value) as i64, address as i64];
        if let Value::Tensor(tensor) = value {
            words.extend(tensor.shape().iter().map(|&size| size as i64));
        }
        self.set_reply(bytemuck::cast_slice(&words));
        0
    }

    fn input(&self, handle: u32) -> Result<Value> {
        if handle == 0 { Ok(Value::None) } else { self.handles.get(handle).cloned() }
    }

    /// Gives the handle of a single output; any other number are in the reply.
    fn apply(&mut self, op: u32, inputs: &mut [Value]) -> Result<u32> {
        let op = self.handles.get(op)?;
        let mut outputs = watched(|| engine::apply(op, inputs))?.0;
        if outputs.len() == 1 {
            return self.handles.insert(outputs.remove(0));
        }
        let handles = outputs.into_iter().map(|output| self.handles.insert(output));
        let handles = handles.collect::<Result<Vec<u32>>>()?;
        self.set_reply(bytemuck::cast_slice(&handles));
        Ok(0)
    }
}

/// The host caps the module's memory, so only the deadline needs watching.
fn watched<R>(job: impl FnOnce() -> R) -> R {
    let first = AtomicBool::new(true);
    let ask_host = || match poll(first.swap(false, Relaxed).into()) {
        0 => Ok(()),
        1 => Err(error!(Deadline, "the call passed its deadline")),
        _ => Err(error!(Interrupted, "interrupted")),
    };
    Limits::new(1, None).run(&ask_host, job)
}

fn status(call: &dyn Fn(&mut State) -> Result<u32>) -> i32 {
    STATE.with_borrow_mut(|state| {
        state.lent = None;
        call(state).map_or_else(
            |error| {
                state.set_reply(error.to_string().as_bytes());
                -(error.kind() as i32)
            },
            |result| result as i32,
        )
    })
}

/// The address of the last reply.
#[unsafe(no_mangle)]
pub extern "C" fn reply(_: u32, _: u32, _: u32, _: u32) -> i32 {
    STATE.with_borrow(|state| state.reply.as_ptr() as i32)
}

macro_rules! exports {
    ($($(#[$doc:meta])* fn $name:ident($state:ident, $a:tt, $b:tt, $c:tt, $d:tt) $body:block)+) => {$(
        $(#[$doc])*
        #[unsafe(no_mangle)]
        pub extern "C" fn $name($a: u32, $b: u32, $c: u32, $d: u32) -> i32 {
            status(&|$state| $body)
        }
    )+};
}

exports! {
    /// The address at which to write `len` bytes for the next call.
    fn request(state, len, _, _, _) {
        state.request = None;
        Ok(state.request.insert(Buffer::zeroed(len as usize)?).as_ptr() as u32)
    }

    /// Request: an op's name in `name_len` bytes, then its attributes as JSON.
    fn prepare(state, name_len, _, _, _) {
        let parts = state.request().split_at_checked(name_len as usize);
        let (name, attrs) = parts.ok_or_else(|| error!(Input, "malformed request"))?;
        let op = engine::prepare(&String::from_utf8_lossy(name), attrs)?;
        state.handles.insert(op)
    }

    /// Releases `dead`, then runs `op` on `a` and, unless it is 0, `b`.
    fn apply(state, op, a, b, dead) {
        state.handles.release(dead);
        let mut inputs = [state.input(a)?, state.input(b)?];
        state.apply(op, &mut inputs[..1 + usize::from(b != 0)])
    }

    /// Request: the inputs' handles, with 0 for an absent one.
    fn apply_many(state, op, _, _, _) {
        let inputs = state.request_words()?.iter().map(|&handle| state.input(handle));
        let mut inputs = inputs.collect::<Result<Vec<_>>>()?;
        state.apply(op, &mut inputs)
    }

    /// Request: a shape in 64-bit words. Gives a zeroed tensor, to fill through `contents`.
    fn allocate(state, dtype, _, _, _) {
        let sizes = state.request_words()?.iter().map(|&size| shape::size(size));
        let tensor = Tensor::zeros(DType::from_code(dtype.into())?, &sizes.collect::<Result<Shape>>()?)?;
        state.handles.insert(tensor.into())
    }

    /// Replies with a value's type code and shape.
    fn describe(state, handle, _, _, _) {
        let value = state.handles.get(handle)?.clone();
        Ok(state.reply_layout(&value, 0))
    }

    /// As `describe`, with the address of the row-major elements, valid until the next call but `reply`.
    fn contents(state, handle, _, _, _) {
        let tensor = state.handles.get(handle)?.as_tensor()?;
        let tensor = watched(|| tensor.contiguous())?;
        state.reply_layout(&tensor.clone().into(), tensor.as_ptr() as usize);
        state.lent = Some(tensor);
        Ok(0)
    }

    /// Releases up to four handles.
    fn release(state, a, b, c, d) {
        [a, b, c, d].into_iter().for_each(|handle| state.handles.release(handle));
        Ok(0)
    }
}
