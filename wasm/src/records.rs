//! Values as they cross the boundary.
//!
//! A record is 64-bit words: a type code, a place, a rank, and that many sizes. A tensor's place is
//! the position of its row-major elements, a sequence's the number of records that are its items,
//! and an object's its handle.

use std::sync::Arc;

use tenvoy_engine::{
    DType, Handles, MAX_NESTING, Result, Shape, Storage, Tensor, Value, checkpoint, ensure, error,
    shape, type_code,
};

pub const HANDLE: i64 = -2;
const SEQUENCE: i64 = -1;
const NOTHING: i64 = 0;

fn malformed() -> tenvoy_engine::Error {
    error!(Input, "malformed request")
}

/// The values of a request that starts with `count` words of records. Tensors share its memory.
pub fn read(request: &Arc<Storage>, count: usize, handles: &Handles) -> Result<Vec<Value>> {
    let words = Tensor::new(request.clone(), DType::I64, [count][..].into(), [1][..].into(), 0)?;
    let mut reader = Reader { words: words.slice(), request, handles };
    let mut values = Vec::new();
    while !reader.words.is_empty() {
        values.push(reader.value(0)?);
    }
    Ok(values)
}

struct Reader<'a> {
    words: &'a [i64],
    request: &'a Arc<Storage>,
    handles: &'a Handles,
}

impl Reader<'_> {
    fn value(&mut self, depth: usize) -> Result<Value> {
        let (&[code, place, rank], rest) = self.words.split_first_chunk().ok_or_else(malformed)?;
        let (sizes, rest) = rest.split_at_checked(shape::size(rank)?).ok_or_else(malformed)?;
        let place = usize::try_from(place).map_err(|_| malformed())?;
        self.words = rest;
        match code {
            NOTHING => Ok(Value::None),
            HANDLE => self.handles.get(place as u32).cloned(),
            SEQUENCE if depth < MAX_NESTING => {
                let items = (0..place).map(|_| self.value(depth + 1));
                Ok(items.collect::<Result<Vec<_>>>()?.into())
            }
            SEQUENCE => Err(malformed()),
            _ => {
                let dtype = DType::from_code(code)?;
                let sizes: Shape = sizes.iter().map(|&n| shape::size(n)).collect::<Result<_>>()?;
                shape::count(&sizes)?;
                ensure!(place % dtype.size() == 0, Input, "the elements are not aligned");
                let (strides, offset) = (shape::row_major(&sizes), place / dtype.size());
                Ok(Tensor::new(self.request.clone(), dtype, sizes, strides, offset)?.into())
            }
        }
    }
}

/// A reply in the making, and the tensors that it points to.
#[derive(Default)]
pub struct Writer {
    pub words: Vec<i64>,
    lent: Vec<Tensor>,
}

impl Writer {
    /// Enough room for an ordinary reply is kept, so that a full heap can still be read.
    pub fn clear(&mut self) {
        self.words.clear();
        self.words.shrink_to(1024);
        self.lent.clear();
        self.lent.shrink_to(16);
    }

    pub fn record(&mut self, code: i64, place: usize, sizes: &[usize]) -> Result<()> {
        let room = self.words.try_reserve(3 + sizes.len()).and(self.lent.try_reserve(1));
        room.map_err(|_| error!(MemoryLimit, "the results are too many"))?;
        self.words.extend([code, place as i64, sizes.len() as i64]);
        self.words.extend(sizes.iter().map(|&size| size as i64));
        Ok(())
    }

    /// Writes a value out in full; only an object stays behind a handle.
    pub fn value(&mut self, value: &Value, handles: &mut Handles, depth: usize) -> Result<()> {
        let code = type_code(value).into();
        checkpoint(64)?;
        match value {
            Value::None => self.record(code, 0, &[]),
            Value::Object(_) => self.record(code, handles.insert(value.clone())? as usize, &[]),
            Value::Sequence(items) => {
                ensure!(depth < MAX_NESTING, Model, "sequences nest deeper than {MAX_NESTING}");
                self.record(code, items.len(), &[])?;
                items.iter().try_for_each(|item| self.value(item, handles, depth + 1))
            }
            Value::Tensor(tensor) => {
                let tensor = tensor.contiguous()?;
                self.record(code, tensor.as_ptr() as usize, tensor.shape())?;
                self.lent.push(tensor);
                Ok(())
            }
        }
    }
}
