//! Turns the linker's output into the one module that every engine can load.
//!
//! `finish INPUT FOLDER` writes `module.wasm`, from which the instructions that block are gone, and
//! `module.json`, which tells a loader how to edit it for an engine without shared memory or
//! without relaxed SIMD. docs/module.md describes both.

mod plain;

use std::error::Error;
use std::path::Path;
use std::{env, fs};

use serde_json::json;
use wasmparser::{FunctionBody, Operator, Parser, Payload, TypeRef};

type Result<T> = std::result::Result<T, Box<dyn Error>>;

/// The export that is called in place of `memory.atomic.wait32`.
const STAND_IN: &str = "instead_of_waiting";
const CALL: u8 = 0x10;

/// Replaces `len` bytes at `at`.
struct Edit {
    at: usize,
    len: usize,
    bytes: Vec<u8>,
}

/// An unsigned LEB128 number, padded to at least `len` bytes.
fn leb128(value: usize, len: usize) -> Vec<u8> {
    let len = len.max(value.max(1).ilog2() as usize / 7 + 1);
    (0..len).map(|i| (value >> (7 * i)) as u8 & 0x7F | u8::from(i + 1 < len) << 7).collect()
}

/// Each instruction of a function, with its offset in the module and its length.
fn instructions<'a>(body: &FunctionBody<'a>) -> Result<Vec<(Operator<'a>, usize, usize)>> {
    let (mut reader, mut all) = (body.get_operators_reader()?, Vec::new());
    while !reader.eof() {
        let (operator, at) = reader.read_with_offset()?;
        all.push((operator, at as usize, (reader.original_position() - at) as usize));
    }
    Ok(all)
}

/// A deadline cannot interrupt a wait, and a browser's main thread may not wait at all. The
/// standard library's locks have some, so each becomes a call of the same length.
fn without_waits(module: &[u8]) -> Result<Vec<u8>> {
    let (mut finished, mut stand_in) = (module.to_vec(), None);
    for payload in Parser::new(0).parse_all(module) {
        match payload? {
            Payload::ExportSection(exports) => {
                stand_in = exports.into_iter().flatten().find(|export| export.name == STAND_IN);
            }
            Payload::CodeSectionEntry(body) => {
                for (operator, at, len) in instructions(&body)? {
                    match (operator, stand_in) {
                        (Operator::MemoryAtomicWait32 { .. }, Some(export)) => {
                            finished[at] = CALL;
                            let index = leb128(export.index as usize, len - 1);
                            finished[at + 1..at + len].copy_from_slice(&index);
                        }
                        (
                            Operator::MemoryAtomicWait32 { .. }
                            | Operator::MemoryAtomicWait64 { .. },
                            _,
                        ) => return Err("the module has a wait that cannot be replaced".into()),
                        _ => {}
                    }
                }
            }
            _ => {}
        }
    }
    Ok(finished)
}

/// The imported memory's least number of pages, and the offset of the byte that says it is shared.
fn memory_import(module: &[u8]) -> Result<(u64, usize)> {
    for payload in Parser::new(0).parse_all(module) {
        let Payload::ImportSection(imports) = payload? else { continue };
        for import in imports.into_imports() {
            let import = import?;
            if let TypeRef::Memory(memory) = import.ty {
                // The name borrows from the module. One byte for the kind follows, then the flags.
                let name_end = import.name.as_bytes().as_ptr_range().end.addr();
                return Ok((memory.initial, name_end - module.as_ptr().addr() + 1));
            }
        }
    }
    Err("the module imports no memory".into())
}

fn main() -> Result<()> {
    let [_, input, folder] = &env::args().collect::<Vec<_>>()[..] else {
        return Err("usage: finish INPUT FOLDER".into());
    };
    let module = without_waits(&fs::read(input)?)?;
    let (pages, flags_at) = memory_import(&module)?;
    // Distances and indices repeat far more than offsets and bytes would, so they compress well.
    let (mut copied, mut dropped, mut inserted, mut end) = (vec![], vec![], vec![], 0);
    let mut pieces: Vec<String> = Vec::new();
    for edit in plain::edits(&module)? {
        let hex: String = edit.bytes.iter().map(|byte| format!("{byte:02x}")).collect();
        inserted.push(pieces.iter().position(|piece| *piece == hex).unwrap_or_else(|| {
            pieces.push(hex);
            pieces.len() - 1
        }));
        copied.push(edit.at - end);
        dropped.push(edit.len);
        end = edit.at + edit.len;
    }
    let plain =
        json!({"copied": copied, "dropped": dropped, "inserted": inserted, "pieces": pieces});
    let description = json!({"pages": pages, "memory_flags_at": flags_at, "plain": plain});
    fs::write(Path::new(folder).join("module.wasm"), module)?;
    Ok(fs::write(Path::new(folder).join("module.json"), description.to_string())?)
}
