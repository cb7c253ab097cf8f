//! Numbers that stand for values, for hosts that cannot hold a pointer.

use tenvoy_runtime::{Result, error};
use tenvoy_tensor::Value;

/// Handles start at 1.
#[derive(Default)]
pub struct Handles {
    slots: Vec<Option<Value>>,
    free: Vec<u32>,
}

impl Handles {
    pub fn insert(&mut self, value: Value) -> Result<u32> {
        if let Some(handle) = self.free.pop() {
            self.slots[handle as usize - 1] = Some(value);
            return Ok(handle);
        }
        // Room in `free` too, so that releasing never allocates.
        let room = self.slots.try_reserve(1).and(self.free.try_reserve(self.slots.len() + 1));
        room.map_err(|_| error!(MemoryLimit, "too many live tensors"))?;
        self.slots.push(Some(value));
        Ok(self.slots.len() as u32)
    }

    pub fn get(&self, handle: u32) -> Result<&Value> {
        let slot = self.slots.get((handle as usize).wrapping_sub(1));
        slot.and_then(Option::as_ref).ok_or_else(|| error!(Input, "handle {handle} is not live"))
    }

    /// Does nothing for a handle that is not live.
    pub fn release(&mut self, handle: u32) {
        let slot = self.slots.get_mut((handle as usize).wrapping_sub(1));
        if slot.and_then(Option::take).is_some() {
            self.free.push(handle);
        }
    }
}
