//! What `bidi.h` declares. It does without `std`, which would import WASI for itself.

#![no_std]

extern crate alloc;

use alloc::{string::String, vec::Vec};
use core::alloc::{GlobalAlloc, Layout};
use unicode_bidi::{Level, ParagraphBidiInfo};

/// raqm's `_raqm_bidi_run`.
#[repr(C)]
pub struct Run {
    start: usize,
    length: usize,
    level: u8,
}

/// Fills `runs` in the order that they are shown, and gives their number.
///
/// # Safety
///
/// `text` and `runs` must each be for `length` items.
#[no_mangle]
pub unsafe extern "C" fn bidi_runs(
    text: *const u32,
    length: usize,
    level: &mut i32,
    runs: *mut Run,
) -> usize {
    let character = |code: &u32| char::from_u32(*code).unwrap_or(char::REPLACEMENT_CHARACTER);
    let text = String::from_iter(
        core::slice::from_raw_parts(text, length)
            .iter()
            .map(character),
    );
    let starts = Vec::from_iter(text.char_indices().map(|(start, _)| start));
    let place = |byte| starts.partition_point(|start| *start < byte);

    let paragraph = ParagraphBidiInfo::new(&text, u8::try_from(*level).ok().map(Level::from));
    *level = paragraph.paragraph_level.number().into();
    let (levels, ranges) = paragraph.visual_runs(0..text.len());
    for (run, range) in core::slice::from_raw_parts_mut(runs, length)
        .iter_mut()
        .zip(&ranges)
    {
        *run = Run {
            start: place(range.start),
            length: place(range.end) - place(range.start),
            level: levels[range.start].number(),
        };
    }
    ranges.len()
}

struct Libc;

extern "C" {
    fn malloc(size: usize) -> *mut u8;
    fn free(pointer: *mut u8);
}

// SAFETY: `malloc` aligns to 16 bytes, and nothing here needs more.
unsafe impl GlobalAlloc for Libc {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        malloc(layout.size())
    }

    unsafe fn dealloc(&self, pointer: *mut u8, _: Layout) {
        free(pointer)
    }
}

#[global_allocator]
static ALLOCATOR: Libc = Libc;

#[panic_handler]
fn panic(_: &core::panic::PanicInfo) -> ! {
    core::arch::wasm32::unreachable()
}
