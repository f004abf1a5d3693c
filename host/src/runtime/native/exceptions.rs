//! Turning WebAssembly's exceptions into plain code, since the engine has them off.
//!
//! A throw stores the exception at `__wasm_thrown` and leaves for the nearest handler in its function,
//! or else returns. Each call that may throw is followed by a look at that place. An exception is its
//! tag's number in the low half of an `i64`, and the address that was thrown in the high half.

use crate::runtime::thrown::TAG;
use anyhow::{Result, bail};
use wasm_encoder::{BlockType, Function, InstructionSink, MemArg, ValType, reencode::Reencode};
use wasmparser::{Catch, FuncType, FunctionBody, Operator};

const PAYLOAD: MemArg = MemArg { offset: 4, ..TAG };

/// What lowering a function has to know of its library.
pub(super) struct Surroundings<'a> {
    /// The global that has the address of `THROWN`, once the library is rewritten.
    pub(super) thrown: u32,
    /// For each of its tags, a number that every library agrees on, and that is not 0.
    pub(super) tags: &'a [i32],
    /// For each of its functions, imports first.
    pub(super) may_throw: &'a [bool],
}

/// A block of the function that is being read.
struct Label {
    /// How many blocks of the new function are open, with the one that stands for it.
    depth: u32,
    /// `Some` for a `try_table`.
    catches: Option<Vec<Catch>>,
}

struct Lowering<'a> {
    around: &'a Surroundings<'a>,
    function: Function,
    labels: Vec<Label>,
    /// The depths of the blocks that a throw leaves, to reach the handlers that follow each.
    landings: Vec<u32>,
    depth: u32,
    /// An `i32`, which an `i64` follows.
    scratch: u32,
}

/// `rewriter` changes the indices, and makes each `exnref` an `i64`.
pub(super) fn lower<R: Reencode<Error = std::convert::Infallible>>(
    body: &FunctionBody,
    ty: &FuncType,
    around: &Surroundings,
    rewriter: &mut R,
) -> Result<Function> {
    let mut locals = Vec::new();
    for local in body.get_locals_reader()? {
        let (count, ty) = local?;
        locals.push((count, rewriter.val_type(ty)?));
    }
    let scratch = ty.params().len() as u32 + locals.iter().map(|(count, _)| count).sum::<u32>();
    locals.extend([(1, ValType::I32), (1, ValType::I64)]);
    let mut lowering = Lowering {
        around,
        function: Function::new(locals),
        labels: vec![Label {
            depth: 0,
            catches: None,
        }],
        landings: Vec::new(),
        depth: 0,
        scratch,
    };
    lowering.open_landing();
    for operator in body.get_operators_reader()? {
        lowering.add(operator?, rewriter)?;
    }
    // What follows the outermost landing returns. The caller will not look at the results.
    for result in ty.results() {
        let mut code = lowering.code();
        match rewriter.val_type(*result)? {
            ValType::I32 => code.i32_const(0),
            ValType::I64 => code.i64_const(0),
            ValType::F32 => code.f32_const(0.0.into()),
            ValType::F64 => code.f64_const(0.0.into()),
            ValType::V128 => code.v128_const(0),
            ValType::Ref(_) => bail!("a function returns a reference"),
        };
    }
    lowering.code().end();
    Ok(lowering.function)
}

impl Lowering<'_> {
    fn add<R: Reencode<Error = std::convert::Infallible>>(
        &mut self,
        operator: Operator,
        rewriter: &mut R,
    ) -> Result<()> {
        let (thrown, scratch, landing) = (self.around.thrown, self.scratch, self.landing());
        match operator {
            Operator::Block { .. } | Operator::Loop { .. } | Operator::If { .. } => {
                self.function.instruction(&rewriter.instruction(operator)?);
                self.open_label(None);
            }
            Operator::TryTable { try_table } => {
                let ty = rewriter.block_type(try_table.ty)?;
                self.code().block(ty);
                self.open_label(Some(try_table.catches));
                self.open_landing();
            }
            Operator::End => self.close_label(),
            Operator::Br { relative_depth } => {
                let target = self.target(relative_depth);
                self.code().br(target);
            }
            Operator::BrIf { relative_depth } => {
                let target = self.target(relative_depth);
                self.code().br_if(target);
            }
            Operator::BrTable { targets } => {
                let listed = targets.targets().map(|label| Ok(self.target(label?)));
                let listed = listed.collect::<Result<Vec<_>>>()?;
                let default = self.target(targets.default());
                self.code().br_table(listed, default);
            }
            Operator::Throw { tag_index } => {
                let (tag, mut code) = (self.around.tags[tag_index as usize], self.code());
                code.local_set(scratch);
                code.global_get(thrown).local_get(scratch);
                code.i32_store(PAYLOAD);
                code.global_get(thrown).i32_const(tag).i32_store(TAG);
                code.br(landing);
            }
            Operator::ThrowRef => {
                let mut code = self.code();
                code.local_set(scratch + 1);
                code.global_get(thrown).local_get(scratch + 1);
                code.i64_store(TAG).br(landing);
            }
            // C and C++ have no other reference than an `exnref`.
            Operator::RefNull { .. } => _ = self.code().i64_const(0),
            Operator::ReturnCall { .. } | Operator::ReturnCallIndirect { .. } => {
                bail!("a function makes a tail call")
            }
            _ => {
                let may_throw = match operator {
                    Operator::Call { function_index } => {
                        self.around.may_throw[function_index as usize]
                    }
                    _ => matches!(operator, Operator::CallIndirect { .. }),
                };
                self.function.instruction(&rewriter.instruction(operator)?);
                if may_throw {
                    self.code().global_get(thrown).i32_load(TAG).br_if(landing);
                }
            }
        }
        Ok(())
    }

    fn open_label(&mut self, catches: Option<Vec<Catch>>) {
        self.depth += 1;
        let depth = self.depth;
        self.labels.push(Label { depth, catches });
    }

    fn open_landing(&mut self) {
        self.code().block(BlockType::Empty);
        self.depth += 1;
        self.landings.push(self.depth);
    }

    fn close_label(&mut self) {
        let catches = self.labels.pop().and_then(|label| label.catches);
        if self.labels.is_empty() {
            self.code().return_();
        } else if let Some(catches) = catches {
            // With no exception, the handlers are skipped.
            self.code().br(1).end();
            self.landings.pop();
            self.depth -= 1;
            catches.into_iter().for_each(|catch| self.handle(catch));
            let outer = self.landing();
            self.code().br(outer);
        }
        self.code().end();
        self.depth -= 1;
    }

    fn handle(&mut self, catch: Catch) {
        let (tag, label, wants_exception) = match catch {
            Catch::One { tag, label } => (Some(tag), label, false),
            Catch::OneRef { tag, label } => (Some(tag), label, true),
            Catch::All { label } => (None, label, false),
            Catch::AllRef { label } => (None, label, true),
        };
        let tag = tag.map(|tag| self.around.tags[tag as usize]);
        let target = self.target(label) + u32::from(tag.is_some());
        let (thrown, mut code) = (self.around.thrown, self.code());
        if let Some(tag) = tag {
            code.global_get(thrown).i32_load(TAG);
            code.i32_const(tag).i32_eq().if_(BlockType::Empty);
            code.global_get(thrown).i32_load(PAYLOAD);
        }
        if wants_exception {
            code.global_get(thrown).i64_load(TAG);
        }
        code.global_get(thrown).i32_const(0).i32_store(TAG);
        code.br(target);
        if tag.is_some() {
            code.end();
        }
    }

    /// What a branch to `label` of the old function is in the new one.
    fn target(&self, label: u32) -> u32 {
        self.depth - self.labels[self.labels.len() - 1 - label as usize].depth
    }

    fn landing(&self) -> u32 {
        self.depth - self.landings.last().unwrap_or(&0)
    }

    fn code(&mut self) -> InstructionSink<'_> {
        self.function.instructions()
    }
}
