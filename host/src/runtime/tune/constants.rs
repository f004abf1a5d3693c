//! What was variable only so that the libraries could be linked, and is fixed by the snapshot.

use super::program::Program;
use wasmparser::{BlockType, Operator, ValType};

/// Among them are those that linked the libraries, and so set their addresses.
pub(super) fn empty_unused_functions(program: &mut Program) {
    let used = program.used();
    for (index, function) in (program.imported..).zip(&mut program.functions) {
        if !used.contains(&index) {
            function.code = vec![Operator::Unreachable];
        }
    }
}

/// A global that nothing sets becomes its value, and the sum of two numbers one number.
pub(super) fn fold_globals(program: &mut Program) {
    let mut values = program.globals.clone();
    for operator in program.functions.iter().flat_map(|function| &function.code) {
        if let Operator::GlobalSet { global_index } = operator {
            values.remove(global_index);
        }
    }
    for function in &mut program.functions {
        let mut code = Vec::with_capacity(function.code.len());
        for operator in function.code.drain(..) {
            let value = match (&code[..], &operator) {
                (_, Operator::GlobalGet { global_index }) => values.get(global_index).copied(),
                (
                    &[
                        ..,
                        Operator::I32Const { value: a },
                        Operator::I32Const { value: b },
                    ],
                    Operator::I32Add,
                ) => {
                    code.truncate(code.len() - 2);
                    Some(a.wrapping_add(b))
                }
                _ => None,
            };
            code.push(value.map_or(operator, |value| Operator::I32Const { value }));
        }
        function.code = code;
    }
}

/// If nothing changes the table, an indirect call need not read how long it is, and some need not
/// use it at all.
pub(super) fn use_fixed_table(program: &mut Program) {
    use Operator::*;
    let mut code = program.functions.iter().flat_map(|function| &function.code);
    if code.any(|it| {
        matches!(
            it,
            TableGrow { .. }
                | TableSet { .. }
                | TableFill { .. }
                | TableCopy { .. }
                | TableInit { .. }
        )
    }) {
        return;
    }
    (program.tables.iter_mut()).for_each(|table| table.maximum = Some(table.initial));
    for place in 0..program.functions.len() {
        let mut code = Vec::new();
        for operator in std::mem::take(&mut program.functions[place].code) {
            let Some((slot, function_index, ty)) = likely_callee(program, &code, &operator) else {
                code.push(operator);
                continue;
            };
            let locals = &mut program.functions[place].locals;
            let local_index = locals.len() as u32;
            locals.push(ValType::I32);
            code.extend([
                LocalTee { local_index },
                I32Const { value: slot as i32 },
                I32Eq,
                If {
                    blockty: BlockType::FuncType(ty),
                },
                Call { function_index },
                Else,
                LocalGet { local_index },
                operator,
                End,
            ]);
        }
        program.functions[place].code = code;
    }
}

/// A pointer at a fixed address, such as an allocator's, mostly stays as the snapshot has it. For a
/// call through one, this gives that slot of the table, its function and its type.
fn likely_callee(
    program: &Program,
    before: &[Operator],
    call: &Operator,
) -> Option<(u32, u32, u32)> {
    let (
        [
            ..,
            Operator::I32Const { value },
            Operator::I32Load { memarg },
        ],
        Operator::CallIndirect {
            type_index,
            table_index: 0,
        },
    ) = (before, call)
    else {
        return None;
    };
    let slot = program.word_at(*value as u32 as usize + memarg.offset as usize)?;
    let callee = *program.slots.get(&slot)?;
    let ty = &program.types[program.function(callee)?.ty as usize];
    (*ty == program.types[*type_index as usize]).then_some((slot, callee, *type_index))
}
