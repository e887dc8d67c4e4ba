//! The steps of the forward pass: each query's window, and then for each chunk the scores, their softmax and the output.

use foldsmith_balancer::contraction::tuning::{CPU_SCORE_BYTES, GPU_SCORE_BYTES, LEAST_CHUNK_QUERIES};

use super::checked::CheckedAttention;
use super::steps::{Keys, Steps, Windows};
use super::view::{BATCH, COLUMN, Chunk, GROUP, KEY_HEAD, ROW, View, chunks};
use crate::{DType, Error, Expr, Op, Softmax, bf16, f16};

/// The matrix product of a step's first two inputs.
pub(super) fn product() -> Expr {
    Expr::input(0).dot(Expr::input(1))
}

impl CheckedAttention {
    pub(super) fn forward_pass(&self, steps: &mut Steps) -> Result<(), Error> {
        let (windows, lens) = (self.find_windows(steps)?, self.query_lens());
        // The queries of a chunk should share their keys: those of one head in prefill, and those of a group in decode.
        let sharing = if lens[ROW] >= lens[GROUP] { [ROW, GROUP] } else { [GROUP, ROW] };
        let chunks = chunks(lens, &[sharing[0], sharing[1], KEY_HEAD, BATCH], self.queries_in_a_chunk());
        steps.expect_jobs(chunks.len());
        // Under a causal mask the last queries take longest, so threads end closer together if those come first.
        for chunk in chunks.iter().rev() {
            steps.start_job();
            let (windows, probabilities) =
                (windows.map(|all| all.map(|view| view.part(chunk))), self.scores_for(steps, chunk));
            self.find_probabilities(steps, chunk, windows, probabilities)?;
            let (inputs, windows) =
                ([probabilities, self.value.part(&chunk[..GROUP])], windows.map(|own| (own, Keys::Reduced)));
            steps.multiply(&inputs, windows, product(), self.outputs[0].part(chunk))?;
        }
        Ok(())
    }

    /// The most queries whose scores exist at once on one thread. Memory therefore grows only with the number of keys.
    pub(super) fn queries_in_a_chunk(&self) -> usize {
        let bytes = if self.target.is_gpu() { GPU_SCORE_BYTES } else { CPU_SCORE_BYTES };
        (bytes / self.keys().max(1) / self.accumulator.size()).max(LEAST_CHUNK_QUERIES)
    }

    /// Room for the scores of a chunk.
    pub(super) fn scores_for(&self, steps: &mut Steps, chunk: &Chunk) -> View {
        let [batch, key_heads, group, queries] = chunk.each_ref().map(ExactSizeIterator::len);
        steps.temporary(self.accumulator, [batch, key_heads, group, queries, self.keys()])
    }

    /// Stores the scores of a chunk in `scores`, and then their softmax in the same place. It is 0 outside the windows.
    pub(super) fn find_probabilities(
        &self,
        steps: &mut Steps,
        chunk: &Chunk,
        windows: Option<Windows>,
        scores: View,
    ) -> Result<(), Error> {
        let inputs = [self.query.part(chunk), self.key.part(&chunk[..GROUP]).transposed()];
        steps.multiply(&inputs, windows.map(|own| (own, Keys::Kept)), product(), scores)?;

        let (mut inputs, mut softmax) =
            (vec![scores], Softmax::new(Expr::input(0)).scale(Expr::scalar(0)).zeros_if_masked(true));
        let mut read = |view: View| {
            inputs.push(view);
            Expr::input(inputs.len() - 1)
        };
        softmax = match self.mask.map(|mask| mask.part(chunk)) {
            Some(mask) if mask.dtype == DType::Bool => softmax.mask(read(mask)),
            Some(mask) => softmax.bias(read(mask).cast(self.accumulator)),
            None => softmax,
        };
        softmax = match windows {
            Some(Windows { starts: Some(starts), ends }) => {
                let start = read(starts);
                softmax.lengths(read(ends) - &start).starts(start)
            }
            Some(Windows { starts: None, ends }) => softmax.lengths(read(ends)),
            None => softmax,
        };
        steps.write(&inputs, softmax.probabilities(), scores)
    }

    /// Finds each query's window, from its first kept key to its last. `None` if every query sees every key.
    pub(super) fn find_windows(&self, steps: &mut Steps) -> Result<Option<Windows>, Error> {
        let (keys, queries) = (self.keys() as i64, self.query.shape[ROW]);
        let causal_end = |offset: isize| (Expr::index_along(ROW as isize) + (offset as i64 + 1)).clamp(0, keys);
        let limit = self.causal.map_or(keys.into(), causal_end).cast(DType::I32);
        let Some(mask) = self.mask else {
            // This step reads nothing. Its input only gives it a row for each query.
            let rows = self.query.part(&[0..1, 0..1, 0..1, 0..queries, 0..1]);
            let ends = self.causal.map(|_| steps.temporary(DType::I32, rows.shape));
            ends.into_iter().try_for_each(|ends| steps.write(&[rows], limit.clone(), ends))?;
            return Ok(ends.map(|ends| Windows { starts: None, ends }));
        };
        let mask = if self.causal.is_some() { mask.expanded(ROW, queries) } else { mask };
        let [batch, key_heads, group, rows, _] = mask.shape;
        let [starts, ends] = [(); 2].map(|()| steps.temporary(DType::I32, [batch, key_heads, group, rows, 1]));

        let (value, key) = (Expr::input(0), Expr::index().cast(DType::I32));
        // Many models mask with the lowest finite number. A row that has nothing else keeps all its keys, as in PyTorch.
        let (is_kept, end_if_none) =
            lowest_finite(mask.dtype).map_or((value.clone(), 0.into()), |lowest| (!value.le(lowest), limit.clone()));
        let is_kept = is_kept & key.lt(limit);
        let (start, end) = (is_kept.select(&key, keys).reduce(Op::Min), is_kept.select(&key + 1, 0).reduce(Op::Max));
        let has_none = end.le(&start);
        steps.reduce(
            &[mask],
            COLUMN,
            &[(has_none.select(0, start), starts), (has_none.select(end_if_none, end), ends)],
        )?;
        Ok(Some(Windows { starts: Some(starts), ends }))
    }
}

/// `None` for bool.
fn lowest_finite(dtype: DType) -> Option<f64> {
    match dtype {
        DType::Bool => None,
        DType::F16 => Some(f16::MIN.into()),
        DType::BF16 => Some(bf16::MIN.into()),
        DType::F32 => Some(f32::MIN.into()),
        _ => Some(f64::MIN),
    }
}
