//! Memory that remembers who has touched it.

use rustc_hash::FxHashMap;

use super::{Fault, JUNK};
use crate::{Binding, Failure, Staged};

/// The accesses to one place since the last point that orders all threads.
#[derive(Clone, Copy, Default)]
pub(super) struct History {
    first: Option<usize>,
    by_several: bool,
    is_written: bool,
}

impl History {
    /// Returns whether the access races with an earlier one.
    pub fn races(&mut self, thread: usize, writes: bool) -> bool {
        self.by_several |= *self.first.get_or_insert(thread) != thread;
        self.is_written |= writes;
        self.by_several && self.is_written
    }
}

pub(super) struct Device {
    pub memories: Vec<Vec<u8>>,
    /// For each byte of a buffer that may be written.
    histories: FxHashMap<(usize, usize), History>,
}

impl Device {
    pub fn new(memories: &[Staged<'_>]) -> Result<Self, Failure> {
        let fill = |staged: &Staged| {
            let mut bytes = Failure::zeros(staged.bytes())?;
            match staged.initial() {
                Some(initial) => bytes.copy_from_slice(initial),
                None => {
                    bytes.iter_mut().zip(JUNK.to_le_bytes().into_iter().cycle()).for_each(|(byte, junk)| *byte = junk)
                }
            }
            Ok(bytes)
        };
        Ok(Self { memories: memories.iter().map(fill).collect::<Result<_, _>>()?, histories: FxHashMap::default() })
    }

    pub fn start_launch(&mut self) {
        self.histories.clear();
    }

    /// The `len` bytes from `start` of a buffer. `user` is the thread, and whether it writes, if any thread may.
    pub fn touch(
        &mut self,
        binding: Binding,
        start: u128,
        len: usize,
        user: Option<(usize, bool)>,
    ) -> Result<&mut [u8], Fault> {
        let memory = &mut self.memories[binding.memory];
        if start + len as u128 > binding.bytes.min(memory.len().saturating_sub(binding.offset)) as u128 {
            return Err(format!("{len} bytes at {start} are out of bounds of {binding:?}"));
        }
        let start = binding.offset + start as usize;
        if !start.is_multiple_of(len) {
            return Err(format!("{len} bytes at {start} are misaligned in {binding:?}"));
        }
        if let Some((thread, writes)) = user
            && (start..start + len)
                .any(|byte| self.histories.entry((binding.memory, byte)).or_default().races(thread, writes))
        {
            return Err(format!("threads race for byte {start} of memory {}", binding.memory));
        }
        Ok(&mut memory[start..start + len])
    }
}
