//! Rewriting an interpreter's module so that it runs faster under fuel. It does the same, with
//! fewer instructions and fewer calls.
//!
//! `program` takes the module apart, and `encoding` puts it together. `constants` finds what a
//! snapshot has fixed, `addresses` moves additions into loads and stores, `copies` keeps short
//! copies from calling the host, and `inline` removes calls.

mod addresses;
mod constants;
mod copies;
mod encoding;
mod inline;
mod program;
#[cfg(test)]
mod tests;

use anyhow::Result;
pub(super) use inline::Hot;
use program::Program;

/// `module` is our own build, and imports nothing but functions.
pub(super) fn tune(module: &[u8], hot: Hot) -> Result<Vec<u8>> {
    let mut program = Program::parse(module)?;
    constants::empty_unused_functions(&mut program);
    constants::fold_globals(&mut program);
    constants::use_fixed_table(&mut program);
    program.functions.iter_mut().for_each(addresses::fold);
    copies::shorten(&mut program);
    inline::small_functions(&mut program, hot);
    encoding::encode(&program)
}
