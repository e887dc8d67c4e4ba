//! x
/// x
pub const BLOCK: usize = 512;
/// x
pub const LANES: usize = 32;
