//! Builds a kernel from the blocks: the lowest and the highest value of each row, a workgroup to a row.
//!
//! The blocks belong to an inner crate, and so are **outside the stable API**.
//!
//! ```sh
//! cargo run -p foldsmith-gpu --example own_kernel
//! ```

use foldsmith_gpu::blocks::{Form, Pairing, Team};
use foldsmith_gpu::interpret::Imitated;
use foldsmith_gpu::ir::{Builder, Kernel, Subgroups, Value, Variable};
use foldsmith_gpu::{Binding, Failure, Launch, Shader, Staged, hip, interpret, ptx};
use foldsmith_jit::scalar::Type::{F32, U32};
use foldsmith_jit::scalar::{Binary, Scalar};

const THREADS: usize = 96;

fn widen<'b>(left: &[Value<'b>], right: &[Value<'b>]) -> Vec<Value<'b>> {
    vec![left[0].min(right[0]), left[1].binary(Binary::Max, right[1])]
}

fn ranges(subgroups: Subgroups) -> Kernel {
    Builder::build(THREADS, subgroups, |b| {
        let (rows, ranges, len) = (b.input(F32), b.output(F32), b.parameter(U32));
        let range = [Scalar::highest(F32), Scalar::lowest(F32)].map(|end| b.variable(b.constant(end)));
        let column = b.variable(b.thread());
        b.repeat_while(
            || column.get().lt(len),
            || {
                let x = rows.load(b.group() * len + column.get(), 0, 1, b.truth(true)).get(0);
                Variable::set_all(&range, &widen(&Variable::get_all(&range), &[x, x]));
                column.set(column.get() + THREADS);
            },
        );
        let range = Team::workgroup(b, Form::Shuffles).reduce(b, Pairing::Halves, Variable::get_all(&range), widen);
        ranges.store(b.group() * 2, 0, &range, b.thread().eq(0));
    })
}

fn main() -> Result<(), Failure> {
    let (rows, len) = (3, 1000);
    let input: Vec<u8> = (0..rows * len).flat_map(|at| (at as f32).to_le_bytes()).collect();
    let memories = [Staged::Input(&input), Staged::Output(rows * 8)];
    let buffers = (0..2).map(|memory| Binding { memory, offset: 0, bytes: memories[memory].bytes() }).collect();
    let launches = [Launch { shader: Shader::new(ranges), workgroups: rows, buffers, parameters: vec![len as u64] }];

    for device in [Imitated::Subgroups(4), Imitated::Subgroups(32), Imitated::Wavefronts(64)] {
        let bytes = interpret::run(&launches, &memories, device)?.remove(0);
        let found: Vec<f32> = bytes.as_chunks().0.iter().copied().map(f32::from_le_bytes).collect();
        assert_eq!(found, [0., 999., 1000., 1999., 2000., 2999.]);
        println!("{device:?}: {found:?}");
    }
    println!("as PTX: {} lines", ptx::print(&ranges(ptx::SUBGROUPS), ptx::Architecture::Sm75).lines().count());
    println!("as HIP: {} lines", hip::print(&ranges).lines().count());
    Ok(())
}
