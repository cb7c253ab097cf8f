//! The triangles of matrices.

use tenvoy_tensor::prelude::*;

/// Zeroes each matrix below (if `upper`) or above its `k`th diagonal.
pub fn trilu(attrs: &mut Attrs) -> Result<Op> {
    let upper = attrs.take_or("upper", true)?;
    let k: i64 = attrs.take_or("k", 0)?;
    Op::new(move |args| {
        let x = args.tensor(0)?.contiguous()?;
        let &[.., rows, columns] = x.shape() else {
            bail!(Input, "expected matrices, got shape {:?}", x.shape())
        };
        let mut out = Tensor::for_overwrite(x.dtype(), x.shape())?;
        let (source, size) = (x.bytes(), x.dtype().size());
        let width = (columns * size).max(1);
        parallel::for_chunks(
            out.bytes_mut(),
            width * ((1 << 16) / width).max(1),
            1,
            |start, out| {
                let lines = out.chunks_mut(width).zip(source[start..].chunks(width));
                for (line, (out, source)) in (start / width..).zip(lines) {
                    let edge = k.saturating_add((line % rows + usize::from(!upper)) as i64);
                    let edge = edge.clamp(0, columns as i64) as usize * size;
                    let (kept, cleared) =
                        if upper { (edge..width, 0..edge) } else { (0..edge, edge..width) };
                    out[kept.clone()].copy_from_slice(&source[kept]);
                    out[cleared].fill(0);
                }
                Ok(())
            },
        )?;
        Ok(out)
    })
}
