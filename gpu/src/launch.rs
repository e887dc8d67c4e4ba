//! The interface of every back end: shaders, their launches, and the memories that those use.

use std::fmt;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use crate::ir::{Kernel, Subgroups};

/// A kernel that can be written for any subgroup size, with the code that back ends have compiled from it.
pub struct Shader {
    /// A number that is unique within the process.
    pub id: u64,
    build: Box<dyn Fn(Subgroups) -> Kernel + Send + Sync>,
    #[cfg(feature = "cuda")]
    pub(crate) cuda: once_cell::race::OnceBox<crate::cuda::Library>,
}

impl Shader {
    /// Creates a shader. `build` must give the same buffers, parameters and thread count for every subgroup size.
    pub fn new(build: impl Fn(Subgroups) -> Kernel + Send + Sync + 'static) -> Arc<Self> {
        static NEXT: AtomicU64 = AtomicU64::new(0);
        Arc::new(Self {
            id: NEXT.fetch_add(1, Ordering::Relaxed),
            build: Box::new(build),
            #[cfg(feature = "cuda")]
            cuda: once_cell::race::OnceBox::new(),
        })
    }

    /// Writes the kernel.
    pub fn build(&self, subgroups: Subgroups) -> Kernel {
        (self.build)(subgroups)
    }
}

/// A kernel's buffer: a part of one of the memories of a call.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Binding {
    /// The memory's position in the call's list of memories.
    pub memory: usize,
    /// The offset of the buffer in that memory, in bytes.
    pub offset: usize,
    /// The size of the buffer. The kernel accesses nothing past it.
    pub bytes: usize,
}

/// One run of a kernel. It sees all that earlier launches wrote.
#[derive(Clone)]
pub struct Launch {
    /// The kernel to run.
    pub shader: Arc<Shader>,
    /// The number of workgroups, from 1 to [`MOST_WORKGROUPS`](Self::MOST_WORKGROUPS).
    pub workgroups: usize,
    /// One for each of the kernel's buffers.
    pub buffers: Vec<Binding>,
    /// The bits of each of the kernel's parameters. Bits above a parameter's width are ignored.
    pub parameters: Vec<u64>,
}

impl Launch {
    /// CUDA's limit.
    pub const MOST_WORKGROUPS: usize = i32::MAX as usize;
}

/// A memory that a back end allocates on its device for one call on host data.
#[derive(Clone, Copy, Debug)]
pub enum Staged<'a> {
    /// Filled with these bytes before the launches.
    Input(&'a [u8]),
    /// This many bytes, copied back to the host after the launches.
    Output(usize),
    /// Filled with these bytes before the launches, and copied back after them.
    Updated(&'a [u8]),
    /// This many bytes, which are never copied.
    Scratch(usize),
}

impl<'a> Staged<'a> {
    /// The size of the memory, in bytes.
    pub fn bytes(self) -> usize {
        match self {
            Self::Input(bytes) | Self::Updated(bytes) => bytes.len(),
            Self::Output(bytes) | Self::Scratch(bytes) => bytes,
        }
    }

    /// The bytes that the memory is filled with, if any.
    pub fn initial(self) -> Option<&'a [u8]> {
        if let Self::Input(bytes) | Self::Updated(bytes) = self { Some(bytes) } else { None }
    }

    /// Whether the memory is copied back to the host.
    pub(crate) fn is_returned(self) -> bool {
        matches!(self, Self::Output(_) | Self::Updated(_))
    }
}

/// Why a back end could not do something, in words for users.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Failure {
    /// There is no driver or device, or it failed.
    Device(String),
    /// The device lacks a type.
    Type(String),
    /// A buffer does not suit the device.
    Buffer(String),
    /// Memory ran out.
    Memory(String),
}

impl Failure {
    /// Allocates `bytes` zeros on the host, or fails with `Failure::Memory`.
    pub fn zeros(bytes: usize) -> Result<Vec<u8>, Self> {
        let mut zeros = Vec::new();
        zeros.try_reserve_exact(bytes).map_err(|_| Self::Memory(format!("no host memory for {bytes} bytes")))?;
        zeros.resize(bytes, 0);
        Ok(zeros)
    }
}

impl fmt::Display for Failure {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (Self::Device(message) | Self::Type(message) | Self::Buffer(message) | Self::Memory(message)) = self;
        f.write_str(message)
    }
}

impl std::error::Error for Failure {}
