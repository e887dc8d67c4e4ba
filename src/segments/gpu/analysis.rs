//! The analysis of offsets on the device that has them.

use foldsmith_balancer::grid::tuning::VECTOR_BYTES;
use foldsmith_balancer::segments::Regions;
use foldsmith_gpu::kernels::{Analyse, BLOCK_BYTES, KernelSpec, Summary};
use foldsmith_gpu::{Binding, Launch};

use super::rows::RowSource;
use super::{DeviceSegments, check_alignment, reset, typed};
use crate::buffer::{Buffers, Region, fit_apart};
use crate::error::{ensure, error};
use crate::gpu::{check_workgroups, index_type, shader};
use crate::{DType, Error};

const SUMMARY_WORDS: usize = 2 * Summary::PART_WORDS;

/// The table's blocks, and then its starts.
pub(super) fn table_parts(rows: usize, entries: usize) -> [Binding; 2] {
    let [.., blocks] = Regions::new(rows, entries).blocks;
    let (offset, bytes) = (blocks * BLOCK_BYTES, (rows + 1).next_multiple_of(2) * DType::U16.size());
    [Binding { memory: 0, offset: 0, bytes: offset }, Binding { memory: 0, offset, bytes }]
}

impl DeviceSegments {
    fn offsets(&self) -> Result<(DType, usize, usize), Error> {
        self.buffers()?;
        let RowSource::Offsets { dtype, rows, entries } = self.rows else {
            return Err(error!(Argument, "the segments are analysed already"));
        };
        Ok((dtype, rows, entries))
    }

    /// The bytes of the two outputs of [`analyse`](Self::analyse): the table and the summary.
    ///
    /// # Errors
    /// If these segments are not [`unanalysed`](Self::unanalysed), or their description is invalid.
    pub fn analysis_bytes(&self) -> Result<[usize; 2], Error> {
        let (_, rows, entries) = self.offsets()?;
        Ok([table_parts(rows, entries).iter().map(|part| part.bytes).sum(), SUMMARY_WORDS * DType::U32.size()])
    }

    /// Returns the analysed form of these segments. Call it after [`analyse`](Self::analyse) has run, with a host copy
    /// of its summary. A call's first input is then the table, in place of the offsets.
    ///
    /// # Errors
    /// If a row is bad; the message names it.
    pub fn with_analysis(self, summary: &[u8]) -> Result<Self, Error> {
        let ((_, rows, entries), [_, bytes]) = (self.offsets()?, self.analysis_bytes()?);
        let words = summary.get(..bytes).ok_or_else(|| error!(Buffer, "the summary has {bytes} bytes"))?;
        let summary = Summary::new(bytemuck::pod_read_unaligned(words));
        if let Some(row) = summary.bad_row {
            return Err(error!(Shape, "row {row} ends before it starts, or is not within the {entries} entries"));
        }
        let regions = Regions::new(rows, entries).blocks;
        let fits = regions.windows(2).zip(summary.blocks).all(|(region, blocks)| blocks <= region[1] - region[0]);
        ensure!(fits, Buffer, "the summary is not that of these segments");
        Ok(Self { rows: RowSource::Table { rows, entries, summary }, ..self })
    }

    /// Cuts the buffers of [`analyse`](Self::analyse) to what it touches, and returns its launches.
    pub(crate) fn analysis_launches(
        &self,
        given: [usize; 2],
        places: &[(u64, Region)],
    ) -> Result<(Buffers, Vec<Launch>), Error> {
        let ((dtype, rows, entries), [table_bytes, _]) = (self.offsets()?, self.analysis_bytes()?);
        let wanted = [self.buffers()?[0], ("table", DType::U8, table_bytes), ("summary", DType::U32, SUMMARY_WORDS)];
        let mut buffers = typed(places, &wanted);
        fit_apart(&mut buffers, given, &wanted, 2)?;
        for (at, alignment) in [dtype.size(), VECTOR_BYTES, DType::U32.size()].into_iter().enumerate() {
            check_alignment(buffers[at].1, wanted[at].0, alignment)?;
        }

        let (regions, workgroups) = (Regions::new(rows, entries), Analyse::workgroups(rows, entries));
        check_workgroups(workgroups)?;
        let whole = |memory: usize| Binding { memory, offset: 0, bytes: buffers[memory].1.bytes };
        let half = whole(2).bytes / 2;
        let parts = table_parts(rows, entries).map(|part| Binding { memory: 1, ..part });
        let analyse = Launch {
            shader: shader(KernelSpec::Analyse(Analyse {
                offsets: dtype.scalar(),
                index: index_type(table_bytes.max(entries)),
            })),
            workgroups,
            buffers: [&[whole(0)][..], &parts, &[0, half].map(|offset| Binding { memory: 2, offset, bytes: half })]
                .concat(),
            parameters: [self.base, rows, entries]
                .iter()
                .chain(&regions.blocks)
                .chain(&regions.slots)
                .map(|&size| size as u64)
                .collect(),
        };
        let launches = vec![reset(whole(2)), analyse];
        Ok((buffers, launches))
    }
}
