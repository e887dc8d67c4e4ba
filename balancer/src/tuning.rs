//! The constants that trade one kind of speed for another on a CPU. None of them changes a bit of any result.
//!
//! Measurements are from 2 cores of an AMD EPYC (Zen 3) with `avx2`, 32 KiB of L1 and 512 KiB of L2, or, where they say
//! so, of an Intel Xeon (Emerald Rapids) with `avx512`, 48 KiB and 2 MiB. There each constant was also halved and doubled
//! on 433 problems of the workload table and of two sweeps. Unless it says otherwise, that moved their geometric mean by
//! under 2% and none of them by more than the noise, 1.25 times. A few are from an older Xeon (Ice Lake) or a
//! newer EPYC (Zen 4 or Zen 5). *Level (Zen 4)* means that halving and doubling moved the geometric mean of 269 random
//! problems by 1% or less; single ones vary by 1.5 times there without any change.

use std::time::Duration;

const KIB: usize = 1024;

// Tiles

/// Input for one kernel call along rows. It only has to make the calls' overhead, some 150 cycles, vanish.
pub const STREAMING_TILE_BYTES: usize = 512 * KIB;
/// Input for one call along rows that a second pass reads again, from L2. At 32 KiB, which stays in L1, the calls'
/// overhead makes logsumexp 1.1 times slower (Zen 5).
pub const REVISITED_TILE_BYTES: usize = 128 * KIB;
/// The same across columns.
pub const REVISITED_COLUMNS_BYTES: usize = 256 * KIB;
/// Input for one tile of many small matrices, whose rows share cache lines but are read by separate calls. Half of it:
/// from 1.3 times slower to 1.4 times faster (Xeon).
pub const BATCH_TILE_BYTES: usize = 32 * KIB;
/// Blocks, or short rows, in one call along rows.
pub const MOST_PIECES: usize = 1024;
/// The piece of a row that a wide walk reads at once. Pieces of 12 KiB come from memory 1.4 times as fast as of 4 KiB.
pub const WIDE_ROW_BYTES: usize = 16 * KIB;
/// The least that a tile takes of a row, even if a second pass then reads from further away.
pub const SHORTEST_ROW_BYTES: usize = KIB;
/// The lanes' folds that a narrow walk collects, from several blocks, before it joins them. They should stay in L1.
pub const NARROW_BATCH: usize = 4096;
/// A block of an exact reducer, along rows and in a narrow matrix. Block sums of narrow integers rely on this bound.
pub const EXACT_BLOCK_BYTES: usize = 4 * KIB;
/// The least input in such a block of a narrow matrix, if threads need more blocks to share.
pub const SHARED_BLOCK_BYTES: usize = 64 * KIB;
/// Rows in a block of an exact reducer across wide columns: few, so that many threads can share them.
pub const EXACT_ROWS: usize = 128;
/// The same if it looks at them twice.
pub const REVISITED_ROWS: usize = 64;
/// The buffer that contiguous pieces of a run are copied into. Twice as much leaves L1: up to 1.6 times slower (Xeon).
pub const COPIED_FEED_BYTES: usize = 32 * KIB;
/// The buffers of all other fed tiers together, which stay in L2. A block of rows then has room for 160 columns of sums,
/// or for 32 of variances: a group norm's usual number. Cutting those is up to 3.4 times slower (Zen 5).
pub const FEED_BYTES: usize = 320 * KIB;
/// The piece of memory that each column of a band takes. Bands are 1.3 to 9 times faster than chunks that take less. Half
/// or twice as much: up to 1.5 times slower (Ice Lake).
pub const BAND_BYTES: usize = 128;
/// The fewest rows that a staggered band's vectors lie across, unless its columns follow each other without a gap.
pub const LEAST_STAGGERED_ROWS: usize = 8;
/// About how many times faster than a packed band such a band is.
pub const STAGGERING_GAIN: usize = 2;
/// The records of such a band. A quarter of it is up to 1.3 times slower for tall matrices (Zen 5).
pub const STAGGERED_RECORDS_BYTES: usize = 192 * KIB;
/// Addresses that are this far apart fall in the same set of L1, on most cores.
pub const L1_WAY_BYTES: usize = 4 * KIB;
/// Rows that are a multiple of this apart fall in a few sets of L1.
pub const ALIASING_ROW_BYTES: usize = KIB;
/// A thread's buffers for all tiers together. Half: up to 1.9 times slower (Xeon).
pub const THREAD_SCRATCH_BYTES: usize = 600 * KIB;

// The choice of a walk

/// Cycles to put one element into a vector by itself. Half or twice: up to 3.4 times slower (Xeon).
pub const GATHER_CYCLES: f64 = 1.0;
/// Extra cycles for an element whose cache line has to wait for an outer loop to use the rest of it.
pub const SCATTERED_LINE_CYCLES: f64 = 3.0;
/// The same if the lines are too many for their sets of L1, and so are fetched again for each element (Zen 5).
pub const ALIASING_LINE_CYCLES: f64 = 20.0;
/// Cycles to start a row and fold its last vector. Half or twice: up to 5 times slower (Xeon).
pub const ROW_CYCLES: f64 = 5.0;
/// Vector operations that a core does in a cycle. Level (Zen 4).
pub const OPERATIONS_PER_CYCLE: f64 = 3.0;
/// Elements at a step are loaded whole and shuffled if each load brings at least this many. Level (Zen 4).
pub const SHUFFLED_ELEMENTS: usize = 4;
/// A dimension with fewer points than this is too short to carry a loop. Level (Zen 4).
pub const FEW_POINTS: usize = 4;
/// The longest run that is unrolled completely. 8: up to 2.6 times slower. 32: up to 1.5 times faster in cache (Xeon),
/// but more streams than `STREAMS` allows.
pub const DIRECT_RUN: usize = 16;
/// The sources of an unrolled run that one load brings for a result, if they are adjacent and the results are not.
pub const ADJACENT_SOURCES: usize = 4;
/// Cycles to put one such element into its vector. Rows of 4 to 12 are then 1.6 to 2.5 times faster than when gathered. With
/// less, rows of 16 would leave the walk along them, which is up to 2.3 times faster for those (Zen 5).
pub const TRANSPOSING_CYCLES: f64 = 0.38;
/// The same for elements of 8 or 16 bits in vectors of 32 bytes. Rows of 8 to 16 then take the walk along them, which is up
/// to 2.5 times faster.
pub const NARROW_TRANSPOSING_CYCLES: f64 = 0.8;
/// With this many lanes, such rows are loaded as whole vectors if they have no gaps.
pub const DEINTERLEAVED_LANES: usize = 16;
/// That may take this many shuffles for each vector. The other way takes five.
pub const DEINTERLEAVING_SHUFFLES: usize = 4;
/// The most operations that unrolling may take. Half: up to 2.2 times slower (Xeon).
pub const DIRECT_OPERATIONS: usize = 160;
/// The shortest run that is walked as a narrow matrix; up to twice this, only with a few columns. Half: up to 3.4 times
/// slower. Twice: up to 1.5 (Xeon).
pub const NARROW_RUN: usize = 64;
/// Rows up to this size are walked as a narrow matrix, which keeps reading in long streams. Twice as much: up to 1.4
/// times slower (Xeon).
pub const NARROW_ROW_BYTES: usize = 2 * KIB;
/// The same for an exact reducer that tracks positions or has vectors of [`SWEEPING_VECTOR_BYTES`]. Its wide walk is a
/// single sweep. Twice as much: up to 1.7 times slower. Half: up to 1.35 (Zen 5).
pub const NARROW_EXACT_ROW_BYTES: usize = KIB;
/// With shorter vectors than this, such a sweep of an extreme is up to 1.25 times slower than the narrow walk.
pub const SWEEPING_VECTOR_BYTES: usize = 64;
/// Rows with gaps between them are a narrow matrix only up to this size.
pub const NARROW_SPACED_ROW_BYTES: usize = 256;
/// Fewer elements do not pay for a call along rows. Taking the rows of a longer dimension is 2.7 to 5.5 times faster
/// (Xeon).
pub const BRIEF_CALL_ELEMENTS: usize = 256;
/// A position among several axes is found in a copy if the nearest is shorter than this: 1.6 times faster at 40, and up
/// to 5 times at 5 (Xeon).
pub const PACKED_SEARCH_ROW: usize = 48;
/// A copy that transposes costs this many plain ones. Level (Zen 4).
pub const TRANSPOSING_COST: usize = 4;
/// Along rows of up to this many vectors, a position is tracked in one pass: up to 1.5 times faster than with two. At
/// twice the length, with `avx2`, it is 1.35 times slower (Xeon), and so it is within [`KNOWN_ROW`] (Zen 5).
pub const TRACKED_VECTORS: usize = 256;

// Phases

/// The states of inner runs are stored whole, and reduced in a second phase, if they fit in this. Half: 1.3 times
/// either way (Xeon).
pub const STORED_STATES_BYTES: usize = 128 * KIB;
/// They may take that much for each thread, while the input is this many times larger.
pub const STORED_STATES_SHARE: usize = 16;
/// So are the states of all runs, if that fuses a loop shorter than this with the next: over 2 times faster for 3 or 4.
pub const REORDERED_LEN: usize = 256;
/// A result that a broadcast repeats is computed once and copied if it has this many elements. 16: up to 2 times
/// slower; 32: up to 5 (Xeon).
pub const COPIED_RESULT_ELEMENTS: usize = 8;
/// The elements that this must spare in all, to pay for a second phase. Twice as many: up to 1.5 times slower (Xeon).
pub const SPARED_ELEMENTS: usize = 4 * KIB;

// Streams and prefetches

/// Input of this size stays in L2, where streams and prefetches only cost: 1.3 times, for argmax of f32.
pub const NEAR_BYTES: usize = KIB * KIB;
/// Rows read side by side. Their distance often puts them all in one set of an 8-way cache: 16 are 1.5 times slower. 4
/// are up to 2 times slower (Xeon).
pub const STREAMS: usize = 8;
/// Rows of a narrow matrix that are this far apart count as separate streams. Twice as much: up to 1.45 times slower
/// (Xeon).
pub const FAR_STREAM_BYTES: usize = 2 * KIB;
/// A row is read as several streams if each is at least this long. Two streams come from memory 1.15 times as fast as
/// one (Zen 3 and Ice Lake), but adjacent blocks read side by side are slower than one after the other.
pub const SHORTEST_STREAM_BYTES: usize = 32 * KIB;
/// How far ahead short rows are prefetched: 1.2 times faster than not at all for rows of 64 bytes.
pub const ROW_AHEAD_BYTES: usize = 2 * KIB;
/// Rows of this size are left to the hardware, which is up to 1.2 times faster alone than with help, from L3 and from memory.
/// That holds for a loop that only loads: one that widens is 1.07 times slower without help.
pub const PREFETCHED_ROW_BYTES: usize = 4 * KIB;
/// How far ahead rows of a few elements are prefetched while they are gathered: 1.5 times faster than not at all.
pub const GATHER_AHEAD_BYTES: usize = 4 * KIB;
/// How far ahead the rows of a pack are prefetched beyond [`FAR_BYTES`]: 1.1 to 2.2 times faster than not at all. Half
/// or twice: 1.3 times either way. From L3 it is up to 1.1 times slower (Zen 5).
pub const PACK_AHEAD_BYTES: usize = 4 * KIB;
/// How far ahead each of several rows is prefetched. Anything up to 1 KiB measures the same, but for a Zen 5, where that
/// is up to 1.15 times slower from L3.
pub const COLUMN_AHEAD_BYTES: usize = 256;
/// The same for a long run without gaps, in an input beyond [`FAR_BYTES`]: 1.15 times faster in the mean, and up to 1.7.
/// Half gains two thirds of that. Twice: 1.3 times either way (Zen 5).
pub const FAR_COLUMN_AHEAD_BYTES: usize = KIB;
/// How far ahead such an input's rows are prefetched if that is into L2. Half is level, and twice 1.06 times slower (Zen 4).
pub const STAGED_ROW_AHEAD_BYTES: usize = KIB;
/// What a step across columns then takes of each row. Half is level; four times as much is 1.07 times slower in the mean, and
/// up to 1.3 (Zen 4).
pub const STAGED_STEP_BYTES: usize = 128;
/// Input of this size comes mostly from memory. Prefetching further loses at 8 MiB, and gains at 16 (Zen 5).
pub const FAR_BYTES: usize = 12 * KIB * KIB;
/// The most lanes of a short run in one sweep over wide columns. For 49 rows, 4 are 1.6 times as fast as 1.
pub const LANES_TOGETHER: usize = 4;
/// Such sweeps prefetch the next one's rows if their own are shorter than this: 1.3 times faster at 1 KiB, none at 8.
pub const SHORT_SWEEP_BYTES: usize = 8 * KIB;
/// A second pass with this many operations has time to prefetch the next tile: logsumexp gains 1.2 times.
pub const PREFETCHING_COST: usize = 8;

// Code

/// The longest row whose length is compiled in. Half: up to 1.4 times slower (Xeon).
pub const KNOWN_ROW: usize = 128;
/// A row of known length is scanned for its extreme if it has this many vectors.
pub const SCANNED_VECTORS: usize = 8;
/// The largest step between lanes that is compiled in.
pub const KNOWN_STEP: usize = 16;
/// A core that needs more chains than this gets several rows side by side: a modelled A64FX is then 3 times faster. A Zen 5
/// would be up to 1.8 times slower.
pub const OVERLAPPED_CHAINS: usize = 8;
/// A step of up to this many operations waits for its chains, and gains from more blocks side by side: 1.1 times for a
/// variance in cache (Zen 5).
pub const LIGHT_STEP_OPERATIONS: usize = 4;
/// A loop along a row with this many operations is long enough to hide its own overhead.
pub const LOOP_OPERATIONS: usize = 64;
/// The most groups of vectors in one iteration of that. Level (Zen 4).
pub const LOOP_GROUPS: usize = 4;
/// The operations for a loop across results.
pub const MAP_OPERATIONS: usize = 80;
/// The most vectors in one iteration of that. Level (Zen 4).
pub const MAP_VECTORS: usize = 4;
/// A step of about this many operations fills the core's scheduler by itself. Level (Zen 4).
pub const LONG_STEP_OPERATIONS: usize = 8;
/// Across columns, a step of this many takes one vector at a time. Level (Zen 4).
pub const HEAVY_STEP_OPERATIONS: usize = 20;
/// A piece of known length that takes no more operations than this gets no loop.
pub const STRAIGHT_OPERATIONS: usize = 100;
/// A narrow matrix whose rows are at most this many vectors is read row by row: 1.4 times faster for N x 3 from memory.
pub const WHOLE_ROW_VECTORS: usize = 12;
/// Vectors side by side across many columns whose elements widen when loaded. For f16, 8 are 1.3 times as fast as 4.
pub const WIDENING_VECTORS: usize = 8;
/// The most columns of a rectangle that is transposed in registers. Whole vectors are up to 1.6 times faster than 8 (Zen 5).
pub const TRANSPOSED_COLUMNS: usize = 32;
/// The most rows of one. Half is level (Zen 5).
pub const TRANSPOSED_ROWS: usize = 16;
/// How many columns ahead such a copy prefetches: up to 1.5 times faster than not at all. 64 measures the same (Ice Lake).
pub const TRANSPOSED_COLUMNS_AHEAD: usize = 32;
/// The largest problem whose steps are recorded, which saves 60 to 300 ns a call.
pub const RECORDED_POINTS: usize = 64 * KIB;
/// The most steps that are recorded. Each holds 320 bytes while its problem is cached. With 16, small problems of
/// several axes are up to 1.4 times slower (Xeon).
pub const RECORDED_STEPS: usize = 32;

// Threads

/// The least work for each thread. Handing a task to a spinning thread and hearing back takes some 1500 cycles.
pub const THREAD_CYCLES: f64 = 4000.0;
/// The least work, in all, that is shared. The Xeon takes 8000 cycles to hear back, and with half of this one problem in
/// 25 is over 1.15 times slower.
pub const SHARING_CYCLES: f64 = 16_000.0;
/// The least work, in all, that pays for waking a sleeping thread. Twice as much: up to 2.6 times slower. Half is up to
/// 2.2 times faster if the thread stays awake for further calls (Xeon).
pub const WAKING_CYCLES: f64 = 50_000.0;
/// Subtrees for each thread of a split reduction: enough to even out the last one. Half: from 1.8 times slower to 1.5
/// times faster (Xeon).
pub const UNITS_PER_THREAD: usize = 16;
/// Partial results of a split reduction, for each thread.
pub const PARTIALS_BYTES: usize = 192 * KIB;
/// The least work in a slice, and the most slices for each thread. They absorb a late or a slowed thread.
pub const SLICE_CYCLES: usize = 32 * KIB;
/// See [`SLICE_CYCLES`], half of which made one problem 3.4 times slower (Xeon).
pub const MOST_SLICES: usize = 8;
/// A loop that spans no more of the output than this is not shared among threads, if others can be: from 1.35 times
/// slower to 9 times faster on two. Half or twice is level (Ice Lake).
pub const INTERLEAVED_RESULTS: usize = 1024;
/// That holds for results of up to this many elements. At 200 it is 1.15 times slower, and at 2000 2.7 times (Ice Lake).
pub const INTERLEAVED_RUN: usize = 64;
/// How much longer the busiest thread may work, so that no cache line is cut. Level (Zen 4).
pub const WHOLE_LINES_ALLOWANCE: f64 = 1.3;
/// The same so that no narrow matrix is cut. At 1.3 sums are up to 1.3 times slower, and at 2 logsumexp is 1.6 times slower.
pub const WHOLE_MATRIX_ALLOWANCE: f64 = 1.4;
/// The same so that no wide row is cut. Level (Zen 4).
pub const WHOLE_ROWS_ALLOWANCE: f64 = 1.125;
/// Partial results that one thread merges sooner than it could share them.
pub const SERIAL_MERGE_STATES: usize = 32 * KIB;

// Fusion, ragged rows and ranges. Each was varied on 4 to 16 problems of its kind (Ice Lake), and *level*
// means within the noise

/// The most rows that go through all stages of a program together. Level.
pub const MOST_TILE_ROWS: usize = 1024;
/// Where rows are interleaved, such a tile is this wide even if it then leaves the cache: shorter pieces of memory cost
/// more than reading the tile again.
pub const ACROSS_ROW_TILE_BYTES: usize = 4 * KIB;
/// It is never narrower than this in any array, so that each cache line is used whole.
pub const TRANSPOSED_ROW_TILE_BYTES: usize = 256;
/// A tile of rows that have windows is this many times as large, since only a part of each row is read.
pub const WINDOW_GROUPS: usize = 4;
/// Starting a group of such rows costs about as much as reducing this many points.
pub const WINDOW_GROUP_POINTS: usize = 8 * KIB;
/// The shortest row in which skipping what is outside a window pays.
pub const WINDOWED_ROW: usize = 128;
/// The most that a tile keeps of its elements in scratch. Longer rows come from memory anyway, and are computed again.
pub const KEPT_BYTES: usize = 2048 * KIB;
/// The fewest operations that keeping a value must spare, to pay for its store and its load.
pub const KEPT_OPERATIONS: usize = 8;
/// A map becomes part of its reducer's step if later passes then repeat at most this many of its operations.
pub const REPEATED_MAP_OPERATIONS: usize = 2;
/// The most operands and uniforms that such a map may have. Each takes a pointer, and the registers hold few more.
pub const DIRECT_SOURCES: usize = 8;
/// An output that is transposed against its input is computed into a square of this side, and transposed from there.
pub const TRANSPOSED_TILE: usize = 64;
/// The shortest sides for which that is done, which is also the most elements in a vector that it transposes.
pub const LEAST_TRANSPOSED_TILE: usize = 16;
/// Threads take whole tiles unless the busiest then has this many times its share.
pub const UNEVEN_TILES_ALLOWANCE: f64 = 1.2;
/// How far ahead the values and the indices of ragged rows are prefetched, in entries: up to 1.9 times faster than not at
/// all. Half or twice is level.
pub const ENTRIES_AHEAD: usize = 512;
/// The same for the rows of features that indices name. Half: up to 1.3 times slower.
pub const GATHERED_ROWS_AHEAD: usize = 8;
/// The most features in one call across them. Level.
pub const FEATURE_TILE: usize = 1024;
/// The least entries and rows, times features, for each thread. Level.
pub const THREAD_ENTRIES: usize = 8 * KIB;
/// The least of them, in all, that pay for waking one. Level.
pub const WAKING_ENTRIES: usize = 64 * KIB;
/// The least candidates of a top-k for each thread. Not varied.
pub const THREAD_CANDIDATES: usize = 4 * KIB;
/// The least of them, in all, that pay for waking one. Not varied.
pub const WAKING_CANDIDATES: usize = 32 * KIB;
/// The least input of a list of tensors for each thread, and the least in a subtree that a thread takes. Not varied.
pub const LIST_THREAD_BYTES: usize = 128 * KIB;
/// The least input of a list that pays for waking a thread. Not varied.
pub const LIST_WAKING_BYTES: usize = 1024 * KIB;
/// A subtree is at most a thread's share of the list divided by this, so that all threads end together. Not varied.
pub const LIST_PARTS_PER_THREAD: usize = 64;
/// Starting a request takes about as long as moving this many elements. Level.
pub const REQUEST_COST: usize = 32;
/// The work that a thread takes at a time, in bytes of the destination. Half: up to 1.3 times slower.
pub const RANGE_PART_BYTES: usize = 64 * KIB;
/// Fewer parts than this are done before a sleeping thread has woken. Half: up to 2 times slower.
pub const WAKING_RANGE_PARTS: usize = 16;

// Partial results and waiting

/// From this length on, a lone row is cut where its destination meets a cache line: 1.1 times faster in L1, and 1.5 in L2
/// (Ice Lake).
pub const ALIGNED_COLUMNS: usize = 512;
/// Sources in one sweep. Those that lie a multiple of 4 KiB apart fall in one set of L1, which holds about this many
/// lines. Half or twice: up to 2 times slower (Ice Lake).
pub const SOURCES_PER_SWEEP: usize = 8;
/// The fold of a piece of the tile waits in this much of the stack between sweeps. Half or twice is level (Ice Lake).
pub const CARRY_BYTES: usize = 16 * KIB;
/// How long a thread waits for more work before it sleeps. Waking it again makes a call of 22 us take 32 to 50. Half or
/// twice only moves the pause between calls from which they pay that (Zen 4).
pub const POOL_SPIN: Duration = Duration::from_micros(100);
/// Balanced threads arrive close together, so they look this often before they pay for a sleep. That spins for about
/// as long as a sleep costs, 30 us. Half costs a thread that is 15 us late 20 us more, and twice saves one 60 us late 50 (Zen 4).
pub const GROUP_SPINS: usize = 1000;
