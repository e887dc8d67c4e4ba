//! The stored form of a state, as `docs/shards.md` specifies it. Every later release must open what this one writes.

use foldsmith_balancer::MAX_RANK;
use foldsmith_targets::DefaultFloatMode;

use super::ShardState;
use super::code::{Reduction, host_target};
use super::entry::reserved;
use super::payload::{self, intact};
use super::problem::{PerAxis, Problem};
use super::rows::IndexRanges;
use crate::error::{ensure, error};
use crate::tensor::CheckedReduce;
use crate::{DType, Error, Op, Reduce};

const MAGIC: i64 = i64::from_le_bytes(*b"FOLDSHRD");
const VERSION: i64 = 2;
/// The checksum's place. It covers all that follows it.
const CHECKSUM: usize = 2;
/// The words before the shape. The last two are the rank and the number of ranges.
const FIXED_WORDS: usize = 12;
const UNKNOWN_TOTAL: i64 = -1;

/// A code is a place in one of these lists, which may only grow at their ends.
const OPS: [Op; 27] = {
    use Op::*;
    [
        Sum, Mean, Prod, Min, Max, AbsMax, ArgMin, ArgMax, L1, L2, SumSq, LogSumExp, Var, MeanVar, Any, All, BitAnd,
        BitOr, BitXor, Std, MeanStd, NanSum, NanMean, NanMin, NanMax, NanVar, NanStd,
    ]
};
const DTYPES: [DType; 15] = {
    use DType::*;
    [F32, F64, F16, BF16, I8, U8, I16, U16, I32, U32, I64, U64, Bool, F8E4M3FN, F8E5M2]
};
const _: () = assert!(OPS.len() == Op::ALL.len() && DTYPES.len() == DType::ALL.len(), "every value needs a code");

impl ShardState {
    /// The state as plain arrays: a header of integers, and a payload. They depend only on the problem, the rows and their
    /// elements, the total if it is known, and where the furthest shard ends. Every later release opens them.
    ///
    /// # Errors
    /// If there is no memory, or if the state's target cannot run on this thread.
    pub fn to_arrays(&self) -> Result<(Vec<i64>, Vec<u8>), Error> {
        self.write(false)
    }

    /// The same as one string of bytes, for a file or a socket: the header, little-endian, and then the payload.
    ///
    /// # Errors
    /// As for [`to_arrays`](Self::to_arrays).
    pub fn to_bytes(&self) -> Result<Vec<u8>, Error> {
        let (header, mut bytes) = self.write(true)?;
        bytes.as_chunks_mut().0.iter_mut().zip(header).for_each(|(place, word)| *place = word.to_le_bytes());
        Ok(bytes)
    }

    /// Rebuilds a state from [`to_arrays`](Self::to_arrays). What it allocates is in proportion to what it is given.
    ///
    /// # Errors
    /// If the arrays are damaged or of a later version, or if there is no memory.
    pub fn from_arrays(header: &[i64], payload: &[u8]) -> Result<Self, Error> {
        let _mode = DefaultFloatMode::enter();
        let words = header_words(header)?;
        intact!(header.len() == words, "its header has {} words, and should have {words}", header.len());
        intact!(header[CHECKSUM] == checksum(header, payload), "its checksum does not match");
        let (problem, rows) = read_header(header)?;
        let target = host_target(None)?;
        let entries = payload::read(Reduction { problem: &problem, target }, &rows, header[1], payload)?;
        Ok(Self { problem, rows, entries, target })
    }

    /// Rebuilds a state from [`to_bytes`](Self::to_bytes).
    ///
    /// # Errors
    /// As for [`from_arrays`](Self::from_arrays).
    pub fn from_bytes(bytes: &[u8]) -> Result<Self, Error> {
        let first = |words: usize| -> Vec<i64> {
            bytes.as_chunks().0.iter().take(words).copied().map(i64::from_le_bytes).collect()
        };
        let header = first(header_words(&first(FIXED_WORDS))?);
        Self::from_arrays(&header, &bytes[size_of_val(&header[..])..])
    }

    /// Returns the header and the payload. With `leaves_room`, the payload is preceded by zeros for the header.
    fn write(&self, leaves_room: bool) -> Result<(Vec<i64>, Vec<u8>), Error> {
        let Self { problem, rows, entries, .. } = self;
        let fixed: [i64; FIXED_WORDS] = [
            MAGIC,
            VERSION,
            0,
            code_of(&OPS, problem.typed.op),
            code_of(&DTYPES, problem.typed.dtype),
            code_of(&DTYPES, problem.typed.output_dtype),
            problem.correction.to_bits() as i64,
            problem.reduced.into(),
            rows.total.map_or(UNKNOWN_TOTAL, |total| total as i64),
            rows.end as i64,
            problem.shape.len() as i64,
            rows.ranges().len() as i64,
        ];
        let bounds = rows.ranges().flat_map(|range| [range.start, range.end]);
        let lengths = problem.shape.iter().copied().chain(bounds).map(|len| len as i64);
        let mut header: Vec<i64> = fixed.into_iter().chain(lengths).collect();

        let room = if leaves_room { size_of_val(&header[..]) } else { 0 };
        let payload_bytes: usize = entries.iter().map(|entry| problem.stored_bytes(&entry.positions)).sum();
        let mut bytes = reserved(room + payload_bytes)?;
        bytes.resize(room, 0);
        entries.iter().try_for_each(|entry| payload::write(self.reduction(), entry, &mut bytes))?;
        header[CHECKSUM] = checksum(&header, &bytes[room..]);
        Ok((header, bytes))
    }
}

fn code_of<T: PartialEq>(values: &[T], value: T) -> i64 {
    values.iter().position(|known| *known == value).expect("every value has a code") as i64
}

fn value_of<T: Copy>(values: &[T], code: i64, what: &str) -> Result<T, Error> {
    let value = usize::try_from(code).ok().and_then(|code| values.get(code));
    value
        .copied()
        .ok_or_else(|| error!(Argument, "the shard state has {what} {code}, which this release does not know"))
}

fn length(word: i64) -> Result<usize, Error> {
    intact!(usize::try_from(word).is_ok(), "{word} is not a length");
    Ok(word as usize)
}

fn checksum(header: &[i64], payload: &[u8]) -> i64 {
    let mut crc = crc32fast::Hasher::new();
    header[CHECKSUM + 1..].iter().for_each(|word| crc.update(&word.to_le_bytes()));
    crc.update(payload);
    crc.finalize().into()
}

/// How many words a header that starts like this has.
fn header_words(start: &[i64]) -> Result<usize, Error> {
    ensure!(start.first() == Some(&MAGIC), Argument, "this is not a shard state: it does not start with FOLDSHRD");
    let version = start.get(1).copied().unwrap_or(VERSION);
    let is_known = (1..=VERSION).contains(&version);
    ensure!(is_known, Argument, "the shard state has version {version}, and this release reads 1 to {VERSION}");
    intact!(start.len() >= FIXED_WORDS, "its header is cut short");
    let (rank, ranges) = (length(start[FIXED_WORDS - 2])?, length(start[FIXED_WORDS - 1])?);
    intact!(rank <= MAX_RANK, "its rank is {rank}");
    Ok(ranges.saturating_mul(2).saturating_add(FIXED_WORDS + rank))
}

/// Validates and decodes a header whose length has been checked.
fn read_header(header: &[i64]) -> Result<(Problem, IndexRanges), Error> {
    let (&[.., op, dtype, output_dtype, correction, reduced, total, end, rank, _], rest) =
        header.split_first_chunk::<FIXED_WORDS>().expect("the length was checked");
    let (shape, bounds) = rest.split_at(rank as usize);
    let shape: PerAxis<usize> = shape.iter().copied().map(length).collect::<Result<_, _>>()?;
    intact!(reduced >> rank == 0, "it reduces an axis that it does not have");
    let axes: PerAxis<isize> = (0..rank as isize).filter(|axis| reduced >> axis & 1 == 1).collect();
    let reduce = Reduce::new(value_of(&OPS, op, "reducer")?, value_of(&DTYPES, dtype, "element type")?, &shape)
        .axes(&axes)
        .output_dtype(value_of(&DTYPES, output_dtype, "result type")?)
        .correction(f64::from_bits(correction as u64));
    let damaged = |cause: Error| error!(Argument, "the shard state is damaged: {cause}");
    let problem = CheckedReduce::new(&reduce).and_then(|checked| Problem::of(&checked)).map_err(damaged)?;
    intact!(problem.shape == shape, "it gives a length for the axis that is cut");
    intact!(problem.correction.to_bits() == correction as u64, "it has a correction that it cannot have");

    let range = |&[start, end]: &[i64; 2]| Ok(length(start)?..length(end)?);
    let ranges: Vec<_> = bounds.as_chunks().0.iter().map(range).collect::<Result<_, Error>>()?;
    let rows = IndexRanges::new(ranges, length(end)?, (total != UNKNOWN_TOTAL).then(|| length(total)).transpose()?);
    intact!(bounds.is_sorted_by(|a, b| a < b), "its ranges of rows are empty, touch or are out of order");
    intact!(
        bounds.last().is_none_or(|&last| last <= end) && rows.end <= rows.extent(),
        "its rows reach past their end"
    );
    problem.check_limits(rows.extent()).map_err(damaged)?;
    Ok((problem, rows))
}
