//! What every back end is asked to do.

use std::fmt;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use crate::ir::{Kernel, Subgroups};

/// A kernel for any device, and what back ends have compiled of it.
pub struct Shader {
    /// No other shader of the process has it.
    pub id: u64,
    build: Box<dyn Fn(Subgroups) -> Kernel + Send + Sync>,
    #[cfg(feature = "cuda")]
    pub(crate) cuda: once_cell::race::OnceBox<crate::cuda::Library>,
}

impl Shader {
    /// `build` must give the same buffers, parameters and threads for all subgroups.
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
    /// A position among those memories.
    pub memory: usize,
    /// Its first byte there.
    pub offset: usize,
    /// No access goes past these.
    pub bytes: usize,
}

/// One run of a kernel. It sees all that earlier launches wrote.
#[derive(Clone)]
pub struct Launch {
    /// What runs.
    pub shader: Arc<Shader>,
    /// From 1 to [`MOST_WORKGROUPS`](Self::MOST_WORKGROUPS).
    pub workgroups: usize,
    /// One for each of the kernel's buffers.
    pub buffers: Vec<Binding>,
    /// The bits of each of the kernel's parameters. Those above its width do not count.
    pub parameters: Vec<u64>,
}

impl Launch {
    /// CUDA's limit.
    pub const MOST_WORKGROUPS: usize = i32::MAX as usize;
}

/// A memory that a back end makes on its own device, for one call.
#[derive(Clone, Copy, Debug)]
pub enum Staged<'a> {
    /// A copy of these bytes.
    Input(&'a [u8]),
    /// This many bytes, which are handed back.
    Output(usize),
    /// A copy of these bytes, which is handed back.
    Updated(&'a [u8]),
    /// This many bytes.
    Scratch(usize),
}

impl<'a> Staged<'a> {
    /// Its size.
    pub fn bytes(self) -> usize {
        match self {
            Self::Input(bytes) | Self::Updated(bytes) => bytes.len(),
            Self::Output(bytes) | Self::Scratch(bytes) => bytes,
        }
    }

    /// What it starts with, if that matters.
    pub fn initial(self) -> Option<&'a [u8]> {
        if let Self::Input(bytes) | Self::Updated(bytes) = self { Some(bytes) } else { None }
    }

    /// Whether its bytes are handed back.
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
    /// Zeros on the host, or the failure to find room for them.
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
