//! Changes one field of a protobuf message and keeps the lengths around it right, which changes to
//! bytes seldom do.

use prost::encoding::{decode_varint, encode_varint};

use crate::EXTREMES;

const VARINT: u64 = 0;
const BYTES: u64 = 2;

#[derive(Clone)]
struct Field {
    key: u64,
    body: Vec<u8>,
}

fn fields(mut message: &[u8]) -> Option<Vec<Field>> {
    let mut fields = Vec::new();
    while !message.is_empty() {
        let key = decode_varint(&mut message).ok()?;
        let len = match key & 7 {
            VARINT => message.iter().position(|&byte| byte < 0x80)? + 1,
            1 => 8,
            BYTES => decode_varint(&mut message).ok()? as usize,
            5 => 4,
            _ => return None,
        };
        fields.push(Field { key, body: message.split_off(..len)?.to_vec() });
    }
    // Text and elements often read as fields too, but with numbers that ONNX does not use.
    (!fields.is_empty() && fields.iter().all(|field| (1..32).contains(&(field.key >> 3))))
        .then_some(fields)
}

/// `pick(n)` gives a random number below `n`. `None` if the bytes are no message.
pub fn mutated(message: &[u8], pick: &mut dyn FnMut(usize) -> usize) -> Option<Vec<u8>> {
    let mut fields = fields(message)?;
    // The longer of two, since most of a model is in a few fields.
    let (one, other) = (pick(fields.len()), pick(fields.len()));
    let at = if fields[one].body.len() >= fields[other].body.len() { one } else { other };
    let number = if pick(2) == 0 { EXTREMES[pick(EXTREMES.len())] } else { pick(24) as i64 };
    match (pick(24), fields[at].key & 7) {
        (0, _) => drop(fields.remove(at)),
        (1, _) => fields.insert(at, fields[at].clone()),
        (_, VARINT) => {
            fields[at].body.clear();
            encode_varint(number as u64, &mut fields[at].body);
        }
        _ => {
            let body = &mut fields[at].body;
            if let Some(inner) = mutated(body, pick) {
                *body = inner;
            } else if !body.is_empty() && body.len().is_multiple_of(8) {
                let start = 8 * pick(body.len() / 8);
                body[start..start + 8].copy_from_slice(&number.to_le_bytes());
            } else {
                let len = body.len();
                body.resize(len + 4, 0);
                let len = libfuzzer_sys::fuzzer_mutate(body, len, len + 4);
                body.truncate(len);
            }
        }
    }
    let mut message = Vec::new();
    for Field { key, body } in fields {
        encode_varint(key, &mut message);
        if key & 7 == BYTES {
            encode_varint(body.len() as u64, &mut message);
        }
        message.extend(body);
    }
    Some(message)
}
