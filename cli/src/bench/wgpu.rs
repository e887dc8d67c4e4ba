//! The adapter that wgpu's variables choose, as a device to time.

use std::sync::{Arc, OnceLock};

use anyhow::{Context, Result, anyhow, ensure};
use pollster::block_on;
use wgpu::{Buffer, BufferUsages, CommandEncoder, ComputePassDescriptor, ComputePassTimestampWrites, Features};

use super::gpu::{Device, MOST_SAMPLES, Work};
use crate::print;

/// These are what read.wgsl is written for.
const VECTOR_BYTES: u64 = 16;
const WORKGROUP_BYTES: u64 = 1024 * VECTOR_BYTES;

/// A driver lowers the clocks of a GPU that is mostly idle, so samples follow this many plain reads for each of them.
const WARMING_READS: usize = 40;

const USAGE: BufferUsages = BufferUsages::STORAGE.union(BufferUsages::COPY_SRC);

pub struct Wgpu {
    name: String,
    device: wgpu::Device,
    queue: wgpu::Queue,
    handle: foldsmith::webgpu::Device,
    read: wgpu::ComputePipeline,
    sink: Buffer,
    timestamps: wgpu::QuerySet,
    /// wgpu's first error, which would otherwise be a panic.
    error: Arc<OnceLock<String>>,
}

impl Wgpu {
    /// wgpu panics if `WGPU_ADAPTER_NAME` matches nothing, so `Target::check` has to come first.
    pub fn open() -> Result<Self> {
        let instance = wgpu::Instance::new(wgpu::InstanceDescriptor {
            flags: wgpu::InstanceFlags::empty().with_env(),
            ..wgpu::InstanceDescriptor::new_without_display_handle_from_env()
        });
        let power_preference = wgpu::PowerPreference::from_env().unwrap_or(wgpu::PowerPreference::HighPerformance);
        let fastest = wgpu::RequestAdapterOptions { power_preference, ..Default::default() };
        let named = block_on(wgpu::util::initialize_adapter_from_env(&instance, None));
        let adapter = named.or_else(|_| block_on(instance.request_adapter(&fastest)))?;
        let (name, features) = (adapter.get_info().name, adapter.features());
        ensure!(features.contains(Features::TIMESTAMP_QUERY), "{name} has no timestamp queries to time a kernel with");

        let wanted = Features::TIMESTAMP_QUERY | Features::SUBGROUP | Features::SHADER_F64 | Features::SHADER_INT64;
        let descriptor = wgpu::DeviceDescriptor {
            required_features: features & wanted,
            required_limits: adapter.limits(),
            ..Default::default()
        };
        let (device, queue) = block_on(adapter.request_device(&descriptor)).context("cannot open the GPU")?;
        let error = Arc::new(OnceLock::new());
        let first = error.clone();
        device.on_uncaptured_error(Arc::new(move |error: wgpu::Error| {
            first.get_or_init(|| error.to_string().split_whitespace().collect::<Vec<_>>().join(" "));
        }));

        let read = device.create_compute_pipeline(&wgpu::ComputePipelineDescriptor {
            label: None,
            layout: None,
            module: &device.create_shader_module(wgpu::include_wgsl!("read.wgsl")),
            entry_point: None,
            compilation_options: Default::default(),
            cache: None,
        });
        let timestamps = device.create_query_set(&wgpu::QuerySetDescriptor {
            label: None,
            ty: wgpu::QueryType::Timestamp,
            count: 2 * MOST_SAMPLES as u32,
        });
        let sink = device.create_buffer(&wgpu::BufferDescriptor {
            label: None,
            size: 4,
            usage: USAGE,
            mapped_at_creation: false,
        });
        let handle = foldsmith::webgpu::Device::new(&device);
        let opened = Self { name, handle, device, queue, read, sink, timestamps, error };
        opened.check().map(|()| opened)
    }

    fn check(&self) -> Result<()> {
        self.error.get().map_or(Ok(()), |error| Err(anyhow!("{error}")))
    }

    fn buffer(&self, bytes: usize, usage: BufferUsages, mapped_at_creation: bool) -> Result<Buffer> {
        let size = (bytes as u64).max(1).next_multiple_of(VECTOR_BYTES);
        let buffer =
            self.device.create_buffer(&wgpu::BufferDescriptor { label: None, size, usage, mapped_at_creation });
        self.check().with_context(|| format!("cannot get {} of the GPU's memory", print::bytes(size)))?;
        Ok(buffer)
    }

    /// A pass that takes the timestamp `number`, if there is one, when all before its end is done.
    fn pass(&self, number: Option<u32>) -> ComputePassDescriptor<'_> {
        let at_end = |number| ComputePassTimestampWrites {
            query_set: &self.timestamps,
            beginning_of_pass_write_index: None,
            end_of_pass_write_index: Some(number),
        };
        ComputePassDescriptor { label: None, timestamp_writes: number.map(at_end) }
    }

    /// Records plain reads of `data`, for which the next use of `held` waits.
    fn read(
        &self,
        encoder: &mut CommandEncoder,
        data: &Buffer,
        held: &Buffer,
        times: usize,
        timestamp: Option<u32>,
    ) -> Result<()> {
        let limits = self.device.limits();
        let most_workgroups = u64::from(limits.max_compute_workgroups_per_dimension);
        let step = (limits.max_storage_buffer_binding_size / WORKGROUP_BYTES).min(most_workgroups) * WORKGROUP_BYTES;
        let mut pass = encoder.begin_compute_pass(&self.pass(timestamp));
        pass.set_pipeline(&self.read);
        for start in (0..data.size()).step_by(step as usize) {
            let part = data.slice(start..data.size().min(start + step));
            let mut entries = Vec::new();
            for (slice, binding) in [part, self.sink.slice(..), held.slice(..4)].into_iter().zip(0..) {
                let resource = slice.try_into().map_err(|_| anyhow!("an empty buffer cannot be read"))?;
                entries.push(wgpu::BindGroupEntry { binding, resource });
            }
            let layout = &self.read.get_bind_group_layout(0);
            let bindings = wgpu::BindGroupDescriptor { label: None, layout, entries: &entries };
            pass.set_bind_group(0, &self.device.create_bind_group(&bindings), &[]);
            (0..times).for_each(|_| pass.dispatch_workgroups(part.size().div_ceil(WORKGROUP_BYTES) as u32, 1, 1));
        }
        Ok(())
    }

    /// Submits `encoder`, and waits for what it leaves in `buffer`.
    fn fetch(&self, mut encoder: CommandEncoder, buffer: &Buffer, data: &mut [u8]) -> Result<()> {
        let copy = self.buffer(data.len(), BufferUsages::MAP_READ | BufferUsages::COPY_DST, false)?;
        encoder.copy_buffer_to_buffer(buffer, 0, &copy, 0, copy.size());
        self.queue.submit([encoder.finish()]);
        // If this fails, so does `get_mapped_range`.
        copy.map_async(wgpu::MapMode::Read, .., drop);
        // `wgpu::Device::poll` panics if the device is lost.
        self.device.as_core().context("the GPU is not native")?.poll(wgpu::wgt::PollType::wait_indefinitely())?;
        self.check()?;
        data.copy_from_slice(&copy.get_mapped_range(..)?[..data.len()]);
        Ok(())
    }
}

impl Device for Wgpu {
    type Buffer = Buffer;

    fn name(&self) -> &str {
        &self.name
    }

    fn free_bytes(&self) -> Option<usize> {
        None
    }

    fn allocate(&self, bytes: usize) -> Result<Buffer> {
        self.buffer(bytes, USAGE, false)
    }

    fn upload(&self, data: &[u8]) -> Result<Buffer> {
        let buffer = self.buffer(data.len(), USAGE, true)?;
        buffer.get_mapped_range_mut(..)?.slice(..data.len()).copy_from_slice(data);
        buffer.unmap();
        Ok(buffer)
    }

    fn download(&self, buffer: &Buffer, data: &mut [u8]) -> Result<()> {
        self.fetch(self.device.create_command_encoder(&Default::default()), buffer, data)
    }

    fn time(&self, evicting: &Buffer, work: &Work<'_, Buffer>, samples: usize) -> Result<Vec<f64>> {
        let mut encoder = self.device.create_command_encoder(&Default::default());
        let input = match *work {
            Work::Read(buffer) => buffer,
            Work::Call { inputs, .. } => &inputs[0],
        };
        let is_software = self.device.adapter_info().device_type == wgpu::DeviceType::Cpu;
        self.read(&mut encoder, evicting, input, if is_software { 0 } else { WARMING_READS * (samples - 1) }, None)?;
        for sample in 0..samples as u32 {
            self.read(&mut encoder, evicting, input, 1, Some(2 * sample))?;
            match *work {
                Work::Read(_) => self.read(&mut encoder, input, evicting, 1, None)?,
                Work::Call { kernel, inputs, outputs, scratch } => {
                    let mut call = inputs.iter().fold(kernel.gpu_call(), |call, input| call.input(input.slice(..)));
                    for output in outputs {
                        call = call.output(output.slice(..));
                    }
                    if let Some(scratch) = scratch {
                        call = call.scratch(scratch.slice(..));
                    }
                    call.encode(&self.handle, &mut encoder)?;
                }
            }
            drop(encoder.begin_compute_pass(&self.pass(Some(2 * sample + 1))));
        }

        let mut ticks = vec![[0; 8]; 2 * samples];
        let resolved =
            self.buffer(size_of_val(&ticks[..]), BufferUsages::QUERY_RESOLVE | BufferUsages::COPY_SRC, false)?;
        encoder.resolve_query_set(&self.timestamps, 0..2 * samples as u32, &resolved, 0);
        self.fetch(encoder, &resolved, ticks.as_flattened_mut())?;
        let seconds = |pair: &[[u8; 8]; 2]| {
            let [start, end] = pair.map(u64::from_le_bytes);
            ensure!(start < end, "the timestamps of {} do not advance", self.name);
            Ok((end - start) as f64 * f64::from(self.queue.get_timestamp_period()) / 1e9)
        };
        ticks.as_chunks().0.iter().map(seconds).collect()
    }
}
