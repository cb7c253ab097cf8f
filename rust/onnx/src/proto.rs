//! The messages of onnx.proto, with the fields that tenvoy reads or writes.
//!
//! The schema stands only here. The decoder is derived from it, and the census and Python's writer
//! look fields up in [`Kind::fields`].

use prost::Message;
use serde_json::json;
use tenvoy_runtime::Result;
use tenvoy_tensor::{Attrs, Op, Value};

/// [`TensorProto::data_location`] of a tensor whose elements are in another file.
pub const EXTERNAL: i32 = 1;

/// The values of [`AttributeProto::type`] that the field which is set may not tell.
pub mod attribute_type {
    pub const FLOAT: i32 = 1;
    pub const INT: i32 = 2;
    pub const STRING: i32 = 3;
    pub const FLOATS: i32 = 6;
    pub const INTS: i32 = 7;
    pub const STRINGS: i32 = 8;
    pub const TYPE_PROTO: i32 = 13;
}

pub struct Field {
    pub name: &'static str,
    pub tag: u32,
    /// How it is encoded, in prost's words, such as "int64, repeated".
    form: &'static str,
    /// The message that it holds, if it holds one.
    pub message: Option<Kind>,
}

impl Field {
    pub fn is_repeated(&self) -> bool {
        self.form.ends_with("repeated")
    }

    /// Whether it is a list of integers, each of which may be encoded in one byte.
    pub fn holds_integers(&self) -> bool {
        self.is_repeated() && (self.form.starts_with("int") || self.form.starts_with("uint"))
    }
}

/// Declares each message as a struct and as a [`Kind`]. A field is its name and type, its number,
/// its encoding, and the message that it holds.
macro_rules! messages {
    ($($(#[$doc:meta])* $message:ident {
        $($(#[$note:meta])* $name:ident: $type:ty = $tag:tt, [$($form:tt)+] $(=> $inner:ident)?;)+
    })+) => {
        $(
            $(#[$doc])*
            #[derive(Clone, Message)]
            #[prost(skip_debug)]
            pub struct $message {
                $($(#[$note])* #[prost($($form)+, tag = $tag)] pub $name: $type,)+
            }
        )+

        #[derive(Clone, Copy, Debug, PartialEq)]
        pub enum Kind {
            $($message,)+
        }

        impl Kind {
            pub const ALL: &[Self] = &[$(Self::$message,)+];

            /// The memory that one such message takes once decoded, apart from what it points to.
            pub fn size(self) -> usize {
                match self {
                    $(Self::$message => size_of::<$message>(),)+
                }
            }

            pub fn fields(self) -> &'static [Field] {
                match self {
                    $(Self::$message => &[$(Field {
                        name: stringify!($name),
                        tag: $tag,
                        form: stringify!($($form)+),
                        message: messages!(@held $($inner)?),
                    },)+],)+
                }
            }
        }
    };
    (@held) => { None };
    (@held $inner:ident) => { Some(Kind::$inner) };
}

messages! {
    ModelProto {
        ir_version: i64 = 1, [int64];
        producer_name: String = 2, [string];
        producer_version: String = 3, [string];
        domain: String = 4, [string];
        model_version: i64 = 5, [int64];
        doc_string: String = 6, [string];
        graph: Option<GraphProto> = 7, [message, optional] => GraphProto;
        opset_import: Vec<OperatorSetIdProto> = 8, [message, repeated] => OperatorSetIdProto;
        metadata_props: Vec<StringStringEntryProto> = 14, [message, repeated] => StringStringEntryProto;
        functions: Vec<FunctionProto> = 25, [message, repeated] => FunctionProto;
    }

    OperatorSetIdProto {
        domain: String = 1, [string];
        version: i64 = 2, [int64];
    }

    StringStringEntryProto {
        key: String = 1, [string];
        value: String = 2, [string];
    }

    GraphProto {
        node: Vec<NodeProto> = 1, [message, repeated] => NodeProto;
        name: String = 2, [string];
        initializer: Vec<TensorProto> = 5, [message, repeated] => TensorProto;
        doc_string: String = 10, [string];
        input: Vec<ValueInfoProto> = 11, [message, repeated] => ValueInfoProto;
        output: Vec<ValueInfoProto> = 12, [message, repeated] => ValueInfoProto;
        sparse_initializer: Vec<SparseTensorProto> = 15, [message, repeated] => SparseTensorProto;
    }

    FunctionProto {
        name: String = 1, [string];
        input: Vec<String> = 4, [string, repeated];
        output: Vec<String> = 5, [string, repeated];
        attribute: Vec<String> = 6, [string, repeated];
        node: Vec<NodeProto> = 7, [message, repeated] => NodeProto;
        opset_import: Vec<OperatorSetIdProto> = 9, [message, repeated] => OperatorSetIdProto;
        domain: String = 10, [string];
        attribute_proto: Vec<AttributeProto> = 11, [message, repeated] => AttributeProto;
        overload: String = 13, [string];
    }

    NodeProto {
        input: Vec<String> = 1, [string, repeated];
        output: Vec<String> = 2, [string, repeated];
        name: String = 3, [string];
        op_type: String = 4, [string];
        attribute: Vec<AttributeProto> = 5, [message, repeated] => AttributeProto;
        domain: String = 7, [string];
        overload: String = 8, [string];
        metadata_props: Vec<StringStringEntryProto> = 9, [message, repeated] => StringStringEntryProto;
    }

    AttributeProto {
        name: String = 1, [string];
        f: Option<f32> = 2, [float, optional];
        i: Option<i64> = 3, [int64, optional];
        s: Option<Vec<u8>> = 4, [bytes = "vec", optional];
        t: Option<Box<TensorProto>> = 5, [message, optional, boxed] => TensorProto;
        g: Option<Box<GraphProto>> = 6, [message, optional, boxed] => GraphProto;
        floats: Vec<f32> = 7, [float, repeated];
        ints: Vec<i64> = 8, [int64, repeated];
        strings: Vec<Vec<u8>> = 9, [bytes = "vec", repeated];
        tp: Option<Box<TypeProto>> = 14, [message, optional, boxed] => TypeProto;
        r#type: i32 = 20, [int32];
        ref_attr_name: String = 21, [string];
        sparse_tensor: Option<Box<SparseTensorProto>> = 22, [message, optional, boxed] => SparseTensorProto;
    }

    TensorProto {
        dims: Vec<i64> = 1, [int64, repeated];
        data_type: i32 = 2, [int32];
        float_data: Vec<f32> = 4, [float, repeated];
        int32_data: Vec<i32> = 5, [int32, repeated];
        string_data: Vec<Vec<u8>> = 6, [bytes = "vec", repeated];
        int64_data: Vec<i64> = 7, [int64, repeated];
        name: String = 8, [string];
        raw_data: Option<Vec<u8>> = 9, [bytes = "vec", optional];
        double_data: Vec<f64> = 10, [double, repeated];
        uint64_data: Vec<u64> = 11, [uint64, repeated];
        external_data: Vec<StringStringEntryProto> = 13, [message, repeated] => StringStringEntryProto;
        data_location: i32 = 14, [int32];
        /// No part of ONNX: the reader's index into [`crate::ModelFile::blobs`].
        blob: Option<u32> = 10000, [uint32, optional];
    }

    SparseTensorProto {
        values: Option<TensorProto> = 1, [message, optional] => TensorProto;
        indices: Option<TensorProto> = 2, [message, optional] => TensorProto;
        dims: Vec<i64> = 3, [int64, repeated];
    }

    ValueInfoProto {
        name: String = 1, [string];
        r#type: Option<TypeProto> = 2, [message, optional] => TypeProto;
    }

    /// At most one field is set.
    TypeProto {
        tensor_type: Option<TensorType> = 1, [message, optional] => TensorType;
        sequence_type: Option<Box<ContainerType>> = 4, [message, optional, boxed] => ContainerType;
        map_type: Option<Box<MapType>> = 5, [message, optional, boxed] => MapType;
        sparse_tensor_type: Option<TensorType> = 8, [message, optional] => TensorType;
        optional_type: Option<Box<ContainerType>> = 9, [message, optional, boxed] => ContainerType;
    }

    TensorType {
        elem_type: i32 = 1, [int32];
        shape: Option<TensorShapeProto> = 2, [message, optional] => TensorShapeProto;
    }

    /// A sequence or an optional.
    ContainerType {
        elem_type: Option<TypeProto> = 1, [message, optional] => TypeProto;
    }

    MapType {
        key_type: i32 = 1, [int32];
        value_type: Option<TypeProto> = 2, [message, optional] => TypeProto;
    }

    TensorShapeProto {
        dim: Vec<Dimension> = 1, [message, repeated] => Dimension;
    }

    /// At most one field is set.
    Dimension {
        dim_value: Option<i64> = 1, [int64, optional];
        dim_param: Option<String> = 2, [string, optional];
    }
}

impl Kind {
    pub fn field(self, tag: u32) -> Option<&'static Field> {
        self.fields().iter().find(|field| field.tag == tag)
    }
}

impl ValueInfoProto {
    /// `None` unless the value is declared as a dense tensor.
    pub fn tensor_type(&self) -> Option<&TensorType> {
        self.r#type.as_ref()?.tensor_type.as_ref()
    }

    /// `None` unless it is one of a declared rank.
    pub fn dims(&self) -> Option<&[Dimension]> {
        Some(&self.tensor_type()?.shape.as_ref()?.dim)
    }
}

/// Gives JSON with each message's fields: a name, a number and whether it is repeated.
pub fn onnx_schema(_: &mut Attrs) -> Result<Op> {
    Op::new(|_| {
        let message = |kind: &Kind| {
            let fields = kind.fields().iter().map(|f| json!([f.name, f.tag, f.is_repeated()]));
            (format!("{kind:?}"), fields.collect())
        };
        let schema: serde_json::Map<_, _> = Kind::ALL.iter().map(message).collect();
        Value::text(&serde_json::Value::from(schema).to_string())
    })
}
