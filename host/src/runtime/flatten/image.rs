//! The Python interpreter's memory, as every session of it starts.

use anyhow::{Result, bail};
use wasm_encoder::{ConstExpr, DataSection};

const PAGE_BYTES: usize = 4096;
/// CPython's own constants on 32 bits. It never changes a reference count of `IMMORTAL_FROM` or
/// more, and it gives `IMMORTAL` to an object that it makes immortal.
const IMMORTAL_FROM: u32 = 1 << 30;
const IMMORTAL: u32 = 5 << 28;

#[derive(Default)]
pub(super) struct Image(Vec<u8>);

impl Image {
    pub(super) fn write(&mut self, address: usize, bytes: &[u8]) {
        let end = address + bytes.len();
        self.0.resize(self.0.len().max(end), 0);
        self.0[address..end].copy_from_slice(bytes);
    }

    /// Makes the objects at `addresses` immortal, so that using one writes nothing to its page.
    ///
    /// `addresses` is the list that `snapshot.py` wrote. An object starts with its reference count.
    pub(super) fn make_immortal(&mut self, addresses: &[u8]) -> Result<()> {
        for address in addresses
            .as_chunks()
            .0
            .iter()
            .map(|bytes| u32::from_le_bytes(*bytes) as usize)
        {
            match self
                .0
                .get(address..)
                .and_then(<[u8]>::first_chunk)
                .copied()
                .map(u32::from_le_bytes)
            {
                Some(IMMORTAL_FROM..) => {}
                Some(1..) => self.write(address, &IMMORTAL.to_le_bytes()),
                // No live object has a count of zero, so the list does not match this memory.
                _ => bail!("it has no object at {address:#x}"),
            }
        }
        Ok(())
    }

    /// The image as data segments. Pages that are all zero are left out, as memory starts so.
    pub(super) fn to_section(&self) -> DataSection {
        let mut section = DataSection::new();
        for (number, page) in self.0.chunks(PAGE_BYTES).enumerate() {
            if page.iter().any(|byte| *byte != 0) {
                section.active(
                    0,
                    &ConstExpr::i32_const((number * PAGE_BYTES) as i32),
                    page.iter().copied(),
                );
            }
        }
        section
    }
}
