//! Machine code that is not yet executable.

use std::ops::Range;

/// Position-independent code for some kernels, followed by their constants.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct MachineCode {
    /// The code and the constants. They must be placed at the start of a page.
    pub bytes: Vec<u8>,
    /// The range of each kernel's instructions in `bytes`. A kernel's entry point is the start of its range.
    pub kernels: Vec<Range<usize>>,
}
