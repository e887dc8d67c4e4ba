//! Kernels that are ready to be called.

use std::{io, mem, ptr, slice};

use foldsmith_jit::vector::{Memory, Program, interpret};

use crate::Runnable;
use crate::pages::Pages;

type Entry = unsafe extern "C" fn(*const i64);

/// Kernels that were compiled together, and share their executable pages.
pub struct Module {
    target: Runnable,
    form: Form,
    /// The bytes of each kernel's instructions.
    sizes: Vec<usize>,
}

enum Form {
    Native { entries: Vec<Entry>, pages: Pages },
    Interpreted(Vec<Program>),
}

impl Module {
    /// Compiles programs that were built with the capabilities of `target`.
    ///
    /// # Errors
    /// If the system refuses executable memory, or Cranelift fails.
    pub fn new(target: Runnable, programs: Vec<Program>) -> io::Result<Self> {
        let code = match target.isa() {
            #[cfg(feature = "cranelift")]
            crate::Isa::Cranelift => Some(crate::cranelift::emit(&programs)?),
            isa => isa.emit(&programs),
        };
        let Some(code) = code else {
            return Ok(Self { target, form: Form::Interpreted(programs), sizes: Vec::new() });
        };
        let pages = Pages::new(&code.bytes)?;
        // SAFETY: each kernel starts a function of the type `Entry`, and the pages live as long as the pointers.
        let entries = code
            .kernels
            .iter()
            .map(|kernel| unsafe { mem::transmute::<*const u8, Entry>(pages.address(kernel.start)) });
        let sizes = code.kernels.iter().map(|kernel| kernel.len()).collect();
        Ok(Self { target, form: Form::Native { entries: entries.collect(), pages }, sizes })
    }

    /// Each kernel's instructions, where they run. The interpreter has none.
    pub fn machine_code(&self) -> Vec<&[u8]> {
        let Form::Native { entries, .. } = &self.form else { return Vec::new() };
        // SAFETY: the pages are readable and never written again, and live as long as `self`.
        let bytes = |(&entry, &size): (&Entry, _)| unsafe { slice::from_raw_parts(entry as *const u8, size) };
        entries.iter().zip(&self.sizes).map(bytes).collect()
    }

    /// What the kernels were compiled for.
    #[inline]
    pub fn target(&self) -> Runnable {
        self.target
    }

    /// Runs a kernel. Its results are the documented ones under [`DefaultFloatMode`](crate::DefaultFloatMode).
    ///
    /// # Safety
    /// `arguments` must hold every word that the kernel reads. The memory that it then reads and writes must be valid
    /// for that, with exposed provenance, and no other thread may write what it touches or read what it writes.
    /// The target must [suit this thread](Runnable::suits_this_thread).
    #[inline]
    pub unsafe fn call(&self, kernel: usize, arguments: &[i64]) {
        match &self.form {
            Form::Native { entries, pages } => {
                pages.prepare_this_thread();
                // SAFETY: `Runnable` proves that the host has the instructions, and the caller vouches for the memory.
                unsafe { entries[kernel](arguments.as_ptr()) }
            }
            Form::Interpreted(programs) => interpret(&programs[kernel], arguments, &mut ProcessMemory),
        }
    }
}

/// Only made inside [`Module::call`], whose caller vouches for every address.
struct ProcessMemory;

impl Memory for ProcessMemory {
    fn read(&mut self, address: i64, into: &mut [u8]) {
        // SAFETY: see the type. A masked access may name any address, but then for no bytes.
        unsafe {
            ptr::with_exposed_provenance::<u8>(address as usize).copy_to_nonoverlapping(into.as_mut_ptr(), into.len())
        }
    }

    fn write(&mut self, address: i64, from: &[u8]) {
        // SAFETY: as for `read`.
        unsafe {
            ptr::with_exposed_provenance_mut::<u8>(address as usize).copy_from_nonoverlapping(from.as_ptr(), from.len())
        }
    }
}
