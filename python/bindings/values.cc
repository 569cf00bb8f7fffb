#include "bindings/common.h"
#include "hansa/base/interrupt.h"

namespace hansa::python {
namespace {

class PythonIterator : public Iterator {
 public:
  PythonIterator(Shared iterator, const Type& element)
      : iterator_(std::move(iterator)), element_(element) {}

  bool next(std::vector<Tensor>& element) override {
    check_interruption();
    const std::optional<Value> value = with_python([&]() -> std::optional<Value> {
      const nb::object item = nb::steal(PyIter_Next(iterator_->ptr()));
      if (PyErr_Occurred() != nullptr) throw nb::python_error();
      return item.is_valid() ? std::optional(nb::cast<Value>(item)) : std::nullopt;
    });
    if (!value) return false;
    element.clear();
    with_context([&] { return fmt::format("element {}", count_); },
                 [&] { flatten(*value, element_, element); });
    ++count_;
    return true;
  }

 private:
  Shared iterator_;
  const Type& element_;
  size_t count_ = 0;
};

class PythonDataset : public Dataset {
 public:
  PythonDataset(nb::object start, Type element)
      : start_(share(std::move(start))), element_(std::move(element)) {}

  std::unique_ptr<Iterator> iterate() const override {
    return std::make_unique<PythonIterator>(
        with_python([&] { return share(nb::iter((*start_)())); }), element_);
  }

 private:
  Shared start_;
  Type element_;
};

/// One pass over a sequence, for Python.
struct Reader {
  Value sequence;
  std::unique_ptr<Iterator> iterator;
  bool busy = false;
  bool ended = false;
};

nb::object read_next(Reader& reader) {
  if (reader.busy) throw ValueError("this iterator is in use already");
  if (std::exchange(reader.ended, true)) throw nb::stop_iteration();
  std::optional<Value> value;
  reader.busy = true;
  try {
    const Running running;
    if (!reader.iterator) reader.iterator = reader.sequence.dataset()->iterate();
    std::vector<Tensor> leaves;
    if (reader.iterator->next(leaves)) value = unflatten(leaves, reader.sequence.element_type());
  } catch (...) {
    reader.busy = false;
    throw;
  }
  reader.busy = false;
  if (!value) throw nb::stop_iteration();
  reader.ended = false;
  return value_to_python(*std::move(value));
}

/// `value` with the names of `type`.
Value with_names(const Value& value, const Type& type) {
  if (type.is_local()) return unflatten(flatten(value, type), type);
  if (is_per_client(type)) {
    return Value::clients(value.client_ids(), [value, type](size_t position) {
      return with_names(value.client(position), type.member());
    });
  }
  if (type.is_federated()) return with_names(value, type.member());
  check_struct_layout(value, type);
  std::vector<std::pair<std::string, Value>> fields;
  for (const Field& field : type.fields()) {
    Value named = with_names(value[fields.size()], field.type);
    fields.emplace_back(field.name, std::move(named));
  }
  return Value::structure(std::move(fields));
}

using Loader = nb::typed<nb::callable, Value(int)>;

Value lazy_clients(std::vector<std::string> ids, Loader load) {
  return Value::clients(std::move(ids), [shared = share(std::move(load))](size_t position) {
    return with_python([&] { return nb::cast<Value>((*shared)(position)); });
  });
}

}  // namespace

void bind_values(nb::module_& module) {
  nb::class_<Reader>(module, "Reader")
      .def("__iter__", [](nb::handle_t<Reader> self) { return self; })
      .def("__next__", read_next);

  nb::class_<Value>(module, "Value", "What the runtime takes and gives.")
      .def_static(
          "tensor",
          [](nb::handle array, bool borrow) { return Value(tensor_from_python(array, borrow)); },
          "array"_a, "borrow"_a = false,
          "With `borrow`, the array must outlive the value and all that is made of it.")
      .def_static("struct", &Value::structure)
      .def_static("tuple", &Value::tuple)
      .def_static("sequence",
                  [](const std::vector<Value>& elements, const Type& element) {
                    return Value::sequence(elements, element);
                  })
      .def_static(
          "lazy_sequence",
          [](nb::callable start, const Type& element) {
            return Value::sequence(std::make_shared<PythonDataset>(std::move(start), element),
                                   element);
          },
          "Each pass calls the function for an iterable of `Value`s, on a worker thread.")
      .def_static("clients", lazy_clients,
                  "A worker thread calls the function with a position when its turn comes.")
      .def_prop_ro(
          "type", [](const Value& value) { return type_of(value); }, nb::rv_policy::move)
      .def_prop_ro("client_ids",
                   [](const Value& value) -> std::optional<std::vector<std::string>> {
                     if (value.kind() != Value::Kind::kClients) return std::nullopt;
                     return value.client_ids();
                   })
      .def("named", with_names)
      .def("unpack", value_to_python,
           "Arrays for tensors, lists for structs and for clients, and a `Value` for a sequence.")
      .def(
          "read", [](const Value& sequence) { return Reader{sequence}; },
          "An iterator over a sequence's elements, unpacked.");
}

}  // namespace hansa::python
