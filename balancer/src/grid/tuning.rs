//! The constants that trade one kind of speed for another on a GPU. None of them changes a bit of any result.
//!
//! Each was varied on an H200, nearly all by both halving and doubling: those of launches on the workload table and on 150
//! to 900 other shapes and views, and the others on fused layers, segments, bags or ranges. Factors are for the problem
//! that moved most. *Level* means that none moved by more than the noise, which is 1.2 times for a launch of a few
//! microseconds.

// Loads

/// The widest load. It is the hardware's.
pub const VECTOR_BYTES: usize = 16;
/// Threads side by side read this much contiguous memory if they can: a cache line. Half: columns are 1.3 times slower.
pub const LINE_BYTES: usize = 128;
/// The least that they should: one sector of a line. Twice as much: 1.6 times slower.
pub const SECTOR_BYTES: usize = 32;
/// Loads are issued this far ahead of their first use, so that all are in flight unless registers would run out. Half: a
/// layer norm is 1.7 times slower.
pub const LOADS_AHEAD: usize = 16;
/// The largest step that is compiled in. Level.
pub const KNOWN_STEP: usize = 16;
/// A run that takes turns among up to this many far streams has one team in each subgroup: up to 1.8 times faster. Twice
/// as many: from 1.05 times slower to 1.2 times faster.
pub const INTERLEAVED_STREAMS: usize = 32;
/// Up to this length of run, threads lie along a broadcast whose results are neighbours (up to 5 times faster), or in
/// strips. Half: 1.5 times slower. Twice is level for strips.
pub const STORE_BOUND_RUN: usize = 16;

// A thread's share

/// The input that a thread takes along rows, all in flight at once. Half: 1.2 times slower. Twice: 1.3.
pub const THREAD_BYTES: usize = 128;
/// The same across results, or if a block is folded twice. Half: from 1.15 times slower to 1.3 times faster.
pub const FULL_THREAD_BYTES: usize = 256;
/// A thread with less input than this takes several results. Half: 1.4 times either way. Twice: 1.8 times slower.
pub const LEAST_THREAD_BYTES: usize = 128;
/// The most results that it then takes, or groups of adjacent ones. Half: 1.8 times slower.
pub const MOST_REPEATS: usize = 8;
/// The most loads of a thread that needs no more to follow the order. Half or twice: 1.4 to 1.7 times slower.
pub const MOST_LOADS: usize = 32;
/// The same down long columns, if a load is less than a word. Half: 1.7 times slower.
pub const MOST_LIGHT_LOADS: usize = 64;
/// The elements that a thread keeps in registers from one pass to the next. Half: a layer norm is 1.1 times slower.
pub const HELD_ELEMENTS: usize = 64;
/// The operations on a thread's elements. A quarter: a long bf16 softmax is 1.6 times slower. More would only make a
/// kernel slow to compile.
pub const THREAD_OPERATIONS: usize = 2048;
/// The elements of an array that only the write needs, such as weights, that wait in registers at a time. Level.
pub const WAITING_ELEMENTS: usize = 16;
/// Odd numbers of columns, or of elements in a row, up to this are loaded whole by one thread. 3: 2.3 times slower.
pub const NARROW: usize = 7;

// Rows shorter than a block

/// A thread of such a row takes this much of it. Half: 1.2 times slower.
pub const SHORT_ROW_BYTES: usize = 64;
/// The loads that are worth a thread. Half is level.
pub const SHORT_ROW_LOADS: usize = 4;
/// A team need not be larger than this to use up its sectors. Half or twice: 1.5 times slower.
pub const SHORT_ROW_TEAM: usize = 8;
/// A row that cannot be loaded as vectors goes to one thread up to this length: up to 5 times faster than to a team.
/// Twice as much: from 1.3 times slower to 1.5 times faster.
pub const LONE_ROW: usize = 32;
/// Its most bytes. Half is level.
pub const LONE_ROW_BYTES: usize = 128;
/// The same if the row is also written, which no cache gathers. Twice as much: 2.6 times slower.
pub const WRITTEN_LONE_ROW_BYTES: usize = 24;
/// The most turns that L1 may take over such rows' loads. Beyond it a team is up to 5 times faster, though up to 1.4 times
/// slower for a variance of bytes. Within it, a team is from 1.5 times faster to 5 times slower.
pub const LONE_ROW_TURNS: usize = 128;

// Bands

/// The least elements, for each multiprocessor, that are taken in bands. At this size they are level with the usual
/// layout, and at 100 times as much up to 9 times faster.
pub const BANDED_ELEMENTS: usize = 2048;
/// The loads of a thread in a band. Half: 1.5 times slower. Twice: 2.2.
pub const BAND_LOADS: usize = 64;
/// The most threads across a band's rows and in their teams. Half: 1.4 times slower. Twice: 1.15 either way.
pub const BAND_WORKGROUP: usize = 256;

// Nests

/// The longest inner run that a thread folds into one element of the next: up to 10 times faster than a launch of its
/// own. Half: 1.2 times slower in the mean. Twice: level in the mean, and up to 1.6 times slower.
pub const NESTED_RUN: usize = 16;
/// The same if the next run lies nearer in memory. Twice as much: up to 1.6 times slower.
pub const FAR_NESTED_RUN: usize = 8;
/// The most operations of a thread that then takes a whole lane. Half: argmax is 1.1 times slower in the mean. Twice is
/// level.
pub const NESTED_OPERATIONS: usize = 2048;

// Strips

/// The neighbours in the output that threads side by side store, for a run of one element: up to 8 times faster than
/// without. A longer run takes so many times fewer. Half: 1.1 times slower in the mean.
pub const STRIP: usize = 32;
/// The least that they store. Half or twice: 1.05 times slower in the mean.
pub const SHORTEST_STRIP: usize = 4;
/// The least slots between such neighbours for which a strip pays. Half is level.
pub const STRIP_DISTANCE: usize = 16;

// Workgroups

/// The threads of a usual workgroup. Half: 1.8 times slower. Twice: from 1.2 times slower to 1.35 times faster.
pub const WORKGROUP: usize = 128;
/// The most threads with a full load each, if that spares a launch. Twice as many: 1.25 times slower.
pub const FULL_WORKGROUP: usize = 512;
/// With more operations than this in each thread, such a workgroup is half as large, so that a second fits on the
/// multiprocessor and loads while the first computes: up to 1.2 times faster.
pub const BUSY_THREAD_OPERATIONS: usize = 1024;
/// The least threads in each workgroup of a cluster. Half: from 1.1 times slower to 1.05 times faster.
pub const CLUSTER_WORKGROUP: usize = 256;
/// The multiprocessors of a large GPU. The next figures are for each of them. Half or twice: 1.2 to 1.4 times slower.
pub const PROCESSORS: usize = 128;
/// Workgroups shrink while there are fewer than this. Half: 1.3 times either way. Twice: 1.4 times slower.
pub const ENOUGH_WORKGROUPS: usize = 2;
/// The least that they shrink to. Level.
pub const SMALLEST_WORKGROUP: usize = 64;
/// Threads take less each while there are fewer than this, since latency is then all that counts. Half: 1.5 times
/// slower. Twice: 2.3.
pub const ENOUGH_THREADS: usize = 512;
/// Results that a broadcast repeats are computed once if that spares this many elements: about a launch's worth. Level.
pub const SPARED_ELEMENTS: usize = 1 << 16;

// Rows that grow

/// Up to this many rows may be a decoder's, whose length changes with every token.
pub const FEW_ROWS: usize = 4096;
/// The bounds that such rows are planned for, if they are whole vectors and if they are not. With the kernel for a
/// length of 1, that makes eight.
pub const GROWING_ALIGNED: [usize; 4] = [512, 1024, 2048, 4096];
/// See [`GROWING_ALIGNED`].
pub const GROWING_UNALIGNED: [usize; 3] = [512, 2048, 4096];

// Merging

/// The bytes of stored states that one thread merges. Level.
pub const MERGED_BYTES: usize = 128;
/// A merge of more operations than this, such as that of logsumexp, is left to the first subgroup of each row.
pub const LIGHT_MERGE: usize = 8;
/// A merge of more operations than this, such as a variance's, is done by few threads with several states each.
pub const COSTLY_MERGE: usize = 32;
/// The threads of such a workgroup, unless more would spare a launch.
pub const COSTLY_MERGE_WORKGROUP: usize = 256;
/// States larger than this go from thread to thread through workgroup memory, not by shuffles. Level.
pub const SHUFFLED_STATE_BYTES: usize = 64;
/// The words that a thread joins after one trip through workgroup memory. With a trip for each level, a launch takes
/// 0.15 us longer. Half: 1.2 times slower.
pub const GATHERED_WORDS: usize = 16;

// Segments

/// The rows of features in a stream block are shared among workgroups while there are fewer than this for each
/// multiprocessor. Twice as many: 1.15 times slower.
pub const SPLIT_WORKGROUPS: usize = 32;
/// The words of the folds that a thread works on at once. It takes further lanes in further rounds. Half: a variance is
/// 1.1 times slower.
pub const HELD_WORDS: usize = 8;
/// The elements that a thread reads from workgroup memory between two branches, if it has only one lane. Level.
pub const STAGED_STEPS: usize = 4;

// Lists of tensors. These two have not been varied.

/// The threads that reduce a chunk. It is twice the usual, so that a tensor leaves half as many states to merge.
pub const LIST_WORKGROUP: usize = 256;
/// The bytes of stored states that one thread merges at a time.
pub const LIST_MERGED_BYTES: usize = 64;

// Ranges

/// The vectors that a thread has in flight while it moves ranges. Half: 1.13 times faster for tiny requests, and 1.07
/// times slower for those of 100 bytes. Twice: 1.45 times slower.
pub const RANGE_VECTORS: usize = 4;
/// The most loads of single elements that it has in flight instead. Level.
pub const RANGE_LOADS: usize = 16;
/// How often it should do so, to pay for reading its entry. Level.
pub const RANGE_ROUNDS: usize = 2;
