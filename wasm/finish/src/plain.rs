//! The edits that replace each relaxed SIMD instruction by plain ones.
//!
//! Each replacement gives one of the results that the relaxed instruction may give, and where
//! there is a choice, the one of native SSE2 code. So both agree to the bit.

use wasmparser::{CompositeInnerType, FunctionBody, Operator, Parser, Payload};

use crate::{Edit, Result, instructions, leb128};

const UNREACHABLE: u8 = 0x00;
const LOCAL_GET: u8 = 0x20;
const LOCAL_SET: u8 = 0x21;
const V128: u8 = 0x7B;
const SIMD_PREFIX: u8 = 0xFD;
/// The opcodes of the relaxed instructions, after the prefix, are these two bytes and up.
const FIRST_RELAXED: [u8; 2] = [0x80, 0x02];

const SWIZZLE: usize = 0x0E;
const BITSELECT: usize = 0x52;
const TRUNC_SAT_SIGNED: usize = 0xF8;
const TRUNC_SAT_UNSIGNED: usize = 0xF9;

/// The opcodes for one type of float.
struct Floats {
    neg: usize,
    add: usize,
    mul: usize,
    pmin: usize,
    pmax: usize,
}

const F32: Floats = Floats { neg: 0xE1, add: 0xE4, mul: 0xE6, pmin: 0xEA, pmax: 0xEB };
const F64: Floats = Floats { neg: 0xED, add: 0xF0, mul: 0xF2, pmin: 0xF6, pmax: 0xF7 };

/// The code for a relaxed instruction, which may use the locals `spare` and `spare + 1`.
fn replacement(operator: &Operator, spare: usize) -> Result<Vec<u8>> {
    use Operator::*;
    let simd = |opcode| [vec![SIMD_PREFIX], leb128(opcode, 0)].concat();
    let set = |local| [vec![LOCAL_SET], leb128(spare + local, 0)].concat();
    let get = |local| [vec![LOCAL_GET], leb128(spare + local, 0)].concat();
    let madd = |of: Floats| [set(0), simd(of.mul), get(0), simd(of.add)].concat();
    let nmadd = |of: Floats| [set(0), simd(of.mul), simd(of.neg), get(0), simd(of.add)].concat();
    let swapped = |opcode| [set(0), set(1), get(0), get(1), simd(opcode)].concat();
    Ok(match operator {
        F32x4RelaxedMadd => madd(F32),
        F64x2RelaxedMadd => madd(F64),
        F32x4RelaxedNmadd => nmadd(F32),
        F64x2RelaxedNmadd => nmadd(F64),
        F32x4RelaxedMin => swapped(F32.pmin),
        F32x4RelaxedMax => swapped(F32.pmax),
        F64x2RelaxedMin => swapped(F64.pmin),
        F64x2RelaxedMax => swapped(F64.pmax),
        I8x16RelaxedSwizzle => simd(SWIZZLE),
        I8x16RelaxedLaneselect
        | I16x8RelaxedLaneselect
        | I32x4RelaxedLaneselect
        | I64x2RelaxedLaneselect => simd(BITSELECT),
        I32x4RelaxedTruncF32x4S => simd(TRUNC_SAT_SIGNED),
        I32x4RelaxedTruncF32x4U => simd(TRUNC_SAT_UNSIGNED),
        // These have no short equivalent. The kernels take another path when the module is plain.
        I16x8RelaxedDotI8x16I7x16S | I32x4RelaxedDotI8x16I7x16AddS => vec![UNREACHABLE],
        _ => return Err(format!("{operator:?} has no plain replacement yet").into()),
    })
}

fn growth(edits: &[Edit]) -> isize {
    edits.iter().map(|edit| edit.bytes.len() as isize - edit.len as isize).sum()
}

/// Puts before `edits` the one that corrects the size, written from `at` up to `start`, of the
/// part `start..end` that they change.
fn resized(at: usize, start: usize, end: usize, mut edits: Vec<Edit>) -> Vec<Edit> {
    let size = (end - start).saturating_add_signed(growth(&edits));
    edits.insert(0, Edit { at, len: start - at, bytes: leb128(size, 0) });
    edits
}

/// The edits of a function whose size is written at `at`.
fn function_edits(
    module: &[u8],
    at: usize,
    body: &FunctionBody,
    parameters: usize,
) -> Result<Vec<Edit>> {
    let mut locals = body.get_locals_reader()?;
    let (groups, groups_at) = (locals.get_count() as usize, locals.original_position() as usize);
    let mut spare = parameters;
    for _ in 0..groups {
        spare += locals.read()?.0 as usize;
    }
    let (start, end) = (body.range().start as usize, body.range().end as usize);
    let mut edits = vec![
        Edit { at: start, len: groups_at - start, bytes: leb128(groups + 1, 0) },
        Edit { at: locals.original_position() as usize, len: 0, bytes: vec![2, V128] },
    ];
    for (operator, at, len) in instructions(body)? {
        if let [SIMD_PREFIX, low, high] = module[at..at + len]
            && (low >= FIRST_RELAXED[0] && high == FIRST_RELAXED[1])
        {
            edits.push(Edit { at, len, bytes: replacement(&operator, spare)? });
        }
    }
    Ok(if edits.len() > 2 { resized(at, start, end, edits) } else { Vec::new() })
}

/// All the edits, in order of their offsets.
pub fn edits(module: &[u8]) -> Result<Vec<Edit>> {
    let (mut parameters_of_type, mut types_of_functions) = (Vec::new(), Vec::new().into_iter());
    let (mut edits, mut code, mut section_end, mut next_body) = (Vec::new(), [0; 3], 0, 0);
    for payload in Parser::new(0).parse_all(module) {
        let payload = payload?;
        match &payload {
            Payload::TypeSection(groups) => {
                for group in groups.clone() {
                    for defined in group?.types() {
                        parameters_of_type.push(match &defined.composite_type.inner {
                            CompositeInnerType::Func(function) => function.params().len(),
                            _ => 0,
                        });
                    }
                }
            }
            Payload::FunctionSection(types) => {
                types_of_functions = types.clone().into_iter().collect::<Vec<_>>().into_iter();
            }
            Payload::CodeSectionStart { unchecked_range: range, size, .. } => {
                // The section's size follows its one-byte id, and its functions follow their count.
                code = [section_end + 1, range.start as usize, range.end as usize];
                next_body = range.end as usize - *size as usize;
            }
            Payload::CodeSectionEntry(body) => {
                let type_index = types_of_functions.next().ok_or("a function has no type")??;
                let parameters = parameters_of_type[type_index as usize];
                edits.extend(function_edits(module, next_body, body, parameters)?);
                next_body = body.range().end as usize;
            }
            _ => {}
        }
        section_end = payload.as_section().map_or(section_end, |(_, range)| range.end as usize);
    }
    let [at, start, end] = code;
    Ok(resized(at, start, end, edits))
}
