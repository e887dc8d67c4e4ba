// A C interface to oneDNN primitives that are bound to their buffers, for ctypes.
#include <dnnl.hpp>
#include <map>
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
    void* const* buffers;  // The source, the result, and then the further arguments of `bind_buffers`.
};

struct Bound {
    dnnl::primitive primitive;
    dnnl::stream stream{engine};
    std::vector<memory> memories;
    std::vector<dnnl_exec_arg_t> arguments;
};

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

Bound* bind_buffers(const dnnl::primitive_desc& plan, const Request& request, std::vector<int> roles = {}) {
    auto* bound = new Bound{dnnl::primitive(plan)};
    roles.insert(roles.begin(), {DNNL_ARG_SRC, DNNL_ARG_DST});
    for (size_t i = 0; i < roles.size(); ++i) {
        bound->memories.emplace_back(plan.query_md(dnnl::query::exec_arg_md, roles[i]), engine, request.buffers[i]);
        bound->arguments.push_back({roles[i], bound->memories.back().get()});
    }
    return bound;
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
    return bind_buffers(dnnl::reduction::primitive_desc(engine, kind, source, result, power, 0), request);
}

// dims: rows, width, 1.
Bound* layer_norm(const Request& request) {
    const auto data = row_major({request.dims[0], request.dims[1]}, request.source_type);
    const dnnl::layer_normalization_forward::primitive_desc plan(
        engine, prop_kind::forward_training, data, data, kEpsilon, dnnl::normalization_flags::none);
    return bind_buffers(plan, request, {DNNL_ARG_MEAN, DNNL_ARG_VARIANCE});
}

// dims: rows, width, 1. The weight, and a layer norm's bias, are f32.
Bound* weighted_norm(const Request& request, bool is_rms) {
    using Flags = dnnl::normalization_flags;
    const auto data = row_major({request.dims[0], request.dims[1]}, request.source_type);
    const auto flags = Flags::use_scale | (is_rms ? Flags::rms_norm : Flags::use_shift);
    const dnnl::layer_normalization_forward::primitive_desc plan(engine, prop_kind::forward_inference, data, data,
                                                                 kEpsilon, flags);
    if (is_rms) return bind_buffers(plan, request, {DNNL_ARG_SCALE});
    return bind_buffers(plan, request, {DNNL_ARG_SCALE, DNNL_ARG_SHIFT});
}

// dims: batch, channels, inner. With no inner length, the batch is the width of one channels-last image.
Bound* batch_norm(const Request& request) {
    const auto batch = request.dims[0], channels = request.dims[1], inner = request.dims[2];
    const auto data = inner == 1 ? memory::desc({1, channels, 1, batch}, request.source_type, Tag::nhwc)
                                 : memory::desc({batch, channels, 1, inner}, request.source_type, Tag::nchw);
    const dnnl::batch_normalization_forward::primitive_desc plan(
        engine, prop_kind::forward_training, data, data, kEpsilon, dnnl::normalization_flags::none);
    return bind_buffers(plan, request, {DNNL_ARG_MEAN, DNNL_ARG_VARIANCE});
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
    return bind_buffers(plan, request);
}

// dims: outer, reduced, inner.
Bound* softmax(const Request& request, algorithm kind) {
    const auto data = row_major(request.dims, request.source_type);
    const dnnl::softmax_forward::primitive_desc plan(engine, prop_kind::forward_inference, kind, data, data, 1);
    return bind_buffers(plan, request);
}

}  // namespace

// `kind` names a layer or a reducer. Returns null, with the cause in `last_error`, if oneDNN does not have it.
extern "C" Bound* create(const char* kind, const char* source_type, const char* result_type, const int64_t* dims,
                         int dim_count, void* const* buffers) try {
    const Request request{element_type(source_type), element_type(result_type), {dims, dims + dim_count}, buffers};
    const std::string name = kind;
    if (name == "layer_norm") return layer_norm(request);
    if (name == "batch_norm") return batch_norm(request);
    if (name == "average_pool") return average_pool(request);
    if (name == "log_softmax") return softmax(request, algorithm::softmax_log);
    if (name == "softmax") return softmax(request, algorithm::softmax_accurate);
    if (name == "weighted_rms_norm") return weighted_norm(request, true);
    if (name == "weighted_layer_norm") return weighted_norm(request, false);
    return reduction(name, request);
} catch (const std::exception& error) {
    error_text = error.what();
    return nullptr;
}

// The C call, since the C++ one rebuilds its argument list each time. A failure shows as a wrong result.
extern "C" void execute(Bound* bound) {
    dnnl_primitive_execute(bound->primitive.get(), bound->stream.get(), static_cast<int>(bound->arguments.size()),
                           bound->arguments.data());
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
