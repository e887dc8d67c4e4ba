//! Which of a tier's loops prefetch, and how far ahead. None of it changes a bit.

use foldsmith_balancer::tuning::*;
use foldsmith_balancer::{Access, SymbolicSize, Walk};
use foldsmith_jit::reducer::{Pass, looked_at};
use foldsmith_jit::vector::{Cache, MAX_VECTOR_BYTES, Prefetching};

use super::tier::TierWriter;

impl TierWriter<'_> {
    pub(super) fn is_beyond_l2(&self) -> bool {
        !self.tier.fed && self.input_bytes > NEAR_BYTES
    }

    /// Whether a row can be read as two streams.
    pub(super) fn has_long_rows(&self, pass: &Pass) -> bool {
        self.longest * pass.element_types()[0].size() >= 2 * SHORTEST_STREAM_BYTES
    }

    /// Whether the input comes mostly from memory.
    fn is_far(&self) -> bool {
        !self.tier.fed && self.input_bytes > FAR_BYTES
    }

    pub(super) fn reads_far_rows(&self) -> bool {
        self.is_far() && self.tier.input == Access::CONTIGUOUS
    }

    /// Whether prefetches bring the input as far as L2, from where the loop reads little of each row at a time.
    pub(super) fn stages_in_l2(&self) -> bool {
        self.capabilities.prefetching == Prefetching::IntoL2 && self.reads_far_rows()
    }

    /// A loop that loads a cache line at once has slots to spare, and few loads in flight. Prefetched streams then
    /// come from memory 1.3 times as fast as plain ones on a Xeon.
    pub(super) fn prefetches_all(&self) -> bool {
        self.is_beyond_l2() && self.capabilities.vector_bytes == MAX_VECTOR_BYTES
    }

    pub(super) fn may_prefetch(&self) -> bool {
        self.is_beyond_l2() && !self.comes_unaided_from_l3()
    }

    /// The first look at rows prefetches them, and a later one the next tile.
    pub(super) fn prefetches_rows(&self, pass: &Pass, is_first_look: bool) -> Option<Cache> {
        let from_memory = self.capabilities.prefetching.cache();
        if !is_first_look {
            return (!pass.is_retry() && pass.step.cost() >= PREFETCHING_COST).then_some(from_memory);
        }
        let element_bytes = pass.element_types()[0].size();
        let row_bytes = self.longest * element_bytes;
        let is_long = self.has_long_rows(pass);
        let does_more_than_load = pass.widest() > element_bytes || pass.step.cost() > 2;
        let outruns_hardware = row_bytes < PREFETCHED_ROW_BYTES || (does_more_than_load && !is_long);
        let is_unaided = is_long && self.streams_unaided(pass);
        let is_needed = self.may_prefetch() && (outruns_hardware || (self.prefetches_all() && !is_unaided));
        is_needed.then_some(if self.is_far() { from_memory } else { Cache::L1 })
    }

    /// A sampled pass would wait for a few lines of every block. Those of short rows lie close enough to stream from L3.
    pub(super) fn prefetches_samples(&self) -> bool {
        let skips_elements = looked_at(self.longest, self.reducer.passes[0].is_sampled) < self.longest;
        skips_elements && self.may_prefetch() && (self.is_far() || self.longest > self.tier.block / 2)
    }

    /// In bytes.
    pub(super) fn ahead(&self) -> usize {
        match self.tier.walk {
            Walk::Pack => PACK_AHEAD_BYTES,
            Walk::Along if self.stages_in_l2() => STAGED_ROW_AHEAD_BYTES,
            Walk::Along => ROW_AHEAD_BYTES,
            _ if self.is_far() => FAR_COLUMN_AHEAD_BYTES,
            _ => COLUMN_AHEAD_BYTES,
        }
    }

    /// A Zen 4 reads rows without gaps from L3 up to 1.25 times faster without any prefetch, and those with gaps slower.
    fn comes_unaided_from_l3(&self) -> bool {
        let skips = |(_, step): (usize, SymbolicSize)| step.known().is_some_and(|step| step != self.longest as isize);
        let has_gaps = self.tier.input != Access::CONTIGUOUS
            || (self.tier.walk == Walk::Along && self.sides[0].is_some_and(skips));
        self.capabilities.prefetching == Prefetching::IntoL2 && !self.is_far() && !has_gaps
    }

    /// A Zen 5 is 1.05 to 1.25 times faster without prefetches, if a load feeds one instruction. An extreme of floats takes
    /// several, and would be 1.1 times slower.
    fn streams_unaided(&self, pass: &Pass) -> bool {
        let is_light = pass.step.cost() <= 1 && !(self.reducer.exact && pass.element_types()[0].is_float());
        self.capabilities.prefetching != Prefetching::Usual && self.reads_far_rows() && is_light
    }
}

#[cfg(test)]
mod tests {
    use foldsmith_jit::vector::{Capabilities, Op as Instruction};
    use foldsmith_targets::Isa;

    use super::*;
    use crate::cpu::CpuPlan;
    use crate::dtype::DType;
    use crate::op::Op;
    use crate::program::{Extent, Order, Program, Space, Stage};

    /// The cache that the kernels of a sum over `axis` prefetch into, if they prefetch.
    fn cache(prefetching: Prefetching, shape: [usize; 2], axis: isize) -> Option<Cache> {
        let space = Space::new(&shape, Some(&[axis]), &[]).unwrap();
        let input = space.input(0, DType::F32, &shape, None).unwrap().1;
        let output = space.output(1, DType::F32, (Extent::PerRow { keepdims: false }, None), None).unwrap().1;
        let stages = vec![Stage::plain(Op::Sum.reducer(DType::F32, DType::F32), 0..1, 1..2)];
        let program = Program {
            space,
            operands: vec![input, output],
            stages,
            window: None,
            tile_window: None,
            gathers: Vec::new(),
            uniforms: Vec::new(),
            order: Order::Logical,
        };
        let capabilities = Capabilities { prefetching, ..Isa::Avx512.capabilities() };
        let (_, list) = CpuPlan::new(&program, 1, capabilities);
        let mut instructions = list.kernels.iter().flat_map(|kernel| kernel.build(capabilities).insts);
        instructions.find_map(|inst| if let Instruction::Prefetch(_, cache) = inst.op { Some(cache) } else { None })
    }

    #[test]
    fn each_kind_of_core_gets_its_prefetches() {
        let (near, far) = (Some(Cache::L1), Some(Cache::L2));
        for (shape, axis, expected) in [
            ([64, 1024], 0, [None, None, None]),
            ([2048, 1024], 0, [near, near, None]),
            ([16_384, 1024], 0, [near, near, far]),
            ([8, 1 << 21], 0, [near, near, far]),
            ([1 << 16, 256], 1, [near, near, far]),
            ([4096, 256], 1, [near, near, None]),
            ([8, 1 << 21], 1, [near, None, None]),
        ] {
            let kinds = [Prefetching::Usual, Prefetching::SparingStreams, Prefetching::IntoL2];
            assert_eq!(kinds.map(|kind| cache(kind, shape, axis)), expected, "{shape:?} over {axis}");
        }
    }
}
