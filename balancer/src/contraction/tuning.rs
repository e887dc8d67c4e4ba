//! The constants of contractions. None of them changes a bit of any result. The shapes of a GPU's tiles were compared
//! on an H200, and the costs of its model are fitted to those times. Most constants of a CPU follow from the sizes of
//! caches, and were not varied.

const KIB: usize = 1024;

/// Shorter runs are unrolled by the plain loops, which then need no tiles.
pub const CONTRACTED_RUN: usize = 17;
/// No tile uses a value more often than this, so a longer loop is no better as `m` or `n`.
pub const REUSE_WORTH_HAVING: usize = 256;
/// The most words that a lane may accumulate, and that the step may take from each side.
pub const MOST_WORDS: usize = 4;

// A CPU

/// Up to this length of `m`, the other side is read where it lies. Beyond it, packing that side pays.
pub const FEW_ROWS: usize = 32;
/// The most rows in a tile of registers.
pub const REGISTER_ROWS: usize = 8;
/// With more rows than that, vectors lie along `k` only if it has this many elements to pay for folding them.
pub const FOLDED_RUN: usize = 256;
/// The rows that are packed together. It is a multiple of the usual heights of a register tile and of a transposed square.
pub const PANEL_ROWS: usize = 48;
/// The packed values of the side of `n`, for one block. They stay in L2 while all rows of a tile pass.
pub const PACKED_N_BYTES: usize = 512 * KIB;
/// The packed values of a few rows, for several blocks.
pub const PACKED_M_BYTES: usize = 256 * KIB;
/// What one call with vectors along `k` reads of the side of `n`. It prefetches as much for the next call.
pub const STRIP_BYTES: usize = 32 * KIB;
/// Rows of up to this many blocks prefetch the next strip, and longer ones their own next block.
pub const SHORT_ROW_BLOCKS: usize = 4;
/// The folds of one call with vectors along `n`, if that side is read where it lies. A few such tiles should fit L1.
pub const STRIP_FOLD_BYTES: usize = 8 * KIB;
/// The longest `n` of a tile of few rows.
pub const FEW_ROWS_TILE: usize = 1024;
/// The states of a tile, on all levels of the tree of blocks.
pub const TILE_STATE_BYTES: usize = 4096 * KIB;
/// Tiles shrink until each thread has this many, which evens out their work.
pub const TILES_PER_THREAD: usize = 4;
/// They do not shrink below this side for that, since packing would take over. Threads split `k` instead.
pub const LEAST_SHARED_SIDE: usize = 64;

// A GPU

/// Up to this length of `m`, threads load their operands themselves. Beyond it they share them in workgroup memory.
pub const UNSTAGED_ROWS: usize = 8;
/// The threads in a workgroup that shares its operands, and in one that does not.
pub const THREADS: [usize; 2] = [256, 128];
/// The latter grows along `k` while it would leave each multiprocessor fewer tiles than this.
pub const UNSTAGED_TILES: usize = 8;
/// The 32-bit words that a thread may accumulate. The model chooses.
pub const THREAD_FOLD_WORDS: [usize; 2] = [64, 32];
/// The same if it loads its own operands. It then waits for memory, which more threads hide better.
pub const UNSTAGED_FOLD_WORDS: usize = 32;
/// The words of folds that wait in a thread's registers for their partners.
pub const HELD_FOLD_WORDS: usize = 128;
/// The words of states that do so.
pub const HELD_STATE_WORDS: usize = 32;
/// The steps that such a thread loads together.
pub const UNSTAGED_STEPS: usize = 8;
/// What bringing a value into workgroup memory costs, in steps.
pub const STAGING_STEPS: usize = 12;
/// What that costs more if its side lies along `k`, and no other member of the team needs its neighbour.
pub const SCATTERED_STEPS: usize = 64;
/// What taking a value from workgroup memory costs.
pub const FETCHING_STEPS: f64 = 0.4;
/// What each step costs more if all folds that wait do so in scratch. Each level in registers halves it.
pub const STACK_STEPS: f64 = 0.55;
/// What joining one member's fold through workgroup memory costs.
pub const EXCHANGE_STEPS: usize = 8;
/// What packing a value costs.
pub const PACKING_STEPS: f64 = 45.0;
/// What a further launch costs.
pub const LAUNCH_STEPS: f64 = 5e7;
/// The most scratch that a packed side may take.
pub const PACKED_SIDE_BYTES: usize = 512 * KIB * KIB;
/// The words that a thread loads for the next stage while it works on this one.
pub const STAGED_WORDS: usize = 24;
/// The most turns that follow each other without a loop, and the most steps of all its results that a thread has there.
pub const UNROLLED: [usize; 2] = [4, 2048];
/// Folds and states beyond the registers wait in scratch. Workgroups take turns on this much of it.
pub const STACK_BYTES: usize = 64 * KIB * KIB;
/// Workgroups that run together cover this many tiles along `m`, so that both sides come from L2.
pub const TILE_ROWS_TOGETHER: usize = 16;
/// The most subtrees that `k` is split into.
pub const MOST_UNITS: usize = 256;

// Attention

/// The scores that a thread has at once. They should stay in L2.
pub const CPU_SCORE_BYTES: usize = 512 * KIB;
/// The scores that a GPU has at once.
pub const GPU_SCORE_BYTES: usize = 128 * KIB * KIB;
/// However many keys there are, this many queries share the cost of packing them.
pub const LEAST_CHUNK_QUERIES: usize = 192;
