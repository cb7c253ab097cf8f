//! Reads a model from the byte ranges that it asks its host for.
//!
//! The elements of a large initializer are asked for alone, and the buffer that they arrive in becomes
//! the tensor. So no copy of the whole file is ever held, and each weight can be freed once packed.

mod watched;

use prost::Message;
use std::cell::RefCell;

use tenvoy_ops::ml::strings::Vocabulary;
use tenvoy_tensor::prelude::*;

use self::watched::Watched;
use crate::census::{Census, Header, damaged};
use crate::proto::Kind;
use crate::proto::*;
use crate::{limits, tensors};

/// How much of the file is asked for at a time, and the least that gets a buffer of its own.
const WINDOW: u64 = 1 << 15;

/// A decoded model.
#[derive(Default)]
pub struct ModelFile {
    pub proto: ModelProto,
    /// The raw bytes of the large and the external tensors, by [`TensorProto::blob`].
    pub blobs: Vec<Tensor>,
    census: Census,
    pub(crate) vocabulary: RefCell<Vocabulary>,
}

/// Bytes that the host is to supply next.
#[derive(Clone)]
pub struct Request {
    /// An external file as the model names it, or `None` for the model's own.
    pub location: Option<String>,
    pub offset: u64,
    pub len: u64,
}

pub struct Reader {
    file: ModelFile,
    size: u64,
    position: u64,
    /// The messages that `position` is inside of, with where each ends. Empty once all are read.
    open: Vec<(Kind, u64)>,
    blobs: Vec<Request>,
    asked: Option<u64>,
}

impl Reader {
    pub fn new(size: u64) -> Result<Self> {
        let limit = limits::FILE_BYTES;
        ensure!(size > 0, Model, "the model file is empty");
        ensure!(size <= limit, Model, "the model's {size} bytes pass the limit of {limit}");
        let (file, open) = (ModelFile::default(), vec![(Kind::ModelProto, size)]);
        Ok(Self { file, size, position: 0, open, blobs: vec![], asked: None })
    }

    /// Takes the bytes that were last asked for, and asks for more unless the model is whole.
    pub fn advance(&mut self, bytes: Option<&Tensor>) -> Result<Option<Request>> {
        let fits = bytes.is_none_or(|bytes| bytes.dtype() == DType::U8 && bytes.is_contiguous());
        let len = bytes.map(|bytes| bytes.len() as u64);
        ensure!(fits && len == self.asked, Input, "these are not the bytes that were asked for");
        let mut request = None;
        if !self.open.is_empty() {
            request = self.read_fields(bytes.map_or(&[], Tensor::slice))?;
            if request.is_none() {
                self.list_external()?;
            }
        } else if let Some(bytes) = bytes {
            let whole = !bytes.storage().is_borrowed() && bytes.offset() == 0;
            self.file.blobs.push(if whole { bytes.clone() } else { bytes.copied()? });
        }
        let request = request.or_else(|| self.blobs.get(self.file.blobs.len()).cloned());
        self.asked = request.as_ref().map(|request| request.len);
        Ok(request)
    }

    /// The location of each tensor in another file, less those that repeat the one before.
    pub fn external_files(&self) -> Vec<&str> {
        let mut files: Vec<_> =
            self.blobs.iter().filter_map(|blob| blob.location.as_deref()).collect();
        files.dedup();
        files
    }

    pub fn finish(self) -> Result<ModelFile> {
        ensure!(self.open.is_empty() && self.asked.is_none(), Input, "the model is not all read");
        Ok(self.file)
    }

    /// Decodes the fields in `window`, which starts at `position`.
    fn read_fields(&mut self, window: &[u8]) -> Result<Option<Request>> {
        let start = self.position;
        if start == 0 {
            refuse_other_formats(window)?;
        }
        while let Some(&(kind, end)) = self.open.last() {
            if self.position == end {
                self.open.pop();
                continue;
            }
            let rest = window.get((self.position - start) as usize..).unwrap_or_default();
            let left = self.size - self.position;
            let ask = |len: u64| {
                let len = len.saturating_add(WINDOW).min(left);
                Ok(Some(Request { location: None, offset: self.position, len }))
            };
            if (rest.len() as u64) < left.min(Header::MAX_LEN as u64) {
                return ask(0);
            }
            let header = Header::decode(rest).ok_or_else(damaged)?;
            let len = header.payload.saturating_add(header.len as u64);
            if len > end - self.position {
                return Err(self.overrun(kind, &header, len));
            }
            let (offset, large) = (self.position + header.len as u64, header.payload >= WINDOW);
            let proto = &mut self.file.proto;
            match (kind, kind.field(header.tag).map_or("", |field| field.name)) {
                (Kind::ModelProto, "graph") if header.delimited => {
                    proto.graph.get_or_insert_default();
                    self.open.push((Kind::GraphProto, self.position + len));
                    self.position = offset;
                    continue;
                }
                (Kind::GraphProto, "initializer") if large => {
                    proto.graph.get_or_insert_default().initializer.push(TensorProto::default());
                    self.open.push((Kind::TensorProto, self.position + len));
                    self.position = offset;
                    continue;
                }
                (Kind::TensorProto, "raw_data") if large => {
                    last_initializer(proto)?.blob = Some(self.blobs.len() as u32);
                    self.blobs.push(Request { location: None, offset, len: header.payload });
                }
                _ if len > rest.len() as u64 => return ask(len),
                _ => {
                    let field = &rest[..len as usize];
                    self.file.census.admit(kind, field)?;
                    let mut field = Watched::new(field);
                    let merged = match kind {
                        Kind::ModelProto => proto.merge(&mut field),
                        Kind::GraphProto => proto.graph.get_or_insert_default().merge(&mut field),
                        _ => last_initializer(proto)?.merge(&mut field),
                    };
                    field.finish()?;
                    merged.map_err(|cause| error!(Model, "{} ({cause})", damaged()))?;
                }
            }
            self.position += len;
        }
        Ok(None)
    }

    fn overrun(&self, kind: Kind, header: &Header, len: u64) -> Error {
        let (size, needed) = (self.size, self.position.saturating_add(len));
        let plausible = self.file.proto.ir_version > 0
            || kind.field(header.tag).is_some_and(|field| field.name == "graph");
        if kind != Kind::ModelProto || !plausible {
            return damaged();
        }
        error!(Model, "the model file is cut off: it has {size} bytes of at least {needed}")
    }

    /// Adds the tensors of other files to those that are to be asked for.
    fn list_external(&mut self) -> Result<()> {
        let ModelProto { graph, functions, .. } = &mut self.file.proto;
        let graph = graph.as_mut();
        let graph = graph.ok_or_else(|| {
            error!(Model, "the file is cut off or is not an ONNX model: it has no graph")
        })?;
        let mut list = |tensor: &mut TensorProto| {
            if tensor.data_location == EXTERNAL {
                tensor.blob = Some(self.blobs.len() as u32);
                self.blobs.push(external_request(tensor)?);
            }
            Ok(())
        };
        visit_graph(graph, &mut list)?;
        functions.iter_mut().try_for_each(|function| {
            visit_attributes(&mut function.attribute_proto, &mut list)?;
            function.node.iter_mut().try_for_each(|n| visit_attributes(&mut n.attribute, &mut list))
        })
    }
}

fn last_initializer(model: &mut ModelProto) -> Result<&mut TensorProto> {
    model.graph.as_mut().and_then(|graph| graph.initializer.last_mut()).ok_or_else(damaged)
}

/// Names what people commonly have in a model's place.
fn refuse_other_formats(start: &[u8]) -> Result<()> {
    const FORMATS: &[(&[u8], &str)] = &[
        (b"version https://git-lfs", "a Git LFS pointer (fetch the file with `git lfs pull`)"),
        (b"<!doctype html", "an HTML page (download the raw file)"),
        (b"<html", "an HTML page (download the raw file)"),
        (b"<", "an HTML or XML page"),
        (b"{", "JSON text"),
        (b"PK\x03\x04", "a zip archive, such as a PyTorch checkpoint"),
        (b"\x1f\x8b", "a gzip archive"),
        (b"GGUF", "a GGUF file"),
        (b"\x89HDF", "an HDF5 file, such as a Keras model"),
    ];
    let text = start.strip_prefix(b"\xef\xbb\xbf").unwrap_or(start).trim_ascii_start();
    let begins =
        |magic: &[u8]| text.get(..magic.len()).is_some_and(|t| t.eq_ignore_ascii_case(magic));
    let what = match start {
        [_, _, 0, 0, b'T', b'F', b'L', b'3', ..] => Some("a TensorFlow Lite file"),
        [_, _, 0, 0, b'O', b'R', b'T', b'M', ..] => Some("a file in onnxruntime's own format"),
        [_, _, _, _, 0, 0, 0, 0, b'{', b'"', ..] => Some("a safetensors file of weights"),
        [0x80, 2..=5, ..] => Some("a pickle"),
        _ => FORMATS.iter().find(|format| begins(format.0)).map(|format| format.1),
    };
    what.map_or(Ok(()), |what| bail!(Model, "this is {what}, not an ONNX model"))
}

fn external_request(tensor: &TensorProto) -> Result<Request> {
    let name = &tensor.name;
    let entry = |key: &str| tensor.external_data.iter().rfind(|entry| entry.key == key);
    let number = |key: &str| {
        let parsed = entry(key).map(|entry| entry.value.parse::<u64>()).transpose();
        parsed.map_err(|_| error!(Model, "external tensor {name:?} has a bad {key}"))
    };
    let location = entry("location").map(|entry| entry.value.clone());
    ensure!(location.is_some(), Model, "external tensor {name:?} names no file");
    let len = tensors::raw_len(tensor)?;
    let stated = number("length")?.unwrap_or(len);
    ensure!(stated == len, Model, "external tensor {name:?} needs {len} bytes, not {stated}");
    Ok(Request { location, offset: number("offset")?.unwrap_or(0), len })
}

pub type Visit<'a> = dyn FnMut(&mut TensorProto) -> Result<()> + 'a;

fn visit_graph(graph: &mut GraphProto, visit: &mut Visit) -> Result<()> {
    graph.initializer.iter_mut().try_for_each(&mut *visit)?;
    graph.sparse_initializer.iter_mut().try_for_each(|sparse| visit_sparse(sparse, visit))?;
    graph.node.iter_mut().try_for_each(|node| visit_attributes(&mut node.attribute, visit))
}

fn visit_sparse(sparse: &mut SparseTensorProto, visit: &mut Visit) -> Result<()> {
    sparse.values.iter_mut().chain(&mut sparse.indices).try_for_each(visit)
}

pub fn visit_attributes(attributes: &mut [AttributeProto], visit: &mut Visit) -> Result<()> {
    attributes.iter_mut().try_for_each(|attribute| {
        attribute.t.iter_mut().try_for_each(|tensor| visit(tensor))?;
        attribute.sparse_tensor.iter_mut().try_for_each(|sparse| visit_sparse(sparse, visit))?;
        attribute.g.iter_mut().try_for_each(|graph| visit_graph(graph, visit))
    })
}
