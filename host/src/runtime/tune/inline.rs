//! Putting small functions in place of their calls. Under fuel a call is dear: the count is stored,
//! loaded and checked, and the check's own call makes each function save its registers.

use super::program::{Function, Program};
use std::collections::{HashMap, HashSet};
use wasmparser::{BlockType, FuncType, Operator, ValType};

/// Sizes are in instructions. A function up to this size is hardly larger than its call.
const TINY: usize = 20;
/// How much the copies of one larger function may add to a caller.
const MAX_GROWTH: usize = 1500;
/// How many calls deep it goes.
const DEPTH: usize = 3;
/// Each copy brings its locals along, and the engine allows a function 50,000.
const MAX_LOCALS: usize = 10_000;

/// Where the time is spent. Only there is a larger function copied, since code costs time to compile
/// and to start.
#[derive(Clone, Copy)]
pub(in crate::runtime) enum Hot<'a> {
    /// In the functions of these names, one on each line. Others are ignored.
    Named(&'a str),
    /// For a small module that has no names.
    Everywhere,
}

pub(super) fn small_functions(program: &mut Program, hot: Hot) {
    let indices = program.imported..program.imported + program.functions.len() as u32;
    let (hot, largest): (HashSet<u32>, _) = match hot {
        Hot::Everywhere => (indices.clone().collect(), 100),
        Hot::Named(lines) => {
            let wanted = HashSet::<&str>::from_iter(lines.lines());
            let named = program
                .names
                .iter()
                .filter(|(_, name)| wanted.contains(*name));
            (named.map(|(index, _)| *index).collect(), 250)
        }
    };
    let callees: HashMap<u32, Function> = (indices.clone().zip(&program.functions))
        .filter(|(index, it)| it.code.len() <= if hot.contains(index) { largest } else { TINY })
        .filter(|(_, it)| can_be_inlined(program, it))
        .map(|(index, it)| (index, it.clone()))
        .collect();
    for (index, caller) in indices.zip(&mut program.functions) {
        for _ in 0..DEPTH {
            let mut calls = HashMap::<u32, usize>::new();
            (caller.code.iter().filter_map(called))
                .for_each(|it| *calls.entry(it).or_default() += 1);
            let is_worth_it = |callee: &u32| {
                let size = callees.get(callee).map_or(usize::MAX, |it| it.code.len());
                size <= TINY || hot.contains(&index) && size <= MAX_GROWTH / calls[callee]
            };
            for operator in std::mem::take(&mut caller.code) {
                let has_room = caller.locals.len() < MAX_LOCALS;
                match called(&operator).filter(|it| has_room && *it != index && is_worth_it(it)) {
                    Some(callee) => append(&program.types, caller, &callees[&callee]),
                    None => caller.code.push(operator),
                }
            }
        }
    }
}

fn called(operator: &Operator) -> Option<u32> {
    match operator {
        Operator::Call { function_index } => Some(*function_index),
        _ => None,
    }
}

fn can_be_inlined(program: &Program, callee: &Function) -> bool {
    program.types[callee.ty as usize].results().len() <= 1
        && callee.locals.iter().all(|ty| zero(*ty).is_some())
        && !(callee.code.iter()).any(|it| {
            matches!(
                it,
                Operator::ReturnCall { .. }
                    | Operator::ReturnCallIndirect { .. }
                    | Operator::ReturnCallRef { .. }
            )
        })
}

fn append<'a>(types: &[FuncType], caller: &mut Function<'a>, callee: &Function<'a>) {
    let (ty, first) = (&types[callee.ty as usize], caller.locals.len() as u32);
    caller.locals.extend(&callee.locals);
    for (local, local_type) in callee.locals.iter().enumerate().rev() {
        // The call may be in a loop, and a function's locals start as zero each time.
        (caller.code).extend(zero(*local_type).filter(|_| local >= ty.params().len()));
        caller.code.push(Operator::LocalSet {
            local_index: first + local as u32,
        });
    }
    let blockty = ty
        .results()
        .first()
        .map_or(BlockType::Empty, |ty| BlockType::Type(*ty));
    caller.code.push(Operator::Block { blockty });
    let mut depth = 0;
    for mut operator in callee.code.iter().cloned() {
        match &mut operator {
            Operator::Block { .. } | Operator::Loop { .. } | Operator::If { .. } => depth += 1,
            Operator::End => depth -= 1,
            Operator::Return => {
                operator = Operator::Br {
                    relative_depth: depth,
                }
            }
            Operator::LocalGet { local_index }
            | Operator::LocalSet { local_index }
            | Operator::LocalTee { local_index } => *local_index += first,
            _ => {}
        }
        caller.code.push(operator);
    }
    caller.code.push(Operator::End);
}

fn zero(ty: ValType) -> Option<Operator<'static>> {
    Some(match ty {
        ValType::I32 => Operator::I32Const { value: 0 },
        ValType::I64 => Operator::I64Const { value: 0 },
        ValType::F32 => Operator::F32Const { value: 0f32.into() },
        ValType::F64 => Operator::F64Const { value: 0f64.into() },
        ValType::V128 | ValType::Ref(_) => return None,
    })
}
