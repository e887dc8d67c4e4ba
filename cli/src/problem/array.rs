//! Where the elements of a problem's arrays lie.

use std::fmt;

use anyhow::{Context, Result, bail, ensure};
use foldsmith::DType;

use super::numbers::{items, length};
use crate::print;

const CACHE_LINE: usize = 64;

/// Any other than row-major.
#[derive(Clone, Debug, PartialEq)]
pub enum Layout {
    /// The first axis is the innermost, and the last the outermost.
    Transposed,
    /// The second axis is the innermost.
    ChannelsLast,
    Strides(Vec<isize>),
}

impl Layout {
    pub fn named(name: &str) -> Result<Option<Self>> {
        Ok(match name {
            "row_major" => None,
            "transposed" => Some(Self::Transposed),
            "channels_last" => Some(Self::ChannelsLast),
            _ => bail!("there is no layout `{name}`; there are row_major, transposed and channels_last"),
        })
    }

    pub fn of_strides(text: &str) -> Result<Self> {
        let stride = |item: &str| {
            let (sign, size) = item.strip_prefix('-').map_or((1, item), |size| (-1, size));
            Ok(sign * isize::try_from(length(size)?)?)
        };
        items(text, &[',']).map(stride).collect::<Result<_>>().map(Self::Strides)
    }

    pub fn check(&self, rank: usize) -> Result<()> {
        match self {
            Self::Transposed => {}
            Self::ChannelsLast => ensure!(rank >= 3, "channels_last needs 3 axes or more"),
            Self::Strides(strides) => {
                ensure!(strides.len() == rank, "the input has {rank} axes, but {} stride(s) are given", strides.len());
            }
        }
        Ok(())
    }
}

impl fmt::Display for Layout {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Transposed => write!(f, "layout=transposed"),
            Self::ChannelsLast => write!(f, "layout=channels_last"),
            Self::Strides(strides) => write!(f, "strides={}", print::join(strides, ",")),
        }
    }
}

/// The sizes of an array mean something only once the library has accepted it, and if it is not empty.
#[derive(Clone, Debug)]
pub struct Array {
    pub dtype: DType,
    pub shape: Vec<usize>,
    /// In elements.
    pub strides: Vec<isize>,
}

impl Array {
    pub fn new(dtype: DType, shape: &[usize], layout: Option<&Layout>) -> Result<Self> {
        let inner_first: Vec<usize> = match layout {
            Some(Layout::Strides(strides)) => {
                return Ok(Self { dtype, shape: shape.to_vec(), strides: strides.clone() });
            }
            Some(Layout::Transposed) => (0..shape.len()).collect(),
            Some(Layout::ChannelsLast) => [1].into_iter().chain((2..shape.len()).rev()).chain([0]).collect(),
            None => (0..shape.len()).rev().collect(),
        };
        let (mut strides, mut step) = (vec![0; shape.len()], 1usize);
        for axis in inner_first {
            strides[axis] = isize::try_from(step).ok().context("the shape overflows the address space")?;
            step = step.saturating_mul(shape[axis]);
        }
        Ok(Self { dtype, shape: shape.to_vec(), strides })
    }

    fn axes(&self) -> impl Iterator<Item = (usize, isize)> {
        self.shape.iter().copied().zip(self.strides.iter().copied()).filter(|&(len, _)| len > 1)
    }

    /// The elements from the lowest address to the first element.
    pub fn origin(&self) -> usize {
        self.axes().map(|(len, stride)| (len - 1) * stride.min(0).unsigned_abs()).sum()
    }

    /// From the lowest address to the highest.
    pub fn span_bytes(&self) -> usize {
        (1 + self.axes().map(|(len, stride)| (len - 1) * stride.unsigned_abs()).sum::<usize>()) * self.dtype.size()
    }

    /// What has to come from memory: the span, without its gaps of a cache line or more. Pieces that overlap may count twice.
    pub fn touched_bytes(&self) -> usize {
        let size = self.dtype.size();
        let mut steps: Vec<_> = self.axes().map(|(len, stride)| (stride.unsigned_abs() * size, len)).collect();
        steps.sort_unstable();
        let (mut piece, mut pieces) = (size, 1usize);
        for (step, len) in steps {
            if pieces == 1 && step < piece + CACHE_LINE {
                piece += (len - 1) * step;
            } else {
                pieces = pieces.saturating_mul(len);
            }
        }
        pieces.saturating_mul(piece.next_multiple_of(CACHE_LINE)).min(self.span_bytes())
    }
}

#[test]
fn only_the_lines_that_hold_elements_count_as_touched() {
    for (strides, origin, span, touched) in [
        ([32, 1], 0, 12_800, 12_800),
        ([-1, 100], 99, 12_800, 12_800),
        ([64, 2], 0, 25_596, 25_596),
        ([1000, 1], 0, 396_128, 12_800),
        ([0, 1], 0, 128, 128),
    ] {
        let array = Array::new(DType::F32, &[100, 32], Some(&Layout::Strides(strides.into()))).unwrap();
        assert_eq!((array.origin(), array.span_bytes(), array.touched_bytes()), (origin, span, touched), "{strides:?}");
    }
    assert_eq!(Array::new(DType::U8, &[2, 3, 4, 5], Some(&Layout::ChannelsLast)).unwrap().strides, [60, 1, 15, 3]);
}
