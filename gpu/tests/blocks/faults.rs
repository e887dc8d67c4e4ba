//! The interpreter catches what it is there to catch.

use foldsmith_gpu::blocks::Lanes;
use foldsmith_gpu::ir::{Array, Builder};
use foldsmith_gpu::{Binding, Launch, Shader, Staged, interpret};
use foldsmith_jit::scalar::Type::U32;

/// The complaint about two workgroups of 16 threads in subgroups of 8, which have a buffer of 32 words.
fn complaint(body: impl for<'b> Fn(&'b Builder, Array<'b>) + Send + Sync + 'static) -> String {
    let shader = Shader::new(move |subgroups| Builder::build(16, subgroups, |b| body(b, b.output(U32))));
    let launch = Launch {
        shader,
        workgroups: 2,
        buffers: vec![Binding { memory: 0, offset: 0, bytes: 128 }],
        parameters: Vec::new(),
    };
    interpret::run(&[launch], &[Staged::Output(256)], interpret::Imitated::Subgroups(8))
        .err()
        .map(|failure| failure.to_string())
        .unwrap_or_default()
}

fn store<'b>(b: &'b Builder, array: Array<'b>, offset: usize, value: foldsmith_gpu::ir::Value<'b>) {
    array.store(b.group() * 16 + b.thread(), offset, &[value], b.truth(true));
}

#[test]
fn accesses_out_of_bounds_or_misaligned() {
    assert_eq!(complaint(|b, array| store(b, array, 0, b.thread())), "");
    assert!(complaint(|b, array| store(b, array, 1, b.thread())).contains("out of bounds"));
    assert!(complaint(|b, array| store(b, array, 0, b.load_shared(b.thread(), 0))).contains("out of bounds"));
    assert!(
        complaint(|b, array| array.store(b.thread(), 0, &[b.thread(); 2], b.thread().eq(1))).contains("misaligned")
    );
}

#[test]
fn races() {
    assert!(complaint(|b, array| array.store(b.thread(), 0, &[b.group()], b.truth(true))).contains("race for byte"));
    let exchange = |waits: bool| {
        complaint(move |b, array| {
            b.reserve_shared(16);
            b.store_shared(b.thread(), 0, b.thread());
            b.when(b.truth(waits), || b.barrier());
            store(b, array, 0, b.load_shared(b.thread() ^ 1, 0));
        })
    };
    assert_eq!(exchange(true), "");
    assert!(exchange(false).contains("race for word"));
}

#[test]
fn divergence() {
    assert!(complaint(|b, _| b.when(b.thread().lt(8), || b.barrier())).contains("barrier is divergent"));
    let shuffle_below = |threads: usize| {
        complaint(move |b, array| {
            b.when(b.thread().lt(threads), || store(b, array, 0, Lanes::whole(b).shuffle(&[b.thread()], b.group())[0]));
        })
    };
    assert_eq!(shuffle_below(8), "");
    assert!(shuffle_below(7).contains("divergent"));
}
