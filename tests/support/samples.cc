#include "tests/support/samples.h"

#include <sstream>

#include "hansa/hansa.h"
#include "hansa/types/type_parser.h"

namespace hansa::test {

const std::string_view kGraphText = R"(
node { name: "x" op: "Source" }
node {
  name: "odd" op: "NoSuchOp" input: "x" input: "x:2" input: "^x" device: "/device:GPU:1"
  attr { key: "b" value { b: false } }
  attr { key: "bytes" value { s: "\377\000" } }
  attr { key: "empty" value { list { } } }
  attr { key: "f" value { func { name: "twice" attr { key: "T" value { type: DT_FLOAT } } } } }
  attr { key: "list" value { list { i: 1 i: -2 } } }
  attr { key: "named" value { shape { dim { size: 2 name: "rows" } } } }
  attr { key: "quantized" value { tensor { dtype: DT_QINT8 int_val: 3 } } }
  attr { key: "ref" value { type: DT_INT32_REF } }
  attr { key: "shape" value { shape { dim { size: -1 } dim { size: 3 } } } }
  attr { key: "unset" value { } }
  attr { key: "value" value { tensor { dtype: DT_FLOAT tensor_shape { } float_val: 0.5 } } }
  experimental_debug_info { original_node_names: "old" }
  experimental_type { type_id: TFT_PRODUCT args { type_id: TFT_DATASET } }
}
library {
  function {
    signature {
      name: "twice"
      input_arg { name: "a" type_attr: "T" handle_data { dtype: DT_FLOAT } }
      output_arg { name: "y" description: "The sum" type_attr: "T" }
      attr { name: "T" type: "type" default_value { type: DT_FLOAT } }
      is_stateful: true
      control_output: "done"
    }
    node_def {
      name: "sum" op: "AddV2" input: "a" input: "a" attr { key: "T" value { placeholder: "T" } }
    }
    ret { key: "y" value: "sum:z:0" }
    attr { key: "_noinline" value { b: true } }
    control_ret { key: "done" value: "sum" }
    arg_attr { value { attr { key: "_user_specified_name" value { s: "a" } } } }
    resource_arg_unique_id { value: 4 }
  }
  gradient { function_name: "twice" gradient_func: "twice" }
  registered_gradients { gradient_func: "twice" registered_op_type: "Custom" }
}
versions { producer: 1286 min_consumer: 12 }
debug_info { files: "model.py" frames_by_id { key: 7 value { file_index: 0 line: 3 } } }
)";

std::string words(std::string_view text) {
  std::istringstream stream{std::string(text)};
  std::vector<std::string> all;
  for (std::string word; stream >> word;) all.push_back(word);
  return join(all, " ");
}

std::vector<Tensor> tensors_of_every_dtype() {
  std::vector<Tensor> all;
  for (const auto& [dtype, row] : std::vector<std::pair<std::string, std::string>>{
           {"bool", "true,false"},
           {"int8", "-128,127"},
           {"int16", "-32768,32767"},
           {"int32", "-2147483648,2147483647"},
           {"int64", "-9223372036854775808,9223372036854775807"},
           {"uint8", "255,0"},
           {"uint16", "65535,0"},
           {"uint32", "4294967295,0"},
           {"uint64", "18446744073709551615,0"},
           {"float16", R"(-1.5,"Infinity")"},
           {"bfloat16", "0.25,-3e38"},
           {"float32", "-0.0,0.1"},
           {"float64", R"(1e-300,"-Infinity")"},
           {"complex64", R"({"real":1,"imag":-2},3)"},
           {"complex128", R"({"real":0.1,"imag":1e300},0)"},
           {"str", R"("é\n\"","")"}}) {
    const Tensor matrix = value_from_json("[[" + row + "]]", parse_type(dtype + "[1,2]")).tensor();
    all.insert(all.end(), {matrix, matrix.row(0).row(0), matrix.rows(0, 0)});
  }
  return all;
}

std::vector<TypedValue> sample_values() {
  std::vector<TypedValue> all;
  for (const Tensor& tensor : tensors_of_every_dtype()) all.push_back({tensor, tensor.spec()});
  for (const auto& [text, json] : std::vector<std::pair<const char*, const char*>>{
           {"<>", "[]"},
           {"<b=int32,a=<str,bool[?]>>", R"({"b":1,"a":["x",[true]]})"},
           {"<float32@SERVER,int32@CLIENTS,{int64[?]}@CLIENTS>", "[1.5,2,[[1],[],[2,3]]]"},
           {"{int32}@CLIENTS", "[]"},
           {"int32*", "[1,2,3]"},
           {"float32[?,2]*", "[]"},
           {"<y=int32[?],x=<b=str,a=int32>>*",
            R"([[[1,2],["p",3]],[[4,5],["q",6]],[[7],["r",8]],[[],["s",9]]])"},
           {"{int64*}@CLIENTS", "[[1],[],[2,3]]"},
           {"<n=int32,items=<z=int32,a=bool>*>*", "[[1,[[5,true]]],[2,[]]]"},
           {"int32**", "[]"}}) {
    const Type type = parse_type(text);
    all.push_back({value_from_json(json, type), type});
  }
  return all;
}

std::vector<SampleCall> sample_calls() {
  const Type number = DType::kFloat32;
  const Type clients = at_clients(number);
  const Type pair = Type::tuple({number, number});
  const Computation add =
      local_computation(pair, [](const Symbols& a, const Symbols& b) { return a + b; });
  const Computation scale =
      local_computation(pair, [](const Symbols& a, const Symbols& b) { return a * b; });
  const Computation same = federated_computation(number, [](const Traced& x) { return x; });
  // In any other order, TFF's own `sequence_reduce` swaps the fields.
  const Type batch = parse_type("<x=float32,y=float32>");
  const Computation weigh = local_computation(
      Type::tuple({number, batch}),
      [](const Symbols& sum, const Symbols& row) { return sum + row["y"] * 10 + row["x"]; });
  const learning::Model model =
      learning::sequential_classifier({2}, {learning::dense(2, learning::Activation::kTanh)});

  std::vector<SampleCall> all;
  const auto sample = [&](const char* name, const Traced& computation, const char* argument) {
    all.push_back({name, computation.expr(), argument});
  };
  sample("local", add, "[1,2]");
  sample("constants", federated_computation([] { return Traced{{"a", 1}, {"b", 2.5F}}; }), "");
  sample("literals",
         Expr::lambda({}, Expr::tuple({Expr::literal(Tensor::scalar(3)),
                                       Expr::literal(Tensor::vector<float>({1, 2}))})),
         "");
  sample("weighted_mean",
         federated_computation(
             {{"k", at_server(number)}, {"x", clients}},
             [&](const Traced& k, const Traced& x) {
               return federated_mean(
                   federated_map(scale, Traced::tuple({federated_broadcast(k), x})), x);
             }),
         "[2,[1,2,5]]");
  sample(
      "aggregate",
      federated_computation(
          clients, [&](const Traced& x) { return federated_aggregate(x, 0.0F, add, add, same); }),
      "[1,2,5]");
  sample(
      "sequence_reduce",
      federated_computation(Type::sequence(batch),
                            [&](const Traced& rows) { return sequence_reduce(rows, 0.0F, weigh); }),
      "[[1,2],[3,4]]");
  sample("captured_call",
         federated_computation(number,
                               [&](const Traced& k) {
                                 return federated_computation(
                                     number, [&](const Traced& x) { return scale(x, k); })(3.0F);
                               }),
         "2");
  sample("captured_map",
         federated_computation(
             {{"k", number}, {"x", clients}},
             [&](const Traced& k, const Traced& x) {
               return federated_map(
                   federated_computation(number, [&](const Traced& y) { return scale(y, k); }), x);
             }),
         "[2,[1,2,5]]");
  sample("fed_avg", learning::build_weighted_fed_avg(model, learning::sgd(0.1)).next,
         R"([[[[[[0.1,0.2],[0.3,-0.4]],[0,0.5]],[]],[],[0.1],[[],[]],[1]],
             [[[[[1,2],[3,4]],[0,1]],[[[5,6]],[1]]],[[[[0,1]],[0]]],[]]])");
  return all;
}

}  // namespace hansa::test
