#include "hansa/backends/tensorflow/session.h"

#include <cstring>
#include <new>

#include "hansa/formats/graph_format.h"

namespace hansa::tensorflow {
namespace {

class Status {
 public:
  explicit Status(const Api& api) : api_(api), status_(api.NewStatus(), api.DeleteStatus) {}

  TF_Status* get() const { return status_.get(); }
  int code() const { return api_.GetCode(get()); }
  template <typename Failure>
  void check() const {
    if (code() != 0) throw Failure("TensorFlow: {}", api_.Message(get()));
  }

 private:
  const Api& api_;
  Owned<TF_Status> status_;
};

/// A `ConfigProto`. Clients already run side by side, so a graph keeps to its caller's thread.
constexpr std::string_view kConfig =
    "\x10\x01"                                      // intra_op_parallelism_threads: 1
    "\x28\xff\xff\xff\xff\xff\xff\xff\xff\xff\x01"  // inter_op_parallelism_threads: -1
    "\x38\x01";                                     // allow_soft_placement: true

void check_crosses(DType dtype) {
  if (is_supported(dtype) && (is_plain(dtype) || dtype == DType::kString)) return;
  throw TypeError("a {} tensor cannot pass between Hansa and TensorFlow", dtype);
}

/// A tensor that `AllocateTensor` made would not free its strings.
ForeignTensor copy_strings(const Api& api, const Tensor& tensor) {
  constexpr std::align_val_t kAlignment{64};
  const size_t bytes = tensor.size() * sizeof(TF_TString);
  auto* const elements = static_cast<TF_TString*>(operator new(bytes, kAlignment));
  TF_TString* element = elements;
  for (const std::string& text : tensor.values<std::string>()) {
    api.StringInit(element);
    api.StringCopy(element++, text.data(), text.size());
  }
  const auto release = [](void* data, size_t size, void* owner) {
    for (TF_TString& each : std::span(static_cast<TF_TString*>(data), size / sizeof(TF_TString)))
      static_cast<const Api*>(owner)->StringDealloc(&each);
    operator delete(data, kAlignment);
  };
  return {api.NewTensor(static_cast<int>(DType::kString), tensor.shape().dims().data(),
                        tensor.rank(), elements, bytes, release, const_cast<Api*>(&api)),
          api.DeleteTensor};
}

}  // namespace

ForeignTensor to_foreign(const Api& api, const Tensor& tensor) {
  check_crosses(tensor.dtype());
  if (tensor.dtype() == DType::kString && tensor.size() > 0) return copy_strings(api, tensor);
  TF_Tensor* foreign =
      api.AllocateTensor(static_cast<int>(tensor.dtype()), tensor.shape().dims().data(),
                         tensor.rank(), tensor.bytes());
  if (foreign == nullptr) throw std::bad_alloc();
  if (tensor.size() > 0) std::memcpy(api.TensorData(foreign), tensor.raw(), tensor.bytes());
  return {foreign, api.DeleteTensor};
}

Tensor from_foreign(const Api& api, const ForeignTensor& tensor) {
  const auto dtype = static_cast<DType>(api.TensorType(tensor.get()));
  check_crosses(dtype);
  std::vector<int64_t> dims(api.NumDims(tensor.get()));
  for (int axis = 0; axis < std::ssize(dims); ++axis) dims[axis] = api.Dim(tensor.get(), axis);
  Tensor result(dtype, Shape(dims));
  if (result.size() == 0) return result;
  const void* data = api.TensorData(tensor.get());
  if (dtype != DType::kString) {
    std::memcpy(result.mutable_raw(), data, result.bytes());
    return result;
  }
  const auto* element = static_cast<const TF_TString*>(data);
  for (std::string& text : result.mutable_values<std::string>()) {
    text.assign(api.StringGetDataPointer(element), api.StringGetSize(element));
    ++element;
  }
  return result;
}

OpStatus look_up_op(const Api& api, const std::string& op) {
  const Status status(api);
  const bool is_stateful = api.OpIsStateful(op.c_str(), status.get()) != 0;
  if (status.code() != 0) return OpStatus::kUnknown;
  return is_stateful ? OpStatus::kStateful : OpStatus::kStateless;
}

ForeignGraph to_foreign(const Api& api, const Graph& graph) {
  const std::string bytes = serialize_graph(graph);
  const TF_Buffer graph_def{bytes.data(), bytes.size(), nullptr};
  const Owned<TF_ImportGraphDefOptions> options(api.NewImportGraphDefOptions(),
                                                api.DeleteImportGraphDefOptions);
  ForeignGraph foreign(api.NewGraph(), api.DeleteGraph);
  const Status status(api);
  api.GraphImportGraphDef(foreign.get(), &graph_def, options.get(), status.get());
  status.check<ValueError>();
  return foreign;
}

Session::Session(const Api& api, ForeignGraph graph) : api_(api), graph_(std::move(graph)) {
  const Owned<TF_SessionOptions> options(api.NewSessionOptions(), api.DeleteSessionOptions);
  const Status status(api);
  api.SetConfig(options.get(), kConfig.data(), kConfig.size(), status.get());
  status.check<InternalError>();
  TF_Session* session = api.NewSession(graph_.get(), options.get(), status.get());
  status.check<ExecutionError>();
  session_ = {session, [&api](TF_Session* done) { api.DeleteSession(done, Status(api).get()); }};
}

std::vector<Device> Session::devices() const {
  const Status status(api_);
  const Owned<TF_DeviceList> list(api_.SessionListDevices(session_.get(), status.get()),
                                  api_.DeleteDeviceList);
  status.check<ExecutionError>();
  std::vector<Device> devices;
  for (int index = 0; index < api_.DeviceListCount(list.get()); ++index) {
    // A name ends with ":TYPE:INDEX".
    const std::string name = api_.DeviceListName(list.get(), index, status.get());
    const size_t number = name.rfind(':');
    const size_t type = name.rfind(':', number - 1) + 1;
    devices.push_back({name.substr(type, number - type), std::stoi(name.substr(number + 1))});
  }
  return devices;
}

std::vector<ForeignTensor> Session::run(const Request& request,
                                        std::span<const ForeignTensor> arguments) const {
  const Status status(api_);
  std::vector<ForeignTensor> results = run(request, arguments, status.get());
  status.check<ExecutionError>();
  return results;
}

std::optional<std::vector<ForeignTensor>> Session::advance(
    const Request& request, std::span<const ForeignTensor> arguments) const {
  const Status status(api_);
  std::vector<ForeignTensor> results = run(request, arguments, status.get());
  if (status.code() == kOutOfRange) return std::nullopt;
  status.check<ExecutionError>();
  return results;
}

std::vector<ForeignTensor> Session::run(const Request& request,
                                        std::span<const ForeignTensor> arguments,
                                        TF_Status* status) const {
  HANSA_CHECK(arguments.size() == request.inputs.size());
  const auto operation = [&](const std::string& node) {
    TF_Operation* found = api_.GraphOperationByName(graph_.get(), node.c_str());
    HANSA_CHECK(found != nullptr);
    return found;
  };
  const auto locate = [&](const std::vector<Endpoint>& tensors) {
    std::vector<TF_Output> located;
    for (const Endpoint& tensor : tensors)
      located.push_back({operation(tensor.node), tensor.index});
    return located;
  };
  const std::vector<TF_Output> inputs = locate(request.inputs);
  const std::vector<TF_Output> outputs = locate(request.outputs);
  std::vector<const TF_Operation*> targets;
  for (const std::string& target : request.targets) targets.push_back(operation(target));
  if (outputs.empty() && targets.empty()) return {};
  std::vector<TF_Tensor*> fed;
  for (const ForeignTensor& argument : arguments) fed.push_back(argument.get());
  std::vector<TF_Tensor*> fetched(outputs.size());
  api_.SessionRun(session_.get(), nullptr, inputs.data(), fed.data(), static_cast<int>(fed.size()),
                  outputs.data(), fetched.data(), static_cast<int>(fetched.size()), targets.data(),
                  static_cast<int>(targets.size()), nullptr, status);
  std::vector<ForeignTensor> results;
  for (TF_Tensor* result : fetched) results.emplace_back(result, api_.DeleteTensor);
  return results;
}

}  // namespace hansa::tensorflow
