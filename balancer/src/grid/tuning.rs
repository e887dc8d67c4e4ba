//! Every constant that trades one kind of speed for another on a GPU. None of them changes a bit of any result.
//!
//! Measurements are from an H200, on the workload table. A constant without one changed nothing by more than 3% when it
//! was halved or doubled, or has not been varied.

/// The widest load.
pub const VECTOR_BYTES: usize = 16;
/// Threads side by side read this much contiguous memory if they can: a cache line. With half, columns are 1.25 times slower.
pub const LINE_BYTES: usize = 128;
/// The least that they should: one sector of a line.
pub const SECTOR_BYTES: usize = 32;
/// The input that a thread takes along rows, all in flight at once. Twice as much is no faster, and slower to compile.
pub const THREAD_BYTES: usize = 128;
/// The same across results, or if a block is folded twice. With half, a variance of long rows is 1.14 times slower.
pub const FULL_THREAD_BYTES: usize = 256;
/// A thread with less input than this takes several results.
pub const LEAST_THREAD_BYTES: usize = 128;
/// The most results that it then takes, or groups of adjacent ones.
pub const MOST_REPEATS: usize = 8;
/// The most loads of a thread that needs no more to follow the order.
pub const MOST_LOADS: usize = 32;
/// The elements that a thread keeps in registers from one pass to the next.
pub const HELD_ELEMENTS: usize = 64;
/// The operations on a thread's elements. More would only make a kernel slow to compile.
pub const THREAD_OPERATIONS: usize = 512;
/// The loads of each thread along a short row. With fewer, shuffles outnumber them.
pub const SHORT_ROW_LOADS: usize = 4;
/// Odd numbers of columns, or of elements in a row, up to this are loaded whole by one thread.
pub const NARROW: usize = 7;
/// The threads of a usual workgroup. With 256 logsumexp is 1.27 times slower, and with 64 a sum of colours 1.1 times.
pub const WORKGROUP: usize = 128;
/// The most threads with a full load each, if that spares a launch.
pub const FULL_WORKGROUP: usize = 512;
/// The multiprocessors of a large GPU. The next figures are for each of them.
pub const PROCESSORS: usize = 128;
/// Workgroups shrink, down to `SMALLEST_WORKGROUP`, while there are fewer than this.
pub const ENOUGH_WORKGROUPS: usize = 2;
/// The rows of features in a stream block are shared among workgroups while there are fewer than this.
pub const SPLIT_WORKGROUPS: usize = 64;
/// See [`ENOUGH_WORKGROUPS`].
pub const SMALLEST_WORKGROUP: usize = 64;
/// Threads take less each while there are fewer than this, since latency is then all that counts.
pub const ENOUGH_THREADS: usize = 256;
/// Results that a broadcast repeats are computed once if that spares this many elements: about a launch's worth.
pub const SPARED_ELEMENTS: usize = 1 << 16;
/// The bytes of stored states that one thread merges.
pub const MERGED_BYTES: usize = 128;
/// States larger than this go from thread to thread through workgroup memory, not by shuffles.
pub const SHUFFLED_STATE_BYTES: usize = 64;
/// The largest step that is compiled in.
pub const KNOWN_STEP: usize = 16;
/// The elements of an array that only the write needs, such as weights, that wait in registers at a time.
pub const WAITING_ELEMENTS: usize = 16;
/// Loads are issued this far ahead of their first use, so that all are in flight unless registers would run out.
pub const LOADS_AHEAD: usize = 16;
/// The words of the folds that a thread works on at once. It takes further lanes in further rounds.
pub const HELD_WORDS: usize = 8;
/// The elements that a thread reads from workgroup memory between two branches, if it has only one lane.
pub const STAGED_STEPS: usize = 4;
/// The vectors that a thread has in flight while it moves ranges.
pub const RANGE_VECTORS: usize = 4;
/// The most loads of single elements that it has in flight instead.
pub const RANGE_LOADS: usize = 16;
/// How often it should do so, to pay for reading its entry.
pub const RANGE_ROUNDS: usize = 2;
