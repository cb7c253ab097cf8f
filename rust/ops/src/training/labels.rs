//! Class labels and token numbers, which unlike indices never count from the end.

use tenvoy_tensor::prelude::*;

/// `(i){size, ignore?}`: `i` as int64 once each is known to be in `0..size`; `ignore` becomes 0.
pub fn checked_indices(attrs: &mut Attrs) -> Result<Op> {
    let (size, ignore): (i64, Option<i64>) = (attrs.take("size")?, attrs.take("ignore")?);
    Op::new(move |args| {
        let given = args.tensor(0)?;
        let whole = matches!(given.dtype().kind(), DTypeKind::Signed | DTypeKind::Unsigned);
        ensure!(whole, Type, "labels and token numbers must be integers, not {}", given.dtype());
        let given = given.contiguous_as(DType::I64)?;
        checkpoint(given.len())?;
        Tensor::build(given.shape(), |checked: &mut [i64]| {
            for (checked, &index) in checked.iter_mut().zip(given.slice::<i64>()) {
                *checked = if Some(index) == ignore { 0 } else { index };
                ensure!((0..size).contains(checked), Index, "{index} is not in 0..{size}");
            }
            Ok(())
        })
    })
}
