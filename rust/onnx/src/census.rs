//! Measures encoded messages before they are decoded, since two bytes can stand for hundreds.

use prost::encoding::{WireType, decode_key, decode_varint};
use tenvoy_runtime::limits::{Reservation, in_steps};
use tenvoy_tensor::prelude::*;

use crate::limits;
use crate::proto::*;

/// The messages that hold others.
#[derive(Clone, Copy, PartialEq)]
pub enum Kind {
    Model,
    Graph,
    Function,
    Node,
    Attribute,
    Tensor,
    Sparse,
    ValueInfo,
    Type,
    Container,
    TensorType,
    Shape,
    Leaf,
}

/// The message that a field holds, and the memory that it takes decoded.
fn child(parent: Kind, tag: u32) -> Option<(Kind, usize)> {
    use Kind::*;
    Some(match (parent, tag) {
        (Model, 7) | (Attribute, 6) => (Graph, size_of::<GraphProto>()),
        (Model, 25) => (Function, size_of::<FunctionProto>()),
        (Graph, 1) | (Function, 7) => (Node, size_of::<NodeProto>()),
        (Node, 5) | (Function, 11) => (Attribute, size_of::<AttributeProto>()),
        (Graph, 5) | (Attribute, 5) | (Sparse, 1 | 2) => (Tensor, size_of::<TensorProto>()),
        (Graph, 15) | (Attribute, 22) => (Sparse, size_of::<SparseTensorProto>()),
        (Graph, 11 | 12) => (ValueInfo, size_of::<ValueInfoProto>()),
        (ValueInfo, 2) | (Attribute, 14) | (Container, 1 | 2) => (Type, size_of::<TypeProto>()),
        (Type, 4 | 5 | 9) => (Container, size_of::<MapType>()),
        (Type, 1 | 8) => (TensorType, 0),
        (TensorType, 2) => (Shape, 0),
        (Model, 8 | 14) | (Function | Node, 9) | (Tensor, 13) | (Shape, 1) => {
            (Leaf, size_of::<StringStringEntryProto>())
        }
        _ => return None,
    })
}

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
            match (child(kind, header.tag).filter(|_| header.delimited), kind, header.tag) {
                (Some((inner, size)), ..) => {
                    self.nodes += usize::from(inner == Kind::Node);
                    self.structure += size as u64;
                    self.count(inner, payload, depth + 1)?;
                }
                // Packed integers, which may be one byte each.
                (_, Kind::Tensor, 1 | 5 | 7 | 11)
                | (_, Kind::Attribute, 8)
                | (_, Kind::Sparse, 3) => {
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
