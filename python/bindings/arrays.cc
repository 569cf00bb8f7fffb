#include "bindings/arrays.h"

#include <cstring>

#include "bindings/common.h"

namespace hansa::python {
namespace {

/// Smaller arrays are copied sooner than they are kept track of.
constexpr size_t kLeastBorrowed = 1024;

/// What is used of `hansa._numpy`. It is never freed, since it may be needed until the very end.
struct NumPy {
  nb::object module = nb::module_::import_("hansa._numpy");
  nb::object ndarray = module.attr("ndarray");
  nb::object dtype_of = module.attr("dtype_of");
  nb::object code_of = module.attr("code_of");
  nb::object dense = module.attr("dense");
};

const NumPy& numpy() {
  // Not a guarded static: importing may release the GIL, and another thread would then wait for
  // the guard while it holds the GIL.
  static const NumPy* loaded = nullptr;
  if (loaded == nullptr) loaded = new NumPy;
  return *loaded;
}

/// Lends the elements of a tensor to an array.
struct Storage {
  Tensor tensor;
};

int get_storage_buffer(PyObject* self, Py_buffer* view, int flags) {
  if (!nb::inst_ready(self)) {
    PyErr_SetString(PyExc_BufferError, "the storage holds no tensor");
    return -1;
  }
  Tensor& tensor = nb::inst_ptr<Storage>(self)->tensor;
  return PyBuffer_FillInfo(view, self, tensor.mutable_raw(),
                           static_cast<Py_ssize_t>(tensor.bytes()), 0, flags);
}

class BufferView {
 public:
  explicit BufferView(nb::handle object) {
    if (PyObject_GetBuffer(object.ptr(), &view_, PyBUF_C_CONTIGUOUS) != 0) throw nb::python_error();
  }
  ~BufferView() { PyBuffer_Release(&view_); }
  BufferView(const BufferView&) = delete;
  BufferView& operator=(const BufferView&) = delete;

  void* data() const { return view_.buf; }
  size_t bytes() const { return static_cast<size_t>(view_.len); }

 private:
  Py_buffer view_{};
};

Tensor strings_from_python(nb::handle array, const Shape& shape) {
  const auto items = nb::cast<nb::list>(numpy().module.attr("encoded")(array));
  Tensor tensor(DType::kString, shape);
  if (items.size() != tensor.size()) throw ValueError("an array changed while it was read");
  size_t index = 0;
  for (std::string& text : tensor.mutable_values<std::string>())
    text = view_of(nb::cast<nb::bytes>(items[index++]));
  return tensor;
}

/// Appends the tensors of `value`, and gives its containers with `None` in their places.
nb::object take_apart(const Value& value, std::vector<Tensor>& tensors,
                      std::vector<std::pair<nb::list, size_t>>& places) {
  if (value.kind() == Value::Kind::kSequence) return nb::cast(value, nb::rv_policy::copy);
  nb::list items;
  for (size_t index = 0; index < value.size(); ++index) {
    const Value item = value.kind() == Value::Kind::kStruct ? value[index] : value.client(index);
    if (item.kind() == Value::Kind::kTensor) {
      tensors.push_back(item.tensor());
      places.emplace_back(items, index);
      items.append(nb::none());
    } else {
      items.append(take_apart(item, tensors, places));
    }
  }
  return items;
}

}  // namespace

DType dtype_from_python(nb::handle dtype) {
  const auto code = static_cast<DType>(nb::cast<int32_t>(numpy().code_of(dtype)));
  if (!is_plain(code) && code != DType::kString) throw TypeError("no array has dtype {}", code);
  return code;
}

nb::object dtype_to_python(DType dtype) { return numpy().dtype_of(static_cast<int32_t>(dtype)); }

Shape shape_from_dimensions(const Dimensions& dimensions) {
  if (!dimensions) return Shape::unknown_rank();
  std::vector<int64_t> sizes;
  for (const std::optional<int64_t>& size : *dimensions) sizes.push_back(size.value_or(kUnknown));
  return Shape(sizes);
}

Dimensions shape_to_dimensions(const Shape& shape) {
  if (!shape.has_rank()) return std::nullopt;
  std::vector<std::optional<int64_t>> sizes;
  for (const int64_t size : shape.dims())
    sizes.push_back(size == kUnknown ? std::nullopt : std::optional(size));
  return sizes;
}

Tensor tensor_from_python(nb::handle array, bool borrow) {
  const DType dtype = dtype_from_python(array.attr("dtype"));
  const Shape shape(nb::cast<std::vector<int64_t>>(array.attr("shape")));
  // Before `dense`, which would fill out a broadcast array.
  check_tensor_size(dtype, shape);
  if (dtype == DType::kString) return strings_from_python(array, shape);
  const nb::object dense = numpy().dense(array);
  const BufferView view(dense);
  if (view.bytes() != static_cast<size_t>(shape.elements()) * size_of(dtype))
    throw ValueError("an array changed while it was read");
  // Integers are not lent: another thread could change an index after a kernel has checked it.
  if (borrow && dense.is(array) && is_floating(dtype) && view.bytes() >= kLeastBorrowed)
    return Tensor::borrow(dtype, shape, view.data());
  Tensor tensor(dtype, shape);
  if (dtype == DType::kBool) {
    // A view of other bytes may hold any number.
    const auto* bytes = static_cast<const uint8_t*>(view.data());
    for (bool& element : tensor.mutable_values<bool>()) element = *bytes++ != 0;
  } else if (view.bytes() > 0) {
    std::memcpy(tensor.mutable_raw(), view.data(), view.bytes());
  }
  return tensor;
}

nb::object tensor_to_python(Tensor tensor) {
  const nb::object shape = nb::cast(tensor.shape().to_vector());
  if (tensor.dtype() == DType::kString) {
    nb::list items;
    for (const std::string& text : tensor.values<std::string>()) items.append(to_bytes(text));
    return numpy().module.attr("of_strings")(items, shape);
  }
  const nb::object dtype = dtype_to_python(tensor.dtype());
  if (tensor.size() == 0) return numpy().ndarray(shape, dtype);
  return numpy().ndarray(shape, dtype,
                         Storage{tensor.is_unique() ? std::move(tensor) : tensor.clone()});
}

nb::object value_to_python(Value value) {
  // The arrays are made once `value` is gone, so that they can take over its tensors.
  std::vector<Tensor> tensors;
  std::vector<std::pair<nb::list, size_t>> places;
  const nb::object whole = take_apart(Value::tuple({std::exchange(value, {})}), tensors, places);
  for (size_t index = 0; index < tensors.size(); ++index)
    places[index].first[places[index].second] = tensor_to_python(std::move(tensors[index]));
  return whole[0];
}

void bind_arrays(nb::module_& module) {
  static const std::array<PyType_Slot, 2> kSlots = {
      {{Py_bf_getbuffer, reinterpret_cast<void*>(get_storage_buffer)}, {0, nullptr}}};
  const nb::class_<Storage> storage(module, "Storage", nb::type_slots(kSlots.data()),
                                    "The memory of an array that was a tensor.");
}

}  // namespace hansa::python
