//! Picks the best elements of each row. Generated kernels turn elements into ranks, and the choice among those is Rust.

use std::cmp::Reverse;
use std::ops::Range;
use std::sync::Arc;
use std::{array, ptr, slice};

use foldsmith_balancer::selection::Selection;
use foldsmith_balancer::tuning::{MOST_SLICES, THREAD_CANDIDATES, WAKING_CANDIDATES};
use foldsmith_balancer::{Access, PADDING, share};
use foldsmith_jit::loops::{Arguments, Kernel, Map, Operand, Role, Stream};
use foldsmith_jit::reducer::extreme::End;
use foldsmith_jit::reducer::position::rank;
use foldsmith_jit::scalar::{Function, Type};
use foldsmith_targets::Module;

use super::{KernelId, KernelList};
use crate::buffer::{Buffer, Region};
use crate::error::Error;
use crate::explanation::Listing;
use crate::pool::{Pool, run_parts};
use crate::scratch::ALIGNMENT;
use crate::target::{Target, check_this_thread};

/// The ranks that are held against the threshold together.
const COMPARED_TOGETHER: usize = 8;
/// Up to this many keys are sorted by counting the lesser ones, which takes no branch.
const COUNTED: usize = 20;
/// The columns whose maxima stay in registers.
const FEW_COLUMNS: usize = 16;

/// Its buffers are the input, the extremes of any groups, the values and the indices.
pub(crate) struct CpuSelector {
    selection: Selection,
    module: Arc<Module>,
    rank_elements: KernelId,
    rank_extremes: KernelId,
    /// Stores contiguous elements as results.
    store: KernelId,
    pub threads: usize,
}

/// A rank as the kernels store it: `i32` for elements of up to 32 bits, and otherwise `i64`.
trait Rank: Copy + Ord {
    /// The least is that of the highest rank, and of equal ones that with the lowest position.
    type Key: Copy + Ord;

    fn key(self, position: usize) -> Self::Key;

    fn position(key: Self::Key) -> usize;
}

macro_rules! rank_with_key {
    ($rank:ty, $key:ty) => {
        impl Rank for $rank {
            type Key = $key;

            #[inline(always)]
            fn key(self, position: usize) -> $key {
                <$key>::from(!self) << u32::BITS | position as $key
            }

            #[inline(always)]
            fn position(key: $key) -> usize {
                key as u32 as usize
            }
        }
    };
}
rank_with_key!(i32, i64);
rank_with_key!(i64, i128);

/// Puts the `k` least `keys` first, in order. They must all differ.
fn sort_least<K: Copy + Ord>(keys: &mut [K], k: usize) {
    if keys.len() > COUNTED {
        keys.select_nth_unstable(k - 1);
        return keys[..k].sort_unstable();
    }
    let mut sorted = [keys[0]; COUNTED];
    keys.iter().for_each(|&key| sorted[keys.iter().filter(|&&other| other < key).count()] = key);
    keys[..k].copy_from_slice(&sorted[..k]);
}

/// A threshold that at least `k` of the `ranks` reach, and few more: the `k`th highest maximum of `2 k` columns.
fn threshold<R: Rank>(ranks: &[R], k: usize, spare: &mut [R]) -> R {
    if 2 * k <= FEW_COLUMNS && ranks.len() >= FEW_COLUMNS {
        let rows = ranks.as_chunks::<FEW_COLUMNS>().0;
        let maxima = rows.iter().fold(rows[0], |most, row| array::from_fn(|column| most[column].max(row[column])));
        let higher = maxima.iter().fold([0; FEW_COLUMNS], |counts: [u32; _], &other| {
            array::from_fn(|column| counts[column] + u32::from(other > maxima[column]))
        });
        let highest = maxima.into_iter().fold(maxima[0], R::max);
        let eligible =
            maxima.into_iter().zip(higher).map(|(rank, higher)| if higher < k as u32 { rank } else { highest });
        return eligible.fold(highest, R::min);
    }
    let maxima = &mut spare[..(2 * k).next_multiple_of(COMPARED_TOGETHER).min(ranks.len())];
    maxima.copy_from_slice(&ranks[..maxima.len()]);
    for row in ranks.chunks(maxima.len()).skip(1) {
        maxima.iter_mut().zip(row).for_each(|(most, &rank)| *most = rank.max(*most));
    }
    *maxima.select_nth_unstable_by_key(k - 1, |&rank| Reverse(rank)).1
}

/// Returns the keys of the `k` highest `ranks`, in order. `keys` and `spare` must be as long as `ranks`.
fn best<'k, R: Rank>(ranks: &[R], k: usize, spare: &mut [R], keys: &'k mut [R::Key]) -> &'k [R::Key] {
    let (threshold, mut count) = (threshold(ranks, k, spare), 0);
    // Whether a chunk has a candidate cannot be predicted, so each gets a bit, and only the set bits are visited.
    for (batch, ranks) in ranks.chunks(u64::BITS as usize * COMPARED_TOGETHER).enumerate() {
        let (whole, rest) = ranks.as_chunks::<COMPARED_TOGETHER>();
        let reaches = |chunk: &[R]| u64::from(chunk.iter().fold(false, |any, &rank| any | (rank >= threshold)));
        let mut reaching = whole.iter().rev().fold(reaches(rest), |later, chunk| later << 1 | reaches(chunk));
        while reaching != 0 {
            let first = reaching.trailing_zeros() as usize * COMPARED_TOGETHER;
            // Once there are `k`, a later rank that only equals the threshold loses to all of them.
            let takes_ties = count < k;
            for (position, &rank) in (first..).zip(ranks[first..].iter().take(COMPARED_TOGETHER)) {
                keys[count] = rank.key(batch * u64::BITS as usize * COMPARED_TOGETHER + position);
                count += usize::from((rank > threshold) | (takes_ties & (rank == threshold)));
            }
            reaching &= reaching - 1;
        }
    }
    sort_least(&mut keys[..count], k);
    &keys[..k]
}

impl CpuSelector {
    pub fn compile(selection: &Selection, end: End, ty: Type, threads: usize, target: Target) -> Result<Self, Error> {
        let (list, [rank_elements, rank_extremes, store]) = Self::kernels(selection, end, ty);
        let (module, threads) = (list.compile(target, format_args!("topk_{ty}"))?, Self::threads(selection, threads));
        Ok(Self { selection: selection.clone(), module, rank_elements, rank_extremes, store, threads })
    }

    pub fn explain(
        selection: &Selection,
        end: End,
        ty: Type,
        threads: usize,
        target: Target,
    ) -> Result<Listing, Error> {
        let plan = format!("on {} thread(s), which choose among the ranks in Rust", Self::threads(selection, threads));
        Ok(Listing { plan, ..Self::kernels(selection, end, ty).0.listing(target.isa()?) })
    }

    fn kernels(selection: &Selection, end: End, ty: Type) -> (KernelList, [KernelId; 3]) {
        let mut list = KernelList::default();
        let mut map = |name, function: &Function, input, output| {
            let (function, inputs, outputs) = (function.clone(), vec![input], vec![output]);
            list.add(name, Kernel::Map(Map { function, inputs, outputs, most_lanes: PADDING }))
        };
        let stepping = |step: isize| if step == 1 { Access::CONTIGUOUS } else { Access::Strided };
        let wide_rank = Function::new(&[ty], |graph, v| {
            vec![rank(ty, end).call(graph, v)[0].cast(Type::integer(ty.size().max(4), true))]
        });
        let [rank_elements, rank_extremes] = [selection.along.input, 1].map(|step| {
            map("rank", &wide_rank, Operand::exact(Role::Input, 1, stepping(step)), Operand::scratch(Role::Output, 1))
        });
        let as_result = Function::new(&[ty], |_, v| vec![v[0].result(ty)]);
        let output = Operand::exact(Role::Output, 1, stepping(selection.along.output as isize));
        let store = map("store", &as_result, Operand::scratch(Role::Input, 1), output);
        (list, [rank_elements, rank_extremes, store])
    }

    fn threads(selection: &Selection, most: usize) -> usize {
        let work = selection.rows().saturating_mul(selection.groups() + selection.candidates());
        (work / THREAD_CANDIDATES).clamp(1, most.min(selection.rows()))
    }

    /// The length of each list in a thread's scratch, with room for the kernels' last vectors.
    fn list_len(&self) -> usize {
        (self.selection.groups().max(self.selection.candidates()) + PADDING).next_multiple_of(ALIGNMENT)
    }

    /// A thread has a list of keys, and three others whose items are at most half as large.
    fn thread_bytes(&self) -> usize {
        self.list_len() * (size_of::<i128>() + 3 * size_of::<i64>())
    }

    pub fn scratch_bytes(&self) -> usize {
        self.threads * self.thread_bytes() + ALIGNMENT
    }

    /// # Safety
    /// The buffers must be those of the selection, and `scratch` an aligned address with
    /// [`scratch_bytes`](Self::scratch_bytes). Others must leave them alone until this returns.
    pub unsafe fn run(&self, buffers: &[Buffer], scratch: usize, pool: Option<&dyn Pool>) -> Result<(), Error> {
        check_this_thread(&self.module)?;
        let (rows, is_suited) = (self.selection.rows(), || self.module.target().suits_this_thread());
        let parts = if self.threads == 1 { 1 } else { rows.min(self.threads * MOST_SLICES) };
        let worth_waking = rows.saturating_mul(self.selection.candidates()) >= WAKING_CANDIDATES;
        let select = if buffers[0].1.dtype.size() == 8 { Self::select::<i64> } else { Self::select::<i32> };
        run_parts(pool, [self.threads, parts], worth_waking, is_suited, |seat, part| {
            // SAFETY: passed on. Parts have rows of their own, and seats have scratch of their own.
            unsafe { select(self, buffers, scratch + seat * self.thread_bytes(), share(rows, parts, part)) }
        })
    }

    /// # Safety
    /// As for `run`, with one thread's scratch.
    unsafe fn select<R: Rank>(&self, buffers: &[Buffer], scratch: usize, rows: Range<usize>) {
        let (Selection { along, k, group, .. }, len, groups) =
            (&self.selection, self.list_len(), self.selection.groups());
        let (input, [values, indices]) = (buffers[0].1, [2, 1].map(|behind| buffers[buffers.len() - behind].1));
        let [ranks, spare, chosen] =
            [0, 1, 2].map(|list| scratch + len * (size_of::<i128>() + list * size_of::<i64>()));
        let (size, arguments) = (input.dtype.size(), &mut Arguments::default());
        // The empty tail of a row that runs backwards starts below the buffer.
        let at =
            |region: Region, element: usize| region.address.wrapping_add(element.wrapping_mul(region.dtype.size()));
        // SAFETY: each list is a part of this thread's scratch, in which any bits are a valid item.
        let (keys, chosen) = unsafe { (list::<R::Key>(scratch, len), list::<usize>(chosen, *k + 1)) };

        for row in rows {
            let [first, first_output] = self.selection.starts(row);
            let element = |index: usize| at(input, first.wrapping_add_signed(index as isize * along.input));
            // SAFETY: the kernels read elements of this row and its extremes, and write to this thread's scratch and to this
            // row's results. No list is borrowed while a kernel writes to it.
            unsafe {
                if let Some(group) = *group {
                    self.map(self.rank_extremes, arguments, groups, (at(buffers[1].1, row * groups), 1), (ranks, 1));
                    let best_groups = best(list::<R>(ranks, groups), *k, list(spare, groups), keys);
                    chosen.iter_mut().zip(best_groups).for_each(|(number, key)| *number = R::position(*key));
                    // The tail comes last. In this order, a lower position means a lower index.
                    chosen[..*k].sort_unstable();
                    chosen[*k] = groups;
                    for (place, first) in chosen.iter().map(|number| number * group).enumerate() {
                        let (count, to) = (group.min(along.len - first), ranks + place * group * size_of::<R>());
                        self.map(self.rank_elements, arguments, count, (element(first), along.input), (to, 1));
                    }
                } else {
                    self.map(self.rank_elements, arguments, along.len, (element(0), along.input), (ranks, 1));
                }
                let candidates = self.selection.candidates();
                let found = best(list::<R>(ranks, candidates), *k, list(spare, candidates), keys);
                for (place, position) in found.iter().map(|&key| R::position(key)).enumerate() {
                    let index = group
                        .map_or(position, |group| chosen[position >> group.ilog2()] * group + (position & (group - 1)));
                    let to = ptr::with_exposed_provenance_mut::<i64>(at(indices, first_output + place * along.output));
                    to.write_unaligned(index as i64);
                    copy_element(element(index), spare + place * size, size);
                }
                self.map(self.store, arguments, *k, (spare, 1), (at(values, first_output), along.output as isize));
            }
        }
    }

    /// Calls a kernel on `count` elements. Each side has an address and a step.
    ///
    /// # Safety
    /// The kernel must be free to read and write those.
    #[inline]
    unsafe fn map(
        &self,
        kernel: KernelId,
        arguments: &mut Arguments,
        count: usize,
        from: (usize, isize),
        to: (usize, isize),
    ) {
        let [from, to] =
            [from, to].map(|(base, step)| Stream { base: base as i64, x_step: step as i64, ..Stream::default() });
        // SAFETY: passed on.
        unsafe {
            self.module
                .call(kernel, arguments.tile(1, count).stream(Role::Input, from).stream(Role::Output, to).words())
        }
    }
}

/// # Safety
/// The memory must be aligned, hold valid items, and be borrowed by nothing else.
unsafe fn list<'a, T>(address: usize, len: usize) -> &'a mut [T] {
    // SAFETY: passed on.
    unsafe { slice::from_raw_parts_mut(ptr::with_exposed_provenance_mut(address), len) }
}

/// A copy of a known size is one load and one store.
///
/// # Safety
/// Both addresses must have an element of `size` bytes.
#[inline(always)]
unsafe fn copy_element(from: usize, to: usize, size: usize) {
    let (from, to) = (ptr::with_exposed_provenance::<u8>(from), ptr::with_exposed_provenance_mut::<u8>(to));
    // SAFETY: passed on.
    unsafe {
        match size {
            1 => to.copy_from(from, 1),
            2 => to.copy_from(from, 2),
            4 => to.copy_from(from, 4),
            _ => to.copy_from(from, 8),
        }
    }
}
