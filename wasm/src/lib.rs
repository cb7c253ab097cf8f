//! The engine as a WebAssembly module with no way out.
//!
//! Each export takes four `i32` and gives one: a handle, an address or 0, or else an error kind
//! negated, with the message in the reply. docs/module.md describes the interface for hosts.
#![cfg(target_arch = "wasm32")]

mod blocks;
mod control;
mod heap;
mod records;
mod threads;

use std::cell::UnsafeCell;
use std::sync::Arc;
use std::sync::atomic::{AtomicPtr, Ordering::AcqRel};

use tenvoy_engine::{
    self as engine, Buffer, Handles, Limits, Outputs, Result, Storage, Value, clock, ensure, error,
};
use tenvoy_kernels::simd;

#[derive(Default)]
struct State {
    handles: Handles,
    request: Option<Buffer<u8>>,
    reply: records::Writer,
    message: String,
}

thread_local! {
    // Not a `RefCell`, which a trap would leave borrowed for good.
    static STATE: UnsafeCell<State> = UnsafeCell::default();
}

/// Null, or a leaked box with the last panic's message. Not a lock, which a trap could leave held.
static PANIC: AtomicPtr<String> = AtomicPtr::new(std::ptr::null_mut());

fn replace_panic(message: Option<String>) -> Option<String> {
    let boxed = message.map_or(std::ptr::null_mut(), |message| Box::into_raw(Box::new(message)));
    let last = PANIC.swap(boxed, AcqRel);
    // SAFETY: the swap made this thread the only owner of the box.
    (!last.is_null()).then(|| unsafe { *Box::from_raw(last) })
}

impl State {
    fn take_request(&mut self) -> Result<Buffer<u8>> {
        self.request.take().ok_or_else(|| error!(Input, "the call needs a request"))
    }

    fn input(&self, handle: u32) -> Result<Value> {
        if handle == 0 { Ok(Value::None) } else { self.handles.get(handle).cloned() }
    }

    /// Op 0 gives its inputs back.
    fn run(&self, op: u32, inputs: &mut [Value]) -> Result<Outputs> {
        match op {
            0 => Ok(Outputs(inputs.iter_mut().map(std::mem::take).collect())),
            _ => engine::apply(self.handles.get(op)?, inputs),
        }
    }

    fn run_request(&mut self, op: u32, words: u32) -> Result<Outputs> {
        let request = Arc::new(Storage::new(self.take_request()?));
        let mut inputs = records::read(&request, words as usize, &self.handles)?;
        drop(request);
        self.run(op, &mut inputs)
    }

    /// Gives the handle of a single output; any other number are in the reply.
    fn keep(&mut self, Outputs(mut outputs): Outputs) -> Result<u32> {
        if outputs.len() == 1 {
            return self.handles.insert(outputs.remove(0));
        }
        for output in outputs {
            self.reply.record(records::HANDLE, self.handles.insert(output)? as usize, &[])?;
        }
        Ok(0)
    }

    fn fetch(&mut self, outputs: &[Value]) -> Result<u32> {
        outputs.iter().try_for_each(|output| self.reply.value(output, &mut self.handles, 0))?;
        Ok(0)
    }
}

fn may_continue() -> Result<()> {
    ensure!(!heap::is_exhausted(), MemoryLimit, "out of memory");
    control::may_continue()
}

fn status(call: &dyn Fn(&mut State) -> Result<u32>) -> i32 {
    control::begin_call();
    heap::take_failure();
    // SAFETY: the state is this thread's, and the host does not call in from `poll`.
    let state = STATE.with(|state| unsafe { &mut *state.get() });
    state.reply.clear();
    if heap::is_exhausted() {
        heap::keep_reserve();
    }
    match Limits::new(threads::count(), None).run(&may_continue, || call(state)) {
        Ok(result) => {
            control::publish_reply(bytemuck::cast_slice(&state.reply.words));
            result as i32
        }
        Err(error) => {
            state.reply.clear();
            state.message = error.to_string();
            control::publish_reply(state.message.as_bytes());
            -(error.kind() as i32)
        }
    }
}

/// To be called first. Caps the memory at `pages` of 64 KiB, and gives the control block's address.
///
/// `kernels` is 0 for relaxed SIMD, 1 for the same under Cranelift on x86, and 2 if the module has
/// been made plain. More than one thread needs a shared memory.
#[unsafe(no_mangle)]
pub extern "C" fn start(pages: u32, kernels: u32, threads: u32) -> u32 {
    threads::set_count(threads as usize);
    heap::set_limit(pages as usize);
    heap::keep_reserve();
    // Forcing fails only if a level has been used already.
    let _ = match kernels {
        1 => simd::force(simd::CRANELIFT),
        2 => simd::force(simd::PLAIN),
        _ => Ok(()),
    };
    clock::set_source(control::now);
    std::panic::set_hook(Box::new(|panic| drop(replace_panic(Some(panic.to_string())))));
    control::address()
}

/// To be called after a trap, with the stack pointer put back and no helper in the module. Gives
/// the trap's cause as an error. Handles stay valid, but the stopped call's memory is lost.
#[unsafe(no_mangle)]
pub extern "C" fn recover(_: u32, _: u32, _: u32, _: u32) -> i32 {
    tenvoy_runtime::hosted::reset();
    heap::mend();
    let out_of_memory = heap::take_failure();
    status(&|_| match replace_panic(None) {
        _ if out_of_memory => Err(error!(MemoryLimit, "out of memory")),
        Some(panic) => Err(error!(Internal, "the engine {panic}")),
        None => Err(error!(Internal, "the sandbox stopped the engine")),
    })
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
        Ok(state.request.insert(Buffer::for_overwrite(len as usize)?).as_ptr() as u32)
    }

    /// Request: an op's name in `name_len` bytes, then its attributes as JSON.
    fn prepare(state, name_len, _, _, _) {
        let request = state.take_request()?;
        let parts = request.split_at_checked(name_len as usize);
        let (name, attrs) = parts.ok_or_else(|| error!(Input, "malformed request"))?;
        state.handles.insert(engine::prepare(&String::from_utf8_lossy(name), attrs)?)
    }

    /// Releases `dead`, then runs `op` on `a` and, unless it is 0, `b`. Gives handles.
    fn apply(state, op, a, b, dead) {
        state.handles.release(dead);
        let mut inputs = [state.input(a)?, state.input(b)?];
        let outputs = state.run(op, &mut inputs[..1 + usize::from(b != 0)])?;
        state.keep(outputs)
    }

    /// Runs `op` on the handles that come before the first 0. Gives handles.
    fn apply_few(state, op, a, b, c) {
        let mut inputs = [state.input(a)?, state.input(b)?, state.input(c)?];
        let count = [a, b, c].into_iter().take_while(|&handle| handle != 0).count();
        let outputs = state.run(op, &mut inputs[..count])?;
        state.keep(outputs)
    }

    /// Request: the inputs, as `words` words of records and then their elements. Gives handles.
    fn apply_many(state, op, words, _, _) {
        let outputs = state.run_request(op, words)?;
        state.keep(outputs)
    }

    /// As `apply_many`, but replies with the outputs in full, valid until the next call.
    fn call(state, op, words, _, _) {
        let outputs = state.run_request(op, words)?;
        state.fetch(&outputs.0)
    }

    /// Replies with a value in full, valid until the next call.
    fn contents(state, handle, _, _, _) {
        let value = state.handles.get(handle)?.clone();
        state.fetch(&[value])
    }

    /// Replies with a value's record, without a place.
    fn describe(state, handle, _, _, _) {
        let value = state.handles.get(handle)?;
        let sizes = if let Value::Tensor(tensor) = value { tensor.shape() } else { &[] };
        state.reply.record(engine::type_code(value).into(), 0, sizes).map(|()| 0)
    }

    /// Replies with the address and the size of each large range of bytes that is not in use.
    fn free_ranges(state, _, _, _, _) {
        const MAX_RANGES: usize = 4096;
        let room = state.reply.words.try_reserve_exact(2 * MAX_RANGES);
        room.map_err(|_| error!(MemoryLimit, "out of memory"))?;
        heap::list_free(&mut state.reply.words);
        Ok(0)
    }

    /// Releases up to four handles.
    fn release(state, a, b, c, d) {
        [a, b, c, d].into_iter().for_each(|handle| state.handles.release(handle));
        Ok(0)
    }
}
