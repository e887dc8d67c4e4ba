//! Compiles kernels for a wgpu device, and records their launches.

mod errors;
mod host;
mod pipeline;
mod windows;

use std::num::NonZeroUsize;
use std::sync::{Arc, Mutex, PoisonError};

pub use host::{adapter, run};
use lru::LruCache;
use pipeline::{Pipeline, Shape};
use wgpu::{Buffer, BufferUsages};
use windows::Windows;

use crate::{Failure, Launch, Shader, wgsl};

const PIPELINES: NonZeroUsize = NonZeroUsize::new(512).unwrap();
const LABEL: Option<&str> = Some("foldsmith");

/// One of a call's memories: a buffer, from this byte on.
pub type Memory<'a> = (&'a Buffer, u64);

/// A device, and the pipelines that were used on it last.
pub struct Device {
    device: wgpu::Device,
    limits: wgpu::Limits,
    pipelines: Mutex<LruCache<Key, Arc<Pipeline>>>,
}

/// A shader's id, and how each of its buffers is bound.
type Key = (u64, Vec<Shape>);

/// A launch that is fully prepared, so that recording it cannot fail.
struct Dispatch {
    pipeline: Arc<Pipeline>,
    bindings: wgpu::BindGroup,
    grid: [u32; 2],
}

impl Device {
    /// Wraps `device`. Nothing is created on it yet.
    pub fn new(device: wgpu::Device) -> Self {
        Self { limits: device.limits(), device, pipelines: Mutex::new(LruCache::new(PIPELINES)) }
    }

    /// A buffer of at least `bytes` that kernels can use.
    ///
    /// # Errors
    /// If the device has no room, or allows no buffer that large.
    pub fn allocate(&self, bytes: usize) -> Result<Buffer, Failure> {
        self.buffer(bytes, BufferUsages::STORAGE | BufferUsages::COPY_SRC, None)
    }

    fn buffer(&self, bytes: usize, usage: BufferUsages, initial: Option<&[u8]>) -> Result<Buffer, Failure> {
        let (size, limit) = ((bytes as u64).max(16).next_multiple_of(4), self.limits.max_buffer_size);
        if size > limit {
            return Err(Failure::Memory(format!(
                "the wgpu device has no buffer of {size} bytes: its limit is {limit}"
            )));
        }
        let what = format!("allocate {size} bytes");
        let descriptor = wgpu::BufferDescriptor { label: LABEL, size, usage, mapped_at_creation: initial.is_some() };
        let buffer = errors::catch(&self.device, &what, Failure::Device, || self.device.create_buffer(&descriptor))?;
        if let Some(initial) = initial {
            // wgpu reports a lost device to no error scope, so this is where it shows.
            let mut mapped = buffer.get_mapped_range_mut(..).map_err(|_| errors::lost())?;
            mapped.slice(..initial.len()).copy_from_slice(initial);
            drop(mapped);
            errors::catch(&self.device, &what, Failure::Device, || buffer.unmap())?;
        }
        Ok(buffer)
    }

    /// Records `launches` as one compute pass. On failure it records nothing.
    ///
    /// # Errors
    /// If the device lacks a type, is lost or has no room, or if a buffer cannot be bound.
    pub fn encode(
        &self,
        launches: &[Launch],
        memories: &[Memory<'_>],
        encoder: &mut wgpu::CommandEncoder,
    ) -> Result<(), Failure> {
        let dispatches: Vec<_> = launches.iter().map(|launch| self.bind(launch, memories)).collect::<Result<_, _>>()?;
        let mut pass =
            encoder.begin_compute_pass(&wgpu::ComputePassDescriptor { label: LABEL, timestamp_writes: None });
        for Dispatch { pipeline, bindings, grid: [x, y] } in &dispatches {
            pass.set_pipeline(&pipeline.pipeline);
            pass.set_bind_group(0, bindings, &[]);
            pass.dispatch_workgroups(*x, *y, 1);
        }
        Ok(())
    }

    fn bind(&self, launch: &Launch, memories: &[Memory<'_>]) -> Result<Dispatch, Failure> {
        let cut = |binding: &crate::Binding| Windows::cut(memories, *binding, &self.limits);
        let buffers: Vec<Windows> = launch.buffers.iter().map(cut).collect::<Result<_, _>>()?;
        let shape = |(own, windows): (usize, &Windows)| Shape {
            windows: windows.ranges.len(),
            allocation: buffers.iter().position(|other| other.buffer == windows.buffer).unwrap_or(own),
        };
        let pipeline = self.pipeline(&launch.shader, buffers.iter().enumerate().map(shape).collect())?;

        let skips: Vec<u32> = buffers
            .iter()
            .zip(&pipeline.buffers)
            .map(|(windows, buffer)| (windows.skip / buffer.unit) as u32)
            .collect();
        let parameters = pipeline.parameters.iter().copied().zip(launch.parameters.iter().copied());
        let numbers = wgsl::numbers(launch.workgroups, parameters, &skips);
        let mut parts = Vec::new();
        for (windows, &element) in buffers.iter().zip(&pipeline.element_bytes) {
            for range in &windows.ranges {
                // WebGPU binds nothing shorter than an element, and no access fits in such a window.
                parts.push(match windows.buffer.filter(|_| range.end - range.start >= element as u64) {
                    Some(buffer) => (buffer.clone(), range.start, wgpu::BufferSize::new(range.end - range.start)),
                    None => (self.allocate(element)?, 0, None),
                });
            }
        }
        parts.push((self.buffer(numbers.len(), BufferUsages::UNIFORM, Some(&numbers))?, 0, None));

        let entries = parts.iter().zip(0..).map(|(&(ref buffer, offset, size), binding)| wgpu::BindGroupEntry {
            binding,
            resource: wgpu::BindingResource::Buffer(wgpu::BufferBinding { buffer, offset, size }),
        });
        let entries: Vec<_> = entries.collect();
        let descriptor = wgpu::BindGroupDescriptor { label: LABEL, layout: &pipeline.layout, entries: &entries };
        let bindings = errors::catch(&self.device, "bind a buffer", Failure::Buffer, || {
            self.device.create_bind_group(&descriptor)
        })?;
        Ok(Dispatch { pipeline, bindings, grid: self.grid(launch.workgroups)? })
    }

    /// Arranges `workgroups` as a 2D dispatch. Its rows have equal length, so there are fewer spare workgroups than
    /// rows.
    fn grid(&self, workgroups: usize) -> Result<[u32; 2], Failure> {
        let limit = self.limits.max_compute_workgroups_per_dimension as usize;
        let rows = workgroups.div_ceil(limit.max(1));
        if rows > limit {
            let message = format!("{workgroups} workgroups do not fit the wgpu device's grid of {limit} by {limit}");
            return Err(Failure::Device(message));
        }
        Ok([workgroups.div_ceil(rows) as u32, rows as u32])
    }

    fn pipeline(&self, shader: &Shader, shapes: Vec<Shape>) -> Result<Arc<Pipeline>, Failure> {
        let (key, cache) = ((shader.id, shapes), || self.pipelines.lock().unwrap_or_else(PoisonError::into_inner));
        if let Some(pipeline) = cache().get(&key) {
            return Ok(pipeline.clone());
        }
        let pipeline = Arc::new(Pipeline::compile(&self.device, shader, &key.1)?);
        cache().put(key, pipeline.clone());
        Ok(pipeline)
    }
}
