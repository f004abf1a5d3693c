//! Moving the addition of a field's offset into the load or store that it is for.
//!
//! CPython is built to let pointers wrap round, which keeps its compiler from doing this. A sum that
//! did wrap would lie in the first KiB of memory, where nothing is, and now it traps.

use super::program::Function;
use wasmparser::{
    BlockType, ContType, FrameKind, FuncType, MemArg, ModuleArity, Operator, RefType, SubType,
};

const UNUSED_BYTES: u64 = 1024;

pub(super) fn fold(function: &mut Function) {
    let mut code = Vec::with_capacity(function.code.len());
    for mut operator in function.code.drain(..) {
        if let Some((memarg, values_after)) = access(&mut operator)
            && let Some(end) = start_of_values(&code, values_after)
            && let [
                ..,
                Operator::I32Const {
                    value: offset @ 0..,
                },
                Operator::I32Add,
            ] = code[..end]
            && memarg.offset + (offset as u64) < UNUSED_BYTES
        {
            memarg.offset += offset as u64;
            code.drain(end - 2..end);
        }
        code.push(operator);
    }
    function.code = code;
}

/// With how many values lie above its address on the stack.
fn access<'a>(operator: &'a mut Operator) -> Option<(&'a mut MemArg, u32)> {
    use Operator::*;
    match operator {
        I32Load { memarg }
        | I32Load8S { memarg }
        | I32Load8U { memarg }
        | I32Load16S { memarg }
        | I32Load16U { memarg }
        | I64Load { memarg }
        | I64Load32S { memarg }
        | I64Load32U { memarg }
        | F64Load { memarg } => Some((memarg, 0)),
        I32Store { memarg }
        | I32Store8 { memarg }
        | I32Store16 { memarg }
        | I64Store { memarg }
        | F64Store { memarg } => Some((memarg, 1)),
        _ => None,
    }
}

/// Where the code starts that leaves the last `count` values. `None` if it has a call or a branch.
fn start_of_values(code: &[Operator], mut count: u32) -> Option<usize> {
    let mut start = code.len();
    while count > 0 {
        start = start.checked_sub(1)?;
        let (taken, left) = code[start].operator_arity(&NoContext)?;
        count = count.checked_sub(left).filter(|_| left > 0)? + taken;
    }
    Some(start)
}

/// Knows no type and no label, so only plain instructions have an arity.
struct NoContext;

impl ModuleArity for NoContext {
    fn sub_type_at(&self, _: u32) -> Option<&SubType> {
        None
    }
    fn tag_type_arity(&self, _: u32) -> Option<(u32, u32)> {
        None
    }
    fn type_index_of_function(&self, _: u32) -> Option<u32> {
        None
    }
    fn func_type_of_cont_type(&self, _: &ContType) -> Option<&FuncType> {
        None
    }
    fn sub_type_of_ref_type(&self, _: &RefType) -> Option<&SubType> {
        None
    }
    fn control_stack_height(&self) -> u32 {
        0
    }
    fn label_block(&self, _: u32) -> Option<(BlockType, FrameKind)> {
        None
    }
}
