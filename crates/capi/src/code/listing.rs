//! A code object's instructions, in basic blocks.

use std::mem::MaybeUninit;
use std::ops::Range;
use std::sync::Arc;

use wavesmith_analysis::{Destination, Graph};
use wavesmith_isa::{Target, WaveSize, decode};
use wavesmith_object::{CodeObject, Section, Symbol, SymbolKind};

use super::instruction::rj_code_inst_t;
use super::{rj_code_object_t, rj_code_target_id_t, target_with_id};
use crate::handle::{Count, counted, create};
use crate::status::*;

struct Block {
    /// Its bytes in its section.
    range: Range<usize>,
    instructions: Vec<rj_code_inst_t>,
}

/// Decodes the function at `range` of `section`.
fn split(
    section: &Section,
    range: Range<usize>,
    target: Target,
    wave_size: WaveSize,
) -> Result<Vec<Block>> {
    let (mut code, mut offsets) = (Vec::new(), vec![range.start]);
    let mut rest = section.bytes.get(range).ok_or("a function lies outside its section");
    while let bytes @ [_, ..] = rest.or_status(ROCJITSU_STATUS_INVALID_CODE_OBJECT)? {
        let offset = offsets[code.len()];
        let instruction = decode(target, wave_size, bytes)
            .map_err(|error| format!("at offset {offset:#x}: {error}"));
        let instruction = instruction.or_status(ROCJITSU_STATUS_ERROR)?;
        rest = Ok(&bytes[instruction.size()..]);
        offsets.push(offset + instruction.size());
        code.push(instruction);
    }
    let destination = |index: usize| {
        let target = offsets[index + 1].checked_add_signed(code[index].branch_offset()? as isize)?;
        offsets.binary_search(&target).ok()
    };
    let graph = Graph::new(&code, [0], |index| {
        destination(index).map_or(Destination::Outside, Destination::Inside)
    });
    let block = |Range { start, end }| Block {
        range: offsets[start]..offsets[end],
        instructions: (start..end)
            .map(|index| rj_code_inst_t::new(code[index], index + 1 < end))
            .collect(),
    };
    Ok(graph.blocks().iter().map(|found| block(found.statements.clone())).collect())
}

/// The blocks of every function. A section with no functions of known size counts as one.
fn blocks(object: Option<&rj_code_object_t>, target: rj_code_target_id_t) -> Result<Vec<Block>> {
    let invalid = ROCJITSU_STATUS_INVALID_CODE_OBJECT;
    let object = CodeObject::parse(&required(object)?.bytes).or_status(invalid)?;
    if target_with_id(target).ok() != Some(object.target()) {
        return fail(
            ROCJITSU_STATUS_INVALID_ARGUMENT,
            format!("the code is for {}", object.target()),
        );
    }
    let (target, symbols) = (object.target(), object.symbols().or_status(invalid)?);
    let kernels = object.kernels().or_status(invalid)?;
    let wave_size =
        kernels.first().map_or(target.default_wave_size(), |k| k.descriptor.wave_size(target));
    let mut blocks = Vec::new();
    for section in object.sections().or_status(invalid)?.iter().filter(|section| section.executable)
    {
        let is_function = |s: &&Symbol| {
            s.section == section.index && s.kind == SymbolKind::Function && s.size > 0
        };
        let range = |symbol: &Symbol| {
            let start = symbol.address.wrapping_sub(section.address) as usize;
            start..start.saturating_add(symbol.size as usize)
        };
        let mut functions: Vec<_> = symbols.iter().filter(is_function).map(range).collect();
        functions.dedup();
        if functions.is_empty() {
            functions.push(0..section.bytes.len());
        }
        for function in functions {
            blocks.extend(split(section, function, target, wave_size)?);
        }
    }
    Ok(blocks)
}

/// Proof that a code object decodes. As in rocjitsu, it has no accessors.
pub struct rj_code_inst_list_t {
    count: Count,
}

counted!(rj_code_inst_list_t, "rj_code_inst_list");

/// Decodes a code object, whose target must be `target_id`.
#[unsafe(no_mangle)]
pub extern "C" fn rj_code_inst_list_create(
    obj: Option<&rj_code_object_t>,
    target_id: rj_code_target_id_t,
    inst_list: Option<&mut MaybeUninit<*mut rj_code_inst_list_t>>,
) -> rj_status_t {
    call(|| {
        create(inst_list, || {
            blocks(obj, target_id).map(|_| rj_code_inst_list_t { count: Count::new(0) })
        })
    })
}

/// A code object's basic blocks, in order of address.
pub struct rj_code_basic_block_list_t {
    count: Count,
    blocks: Arc<[Block]>,
}

counted!(rj_code_basic_block_list_t, "rj_code_basic_block_list");

/// A basic block.
pub struct rj_code_basic_block_t {
    count: Count,
    blocks: Arc<[Block]>,
    index: usize,
}

counted!(rj_code_basic_block_t, "rj_code_basic_block");

fn block_of(handle: Option<&rj_code_basic_block_t>) -> Option<&Block> {
    handle.map(|handle| &handle.blocks[handle.index])
}

/// Finds the basic blocks of a code object, whose target must be `target_id`.
#[unsafe(no_mangle)]
pub extern "C" fn rj_code_basic_block_list_create(
    obj: Option<&rj_code_object_t>,
    target_id: rj_code_target_id_t,
    list: Option<&mut MaybeUninit<*mut rj_code_basic_block_list_t>>,
) -> rj_status_t {
    let new = || {
        Ok(rj_code_basic_block_list_t {
            count: Count::new(0),
            blocks: blocks(obj, target_id)?.into(),
        })
    };
    call(|| create(list, new))
}

/// How many blocks there are.
#[unsafe(no_mangle)]
pub extern "C" fn rj_code_basic_block_list_size(list: Option<&rj_code_basic_block_list_t>) -> u32 {
    list.map_or(0, |list| list.blocks.len() as u32)
}

/// One of them, with one reference: destroy it and release it.
#[unsafe(no_mangle)]
pub extern "C" fn rj_code_basic_block_list_get(
    list: Option<&rj_code_basic_block_list_t>,
    index: u32,
    block: Option<&mut MaybeUninit<*mut rj_code_basic_block_t>>,
) -> rj_status_t {
    call(|| {
        create(block, || match (required(list)?.blocks.clone(), index as usize) {
            (blocks, index) if index < blocks.len() => {
                Ok(rj_code_basic_block_t { count: Count::new(1), blocks, index })
            }
            _ => fail(ROCJITSU_STATUS_INVALID_ARGUMENT, format!("there is no block {index}")),
        })
    })
}

/// Its offset in its section.
#[unsafe(no_mangle)]
pub extern "C" fn rj_code_basic_block_start_offset(block: Option<&rj_code_basic_block_t>) -> u64 {
    block_of(block).map_or(0, |block| block.range.start as u64)
}

/// Its size in bytes.
#[unsafe(no_mangle)]
pub extern "C" fn rj_code_basic_block_size(block: Option<&rj_code_basic_block_t>) -> u32 {
    block_of(block).map_or(0, |block| block.range.len() as u32)
}

/// How many instructions it has.
#[unsafe(no_mangle)]
pub extern "C" fn rj_code_basic_block_num_instructions(
    block: Option<&rj_code_basic_block_t>,
) -> u32 {
    block_of(block).map_or(0, |block| block.instructions.len() as u32)
}

/// The first of them, which lasts as long as the block or its list does.
#[unsafe(no_mangle)]
pub extern "C" fn rj_code_basic_block_first_inst(
    block: Option<&rj_code_basic_block_t>,
) -> *const rj_code_inst_t {
    block_of(block).map_or(std::ptr::null(), |block| block.instructions.as_ptr())
}
