//! Measures encoded messages before they are decoded, since two bytes can stand for hundreds.

use prost::encoding::{WireType, decode_key, decode_varint};
use tenvoy_runtime::limits::{Reservation, in_steps};
use tenvoy_tensor::prelude::*;

use crate::limits;
use crate::proto::{Field, Kind};

/// The start of an encoded field.
pub struct Header {
    pub tag: u32,
    pub delimited: bool,
    /// The bytes of the header, a varint's value included.
    pub len: usize,
    /// The bytes that follow it.
    pub payload: u64,
}

impl Header {
    /// No header is longer than this.
    pub const MAX_LEN: usize = 20;

    pub fn decode(bytes: &[u8]) -> Option<Self> {
        let mut rest = bytes;
        let (tag, wire_type) = decode_key(&mut rest).ok()?;
        let payload = match wire_type {
            WireType::Varint => decode_varint(&mut rest).map(|_| 0).ok()?,
            WireType::ThirtyTwoBit => 4,
            WireType::SixtyFourBit => 8,
            WireType::LengthDelimited => decode_varint(&mut rest).ok()?,
            WireType::StartGroup | WireType::EndGroup => return None,
        };
        let delimited = wire_type == WireType::LengthDelimited;
        Some(Self { tag, delimited, len: bytes.len() - rest.len(), payload })
    }
}

pub fn damaged() -> Error {
    error!(Model, "this is not an ONNX model, or it is damaged: its bytes do not decode")
}

#[derive(Default)]
pub struct Census {
    nodes: usize,
    structure: u64,
    elements: u64,
    reserved: u64,
    reservations: Vec<Reservation>,
}

impl Census {
    /// Admits fields of a message of that kind, within the limits and the memory budget.
    pub fn admit(&mut self, kind: Kind, fields: &[u8]) -> Result<()> {
        self.count(kind, fields, 0)?;
        let total = self.structure + self.elements;
        if total > self.reserved {
            let more = (total - self.reserved).max(1 << 16);
            self.reservations.push(Reservation::new(shape::size(more as i64)?)?);
            self.reserved += more;
        }
        Ok(())
    }

    fn count(&mut self, kind: Kind, mut fields: &[u8], depth: usize) -> Result<()> {
        // A subgraph is three messages down: node, attribute, graph.
        let limit = limits::NESTING;
        ensure!(depth <= 3 * limit + 6, Model, "the model nests deeper than the limit of {limit}");
        while !fields.is_empty() {
            let header = Header::decode(fields).ok_or_else(damaged)?;
            let split = usize::try_from(header.payload).ok();
            let split = split.and_then(|len| fields[header.len..].split_at_checked(len));
            let (payload, rest) = split.ok_or_else(damaged)?;
            fields = rest;
            let field = kind.field(header.tag);
            match field.and_then(|field| field.message).filter(|_| header.delimited) {
                Some(inner) => {
                    self.nodes += usize::from(inner == Kind::NodeProto);
                    self.structure += inner.size() as u64;
                    self.count(inner, payload, depth + 1)?;
                }
                None if field.is_some_and(Field::holds_integers) => {
                    let mut count = 0;
                    in_steps(payload.len(), 1, &mut |step| {
                        count += payload[step].iter().filter(|&&byte| byte < 0x80).count();
                    })?;
                    self.elements += 8 * count.max(1) as u64;
                }
                _ => {
                    self.structure += if header.delimited { size_of::<String>() as u64 } else { 0 };
                    self.elements += header.payload;
                }
            }
            let (nodes, bytes) = (limits::NODES, limits::STRUCTURE_BYTES);
            ensure!(
                self.nodes <= nodes,
                Model,
                "the model has more nodes than the limit of {nodes}"
            );
            let fits = self.structure <= bytes;
            ensure!(fits, Model, "the model's structure passes the limit of {bytes} bytes");
            checkpoint(32)?;
        }
        Ok(())
    }
}
