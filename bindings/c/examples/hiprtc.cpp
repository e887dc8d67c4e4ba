// Runs a reduction on an AMD GPU: foldsmith writes the source, hiprtc compiles it, and the host launches it.
//
//   c++ hiprtc.cpp $(pkg-config --cflags --libs foldsmith) $(hipconfig --cpp_config) -L/opt/rocm/lib -lamdhip64 -lhiprtc
//
// With an architecture as its argument, such as gfx942, it only compiles the kernels, and needs no GPU.

#include <foldsmith.h>
#include <hip/hip_runtime_api.h>
#include <hip/hiprtc.h>

#include <cmath>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <string>
#include <vector>

namespace {

[[noreturn]] void fail(const char *message) {
    std::fprintf(stderr, "%s\n", message);
    std::exit(EXIT_FAILURE);
}

void check(foldsmith_status status) {
    if (status != FOLDSMITH_OK) fail(foldsmith_last_error());
}

void check(hipError_t status) {
    if (status != hipSuccess) fail(hipGetErrorString(status));
}

void check(hiprtcResult status) {
    if (status != HIPRTC_SUCCESS) fail(hiprtcGetErrorString(status));
}

foldsmith_tensor host_floats(float *data, int32_t ndim, const int64_t *shape) {
    foldsmith_tensor tensor{};
    tensor.data = data;
    tensor.device_type = FOLDSMITH_DEVICE_CPU;
    tensor.ndim = ndim;
    tensor.dtype = FOLDSMITH_F32;
    tensor.shape = shape;
    return tensor;
}

// The source needs no option. Without an architecture, hiprtc takes that of the current device.
std::vector<char> compile(const char *source, const char *architecture) {
    hiprtcProgram program;
    check(hiprtcCreateProgram(&program, source, "foldsmith.hip", 0, nullptr, nullptr));
    std::string option = std::string("--offload-arch=") + (architecture ? architecture : "");
    const char *options[] = {option.c_str()};
    size_t bytes;
    if (hiprtcCompileProgram(program, architecture ? 1 : 0, options) != HIPRTC_SUCCESS) {
        check(hiprtcGetProgramLogSize(program, &bytes));
        std::string log(bytes, '\0');
        check(hiprtcGetProgramLog(program, log.data()));
        fail(log.c_str());
    }
    check(hiprtcGetCodeSize(program, &bytes));
    std::vector<char> code(bytes);
    check(hiprtcGetCode(program, code.data()));
    check(hiprtcDestroyProgram(&program));
    return code;
}

struct DeviceBuffers {
    std::vector<void *> inputs, outputs;
    void *scratch;
};

// A real host would keep each module, and launch it again for every call.
void run(const foldsmith_launch &launch, const DeviceBuffers &buffers) {
    hipModule_t module;
    hipFunction_t function;
    check(hipModuleLoadData(&module, compile(launch.source, nullptr).data()));
    check(hipModuleGetFunction(&function, module, launch.entry));

    // A number of 32 bits is read from the start of its slot.
    std::vector<uint64_t> slots(launch.argument_count);
    std::vector<void *> arguments;
    for (size_t i = 0; i < launch.argument_count; i++) {
        const foldsmith_argument &argument = launch.arguments[i];
        auto within = [&](void *buffer) { return reinterpret_cast<uintptr_t>(buffer) + argument.offset; };
        switch (argument.kind) {
        case FOLDSMITH_ARGUMENT_INPUT: slots[i] = within(buffers.inputs[argument.value]); break;
        case FOLDSMITH_ARGUMENT_OUTPUT: slots[i] = within(buffers.outputs[argument.value]); break;
        case FOLDSMITH_ARGUMENT_SCRATCH: slots[i] = within(buffers.scratch); break;
        default: slots[i] = argument.value;
        }
        arguments.push_back(&slots[i]);
    }
    check(hipModuleLaunchKernel(function, launch.workgroups, 1, 1, launch.threads, 1, 1, 0, nullptr, arguments.data(), nullptr));
    check(hipDeviceSynchronize());
    check(hipModuleUnload(module));
}

} // namespace

int main(int argc, char **argv) {
    const int64_t shape[] = {8, 500000}, axis = 1;
    std::vector<float> values(shape[0] * shape[1]), on_cpu(shape[0]), on_gpu(shape[0]);
    for (size_t i = 0; i < values.size(); i++) values[i] = std::sin(float(i));
    foldsmith_tensor x = host_floats(values.data(), 2, shape), y = host_floats(on_cpu.data(), 1, shape);

    foldsmith_kernel *kernel;
    foldsmith_export *exported;
    size_t launch_count, scratch_bytes;
    check(foldsmith_compile_reduce(FOLDSMITH_OP_SUM, &x, &y, 1, &axis, 1, nullptr, &kernel));
    check(foldsmith_run(kernel, &x, 1, &y, 1, nullptr));
    check(foldsmith_kernel_export(kernel, FOLDSMITH_TARGET_HIP, nullptr, 0, &exported));
    check(foldsmith_export_launch_count(exported, &launch_count));
    check(foldsmith_export_scratch_bytes(exported, &scratch_bytes));
    std::vector<foldsmith_launch> launches(launch_count);
    for (size_t i = 0; i < launch_count; i++) check(foldsmith_export_launch(exported, i, &launches[i]));

    if (argc > 1) {
        for (const foldsmith_launch &launch : launches) {
            std::printf("%zu bytes of code for %s\n", compile(launch.source, argv[1]).size(), argv[1]);
        }
    } else {
        DeviceBuffers buffers{{nullptr}, {nullptr}, nullptr};
        const size_t input_bytes = values.size() * sizeof(float), output_bytes = on_gpu.size() * sizeof(float);
        check(hipMalloc(&buffers.inputs[0], input_bytes));
        check(hipMalloc(&buffers.outputs[0], output_bytes));
        check(hipMalloc(&buffers.scratch, scratch_bytes));
        check(hipMemcpy(buffers.inputs[0], values.data(), input_bytes, hipMemcpyHostToDevice));
        for (const foldsmith_launch &launch : launches) run(launch, buffers);
        check(hipMemcpy(on_gpu.data(), buffers.outputs[0], output_bytes, hipMemcpyDeviceToHost));
        if (std::memcmp(on_gpu.data(), on_cpu.data(), output_bytes) != 0) fail("the GPU's sums differ from the CPU's");
        std::printf("the GPU's sums have the CPU's bits\n");
        for (void *buffer : {buffers.inputs[0], buffers.outputs[0], buffers.scratch}) check(hipFree(buffer));
    }
    foldsmith_export_free(exported);
    foldsmith_kernel_free(kernel);
}
