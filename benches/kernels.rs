//! Running kernels: the table of workloads, the cost of a call, and what threads gain on a short job.

mod table;

use std::hint::black_box;
use std::time::Duration;

use criterion::{BenchmarkId, Criterion, SamplingMode, Throughput};
use foldsmith::{DType, Input, Op, Output, Reduce, bf16, default_threads, f16};

/// Floats between -1 and 1, any integers, and a mask that is all false, so that nothing could stop early.
fn random_bytes(dtype: DType, elements: usize) -> Vec<u8> {
    let mut rng = fastrand::Rng::with_seed(0);
    let mut bytes = vec![0; elements * dtype.size()];
    for element in bytes.chunks_mut(dtype.size()) {
        let value = rng.f64() * 2.0 - 1.0;
        match dtype {
            DType::F64 => element.copy_from_slice(&value.to_ne_bytes()),
            DType::F32 => element.copy_from_slice(&(value as f32).to_ne_bytes()),
            DType::F16 => element.copy_from_slice(&f16::from_f64(value).to_ne_bytes()),
            DType::BF16 => element.copy_from_slice(&bf16::from_f64(value).to_ne_bytes()),
            // Written, because untouched pages would all be one page of zeros in the cache.
            DType::Bool => element.fill(black_box(0)),
            _ => rng.fill(element),
        }
    }
    bytes
}

fn workloads(criterion: &mut Criterion) {
    let mut thread_counts = vec![1, default_threads()];
    thread_counts.dedup();
    let mut group = criterion.benchmark_group("workloads");
    group.sampling_mode(SamplingMode::Flat).sample_size(20);
    for row in table::rows() {
        group.throughput(Throughput::BytesDecimal((row.elements() * row.dtype.size()) as u64));
        let mut input = None;
        for &threads in &thread_counts {
            group.bench_function(BenchmarkId::new(row.name, threads), |bencher| {
                let input = input.get_or_insert_with(|| random_bytes(row.dtype, row.elements()));
                let kernel = row.reduce(1).threads(threads).compile().unwrap();
                let dtype = kernel.output_dtype();
                let mut outputs = vec![vec![1; kernel.output_len() * dtype.size()]; kernel.output_count()];
                bencher.iter(|| {
                    let call = kernel.call().input(Input::from_bytes(row.dtype, input));
                    outputs
                        .iter_mut()
                        .fold(call, |call, output| call.output(Output::from_bytes(dtype, output)))
                        .run()
                        .unwrap();
                });
            });
        }
    }
}

fn call_on_64_floats(criterion: &mut Criterion) {
    let (input, mut output) = ([1f32; 64], [0f32]);
    let compile = || Reduce::new(Op::Sum, DType::F32, black_box(&[64])).compile().unwrap();
    let kernel = compile();
    let mut group = criterion.benchmark_group("64_floats");
    group.bench_function("run", |bencher| bencher.iter(|| kernel.run(black_box(&input), &mut output).unwrap()));
    group.bench_function("look_up_and_run", |bencher| {
        bencher.iter(|| compile().run(black_box(&input), &mut output).unwrap());
    });
}

/// A sum of 4 MB from the last-level cache: short enough for the cost of starting threads to show.
fn short_job(criterion: &mut Criterion) {
    let (input, mut output) = (vec![1f32; 1_000_000], [0f32]);
    let compile = |threads| Reduce::new(Op::Sum, DType::F32, &[input.len()]).threads(threads).compile().unwrap();
    let (serial, parallel) = (compile(1), compile(default_threads()));
    let mut group = criterion.benchmark_group("short_job");
    group.bench_function("one_thread", |bencher| bencher.iter(|| serial.run(&input, &mut output).unwrap()));
    group.bench_function("default_pool", |bencher| bencher.iter(|| parallel.run(&input, &mut output).unwrap()));
    #[cfg(feature = "rayon")]
    {
        let pool = rayon::ThreadPoolBuilder::new().num_threads(default_threads()).build().unwrap();
        group.bench_function("rayon", |bencher| {
            bencher.iter(|| parallel.call().input(&input[..]).output(&mut output[..]).pool(&pool).run().unwrap());
        });
    }
}

fn main() {
    let (warm_up, measurement) = (Duration::from_millis(300), Duration::from_secs(1));
    let mut criterion = Criterion::default().warm_up_time(warm_up).measurement_time(measurement).configure_from_args();
    workloads(&mut criterion);
    call_on_64_floats(&mut criterion);
    short_job(&mut criterion);
    criterion.final_summary();
}
