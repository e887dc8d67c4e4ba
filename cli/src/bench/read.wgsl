// Each workgroup loads 1024 vectors.

@group(0) @binding(0) var<storage, read> data: array<vec4<u32>>;
@group(0) @binding(1) var<storage, read_write> sink: u32;
// Never touched. wgpu makes whatever uses it next wait for this kernel.
@group(0) @binding(2) var<storage, read_write> held: u32;

@compute @workgroup_size(256)
fn load_all(@builtin(workgroup_id) group: vec3<u32>, @builtin(local_invocation_index) thread: u32) {
  _ = &held;
  let at = min(group.x * 1024 + thread + vec4(0u, 256, 512, 768), vec4(arrayLength(&data) - 1));
  let bits = data[at.x] ^ data[at.y] ^ data[at.z] ^ data[at.w];
  // Almost never true, but it keeps the loads.
  if (bits.x ^ bits.y ^ bits.z ^ bits.w) == 0x9e3779b9 {
    sink = 1;
  }
}
