//! Everything before a kernel runs: balancing, planning and compiling.

#[expect(dead_code, reason = "only running a row needs its input's size")]
mod table;
#[path = "../balancer/tests/workloads/mod.rs"]
mod workloads;

use std::hint::black_box;
use std::time::Duration;

use criterion::{BenchmarkId, Criterion, SamplingMode};
use foldsmith::set_cache_capacity;
use foldsmith_balancer::{Machine, Workload};

fn balance_a_billion_jobs(criterion: &mut Criterion) {
    let mut group = criterion.benchmark_group("billion_jobs");
    for threads in [2, 64, 512] {
        let workload = Workload {
            threads,
            jobs: 1_000_000_007,
            job_size: 16,
            reduction: 4096,
            scratch_limit: usize::MAX,
            may_share: true,
        };
        group.bench_function(BenchmarkId::from_parameter(threads), |bencher| {
            bencher.iter(|| black_box(workload).balance())
        });
    }
}

fn plan(criterion: &mut Criterion) {
    let mut group = criterion.benchmark_group("plan");
    for case in workloads::table() {
        let machine = Machine { threads: 64, vector_bytes: 32 };
        group.bench_function(case.name, |bencher| bencher.iter(|| black_box(&case).plan(machine)));
    }
}

fn plan_and_compile(criterion: &mut Criterion) {
    set_cache_capacity(0);
    let mut group = criterion.benchmark_group("plan_and_compile");
    group.sampling_mode(SamplingMode::Flat).sample_size(10).measurement_time(Duration::from_secs(3));
    for row in table::rows() {
        let reduce = row.reduce(1);
        group.bench_function(row.name, |bencher| bencher.iter(|| reduce.compile().unwrap()));
    }
}

fn main() {
    let (warm_up, measurement) = (Duration::from_millis(300), Duration::from_secs(1));
    let mut criterion = Criterion::default().warm_up_time(warm_up).measurement_time(measurement).configure_from_args();
    balance_a_billion_jobs(&mut criterion);
    plan(&mut criterion);
    plan_and_compile(&mut criterion);
    criterion.final_summary();
}
