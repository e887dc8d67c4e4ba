//! Lists of keys and values, which can grow without changing any layout.

use foldsmith::{Order, Target};

use crate::arguments::fitting;
use crate::status::{Result, ensure, failure};
use crate::target::target_of;
use crate::tensor::Device;

/// A `FOLDSMITH_OPTION_*`.
pub type OptionKey = i32;

/// An item of a list of options, which ends with `{FOLDSMITH_OPTION_END, 0}`. NULL is an empty list. A key that is
/// unknown, repeated or not for the function is an error.
#[repr(C)]
#[derive(Clone, Copy, Debug)]
pub struct Setting {
    /// Which option.
    pub key: OptionKey,
    /// For a flag, 0 or 1. Flags are 0 by default.
    pub value: i64,
}

/// Ends a list.
pub const FOLDSMITH_OPTION_END: OptionKey = 0;
/// The most threads to use, from 1 to 65,536. By default, the CPUs that the process may run on.
pub const FOLDSMITH_OPTION_THREADS: OptionKey = 1;
/// A `FOLDSMITH_TARGET_*`. By default, the best for the tensors' device.
pub const FOLDSMITH_OPTION_TARGET: OptionKey = 2;
/// Flag: launches are in the calling thread's CUDA context, not in the primary context of the tensors' device.
pub const FOLDSMITH_OPTION_CURRENT_CONTEXT: OptionKey = 3;
/// Bit `i` makes the length of axis `i` an upper bound: each call has its own.
pub const FOLDSMITH_OPTION_DYNAMIC_AXES: OptionKey = 4;
/// What a variance takes off the number of elements before it divides: a whole number, by default 0.
pub const FOLDSMITH_OPTION_CORRECTION: OptionKey = 5;
/// Flag: elements are taken in whatever order suits the strides, on which the bits then depend.
pub const FOLDSMITH_OPTION_MEMORY_ORDER: OptionKey = 6;
/// Flag: the destination of a 2D reducer or of a copy of ranges is its first term.
pub const FOLDSMITH_OPTION_ACCUMULATE: OptionKey = 7;
/// Flag: a sparse matrix's values are conjugated.
pub const FOLDSMITH_OPTION_CONJUGATE: OptionKey = 8;
/// What offsets and indices count from: 0, the default, or 1.
pub const FOLDSMITH_OPTION_BASE: OptionKey = 9;
/// The most elements of partial results that the balancer may book. By default there is no limit.
pub const FOLDSMITH_OPTION_SCRATCH_LIMIT: OptionKey = 10;
/// The rows of the whole array that a shard is part of. Unless some shard gives it, a missing last shard goes unnoticed.
pub const FOLDSMITH_OPTION_TOTAL_ROWS: OptionKey = 11;
/// Attention's query `i` sees only the keys up to `i` plus this offset. By default it sees them all.
pub const FOLDSMITH_OPTION_CAUSAL_OFFSET: OptionKey = 12;
/// Flag: a top-k finds the smallest elements, which rank as for ARGMIN.
pub const FOLDSMITH_OPTION_SMALLEST: OptionKey = 13;
/// The result of an empty row of segments: a whole number. By default it is that of an empty axis.
pub const FOLDSMITH_OPTION_FILL: OptionKey = 14;
/// Flag: adjacent requests are not merged into one copy. The result is the same.
pub const FOLDSMITH_OPTION_NO_COALESCING: OptionKey = 15;
/// Flag: a kernel over segments is only exported or explained, and cannot be run. CUDA tensors then need no driver.
pub const FOLDSMITH_OPTION_EXPORT_ONLY: OptionKey = 16;

const NAMES: [&str; 17] = [
    "END",
    "THREADS",
    "TARGET",
    "CURRENT_CONTEXT",
    "DYNAMIC_AXES",
    "CORRECTION",
    "MEMORY_ORDER",
    "ACCUMULATE",
    "CONJUGATE",
    "BASE",
    "SCRATCH_LIMIT",
    "TOTAL_ROWS",
    "CAUSAL_OFFSET",
    "SMALLEST",
    "FILL",
    "NO_COALESCING",
    "EXPORT_ONLY",
];

/// A list that has been checked, by key.
pub(crate) struct Options([Option<i64>; NAMES.len()]);

fn name(key: OptionKey) -> String {
    format!("FOLDSMITH_OPTION_{}", NAMES[key as usize])
}

impl Options {
    /// # Safety
    /// `list` must be null, or have an end.
    pub unsafe fn read(list: *const Setting, allowed: &[OptionKey]) -> Result<Self> {
        let mut values = [None; NAMES.len()];
        // SAFETY: no item is read after the one that ends the list.
        let items = (0..).map_while(|at| (!list.is_null()).then(|| unsafe { list.add(at).read_unaligned() }));
        for Setting { key, value } in items.take_while(|item| item.key != FOLDSMITH_OPTION_END) {
            let place = usize::try_from(key).ok().and_then(|key| values.get_mut(key));
            let place = place.ok_or_else(|| failure!(FOLDSMITH_ERROR_ARGUMENT, "no option has the key {key}"))?;
            ensure!(allowed.contains(&key), FOLDSMITH_ERROR_ARGUMENT, "{} is not for this function", name(key));
            ensure!(place.replace(value).is_none(), FOLDSMITH_ERROR_ARGUMENT, "{} is repeated", name(key));
        }
        Ok(Self(values))
    }

    /// Also allows those that every kernel has.
    ///
    /// # Safety
    /// As for [`read`](Self::read).
    pub unsafe fn of_kernel(list: *const Setting, own: &[OptionKey]) -> Result<Self> {
        // SAFETY: passed on.
        unsafe { Self::read(list, &[own, &[FOLDSMITH_OPTION_TARGET, FOLDSMITH_OPTION_CURRENT_CONTEXT]].concat()) }
    }

    pub fn number<T: TryFrom<i64>>(&self, key: OptionKey) -> Result<Option<T>> {
        let fitted = |value| fitting(value, "it").map_err(|failure| failure.of(name(key)));
        self.0[key as usize].map(fitted).transpose()
    }

    pub fn flag(&self, key: OptionKey) -> Result<bool> {
        let value = self.0[key as usize].unwrap_or(0);
        ensure!(matches!(value, 0 | 1), FOLDSMITH_ERROR_ARGUMENT, "{} must be 0 or 1, not {value}", name(key));
        Ok(value == 1)
    }

    pub fn threads(&self) -> Result<usize> {
        Ok(self.number(FOLDSMITH_OPTION_THREADS)?.unwrap_or_else(foldsmith::default_threads))
    }

    pub fn order(&self) -> Result<Order> {
        Ok(if self.flag(FOLDSMITH_OPTION_MEMORY_ORDER)? { Order::Memory } else { Order::Logical })
    }

    pub fn dynamic_axes(&self) -> Result<Vec<isize>> {
        let mask: u64 = self.number(FOLDSMITH_OPTION_DYNAMIC_AXES)?.unwrap_or(0);
        Ok((0..64).filter(|axis| mask >> axis & 1 == 1).collect())
    }

    pub fn correction(&self) -> Result<f64> {
        Ok(self.number::<i64>(FOLDSMITH_OPTION_CORRECTION)?.unwrap_or(0) as f64)
    }

    /// Gives a description the target that is asked for, or that its tensors' device needs.
    pub fn targeted<T>(&self, device: Device, description: T, set: impl FnOnce(T, Target) -> T) -> Result<T> {
        // Code that never runs only tells the outputs' types, and the host's does that without a driver.
        let device = if self.flag(FOLDSMITH_OPTION_EXPORT_ONLY)? { Device::Host } else { device };
        match (self.number(FOLDSMITH_OPTION_TARGET)?.map(target_of).transpose()?, device) {
            (None, Device::Host) => Ok(description),
            (Some(target), Device::Host) => Ok(set(description, target)),
            (None | Some(Target::Cuda), Device::Cuda(_)) => Ok(set(description, Target::Cuda)),
            (Some(target), _) => {
                Err(failure!(FOLDSMITH_ERROR_TARGET, "target {target} cannot use tensors on {device}"))
            }
        }
    }
}
