//! Runs kernels on copies of host memory, on a device of our own.

use std::env;
use std::sync::mpsc;

use pollster::block_on;
use wgpu::{Adapter, Buffer, BufferUsages, Features};

use super::{Device, LABEL, Memory, errors};
use crate::start::StartedOnce;
use crate::{Failure, Launch, Staged};

const ADAPTER_NAME: &str = "WGPU_ADAPTER_NAME";

/// The adapter that wgpu's variables choose, or else the fastest.
///
/// # Errors
/// If there is none.
pub fn adapter() -> Result<&'static Adapter, Failure> {
    static ADAPTER: StartedOnce<Adapter> = StartedOnce::new();
    ADAPTER.get(find_adapter)
}

fn find_adapter() -> Result<Adapter, Failure> {
    if wgpu::Instance::enabled_backend_features().is_empty() {
        return Err(Failure::Device("wgpu has no back end for this platform".to_owned()));
    }
    // A debug build would otherwise load validation layers, and keep shaders unoptimised.
    let flags = wgpu::InstanceFlags::empty();
    let instance = wgpu::Instance::new(
        wgpu::InstanceDescriptor { flags, ..wgpu::InstanceDescriptor::new_without_display_handle() }.with_env(),
    );
    // wgpu's own reader of this variable panics if no adapter matches.
    if let Ok(name) = env::var(ADAPTER_NAME) {
        let adapters = block_on(instance.enumerate_adapters(wgpu::Backends::all()));
        let names: Vec<String> = adapters.iter().map(|adapter| adapter.get_info().name).collect();
        let position = names.iter().position(|other| other.to_lowercase().contains(&name.to_lowercase()));
        let absent =
            || Failure::Device(format!("no wgpu adapter matches {ADAPTER_NAME}={name:?}: there are {names:?}"));
        return position.map(|position| adapters[position].clone()).ok_or_else(absent);
    }
    let power_preference = wgpu::PowerPreference::from_env().unwrap_or(wgpu::PowerPreference::HighPerformance);
    block_on(instance.request_adapter(&wgpu::RequestAdapterOptions { power_preference, ..Default::default() }))
        .map_err(|error| Failure::Device(format!("there is no wgpu adapter: {error}")))
}

fn open() -> Result<(Device, wgpu::Queue), Failure> {
    let adapter = adapter()?;
    let descriptor = wgpu::DeviceDescriptor {
        label: LABEL,
        required_features: adapter.features() & (Features::SUBGROUP | Features::SHADER_F64 | Features::SHADER_INT64),
        required_limits: adapter.limits(),
        memory_hints: wgpu::MemoryHints::MemoryUsage,
        ..Default::default()
    };
    let (device, queue) = block_on(adapter.request_device(&descriptor))
        .map_err(|error| Failure::Device(format!("wgpu could not open {}: {error}", adapter.get_info().name)))?;
    Ok((Device::new(device), queue))
}

/// Runs `launches` on copies of host memory, waits, and hands back those that they write.
///
/// # Errors
/// If there is no adapter, it lacks a type, memory runs out, or the device is lost.
pub fn run(launches: &[Launch], memories: &[Staged<'_>]) -> Result<Vec<Vec<u8>>, Failure> {
    static OWN: StartedOnce<(Device, wgpu::Queue)> = StartedOnce::new();
    // A child would wait for the threads and locks of its parent's device.
    OWN.claim_for_this_process()?;
    let (own, queue) = OWN.get(open)?;
    let usage = BufferUsages::STORAGE | BufferUsages::COPY_SRC;
    let upload = |staged: &Staged| own.buffer(staged.bytes(), usage, staged.initial());
    let buffers: Vec<Buffer> = memories.iter().map(upload).collect::<Result<_, _>>()?;
    let places: Vec<Memory> = buffers.iter().map(|buffer| (buffer, 0)).collect();

    let submit = || {
        let mut encoder = own.device.create_command_encoder(&wgpu::CommandEncoderDescriptor { label: LABEL });
        own.encode(launches, &places, &mut encoder)?;
        let mut copies = Vec::new();
        for (staged, buffer) in memories.iter().zip(&buffers).filter(|(staged, _)| staged.is_returned()) {
            let copy = own.buffer(staged.bytes(), BufferUsages::MAP_READ | BufferUsages::COPY_DST, None)?;
            encoder.copy_buffer_to_buffer(buffer, 0, &copy, 0, buffer.size());
            copies.push((copy, staged.bytes()));
        }
        queue.submit([encoder.finish()]);
        copies.iter().map(|(copy, bytes)| download(&own.device, copy, *bytes)).collect()
    };
    errors::catch(&own.device, "run a kernel", Failure::Device, submit)?
}

fn download(device: &wgpu::Device, buffer: &Buffer, bytes: usize) -> Result<Vec<u8>, Failure> {
    let (sender, receiver) = mpsc::channel();
    buffer.map_async(wgpu::MapMode::Read, .., move |result| drop(sender.send(result)));
    // `wgpu::Device::poll` panics if the device is lost meanwhile.
    let core = device.as_core().ok_or_else(errors::lost)?;
    core.poll(wgpu::wgt::PollType::wait_indefinitely()).map_err(|_| errors::lost())?;
    // Another thread's poll may be the one that reports it.
    receiver.recv().ok().and_then(Result::ok).ok_or_else(errors::lost)?;
    let mut copy = Failure::zeros(bytes)?;
    copy.copy_from_slice(&buffer.get_mapped_range(..).map_err(|_| errors::lost())?[..bytes]);
    Ok(copy)
}
