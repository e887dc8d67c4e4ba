// A C interface to oneDNN primitives that are bound to their inputs, for ctypes.
#include <dnnl.hpp>
#include <map>
#include <memory>
#include <stdexcept>
#include <string>
#include <vector>

namespace {

using dnnl::algorithm;
using dnnl::memory;
using dnnl::prop_kind;
using Type = memory::data_type;
using Tag = memory::format_tag;

constexpr float kEpsilon = 1e-5f;  // As EPSILON in workloads.py.

const dnnl::engine engine(dnnl::engine::kind::cpu, 0);
std::string error_text;

struct Request {
    Type source_type, result_type;
    memory::dims dims;
    void* const* inputs;  // In the order of the roles that `bind_passes` is given.
    bool has_backward;
};

struct Pass {
    dnnl::primitive primitive;
    std::vector<dnnl_exec_arg_t> arguments;
};

struct Bound {
    std::vector<Pass> passes;
    dnnl::stream stream{engine};
    std::vector<memory> inputs, outputs;
};

using Plans = std::vector<dnnl::primitive_desc>;
using Roles = std::vector<int>;
using Flags = dnnl::normalization_flags;

template <typename Value>
Value look_up(const std::map<std::string, Value>& table, const std::string& name) {
    const auto found = table.find(name);
    if (found == table.end()) throw std::invalid_argument("oneDNN has no " + name);
    return found->second;
}

Type element_type(const std::string& name) {
    return look_up<Type>({{"f32", Type::f32}, {"f64", Type::f64}, {"f16", Type::f16}, {"bf16", Type::bf16},
                          {"i32", Type::s32}, {"i8", Type::s8}, {"u8", Type::u8}}, name);
}

memory::desc row_major(const memory::dims& dims, Type type) {
    memory::dims strides(dims.size(), 1);
    for (size_t axis = dims.size() - 1; axis > 0; --axis) strides[axis - 1] = strides[axis] * dims[axis];
    return {dims, type, strides};
}

// The passes share a buffer for each role, so a backward pass reads what the forward one wrote.
Bound* bind_passes(const Plans& plans, const Request& request, const Roles& inputs = {DNNL_ARG_SRC},
                   const Roles& outputs = {DNNL_ARG_DST}) {
    auto bound = std::make_unique<Bound>();
    for (const auto& plan : plans) bound->passes.push_back({dnnl::primitive(plan), {}});
    const auto share = [&](int role, void* buffer) {
        memory shared;
        for (size_t pass = 0; pass < plans.size(); ++pass) {
            const auto layout = plans[pass].query_md(dnnl::query::exec_arg_md, role);
            if (layout.is_zero()) continue;
            if (!shared) shared = memory(layout, engine, buffer);
            bound->passes[pass].arguments.push_back({role, shared.get()});
        }
        if (!shared) throw std::logic_error("no pass takes the argument " + std::to_string(role));
        return shared;
    };
    for (size_t i = 0; i < inputs.size(); ++i) bound->inputs.push_back(share(inputs[i], request.inputs[i]));
    for (const int role : outputs) bound->outputs.push_back(share(role, DNNL_MEMORY_NONE));
    return bound.release();
}

// dims: the source's, then the result's.
Bound* reduction(const std::string& op, const Request& request) {
    const auto [kind, power] = look_up<std::pair<algorithm, float>>(
        {{"sum", {algorithm::reduction_sum, 0}},
         {"mean", {algorithm::reduction_mean, 0}},
         {"prod", {algorithm::reduction_mul, 0}},
         {"min", {algorithm::reduction_min, 0}},
         {"max", {algorithm::reduction_max, 0}},
         {"l1", {algorithm::reduction_norm_lp_power_p_sum, 1}},
         {"sumsq", {algorithm::reduction_norm_lp_power_p_sum, 2}},
         {"l2", {algorithm::reduction_norm_lp_sum, 2}}},
        op);
    const auto middle = request.dims.begin() + request.dims.size() / 2;
    const auto source = row_major({request.dims.begin(), middle}, request.source_type);
    const auto result = row_major({middle, request.dims.end()}, request.result_type);
    return bind_passes({dnnl::reduction::primitive_desc(engine, kind, source, result, power, 0)}, request);
}

// dims: rows, width, 1.
Bound* layer_norm(const Request& request) {
    const auto data = row_major({request.dims[0], request.dims[1]}, request.source_type);
    const dnnl::layer_normalization_forward::primitive_desc plan(
        engine, prop_kind::forward_training, data, data, kEpsilon, Flags::none);
    return bind_passes({plan}, request, {DNNL_ARG_SRC}, {DNNL_ARG_DST, DNNL_ARG_MEAN, DNNL_ARG_VARIANCE});
}

// Inputs: the source, the weight, the bias and, with a backward pass, the result's gradient. Outputs: the result, then
// with a backward pass the inputs' gradients, then in training the variances and means. The weight and bias are f32.
// An RMS norm has neither a bias nor means.
Bound* bind_norm(const Plans& plans, const Request& request, bool is_rms, bool is_training) {
    Roles inputs{DNNL_ARG_SRC, DNNL_ARG_SCALE}, outputs{DNNL_ARG_DST};
    if (!is_rms) inputs.push_back(DNNL_ARG_SHIFT);
    if (request.has_backward) {
        inputs.push_back(DNNL_ARG_DIFF_DST);
        outputs.insert(outputs.end(), {DNNL_ARG_DIFF_SRC, DNNL_ARG_DIFF_SCALE});
        if (!is_rms) outputs.push_back(DNNL_ARG_DIFF_SHIFT);
    }
    if (is_training) outputs.push_back(DNNL_ARG_VARIANCE);
    if (is_training && !is_rms) outputs.push_back(DNNL_ARG_MEAN);
    return bind_passes(plans, request, inputs, outputs);
}

prop_kind forward_kind(const Request& request) {
    return request.has_backward ? prop_kind::forward_training : prop_kind::forward_inference;
}

// dims: rows, width, 1.
Bound* weighted_norm(const Request& request, bool is_rms) {
    const auto data = row_major({request.dims[0], request.dims[1]}, request.source_type);
    const auto flags = Flags::use_scale | (is_rms ? Flags::rms_norm : Flags::use_shift);
    const dnnl::layer_normalization_forward::primitive_desc forward(engine, forward_kind(request), data, data, kEpsilon,
                                                                    flags);
    Plans plans{forward};
    if (request.has_backward)
        plans.push_back(dnnl::layer_normalization_backward::primitive_desc(
            engine, prop_kind::backward, data, data, data, kEpsilon, flags, forward));
    return bind_norm(plans, request, is_rms, request.has_backward);
}

// dims: batch, channels, height, width, and whether the channels are last in memory.
memory::desc images(const Request& request) {
    const auto& dims = request.dims;
    return {{dims[0], dims[1], dims[2], dims[3]}, request.source_type, dims[4] ? Tag::nhwc : Tag::nchw};
}

// dims: those of `images`, and the number of groups.
Bound* weighted_group_norm(const Request& request) {
    const auto data = images(request);
    const auto groups = request.dims[5];
    const auto flags = Flags::use_scale | Flags::use_shift;
    const dnnl::group_normalization_forward::primitive_desc forward(engine, forward_kind(request), data, data, groups,
                                                                    kEpsilon, flags);
    Plans plans{forward};
    if (request.has_backward)
        plans.push_back(dnnl::group_normalization_backward::primitive_desc(
            engine, prop_kind::backward, data, data, data, groups, kEpsilon, flags, forward));
    return bind_norm(plans, request, false, request.has_backward);
}

// dims: those of `images`.
Bound* weighted_batch_norm(const Request& request) {
    const auto data = images(request);
    const auto flags = Flags::use_scale | Flags::use_shift;
    const dnnl::batch_normalization_forward::primitive_desc forward(engine, prop_kind::forward_training, data, data,
                                                                    kEpsilon, flags);
    Plans plans{forward};
    if (request.has_backward)
        plans.push_back(dnnl::batch_normalization_backward::primitive_desc(
            engine, prop_kind::backward, data, data, data, kEpsilon, flags, forward));
    return bind_norm(plans, request, false, true);
}

// dims: batch, channels, inner. With no inner length, the batch is the width of one channels-last image.
Bound* batch_norm(const Request& request) {
    const auto batch = request.dims[0], channels = request.dims[1], inner = request.dims[2];
    const auto data = inner == 1 ? memory::desc({1, channels, 1, batch}, request.source_type, Tag::nhwc)
                                 : memory::desc({batch, channels, 1, inner}, request.source_type, Tag::nchw);
    const dnnl::batch_normalization_forward::primitive_desc plan(
        engine, prop_kind::forward_training, data, data, kEpsilon, Flags::none);
    return bind_passes({plan}, request, {DNNL_ARG_SRC}, {DNNL_ARG_DST, DNNL_ARG_MEAN, DNNL_ARG_VARIANCE});
}

// dims: outer, reduced, inner. Trailing axes make a channels-first image, the others a channels-last one.
Bound* average_pool(const Request& request) {
    const auto outer = request.dims[0], reduced = request.dims[1], inner = request.dims[2];
    const auto image = [&](memory::dim height) {
        return inner == 1 ? memory::desc({1, outer, height, 1}, request.source_type, Tag::nchw)
                          : memory::desc({outer, inner, height, 1}, request.source_type, Tag::nhwc);
    };
    const memory::dims window{reduced, 1}, none{0, 0};
    const dnnl::pooling_forward::primitive_desc plan(engine, prop_kind::forward_inference,
                                                     algorithm::pooling_avg_include_padding, image(reduced), image(1),
                                                     window, window, none, none, none);
    return bind_passes({plan}, request);
}

// dims: outer, reduced, inner.
Bound* softmax(const Request& request, algorithm kind) {
    const auto data = row_major(request.dims, request.source_type);
    const dnnl::softmax_forward::primitive_desc forward(engine, forward_kind(request), kind, data, data, 1);
    if (!request.has_backward) return bind_passes({forward}, request);
    const dnnl::softmax_backward::primitive_desc backward(engine, kind, data, data, data, 1, forward);
    return bind_passes({forward, backward}, request, {DNNL_ARG_SRC, DNNL_ARG_DIFF_DST},
                       {DNNL_ARG_DST, DNNL_ARG_DIFF_SRC});
}

}  // namespace

// `kind` names a layer or a reducer. Returns null, with the cause in `last_error`, if oneDNN does not have it.
extern "C" Bound* create(const char* kind, const char* source_type, const char* result_type, const int64_t* dims,
                         int dim_count, void* const* inputs, bool has_backward) try {
    const Request request{element_type(source_type), element_type(result_type), {dims, dims + dim_count}, inputs,
                          has_backward};
    const std::string name = kind;
    if (name == "layer_norm") return layer_norm(request);
    if (name == "batch_norm") return batch_norm(request);
    if (name == "average_pool") return average_pool(request);
    if (name == "log_softmax") return softmax(request, algorithm::softmax_log);
    if (name == "softmax") return softmax(request, algorithm::softmax_accurate);
    if (name == "weighted_rms_norm") return weighted_norm(request, true);
    if (name == "weighted_layer_norm") return weighted_norm(request, false);
    if (name == "weighted_group_norm") return weighted_group_norm(request);
    if (name == "weighted_batch_norm") return weighted_batch_norm(request);
    return reduction(name, request);
} catch (const std::exception& error) {
    error_text = error.what();
    return nullptr;
}

// The C call, since the C++ one rebuilds its argument list each time. A failure shows as a wrong result.
extern "C" void execute(Bound* bound, void* const* outputs) {
    for (size_t i = 0; i < bound->outputs.size(); ++i) dnnl_memory_set_data_handle(bound->outputs[i].get(), outputs[i]);
    for (const auto& pass : bound->passes)
        dnnl_primitive_execute(pass.primitive.get(), bound->stream.get(), static_cast<int>(pass.arguments.size()),
                               pass.arguments.data());
    dnnl_stream_wait(bound->stream.get());
}

extern "C" void destroy(Bound* bound) { delete bound; }

extern "C" const char* last_error() { return error_text.c_str(); }

extern "C" const char* version() {
    const auto* number = dnnl_version();
    static const std::string text =
        std::to_string(number->major) + "." + std::to_string(number->minor) + "." + std::to_string(number->patch);
    return text.c_str();
}
