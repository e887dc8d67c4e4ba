//! Machine code that is not yet executable.

use std::ops::Range;

/// Position-independent code for some kernels, followed by their constants.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct MachineCode {
    /// To be placed at the start of a page.
    pub bytes: Vec<u8>,
    /// Where each kernel's instructions are. It is entered at the first.
    pub kernels: Vec<Range<usize>>,
}
