//! What a kernel was compiled from. Exports and explanations start from it again.

use foldsmith::{Attention, CopyRanges, DeviceSegments, Fuse, Reduce, Reduce2d, SegmentReduce, Spmv, Target, TopK};

#[derive(Clone)]
pub(crate) enum Description {
    Reduce(Box<Reduce>),
    Fuse(Box<Fuse>),
    Attention(Box<Attention>),
    TopK(Box<TopK>),
    Tile(Reduce2d),
    Segments(Box<SegmentReduce>, Box<Rows>),
    Spmv(Box<Spmv>, Box<Rows>),
    Ranges(CopyRanges, foldsmith::Ranges),
}

/// The rows that a kernel over segments is tied to.
#[derive(Clone)]
pub(crate) struct Rows {
    /// If they were made from host tensors.
    pub analysed: Option<foldsmith::Segments>,
    /// As a call on a GPU has them, wherever the kernel itself runs.
    pub on_gpu: DeviceSegments,
}

impl Description {
    pub fn target(self, target: Target) -> Self {
        match self {
            Self::Reduce(reduce) => Self::Reduce(reduce.target(target).into()),
            Self::Fuse(fuse) => Self::Fuse(fuse.target(target).into()),
            Self::Attention(attention) => Self::Attention(attention.target(target).into()),
            Self::TopK(top) => Self::TopK(top.target(target).into()),
            Self::Tile(reduce) => Self::Tile(reduce.target(target)),
            Self::Segments(reduce, rows) => Self::Segments(reduce.target(target).into(), rows),
            Self::Spmv(spmv, rows) => Self::Spmv(spmv.target(target).into(), rows),
            Self::Ranges(copy, ranges) => Self::Ranges(copy.target(target), ranges),
        }
    }

    pub fn analysed_rows(&self) -> Option<&foldsmith::Segments> {
        match self {
            Self::Segments(_, rows) | Self::Spmv(_, rows) => rows.analysed.as_ref(),
            _ => None,
        }
    }
}
