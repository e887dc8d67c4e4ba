//! Buffers that end at a guard page, since no sanitizer sees into generated code.

use foldsmith::{DType, Error, ErrorKind, Input, Output};

use crate::guarded::{Edge, Guarded};

const MOST_ELEMENTS: usize = 1 << 15;
const UNTOUCHED: u8 = 1;

pub struct Buffers {
    seed: usize,
    outputs: Vec<u8>,
}

impl Buffers {
    pub fn new(seed: usize) -> Self {
        Self { seed, outputs: Vec::new() }
    }

    pub fn outputs_are_untouched(&self) -> bool {
        self.outputs == vec![UNTOUCHED; self.outputs.len()]
    }

    pub fn output_bytes(self) -> Vec<u8> {
        self.outputs
    }

    /// Calls `run` with the shortest buffers that it takes, as far as its errors tell their lengths.
    pub fn call(
        &mut self,
        input_dtypes: &[DType],
        output_dtypes: &[DType],
        run: impl for<'a> Fn(&[Input<'a>], Vec<Output<'a>>) -> Result<(), Error>,
    ) -> Result<(), Error> {
        let dtypes = [input_dtypes, output_dtypes].concat();
        let mut lens = vec![MOST_ELEMENTS; dtypes.len()];
        // Only one buffer in each run is cut to its least: the seed says which.
        let tight = self.seed % dtypes.len();
        lens[tight] = 0;
        let outcome = self.attempt(&dtypes, &lens, input_dtypes.len(), &run);
        let Err(error) = outcome.as_ref().map_err(Clone::clone) else { return outcome };
        let numbers =
            error.to_string().split(|c: char| !c.is_ascii_digit()).flat_map(str::parse::<usize>).collect::<Vec<_>>();
        match numbers.last().filter(|&&len| error.kind() == ErrorKind::Buffer && len <= MOST_ELEMENTS) {
            Some(&len) if self.outputs_are_untouched() => {
                lens[tight] = len;
                self.attempt(&dtypes, &lens, input_dtypes.len(), &run)
            }
            _ => outcome,
        }
    }

    fn attempt(
        &mut self,
        dtypes: &[DType],
        lens: &[usize],
        inputs: usize,
        run: &impl for<'a> Fn(&[Input<'a>], Vec<Output<'a>>) -> Result<(), Error>,
    ) -> Result<(), Error> {
        let edge = if self.seed & 128 == 0 { Edge::End } else { Edge::Start };
        let sizes: Vec<usize> = dtypes.iter().zip(lens).map(|(dtype, len)| dtype.size() * len).collect();
        let mut pages: Vec<Guarded> = sizes.iter().map(|&size| Guarded::new(size)).collect();
        let mut bytes: Vec<&mut [u8]> = pages.iter_mut().zip(sizes).map(|(pages, size)| pages.at(edge, size)).collect();
        let (read, written) = bytes.split_at_mut(inputs);
        let pattern: Vec<u8> = (0..251usize).map(|at| ((at * at * (self.seed | 1)) >> 3) as u8).collect();
        for chunk in read.iter_mut().flat_map(|bytes| bytes.chunks_mut(pattern.len())) {
            chunk.copy_from_slice(&pattern[..chunk.len()]);
        }
        written.iter_mut().for_each(|bytes| bytes.fill(UNTOUCHED));

        let given: Vec<Input> =
            read.iter().zip(dtypes).map(|(bytes, &dtype)| Input::from_bytes(dtype, bytes)).collect();
        let outputs = written.iter_mut().zip(&dtypes[inputs..]).map(|(bytes, &dtype)| Output::from_bytes(dtype, bytes));
        let outcome = run(&given, outputs.collect());
        self.outputs = written.concat();
        outcome
    }
}
