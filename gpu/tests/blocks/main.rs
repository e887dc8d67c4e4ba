//! The building blocks, against plain loops on the host. `FOLDSMITH_TEST_TARGETS=cuda` runs them on a GPU.

mod coalescing;
mod faults;
mod range_tables;
mod shuffles;
mod trees;
mod wavefronts;

use foldsmith_gpu::interpret::Imitated;
use foldsmith_gpu::ir::{Builder, Tuple};
use foldsmith_gpu::{Binding, Launch, Shader, Staged, interpret};
use foldsmith_jit::scalar::{Scalar, Type};

#[derive(Clone, Copy, Debug)]
enum Device {
    Interpreter(Imitated),
    #[cfg(feature = "cuda")]
    Cuda,
}

impl Device {
    fn chosen() -> Vec<Self> {
        match std::env::var("FOLDSMITH_TEST_TARGETS").as_deref() {
            #[cfg(feature = "cuda")]
            Ok("cuda") => vec![Self::Cuda],
            #[cfg(not(feature = "cuda"))]
            Ok("cuda") => panic!("the feature cuda is off"),
            _ => {
                let subgroups = [4, 8, 16, 32, 64].map(Imitated::Subgroups).into_iter();
                subgroups.chain([32, 64].map(Imitated::Wavefronts)).map(Self::Interpreter).collect()
            }
        }
    }

    fn subgroup_size(self) -> usize {
        match self {
            Self::Interpreter(imitated) => imitated.size(),
            #[cfg(feature = "cuda")]
            Self::Cuda => 32,
        }
    }

    fn launch(self, launch: Launch, memories: &[Staged<'_>]) -> Vec<Vec<u8>> {
        match self {
            Self::Interpreter(imitated) => interpret::run(&[launch], memories, imitated),
            // SAFETY: the interpreter shows that the kernels of these tests stay in their buffers.
            #[cfg(feature = "cuda")]
            Self::Cuda => unsafe { foldsmith_gpu::cuda::Driver::get().unwrap().run(&[launch], memories) },
        }
        .unwrap()
    }

    /// Gives each thread of one workgroup its tuple, and returns the tuple of `results` that `body` makes of it.
    fn run(
        self,
        tuples: &[Vec<Scalar>],
        results: &[Type],
        body: impl for<'b> Fn(&'b Builder, Tuple<'b>) -> Tuple<'b> + Send + Sync + 'static,
    ) -> Vec<Vec<Scalar>> {
        let (threads, types) = (tuples.len(), tuples[0].iter().map(|value| value.ty).collect::<Vec<_>>());
        let column = |word: usize| {
            tuples.iter().flat_map(|tuple| tuple[word].bits.to_le_bytes()[..types[word].size()].to_vec()).collect()
        };
        let columns: Vec<Vec<u8>> = (0..types.len()).map(column).collect();
        let outputs = results.iter().map(|ty| Staged::Output(threads * ty.size()));
        let memories: Vec<Staged> = columns.iter().map(|column| Staged::Input(column)).chain(outputs).collect();
        let shader = Shader::new(move |subgroups| {
            Builder::build(threads, subgroups, |b| {
                let (thread, always) = (b.thread(), b.truth(true));
                let own = types.iter().map(|&ty| b.input(ty).load(thread, 0, 1, always).get(0)).collect();
                body(b, own).into_iter().for_each(|value| b.output(value.ty()).store(thread, 0, &[value], always));
            })
        });
        let buffers =
            memories.iter().enumerate().map(|(memory, staged)| Binding { memory, offset: 0, bytes: staged.bytes() });
        let launch = Launch { shader, workgroups: 1, buffers: buffers.collect(), parameters: Vec::new() };
        let written = self.launch(launch, &memories);
        let value = |thread: usize, (&ty, bytes): (&Type, &Vec<u8>)| {
            let bits = bytes[thread * ty.size()..][..ty.size()]
                .iter()
                .rev()
                .fold(0, |bits, &byte| bits << 8 | u64::from(byte));
            Scalar::from_bits(ty, bits)
        };
        (0..threads).map(|thread| results.iter().zip(&written).map(|column| value(thread, column)).collect()).collect()
    }
}

fn random_tuples(threads: usize, types: &[Type]) -> Vec<Vec<Scalar>> {
    let mut rng = fastrand::Rng::with_seed(threads as u64);
    (0..threads).map(|_| types.iter().map(|&ty| Scalar::from_bits(ty, rng.u64(..))).collect()).collect()
}
