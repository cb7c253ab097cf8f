//! Turns ONNX's tensor messages into tensors.

use tenvoy_runtime::limits::in_steps;
use tenvoy_tensor::prelude::*;

use crate::ModelFile;
use crate::proto::{SparseTensorProto, TensorProto};

/// The bits that an element takes in `raw_data`.
fn bits(dtype: DType) -> usize {
    match dtype {
        DType::U2 | DType::I2 => 2,
        DType::U4 | DType::I4 | DType::F4E2M1 => 4,
        DType::F6E2M3 | DType::F6E3M2 => 6,
        _ => 8 * dtype.size(),
    }
}

fn sizes(dims: &[i64]) -> Result<Shape> {
    let (rank, limit) = (dims.len(), shape::MAX_RANK);
    ensure!(rank <= limit, Model, "{rank} dimensions are more than the limit of {limit}");
    dims.iter().map(|&size| shape::size(size)).collect()
}

/// The length that `raw_data` must have.
pub fn raw_len(proto: &TensorProto) -> Result<u64> {
    let count = shape::count(&sizes(&proto.dims)?)? as u64;
    let bits = bits(DType::from_code(proto.data_type.into())?) as u64;
    Ok(count.saturating_mul(bits).div_ceil(8))
}

impl ModelFile {
    /// The elements of one of this model's tensors.
    pub fn tensor(&self, proto: &TensorProto) -> Result<Tensor> {
        self.decode(proto).map_err(|error| error.in_op(&format!("tensor {:?}", proto.name)))
    }

    fn decode(&self, proto: &TensorProto) -> Result<Tensor> {
        if proto.data_type == crate::text::STRING {
            return self.interned(&proto.string_data, &sizes(&proto.dims)?);
        }
        let (dtype, shape) = (DType::from_code(proto.data_type.into())?, sizes(&proto.dims)?);
        let blob = proto.blob.and_then(|index| self.blobs.get(index as usize));
        let raw = proto.raw_data.as_deref().filter(|raw| !raw.is_empty());
        // Unlike the other small types, these are not packed in `int32_data`.
        let unpacked = bits(dtype) == 6 && blob.is_none() && raw.is_none();
        let bytes = match (blob, raw) {
            (Some(blob), _) => blob.clone(),
            (_, Some(raw)) => Tensor::vector(raw)?,
            _ => typed_bytes(proto, dtype)?,
        };
        let wanted = if unpacked { shape::count(&shape)? as u64 } else { raw_len(proto)? };
        let given = bytes.len() as u64;
        ensure!(given == wanted, Model, "{dtype}{shape:?} needs {wanted} bytes, not {given}");
        if bits(dtype) < 8 && !unpacked {
            return unpack(bytes.slice(), dtype, &shape);
        }
        let strides = shape::row_major(&shape);
        Tensor::new(bytes.storage().clone(), dtype, shape, strides, 0)
    }

    /// The dense form of a sparse tensor.
    pub fn densified(&self, proto: &SparseTensorProto) -> Result<Tensor> {
        let (Some(values), Some(indices)) = (&proto.values, &proto.indices) else {
            bail!(Model, "a sparse tensor lacks its values or its indices")
        };
        let (values, indices) = (self.tensor(values)?, self.tensor(indices)?);
        let dense = Tensor::zeros(values.dtype(), &sizes(&proto.dims)?)?;
        let (target, indices) = match indices.rank() {
            1 => (dense.reshaped(&[dense.len()])?, indices.unsqueezed(1)?),
            _ => (dense.clone(), indices),
        };
        tenvoy_ops::call("scatter_nd", attrs! {}, &[&target, &indices, &values])?
            .reshaped(dense.shape())
    }
}

/// What `raw_data` would hold, from the field that has the elements as numbers.
fn typed_bytes(proto: &TensorProto, dtype: DType) -> Result<Tensor> {
    let (bytes, width): (&[u8], usize) = match dtype {
        DType::F32 | DType::C64 => (bytemuck::cast_slice(&proto.float_data), dtype.size()),
        DType::F64 | DType::C128 => (bytemuck::cast_slice(&proto.double_data), dtype.size()),
        DType::I64 => (bytemuck::cast_slice(&proto.int64_data), 8),
        DType::U32 | DType::U64 => (bytemuck::cast_slice(&proto.uint64_data), 8),
        _ => (bytemuck::cast_slice(&proto.int32_data), 4),
    };
    let size = dtype.size();
    if size == width {
        return Tensor::vector(bytes);
    }
    Tensor::build(&[bytes.len() / width * size], |out: &mut [u8]| {
        in_steps(bytes.len() / width, 4, &mut |step| {
            for at in step {
                out[at * size..][..size].copy_from_slice(&bytes[at * width..][..size]);
            }
        })
    })
}

/// Gives each element of a stream of bits a byte of its own, in the low bits.
fn unpack(packed: &[u8], dtype: DType, shape: &[usize]) -> Result<Tensor> {
    let bits = bits(dtype);
    let mut tensor = Tensor::for_overwrite(dtype, shape)?;
    // Eight elements fill a whole number of bytes.
    parallel::for_chunks(tensor.slice_mut::<u8>(), 1 << 16, 1, |start, elements| {
        for (out, source) in elements.chunks_mut(8).zip(packed[start / 8 * bits..].chunks(bits)) {
            let word = source.iter().rfold(0u64, |word, &byte| word << 8 | u64::from(byte));
            for (index, element) in out.iter_mut().enumerate() {
                *element = (word >> (index * bits)) as u8 & ((1 << bits) - 1);
            }
        }
        Ok(())
    })?;
    Ok(tensor)
}
