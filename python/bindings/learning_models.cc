// Models: the built-in ones, and those that Python has traced into computations.
#include "bindings/learning.h"

#include "hansa/formats/asset.h"
#include "hansa/learning/constants.h"
#include "hansa/learning/constraints.h"
#include "hansa/learning/first_naming.h"
#include "hansa/learning/model_parts.h"
#include "hansa/learning/precision.h"
#include "hansa/learning/read_layouts.h"
#include "hansa/learning/sequential.h"
#include "hansa/local/leafwise.h"

namespace hansa::python {
namespace {

using namespace learning;

Model traced_model(const Type& batch, std::vector<std::string> weight_names,
                   const Computation& initial_weights, const Computation& initial_totals,
                   const std::function<Computation(bool)>& step, const Computation& finalize,
                   const std::optional<std::function<Computation()>>& predict,
                   const std::map<std::string, Computation>& constraints,
                   const std::function<std::vector<std::string>()>& unreached,
                   std::optional<int64_t> ignored_label, std::vector<Layout> layouts,
                   const Constants* constants) {
  const auto as_set = [=] {
    const std::vector<std::string> names = unreached();
    return std::set(names.begin(), names.end());
  };
  return assemble_model({batch, std::move(weight_names), initial_weights, initial_totals, step,
                         finalize, predict.value_or(nullptr), constraints, as_set, ignored_label,
                         false, std::move(layouts),
                         constants ? std::make_shared<Constants>(*constants) : nullptr});
}

/// `(<W,W> -> W)` from the weights before and after a step, or nothing for a model without
/// constraints.
std::optional<Expr> constraining(const Model& model) {
  if (!has_constraints(model)) return std::nullopt;
  const auto apply = [&](const Symbols& before, const Symbols& after) {
    return leafwise::with_field(after, "trainable",
                                constrain(model, before["trainable"], after["trainable"]));
  };
  return local_computation(Type::tuple({model.weights, model.weights}), apply).expr();
}

/// Python holds a layer through this, since a `Layer` is abstract and const.
struct LayerHolder {
  LayerPtr layer;
};

std::vector<LayerPtr> layers_of(const std::vector<LayerHolder>& holders) {
  std::vector<LayerPtr> layers;
  for (const LayerHolder& holder : holders) layers.push_back(holder.layer);
  return layers;
}

template <typename... Args>
auto holding(LayerPtr (*make)(Args...)) {
  return [make](Args... arguments) { return LayerHolder{make(arguments...)}; };
}

using Pair = std::pair<int64_t, int64_t>;
Extent extent(const Pair& sizes) { return {sizes.first, sizes.second}; }

void bind_layers(nb::module_& m) {
  nb::enum_<Activation>(m, "Activation")
      .value("linear", Activation::kLinear)
      .value("relu", Activation::kRelu)
      .value("tanh", Activation::kTanh)
      .value("sigmoid", Activation::kSigmoid);
  nb::enum_<Padding>(m, "Padding").value("valid", Padding::kValid).value("same", Padding::kSame);
  nb::class_<LayerHolder>(m, "Layer").def("__repr__", [](const LayerHolder& holder) {
    return fmt::format("<{} layer>", holder.layer->kind());
  });

  m.def("dense", holding(dense));
  m.def("global_average_pool2d", holding(global_average_pool2d));
  m.def("activation", holding(activation));
  m.def("rescaling", holding(rescaling));
  m.def("flatten", holding(flatten));
  m.def("reshape", holding(reshape_to));
  m.def("dropout", holding(dropout));
  m.def("layer_norm", holding(layer_norm));
  m.def("group_norm", holding(group_norm));
  m.def("batch_norm", holding(batch_norm));
  m.def("embedding", holding(embedding));
  m.def("global_average_pool1d", holding(global_average_pool1d));
  m.def("conv2d", [](int64_t filters, Pair kernel, Pair strides, Padding padding,
                     Activation function, bool bias) {
    return LayerHolder{conv2d({filters, extent(kernel), extent(strides), padding, function, bias})};
  });
  m.def("depthwise_conv2d", [](Pair kernel, Pair strides, Padding padding, int64_t multiplier,
                               Activation function, bool bias) {
    return LayerHolder{
        depthwise_conv2d({extent(kernel), extent(strides), padding, multiplier, function, bias})};
  });
  for (const auto& [name, make] :
       {std::pair{"max_pool2d", &max_pool2d}, {"average_pool2d", &average_pool2d}}) {
    m.def(name, [pool = make](Pair size, Pair strides, Padding padding) {
      return LayerHolder{pool({extent(size), extent(strides), padding})};
    });
  }
  for (const auto& [name, make] : {std::pair{"lstm", &lstm}, {"gru", &gru}}) {
    m.def(name, [recurrent = make](int64_t units, bool sequences, bool bias) {
      return LayerHolder{recurrent({units, sequences, bias})};
    });
  }
  m.def("attention", [](int64_t heads, int64_t key_dim, bool causal, bool bias) {
    return LayerHolder{attention({heads, key_dim, causal, bias})};
  });
  m.def("residual",
        [](const std::vector<LayerHolder>& main, const std::vector<LayerHolder>& shortcut) {
          return LayerHolder{residual(layers_of(main), layers_of(shortcut))};
        });
}

/// One copy of the array's elements, which may have any strides. For `bfloat16` they are the bits.
Tensor asset_of(nb::handle array, const Shape& shape, bool bfloat16) {
  const DType dtype = dtype_from_python(array.attr("dtype"));
  if (bfloat16 && dtype != DType::kUInt16)
    throw TypeError("the bits of bfloat16 are uint16, not {}", dtype);
  if (!is_real(dtype)) return make_asset(tensor_from_python(array).reshaped(shape));
  Tensor tensor(bfloat16 ? DType::kBFloat16 : dtype, shape);
  if (tensor.size() == 0) return tensor;
  const nb::object memory =
      nb::steal(PyMemoryView_FromMemory(static_cast<char*>(tensor.mutable_raw()),
                                        static_cast<Py_ssize_t>(tensor.bytes()), PyBUF_WRITE));
  if (!memory) throw nb::python_error();
  const nb::module_ numpy = nb::module_::import_("numpy");
  numpy.attr("copyto")(
      numpy.attr("frombuffer")(memory, dtype_to_python(dtype)).attr("reshape")(array.attr("shape")),
      array);
  return make_asset(std::move(tensor));
}

void bind_constants(nb::module_& m) {
  using Sizes = std::vector<int64_t>;
  nb::class_<Layout>(m, "Layout")
      .def("__init__",
           [](Layout* self, const Sizes& runs, const std::vector<int32_t>& order,
              const Sizes& shape) {
             new (self) Layout{runs, order, Shape(shape)};
           })
      .def_ro("order", &Layout::order)
      .def("laid_out",
           [](const Layout& layout, const Symbol& weight) { return laid_out(weight, layout); })
      .def("as_shown", [](const Layout& layout, const Symbol& laid, const Sizes& shape) {
        return as_shown(laid, layout, Shape(shape));
      });
  nb::class_<Constants>(m, "Constants")
      .def(nb::init<>())
      .def(
          "add",
          [](Constants& all, const std::string& name, nb::handle laid, const Layout& layout,
             const Sizes& shape, bool bfloat16) {
            const Shape own(shape);
            all.tensors[name] = {asset_of(laid, layout.is_plain() ? own : layout.shape, bfloat16),
                                 layout, own};
          },
          "name"_a, "laid"_a, "layout"_a, "shape"_a, "bfloat16"_a = false)
      .def_static(
          "unnamed",
          [](nb::handle array, const GraphBuilder& graph, bool bfloat16) {
            return graph.constant(
                asset_of(array, Shape(nb::cast<Sizes>(array.attr("shape"))), bfloat16));
          },
          "array"_a, "graph"_a, "bfloat16"_a = false,
          "A frozen tensor that no file of weights has. Equal ones share their elements.")
      .def("add_alias", [](Constants& all, const std::string& alias,
                           const std::string& name) { all.aliases[alias] = name; })
      .def("laid", [](const Constants& all, const std::string& name, const GraphBuilder& graph) {
        return graph.constant(all.tensors.at(name).laid);
      });
  m.def("layouts_read_by", layouts_read_by);
  m.def("from_first_naming",
        [](const std::string& name, nb::handle stored,
           const std::function<std::optional<Sizes>(const std::string&)>& wanted) {
          return from_first_naming(name, tensor_from_python(stored), [&](const std::string& own) {
            const std::optional<Sizes> sizes = wanted(own);
            return sizes ? std::optional(Shape(*sizes)) : std::nullopt;
          });
        });
}

}  // namespace

void bind_learning_models(nb::module_& m) {
  bind_constants(m);
  bind_learning_optimizers(m);
  bind_layers(m);
  nb::class_<Model>(m, "Model")
      .def_prop_ro("weights", [](const Model& model) { return model.weights; })
      .def_prop_ro("batch", [](const Model& model) { return model.batch; })
      .def_ro("weight_names", &Model::weight_names)
      .def_prop_rw(
          "token_rules", [](const Model& model) { return to_json(model.tokens); },
          [](Model& model, const std::string& json) {
            model.tokens = data::parse_token_rules(json);
          })
      .def("totals_type", totals_type)
      .def("constraining", constraining)
      .def("step",
           [](const Model& model, bool training) { return take_apart(model).step(training); })
      .def("initial_weights",
           [](const Model& model) { return local_computation(model.initial_weights); })
      .def("finalize",
           [](const Model& model) { return local_computation(totals_type(model), model.finalize); })
      .def("predict", [](const Model& model) {
        if (!model.predict) throw ValueError("the model cannot predict");
        return local_computation({{"weights", model.weights},
                                  {"x", model.batch[features_and_labels(model.batch).first]}},
                                 model.predict);
      });
  m.def("features_and_labels", features_and_labels, "Their places in a batch.");
  m.def("traced_model", traced_model, "batch"_a, "weight_names"_a, "initial_weights"_a,
        "initial_totals"_a, "step"_a, "finalize"_a, "predict"_a.none(), "constraints"_a,
        "unreached"_a, "ignored_label"_a.none(), "layouts"_a = std::vector<Layout>(),
        "constants"_a.none() = nb::none());
  m.def("in_bfloat16", in_bfloat16, "model"_a);
  nb::enum_<Loss> losses(m, "Loss");
  for (const LossDef& loss : loss_defs()) losses.value(loss.name.c_str(), loss.loss);
  m.def("metric_of_loss", [](Loss loss) { return std::string(definition_of(loss).metric()); });
  m.def(
      "sequential_model",
      [](const Type& batch, const std::vector<LayerHolder>& layers, Loss loss,
         std::optional<double> huber_delta) {
        return sequential_model(batch, layers_of(layers), loss,
                                {huber_delta.value_or(LossOptions().huber_delta)});
      },
      "batch"_a, "layers"_a, "loss"_a, "huber_delta"_a.none());
}

}  // namespace hansa::python
