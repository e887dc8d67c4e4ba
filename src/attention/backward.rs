//! The steps of the backward pass. It computes each chunk's probabilities again, and stores none for longer.

use foldsmith_balancer::BLOCK;

use super::checked::CheckedAttention;
use super::forward::product;
use super::steps::{Keys, Steps, Windows};
use super::view::{BATCH, COLUMN, Chunk, GROUP, KEY_HEAD, ROW, View, chunks};
use crate::{DType, Error, Expr, Op};

/// The temporary arrays of one job.
struct Temporaries {
    /// The probabilities of a chunk, and then the gradients with respect to its scores.
    scores: View,
    /// For each query, the dot of the output and its gradient.
    dots: View,
    /// For each head, the last end of a window in the chunk.
    last_ends: View,
    /// The gradients with respect to the key and the value so far, transposed.
    sums: [View; 2],
}

impl CheckedAttention {
    /// A job takes some key heads through all their queries, one block of one head at a time. That order is part of the
    /// bits of the key's and the value's gradients.
    pub(super) fn backward_pass(&self, steps: &mut Steps, output: View, upstream: View) -> Result<(), Error> {
        let (windows, [batch, _, group, queries]) = (self.find_windows(steps)?, self.query_lens());
        let (lens, has_queries) =
            ([batch, self.key.shape[KEY_HEAD], 1, queries.min(BLOCK)], !self.query.shape[..COLUMN].contains(&0));
        let jobs = chunks(lens, &[KEY_HEAD, BATCH], self.queries_in_a_chunk() / queries.clamp(1, BLOCK));
        steps.expect_jobs(jobs.len());
        for job @ [batch, key_heads, ..] in &jobs {
            steps.start_job();
            let mut temporary =
                |dtype, rows, columns| steps.temporary(dtype, [batch.len(), key_heads.len(), 1, rows, columns]);
            let temporaries = Temporaries {
                dots: temporary(self.accumulator, lens[ROW], 1),
                last_ends: temporary(DType::I32, 1, 1),
                sums: [self.key, self.value].map(|like| temporary(self.accumulator, like.shape[COLUMN], self.keys())),
                scores: self.scores_for(steps, job),
            };
            temporaries.sums.into_iter().try_for_each(|sum| steps.write(&[sum], 0.0.into(), sum))?;
            for head in (0..group).filter(|_| has_queries) {
                for first in (0..queries).step_by(BLOCK) {
                    let chunk = [batch.clone(), key_heads.clone(), head..head + 1, first..queries.min(first + BLOCK)];
                    let windows = windows.map(|all| all.map(|view| view.part(&chunk)));
                    self.differentiate(
                        steps,
                        &chunk,
                        windows,
                        [output, upstream].map(|view| view.part(&chunk)),
                        &temporaries,
                    )?;
                }
            }
            for (sum, gradient) in temporaries.sums.into_iter().zip(&self.outputs[1..]) {
                steps.write(&[sum.transposed()], Expr::input(0), gradient.part(&job[..GROUP]))?;
            }
        }
        Ok(())
    }

    /// Stores the query's gradient for one chunk, and adds the chunk's terms to the sums.
    fn differentiate(
        &self,
        steps: &mut Steps,
        chunk: &Chunk,
        windows: Option<Windows>,
        [output, upstream]: [View; 2],
        temporaries: &Temporaries,
    ) -> Result<(), Error> {
        let own = chunk.each_ref().map(|range| 0..range.len());
        let [scores, dots] = [temporaries.scores, temporaries.dots].map(|view| view.part(&own));
        let [key, value] = [self.key, self.value].map(|view| view.part(&chunk[..GROUP]));
        self.find_probabilities(steps, chunk, windows, scores)?;
        steps.reduce(&[upstream, output], COLUMN, &[(product(), dots)])?;

        // The keys from a head's last end on have no terms in this chunk.
        let last_ends = temporaries.last_ends;
        if let Some(Windows { ends, .. }) = windows {
            let ends = ends.expanded(BATCH, own[BATCH].end).expanded(KEY_HEAD, own[KEY_HEAD].end);
            steps.reduce(&[ends], ROW, &[(Expr::input(0).reduce(Op::Max), last_ends)])?;
        }
        let add_product = |steps: &mut Steps, factor: View, sum: View| {
            let (so_far, seen) =
                (Expr::input(2), windows.map(|_| (Windows { starts: None, ends: last_ends }, Keys::Kept)));
            let is_seen = seen.map_or(true.into(), |_| Expr::index_along(COLUMN as isize).lt(Expr::input(3)));
            steps.multiply(&[factor.transposed(), scores, sum], seen, is_seen.select(&so_far + product(), &so_far), sum)
        };
        add_product(steps, upstream, temporaries.sums[1])?;

        // A masked key's value may be anything, and must not reach a gradient.
        let (probability, dot) = (Expr::input(2), Expr::input(3));
        let of_score = probability.equal(0.0).select(0.0, &probability * (product() - dot) * Expr::scalar(0));
        steps.multiply(
            &[upstream, value.transposed(), scores, dots],
            windows.map(|own| (own, Keys::Kept)),
            of_score,
            scores,
        )?;
        steps.multiply(
            &[scores, key],
            windows.map(|own| (own, Keys::Reduced)),
            product(),
            self.outputs[0].part(chunk),
        )?;
        add_product(steps, self.query.part(chunk), temporaries.sums[0])
    }
}
