//! Validates an [`Attention`], and describes its buffers as views with the same five axes.

use super::Attention;
use super::steps::Steps;
use super::view::{COLUMN, ROW, View};
use crate::error::{ensure, error};
use crate::executable::{Executable, Memory};
use crate::pool::checked_threads;
use crate::program::{Array, Extent, Signature, Space};
use crate::target::Purpose;
use crate::{DType, Error, Target};

pub(super) struct CheckedAttention {
    pub query: View,
    pub key: View,
    pub value: View,
    /// `None` also if there are no scores to mask.
    pub mask: Option<View>,
    /// The causal offset, if it hides any key from any query.
    pub causal: Option<isize>,
    /// The output and its gradient, if this is the backward pass.
    pub forward: Option<[View; 2]>,
    pub outputs: Vec<View>,
    /// The type of the scores and the probabilities.
    pub accumulator: DType,
    pub threads: usize,
    pub target: Target,
    arrays: Vec<Array>,
    /// The target that the caller named.
    pub named_target: Option<Target>,
}

impl Attention {
    pub(super) fn checked(&self) -> Result<CheckedAttention, Error> {
        let (dtype, [query, key, value]) = (self.dtype, self.shapes.each_ref().map(|shape| &shape[..]));
        ensure!(dtype.is_float(), Type, "attention takes floats, not {dtype}");
        let rank = query.len();
        let shapes = format_args!("the query, key and value have the shapes {query:?}, {key:?} and {value:?}");
        ensure!(
            (2..=4).contains(&rank) && key.len() == rank && value.len() == rank,
            Shape,
            "{shapes}, but must all have 2, 3 or 4 axes"
        );
        let [[batch, heads, queries, width], key_lens @ [key_batch, key_heads, keys, key_width], value_lens] =
            [query, key, value].map(|shape| padded(shape, 1));
        ensure!(width == key_width, Shape, "{shapes}, but the query and the key must have the same last axis");
        ensure!(
            key_lens[..3] == value_lens[..3],
            Shape,
            "{shapes}, but the key and the value may differ only in their last axis"
        );
        ensure!(batch == key_batch, Shape, "{shapes}, but must have the same batch");
        ensure!(heads.is_multiple_of(key_heads), Shape, "{shapes}, but the key's heads must divide the query's");
        ensure!(keys <= i32::MAX as usize, Shape, "there are {keys} keys, and the limit is {}", i32::MAX);
        if let Some((dtype, shape)) = &self.mask {
            let is_wide_float = dtype.is_float() && dtype.size() > 1;
            ensure!(
                is_wide_float || *dtype == DType::Bool,
                Type,
                "a mask has bools or floats of 16 bits or more, not {dtype}"
            );
            let scores = [batch, heads, queries, keys];
            let fits =
                shape.len() <= rank && padded(shape, 1).iter().zip(scores).all(|(&len, all)| len == all || len == 1);
            ensure!(
                fits,
                Shape,
                "the mask has shape {shape:?}, which does not broadcast to the scores' {:?}",
                &scores[4 - rank..]
            );
        }

        let output = [&query[..rank - 1], &value[rank - 1..]].concat();
        let mut buffers = vec![(dtype, query), (dtype, key), (dtype, value)];
        buffers.extend(self.mask.iter().map(|(dtype, shape)| (*dtype, &shape[..])));
        let first_further = buffers.len();
        let further: &[&[usize]] = if self.is_gradient { &[&output, &output, query, key, value] } else { &[&output] };
        buffers.extend(further.iter().map(|&shape| (dtype, shape)));
        let inputs = first_further + 2 * usize::from(self.is_gradient);
        let arrays = self.arrays(&buffers, inputs)?;
        let group = heads.checked_div(key_heads).unwrap_or(1);
        let views: Vec<View> =
            arrays.iter().enumerate().map(|(buffer, array)| view_of(buffer, array, heads, group)).collect();

        let has_scores = ![batch, heads, queries, keys].contains(&0);
        ensure!(width > 0 || !has_scores, Shape, "{shapes}, but the query's last axis must not be empty");
        Ok(CheckedAttention {
            query: views[0],
            key: views[1],
            value: views[2],
            mask: self.mask.as_ref().filter(|_| has_scores).map(|_| without_repeats(views[3]).expanded(COLUMN, keys)),
            causal: self
                .causal
                .filter(|&offset| has_scores && offset < keys as isize - 1)
                .map(|offset| offset.max(-(queries as isize))),
            forward: self.is_gradient.then(|| [views[first_further], views[first_further + 1]]),
            outputs: views[inputs..].to_vec(),
            accumulator: dtype.widened(),
            threads: checked_threads(self.threads)?,
            target: Target::demanded_or_best(self.target)?,
            named_target: self.target,
            arrays,
        })
    }

    fn arrays(&self, buffers: &[(DType, &[usize])], inputs: usize) -> Result<Vec<Array>, Error> {
        if let Some((position, _)) = self.strides.iter().find(|(position, _)| *position >= buffers.len()) {
            return Err(error!(
                Argument,
                "strides were given for buffer {position}, but the kernel has {}",
                buffers.len()
            ));
        }
        let array = |(position, &(dtype, shape)): (usize, &(DType, &[usize]))| {
            let strides = self.strides.iter().find(|(own, _)| *own == position).map(|(_, strides)| &strides[..]);
            let described = Space::new(shape, Some(&[]), &[]).and_then(|space| match position < inputs {
                true => space.input(position, dtype, shape, strides),
                false => space.output(position, dtype, (Extent::PerPoint, None), strides),
            });
            described.map(|(array, _)| array).map_err(|cause| error!(Shape, "buffer {position}: {cause}"))
        };
        buffers.iter().enumerate().map(array).collect()
    }
}

/// Four values, with `fill` in place of the leading ones that are missing.
fn padded<T: Copy>(values: &[T], fill: T) -> [T; 4] {
    std::array::from_fn(|axis| (axis + values.len()).checked_sub(4).map_or(fill, |own| values[own]))
}

/// An array that has all the `heads` gets them in groups.
fn view_of(buffer: usize, array: &Array, heads: usize, group: usize) -> View {
    let [batch, own_heads, rows, columns] = padded(&array.shape, 1);
    // The stride of an axis that never steps may be anything.
    let moving = array
        .shape
        .iter()
        .zip(&array.strides)
        .map(|(&len, &stride)| if len > 1 && array.span > 0 { stride } else { 0 });
    let [batch_stride, head_stride, row_stride, column_stride] = padded(&moving.collect::<Vec<_>>(), 0);
    let group = if own_heads == heads { group.max(1) } else { 1 };
    let shape = [batch, own_heads / group, group, rows, columns];
    let strides = [batch_stride, head_stride.wrapping_mul(group as isize), head_stride, row_stride, column_stride];
    let below = shape.iter().zip(strides).map(|(&len, stride)| len.saturating_sub(1) * stride.min(0).unsigned_abs());
    View {
        memory: Memory::Buffer(buffer),
        dtype: array.dtype,
        first: below.sum::<usize>() * array.dtype.size(),
        shape,
        strides,
    }
}

/// The same mask, with length 1 where it only repeats itself. Its windows are then found once.
fn without_repeats(mut mask: View) -> View {
    (0..COLUMN).filter(|&axis| mask.strides[axis] == 0).for_each(|axis| mask.shape[axis] = 1);
    mask
}

impl CheckedAttention {
    /// The lengths of the queries' axes, up to [`ROW`].
    pub fn query_lens(&self) -> [usize; 4] {
        let [batch, key_heads, group, queries, _] = self.query.shape;
        [batch, key_heads, group, queries]
    }

    pub fn keys(&self) -> usize {
        self.key.shape[ROW]
    }

    pub fn build(self, purpose: Purpose) -> Result<Executable, Error> {
        let mut steps = Steps::new(&self, purpose);
        match self.forward {
            None => self.forward_pass(&mut steps),
            Some([output, upstream]) => self.backward_pass(&mut steps, output, upstream),
        }?;
        let (sequence, target) = steps.finish();
        let inputs = self.arrays.len() - self.outputs.len();
        let signature = Signature::of_arrays(self.arrays, inputs, &[DType::F64]);
        purpose.check(target).map(|()| Executable::of_sequence(signature, target, sequence))
    }
}
