#include <algorithm>
#include <oneapi/dnnl/dnnl.hpp>
#include <string_view>
#include <tuple>
#include <unordered_map>

#include "hansa/backends/cpu/kernels/conv_methods.h"
#include "hansa/backends/cpu/kernels/gemm_methods.h"
#include "hansa/backends/cpu/kernels/one_thread.h"

namespace hansa::kernels {
namespace {

using Layout = dnnl::memory::desc;
using Tag = dnnl::memory::format_tag;

const dnnl::engine& cpu() {
  // Never destroyed, since a prepared convolution may outlive the statics.
  static const auto* const engine = new dnnl::engine(dnnl::engine::kind::cpu, 0);
  return *engine;
}

int64_t extent(const WindowAxis& axis) { return (axis.size - 1) * axis.dilation + 1; }

int64_t pad_after(const WindowAxis& axis) {
  return std::max<int64_t>(
      (axis.output - 1) * axis.stride + extent(axis) - axis.pad_before - axis.input, 0);
}

// oneDNN derives the number of outputs from the padding, and its fast code expects each window to
// overlap the image.
bool is_ordinary(const WindowAxis& axis) {
  const int64_t padded = axis.pad_before + axis.input + pad_after(axis);
  return axis.output > 0 && axis.size > 0 && axis.input >= extent(axis) && axis.pad_before >= 0 &&
         std::max(axis.pad_before, pad_after(axis)) < extent(axis) &&
         (padded - extent(axis)) / axis.stride + 1 == axis.output;
}

// For a 1 x 1 window that skips pixels oneDNN first copies the image, and in version 2.6 that copy
// overruns the scratchpad on AVX2.
bool subsamples(const Window& window) {
  const auto skips = [](const WindowAxis& axis) {
    return axis.stride > 1 || axis.output != axis.input;
  };
  return window.height.size == 1 && window.width.size == 1 &&
         (skips(window.height) || skips(window.width));
}

Layout floats(const dnnl::memory::dims& dims, Tag tag) {
  return {dims, dnnl::memory::data_type::f32, tag};
}

Layout image_layout(const Window& w) {
  return floats({w.batch, w.channels, w.height.input, w.width.input}, Tag::nhwc);
}

Layout output_layout(const ConvShape& shape) {
  const Window& w = shape.window;
  return floats({w.batch, shape.filters, w.height.output, w.width.output}, Tag::nhwc);
}

Layout filter_layout(const ConvShape& shape, Tag tag) {
  const Window& w = shape.window;
  return floats({shape.filters, w.channels, w.height.size, w.width.size}, tag);
}

// With its own scratchpad a primitive could not be shared between threads.
dnnl::primitive_attr user_scratchpad() {
  dnnl::primitive_attr attributes;
  attributes.set_scratchpad_mode(dnnl::scratchpad_mode::user);
  return attributes;
}

// Empty if oneDNN has no implementation.
dnnl::primitive_desc describe(const ConvProblem& problem) {
  const auto& [batch, height, width, channels] = problem.shape.window;
  const dnnl::memory::dims strides{height.stride, width.stride};
  const dnnl::memory::dims gaps{height.dilation - 1, width.dilation - 1};
  const dnnl::memory::dims before{height.pad_before, width.pad_before};
  const dnnl::memory::dims after{pad_after(height), pad_after(width)};
  const Layout image = image_layout(problem.shape.window);
  const Layout filter = filter_layout(problem.shape, Tag::any);
  const Layout output = output_layout(problem.shape);
  const Layout bias = problem.has_bias ? floats({problem.shape.filters}, Tag::x) : Layout();
  constexpr auto kDirect = dnnl::algorithm::convolution_direct;
  constexpr bool kAllowEmpty = true;

  const auto make = [&]<typename Primitive>(const auto& hint_or_none, const auto&... leading) {
    return std::apply(
        [&](const auto&... hint) {
#if DNNL_VERSION_MAJOR >= 3
          return
              typename Primitive::primitive_desc(cpu(), leading..., output, strides, gaps, before,
                                                 after, hint..., user_scratchpad(), kAllowEmpty);
#else
          return typename Primitive::primitive_desc(
              typename Primitive::desc(leading..., output, strides, gaps, before, after),
              user_scratchpad(), cpu(), hint..., kAllowEmpty);
#endif
        },
        hint_or_none);
  };
  auto forward = make.operator()<dnnl::convolution_forward>(
      std::tuple(), dnnl::prop_kind::forward_training, kDirect, image, filter, bias);
  if (!forward || problem.pass == ConvPass::kForward) return forward;
  if (problem.pass == ConvPass::kBackwardInput) {
    return make.operator()<dnnl::convolution_backward_data>(std::tie(forward), kDirect, image,
                                                            filter);
  }
  return make.operator()<dnnl::convolution_backward_weights>(std::tie(forward), kDirect, image,
                                                             filter);
}

// Scratch holds the filter, or its gradient, in the primitive's layout, and then the scratchpad.
class LibraryConv final : public ConvMethod {
 public:
  LibraryConv(const ConvProblem& problem, const dnnl::primitive_desc& description)
      : problem_(problem),
        convolution_(description),
        image_(image_layout(problem.shape.window)),
        output_(output_layout(problem.shape)),
        bias_(floats({problem.shape.filters}, Tag::x)),
        plain_filter_(filter_layout(problem.shape, Tag::hwio)),
        scratchpad_(description.scratchpad_desc()) {
    const bool unpacks = problem.pass == ConvPass::kBackwardFilter;
    packed_filter_ = unpacks ? description.diff_weights_desc(0) : description.weights_desc(0);
    const dnnl::reorder::primitive_desc reorder(cpu(), unpacks ? packed_filter_ : plain_filter_,
                                                cpu(), unpacks ? plain_filter_ : packed_filter_,
                                                user_scratchpad());
    reorder_ = dnnl::reorder(reorder);
    reorder_scratchpad_ = reorder.scratchpad_desc();
  }

  size_t scratch_bytes() const override {
    return pad_scratch(packed_filter_.get_size()) +
           std::max(scratchpad_.get_size(), reorder_scratchpad_.get_size());
  }

  void run(const ConvArgs& args, std::byte* scratch) const override {
    const OneThread one_thread;
    // Streams and memory objects have state, so each call makes its own.
    dnnl::stream stream(cpu());
    const dnnl::memory packed = wrap(packed_filter_, scratch);
    std::byte* const spare = scratch + pad_scratch(packed_filter_.get_size());
    const auto reorder = [&](const dnnl::memory& from, const dnnl::memory& to) {
      reorder_.execute(stream, {{DNNL_ARG_FROM, from},
                                {DNNL_ARG_TO, to},
                                {DNNL_ARG_SCRATCHPAD, wrap(reorder_scratchpad_, spare)}});
    };
    const auto convolve = [&](std::unordered_map<int, dnnl::memory> arrays) {
      arrays.emplace(DNNL_ARG_SCRATCHPAD, wrap(scratchpad_, spare));
      if (problem_.has_bias) arrays.emplace(DNNL_ARG_BIAS, wrap(bias_, args.bias));
      convolution_.execute(stream, arrays);
    };
    switch (problem_.pass) {
      case ConvPass::kForward:
        reorder(wrap(plain_filter_, args.second), packed);
        convolve({{DNNL_ARG_SRC, wrap(image_, args.first)},
                  {DNNL_ARG_WEIGHTS, packed},
                  {DNNL_ARG_DST, wrap(output_, args.result)}});
        break;
      case ConvPass::kBackwardInput:
        reorder(wrap(plain_filter_, args.first), packed);
        convolve({{DNNL_ARG_WEIGHTS, packed},
                  {DNNL_ARG_DIFF_DST, wrap(output_, args.second)},
                  {DNNL_ARG_DIFF_SRC, wrap(image_, args.result)}});
        break;
      case ConvPass::kBackwardFilter:
        convolve({{DNNL_ARG_SRC, wrap(image_, args.first)},
                  {DNNL_ARG_DIFF_DST, wrap(output_, args.second)},
                  {DNNL_ARG_DIFF_WEIGHTS, packed}});
        reorder(packed, wrap(plain_filter_, args.result));
        break;
    }
    stream.wait();
    // oneDNN's own ReLU turns NaN into zero on some CPUs.
    const auto outputs = static_cast<int64_t>(output_.get_size() / sizeof(float));
    finish_gemm({.m = 1, .n = outputs}, args.result,
                {.out = args.result, .activation = problem_.activation});
  }

 private:
  static dnnl::memory wrap(const Layout& layout, const void* data) {
    return {layout, cpu(), const_cast<void*>(data)};
  }

  ConvProblem problem_;
  dnnl::primitive convolution_;
  dnnl::primitive reorder_;
  Layout image_;
  Layout output_;
  Layout bias_;
  Layout plain_filter_;
  Layout packed_filter_;
  Layout scratchpad_;
  Layout reorder_scratchpad_;
};

}  // namespace

std::unique_ptr<ConvMethod> conv_by_library(const ConvProblem& problem) {
  const Window& window = problem.shape.window;
  if (window.batch == 0 || window.channels == 0 || problem.shape.filters == 0 ||
      !is_ordinary(window.height) || !is_ordinary(window.width) || subsamples(window)) {
    return nullptr;
  }
  const OneThread one_thread;
  const dnnl::primitive_desc description = describe(problem);
  if (!description) return nullptr;
  // Its reference loops are very slow, and its own lowering to GEMM is no better than ours.
  const std::string_view name = description.impl_info_str();
  if (name.starts_with("ref") || name.find("gemm:") != name.npos) return nullptr;
  return std::make_unique<LibraryConv>(problem, description);
}

}  // namespace hansa::kernels
