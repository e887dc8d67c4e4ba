//! Problems past a device's limits, which are made small here.

use foldsmith::{DType, ErrorKind, Op, Target};
use wgpu::Limits;

use crate::case::Case;
use crate::gpu::{ALL_FEATURES, Gpu};

fn with_bindings_of(bytes: u64) -> Gpu {
    Gpu::open(ALL_FEATURES, Limits { max_storage_buffer_binding_size: bytes, ..Limits::default() })
}

fn with_grid_of(side: u32) -> Gpu {
    Gpu::open(ALL_FEATURES, Limits { max_compute_workgroups_per_dimension: side, ..Limits::default() })
}

#[test]
fn buffers_past_the_binding_limit_are_bound_in_windows() {
    let gpu = with_bindings_of(5000);
    gpu.check(&Case { misalignment: 272, ..Case::new(Op::Sum, DType::F32, &[4, 1200], &[1]) });
    gpu.check(&Case { misalignment: 3, ..Case::new(Op::Max, DType::U8, &[2, 5001], &[0]) });
    gpu.check(&Case::new(Op::BitXor, DType::I64, &[2, 1024], &[0]));
}

#[test]
fn more_windows_than_a_shader_can_have_are_refused() {
    let case = Case::new(Op::Sum, DType::F32, &[10, 1024], &[1]);
    let error = with_bindings_of(4096).try_run(&case, &case.compile(Target::Wgpu), &case.input()).unwrap_err();
    assert_eq!(error.kind(), ErrorKind::Buffer);
    assert!(error.to_string().contains("max_storage_buffers_per_shader_stage is 8"), "{error}");
}

#[test]
fn workgroups_past_the_dispatch_limit_form_a_grid() {
    let case = Case::new(Op::Sum, DType::F32, &[20_011, 2], &[1]);
    let workgroups = case.reduce(Target::Wgpu).export().unwrap().launches[0].workgroups as u32;
    let side = workgroups.isqrt() + 1;
    assert!(side < workgroups, "{workgroups} workgroups fit in a row");
    with_grid_of(side).check(&case);

    let error = with_grid_of(1).try_run(&case, &case.compile(Target::Wgpu), &case.input()).unwrap_err();
    assert!(error.to_string().contains("grid of 1 by 1"), "{error}");
}
