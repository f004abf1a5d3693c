//! A module's constant expressions.

use wasmparser::{ConstExpr, Operator};

pub(super) fn only_operator<'a>(expression: &ConstExpr<'a>) -> Option<Operator<'a>> {
    let mut operators = expression.get_operators_reader();
    let first = operators.read().ok();
    first.filter(|_| matches!(operators.read(), Ok(Operator::End)))
}

pub(super) fn number_in(expression: &ConstExpr) -> Option<i32> {
    match only_operator(expression)? {
        Operator::I32Const { value } => Some(value),
        _ => None,
    }
}
