//! A device as a caller would have one, and copies to and from it.

use std::sync::LazyLock;

use foldsmith::{Error, Kernel, Target, webgpu};
use pollster::block_on;
use wgpu::util::DeviceExt;
use wgpu::{Buffer, BufferUsages, CommandEncoder, Features, Limits};

use crate::case::{Case, Results, UNTOUCHED};
use crate::support::settings::with_context;

pub const ALL_FEATURES: Features = Features::SUBGROUP.union(Features::SHADER_F64).union(Features::SHADER_INT64);

/// The one that the library chooses too.
pub static ADAPTER: LazyLock<wgpu::Adapter> = LazyLock::new(|| {
    Target::Wgpu.check().unwrap();
    let instance = wgpu::Instance::new(wgpu::InstanceDescriptor {
        flags: wgpu::InstanceFlags::empty().with_env(),
        ..wgpu::InstanceDescriptor::new_without_display_handle_from_env()
    });
    let power_preference = wgpu::PowerPreference::from_env().unwrap_or(wgpu::PowerPreference::HighPerformance);
    let fastest = wgpu::RequestAdapterOptions { power_preference, ..Default::default() };
    let named = block_on(wgpu::util::initialize_adapter_from_env(&instance, None));
    named.or_else(|_| block_on(instance.request_adapter(&fastest))).unwrap()
});

/// With every feature, and WebGPU's default limits.
pub static USUAL: LazyLock<Gpu> = LazyLock::new(|| Gpu::open(ALL_FEATURES, Limits::default()));

pub struct Gpu {
    pub device: wgpu::Device,
    pub queue: wgpu::Queue,
    pub handle: webgpu::Device,
}

impl Gpu {
    pub fn open(required_features: Features, required_limits: Limits) -> Self {
        let descriptor = wgpu::DeviceDescriptor { required_features, required_limits, ..Default::default() };
        let (device, queue) = block_on(ADAPTER.request_device(&descriptor)).unwrap();
        Self { handle: webgpu::Device::new(&device), device, queue }
    }

    pub fn upload_as(&self, usage: BufferUsages, contents: &[u8]) -> Buffer {
        self.device.create_buffer_init(&wgpu::util::BufferInitDescriptor { label: None, contents, usage })
    }

    pub fn upload(&self, contents: &[u8]) -> Buffer {
        self.upload_as(BufferUsages::STORAGE | BufferUsages::COPY_SRC, contents)
    }

    pub fn untouched(&self, bytes: usize) -> Buffer {
        self.upload(&vec![UNTOUCHED; bytes.next_multiple_of(4)])
    }

    /// Submits whatever `record` has recorded, even if it then failed.
    pub fn submit<T>(&self, record: impl FnOnce(&mut CommandEncoder) -> T) -> T {
        let mut encoder = self.device.create_command_encoder(&Default::default());
        let result = record(&mut encoder);
        self.queue.submit([encoder.finish()]);
        result
    }

    pub fn download(&self, buffer: &Buffer) -> Vec<u8> {
        let copy = self.upload_as(BufferUsages::MAP_READ | BufferUsages::COPY_DST, &vec![0; buffer.size() as usize]);
        self.submit(|encoder| encoder.copy_buffer_to_buffer(buffer, 0, &copy, 0, buffer.size()));
        let (sender, receiver) = std::sync::mpsc::channel();
        copy.map_async(wgpu::MapMode::Read, .., move |result| sender.send(result).unwrap());
        self.device.poll(wgpu::PollType::wait_indefinitely()).unwrap();
        receiver.recv().unwrap().unwrap();
        copy.get_mapped_range(..).unwrap().to_vec()
    }

    /// Runs a case on slices that start `case.misalignment` bytes into their buffers.
    pub fn try_run(&self, case: &Case, kernel: &Kernel, input: &[u8]) -> Result<Results, Error> {
        let skip = case.misalignment;
        let input = self.upload(&[&vec![UNTOUCHED; skip], input].concat());
        let outputs: Vec<Buffer> =
            (0..kernel.output_count()).map(|_| self.untouched(skip + case.output_bytes() + 64)).collect();
        let call = kernel.gpu_call().input(input.slice(skip as u64..)).shape(&case.problem.input.shape);
        let call = outputs.iter().fold(call, |call, output| call.output(output.slice(skip as u64..)));
        self.submit(|encoder| call.encode(&self.handle, encoder))?;
        let results = |output: &Buffer| {
            let mut bytes = self.download(output);
            assert!(bytes[..skip].iter().all(|&byte| byte == UNTOUCHED), "a byte before the output was written");
            case.take_results(&mut bytes[skip..])
        };
        Ok(outputs.iter().map(results).collect())
    }

    /// Checks that a case gives the reference's bits.
    pub fn check(&self, case: &Case) {
        let input = case.input();
        let actual = with_context(case, || self.try_run(case, &case.compile(Target::Wgpu), &input).unwrap());
        case.assert_same(Target::Wgpu, &actual, &case.expected(&input));
    }
}
