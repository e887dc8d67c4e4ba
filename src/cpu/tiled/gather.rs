//! Copies one element of each row of a tile into a row value, before the stages run.

use std::ptr;

use foldsmith_balancer::{Axis, SymbolicSize};
use foldsmith_jit::scalar::{Bound, Type};

use crate::program::{Operand, Program, Stage, StageKind, Storage};

/// The operands of one [gather](crate::program::Gather).
pub(super) struct TileGather {
    /// The lowest address of each row of the input.
    source: usize,
    /// The row values with each element's distance from there, and with the element.
    distance: usize,
    value: usize,
}

impl TileGather {
    /// Turns each gather of `program` into a row value. Also returns the stage that stores all their distances.
    pub fn prepare(program: &mut Program) -> (Vec<Self>, Stage) {
        let Program { operands, gathers, .. } = program;
        let prepare = |value: usize| {
            let (source, first) = (operands[value].clone(), operands.len());
            operands[value].storage = Storage::RowValue;
            operands.extend([Operand { ty: Type::I64, ..operands[value].clone() }, source]);
            Self { source: first + 1, distance: first, value }
        };
        let prepared: Vec<Self> = gathers.iter().map(|gather| gather.operand).map(prepare).collect();
        let function =
            Bound::new(|tracer| gathers.iter().flat_map(|gather| gather.distance.call(tracer, None)).collect());
        let outputs = prepared.iter().map(|gather| gather.distance).collect();
        (prepared, Stage { kind: StageKind::PerRow, function, outputs })
    }

    /// `address` gives an operand's lowest address within the tile that `axes` span.
    ///
    /// # Safety
    /// The addresses must be valid for the tile, and the distances stored. No other thread may use the row values.
    pub unsafe fn run(&self, operands: &[Operand], axes: &[Axis], variables: &[usize], address: impl Fn(usize) -> i64) {
        let [source, distances, values] =
            [self.source, self.distance, self.value].map(|number| address(number) as usize);
        let size = operands[self.source].ty.size();
        let strides = [self.source, self.value].map(|number| &operands[number].strides[..]);
        // SAFETY: the caller's promise.
        for_each_row(axes, strides, variables, [0; 2], &mut |[start, row]| unsafe {
            let distance = ptr::with_exposed_provenance::<i64>(distances).add(row).read() as usize;
            let element = ptr::with_exposed_provenance::<u8>(source + (start + distance) * size);
            element.copy_to_nonoverlapping(ptr::with_exposed_provenance_mut(values + row * size), size);
        });
    }
}

/// Visits each row's offsets in two arrays, counted from their lowest addresses.
fn for_each_row(
    axes: &[Axis],
    strides: [&[SymbolicSize]; 2],
    variables: &[usize],
    offsets: [usize; 2],
    visit: &mut impl FnMut([usize; 2]),
) {
    let Some((axis, inner)) = axes.split_first() else { return visit(offsets) };
    let len = if axis.reduced { 1 } else { axis.len.at(variables) as usize };
    let steps = strides.map(|strides| strides[0].at(variables));
    for index in 0..len {
        let further =
            |array: usize| if steps[array] < 0 { len - 1 - index } else { index } * steps[array].unsigned_abs();
        let offsets = [0, 1].map(|array| offsets[array] + further(array));
        for_each_row(inner, strides.map(|strides| &strides[1..]), variables, offsets, visit);
    }
}
