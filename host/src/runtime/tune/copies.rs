//! Copying and filling a few bytes in WebAssembly. The engine calls the host for `memory.copy` and
//! `memory.fill`, which costs more than the work.

use super::program::Program;
use wasmparser::{BlockType, FuncType, MemArg, Operator, Operator::*, ValType};

const TO: u32 = 0;
/// For a fill, the byte.
const FROM: u32 = 1;
const LENGTH: u32 = 2;
/// The engine does a copy itself if it knows it to be no longer.
const ENGINES_OWN_BYTES: i32 = 128;
const BYTES: MemArg = MemArg {
    align: 0,
    max_align: 0,
    offset: 0,
    memory: 0,
};

pub(super) fn shorten(program: &mut Program) {
    let own = program.functions.len();
    let ty = || FuncType::new([ValType::I32; 3], []);
    let copy = program.add(
        ty(),
        by_length(
            MemoryCopy {
                dst_mem: 0,
                src_mem: 0,
            },
            copy_both_ends,
        ),
    );
    let fill = program.add(ty(), by_length(MemoryFill { mem: 0 }, fill_both_ends));
    for function in &mut program.functions[..own] {
        for place in 1..function.code.len() {
            let function_index = match function.code[place - 1..=place] {
                [
                    I32Const {
                        value: 0..=ENGINES_OWN_BYTES,
                    },
                    MemoryCopy { .. },
                ] => continue,
                [_, MemoryCopy { .. }] => copy,
                [_, MemoryFill { .. }] => fill,
                _ => continue,
            };
            function.code[place] = Call { function_index };
        }
    }
}

/// Two accesses of one width, from each end, cover any length up to twice that.
fn by_length(
    long: Operator<'static>,
    both_ends: fn(i32) -> Vec<Operator<'static>>,
) -> Vec<Operator<'static>> {
    let from = |least: i32, work: Vec<Operator<'static>>| {
        let test = [
            LocalGet {
                local_index: LENGTH,
            },
            I32Const { value: least },
            I32GeU,
            If {
                blockty: BlockType::Empty,
            },
        ];
        [&test[..], &work, &[Return, End]].concat()
    };
    let arguments = [TO, FROM, LENGTH].map(|local_index| LocalGet { local_index });
    let mut code = from(33, [&arguments[..], &[long]].concat());
    code.extend(
        [16, 8, 4, 2, 1]
            .into_iter()
            .flat_map(|width| from(width, both_ends(width))),
    );
    code
}

/// Both are read before either is written, since the two places may overlap.
fn copy_both_ends(width: i32) -> Vec<Operator<'static>> {
    let (load, store) = load_and_store(width);
    let heads = [
        LocalGet { local_index: TO },
        LocalGet { local_index: FROM },
        load.clone(),
    ];
    [
        &heads[..],
        &tail(TO, width),
        &tail(FROM, width),
        &[load, store.clone(), store],
    ]
    .concat()
}

fn fill_both_ends(width: i32) -> Vec<Operator<'static>> {
    let byte = LocalGet { local_index: FROM };
    let (memarg, lane) = (BYTES, 0);
    let store = match width {
        16 => V128Store { memarg },
        8 => V128Store64Lane { memarg, lane },
        4 => V128Store32Lane { memarg, lane },
        2 => V128Store16Lane { memarg, lane },
        _ => V128Store8Lane { memarg, lane },
    };
    let write = [byte, I8x16Splat, store];
    [
        &tail(TO, width)[..],
        &write,
        &[LocalGet { local_index: TO }],
        &write,
    ]
    .concat()
}

fn tail(local_index: u32, width: i32) -> [Operator<'static>; 5] {
    [
        LocalGet { local_index },
        LocalGet {
            local_index: LENGTH,
        },
        I32Add,
        I32Const { value: width },
        I32Sub,
    ]
}

fn load_and_store(width: i32) -> (Operator<'static>, Operator<'static>) {
    let memarg = BYTES;
    match width {
        16 => (V128Load { memarg }, V128Store { memarg }),
        8 => (I64Load { memarg }, I64Store { memarg }),
        4 => (I32Load { memarg }, I32Store { memarg }),
        2 => (I32Load16U { memarg }, I32Store16 { memarg }),
        _ => (I32Load8U { memarg }, I32Store8 { memarg }),
    }
}
