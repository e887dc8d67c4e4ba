//! Compiles a shader for one device and one way of binding its buffers.

use foldsmith_jit::scalar::Type;
use wgpu::{Backend, BufferBindingType, Features};

use super::{LABEL, errors, windows};
use crate::ir::{Buffer, Kernel, Subgroups};
use crate::wgsl::{self, Dialect, View};
use crate::{Failure, Shader};

const NVIDIA: u32 = 0x10de;
const LAVAPIPE: u32 = 0x1_0005;

/// What the code depends on, of the way in which a buffer is bound.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) struct Shape {
    pub windows: usize,
    /// The first of the launch's buffers that lies in the same `wgpu::Buffer`.
    pub allocation: usize,
}

pub(super) struct Pipeline {
    pub pipeline: wgpu::ComputePipeline,
    pub layout: wgpu::BindGroupLayout,
    pub buffers: Vec<Buffer>,
    pub element_bytes: Vec<usize>,
    pub parameters: Vec<Type>,
}

impl Pipeline {
    pub fn compile(device: &wgpu::Device, shader: &Shader, shapes: &[Shape]) -> Result<Self, Failure> {
        let (features, limits) = (device.features(), device.limits());
        let kernel =
            shader.build(if features.contains(Features::SUBGROUP) { Subgroups::OfAnySize } else { Subgroups::Absent });
        check_types(&kernel, features)?;
        let needed: usize = shapes.iter().map(|shape| shape.windows).sum();
        let (limit, bytes) = (limits.max_storage_buffers_per_shader_stage, limits.max_storage_buffer_binding_size);
        if needed > limit as usize {
            return Err(Failure::Buffer(format!(
                "the buffers take {needed} bindings of up to {bytes} bytes, and the wgpu device's \
                 max_storage_buffers_per_shader_stage is {limit}"
            )));
        }

        // wgpu lets a dispatch use a buffer as read-only or as writable, but not as both.
        let is_written = |allocation: usize| {
            shapes
                .iter()
                .zip(&kernel.buffers)
                .any(|(shape, buffer)| shape.allocation == allocation && buffer.is_written)
        };
        let view = |shape: &Shape| View {
            windows: shape.windows,
            window_bytes: windows::window_bytes(&limits) as usize,
            skips: true,
            is_writable: is_written(shape.allocation),
        };
        let views: Vec<View> = shapes.iter().map(view).collect();
        let adapter = device.adapter_info();
        let source = wgsl::print(&kernel, &views, dialect(adapter.backend, adapter.vendor, features));
        let (pipeline, layout) =
            errors::catch(device, "compile a kernel", Failure::Device, || create(device, &source, &views))?;
        let element_bytes = wgsl::element_bytes(&kernel);
        Ok(Self { pipeline, layout, element_bytes, buffers: kernel.buffers, parameters: kernel.parameters })
    }
}

/// Only what the tests have shown of a driver is relied on, and they have run only on Vulkan. DX12 reports the same
/// vendor for a GPU, but compiles its shaders with fast math.
fn dialect(backend: Backend, vendor: u32, features: Features) -> Dialect {
    let (is_vulkan, has_f64) = (backend == Backend::Vulkan, features.contains(Features::SHADER_F64));
    Dialect {
        unpacks_halves: is_vulkan && matches!(vendor, NVIDIA | LAVAPIPE),
        compares_specials: is_vulkan && vendor == NVIDIA,
        fuses_in_f64: is_vulkan && vendor == LAVAPIPE && has_f64,
        emulates_f64: !has_f64,
    }
}

/// The bits of an f64 are held in a 64-bit integer too.
fn check_types(kernel: &Kernel, features: Features) -> Result<(), Failure> {
    if features.contains(Features::SHADER_INT64) || !wgsl::has(kernel, |ty| ty.size() == 8) {
        return Ok(());
    }
    let name = if wgsl::has(kernel, |ty| ty == Type::F64) { "f64" } else { "i64" };
    Err(Failure::Type(format!("the kernel computes in {name}, and the wgpu device lacks the feature SHADER_INT64")))
}

fn create(device: &wgpu::Device, source: &str, views: &[View]) -> (wgpu::ComputePipeline, wgpu::BindGroupLayout) {
    let windows = |view: &View| vec![BufferBindingType::Storage { read_only: !view.is_writable }; view.windows];
    let types = views.iter().flat_map(windows).chain([BufferBindingType::Uniform]);
    let entry = |(ty, binding)| wgpu::BindGroupLayoutEntry {
        binding,
        visibility: wgpu::ShaderStages::COMPUTE,
        ty: wgpu::BindingType::Buffer { ty, has_dynamic_offset: false, min_binding_size: None },
        count: None,
    };
    let entries: Vec<_> = types.zip(0..).map(entry).collect();
    let layout = device.create_bind_group_layout(&wgpu::BindGroupLayoutDescriptor { label: LABEL, entries: &entries });
    let layouts =
        wgpu::PipelineLayoutDescriptor { label: LABEL, bind_group_layouts: &[Some(&layout)], immediate_size: 0 };
    let module = wgpu::ShaderModuleDescriptor { label: LABEL, source: wgpu::ShaderSource::Wgsl(source.into()) };
    let pipeline = device.create_compute_pipeline(&wgpu::ComputePipelineDescriptor {
        label: LABEL,
        layout: Some(&device.create_pipeline_layout(&layouts)),
        module: &device.create_shader_module(module),
        entry_point: Some(wgsl::ENTRY),
        // Kernels read only what they have written there.
        compilation_options: wgpu::PipelineCompilationOptions {
            constants: &[],
            zero_initialize_workgroup_memory: false,
        },
        cache: None,
    });
    (pipeline, layout)
}

#[test]
fn an_nvidia_gpu_is_trusted_with_floats_only_through_vulkan() {
    for backend in [Backend::Vulkan, Backend::Dx12, Backend::Metal, Backend::Gl] {
        let Dialect { unpacks_halves, compares_specials, .. } = dialect(backend, NVIDIA, Features::all());
        assert_eq!([unpacks_halves, compares_specials], [backend == Backend::Vulkan; 2], "{backend}");
    }
}
