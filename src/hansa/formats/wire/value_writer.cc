#include "hansa/formats/graph_format.h"
#include "hansa/formats/sequence_graph.h"
#include "hansa/formats/trail.h"
#include "hansa/formats/value_checks.h"
#include "hansa/formats/value_format.h"
#include "hansa/formats/wire/message.h"
#include "hansa/formats/wire/tensors.h"
#include "hansa/formats/wire/types.h"
#include "hansa/formats/wire/values.h"

namespace hansa::wire {
namespace {

class Writer {
 public:
  void whole(const hansa::Value& value, const hansa::Type& type, Value& out) {
    trail_.report([&] { write(value, type, out); });
  }

 private:
  void write(const hansa::Value& value, const hansa::Type& type, Value& out) {
    internal::check_outermost(value, type);
    if (type.is_struct()) return structure(value, type, *out.mutable_struct_());
    if (type.is_federated()) return federated(value, type, *out.mutable_federated());
    if (type.is_tensor()) {
      // TFF 0.87 looks for a scalar only in the list, and for other numbers only in the content.
      write_array(value.tensor(), type.shape().is_scalar(), *out.mutable_array());
    } else {
      write_type(type.element(), *out.mutable_sequence()->mutable_element_type());
      out.mutable_sequence()->set_serialized_graph_def(
          serialize_graph(internal::make_sequence_graph(*value.dataset(), type.element())));
    }
    check_message_size(bytes_ += out.ByteSizeLong());
  }

  void structure(const hansa::Value& value, const hansa::Type& type, Value::Struct& out) {
    for (size_t index = 0; index < type.size(); ++index) {
      const Field& field = type.fields()[index];
      Value::Field& element = *out.add_element();
      element.set_name(field.name);
      trail_.enter(field.name, index,
                   [&] { write(value[index], field.type, *element.mutable_value()); });
    }
  }

  void federated(const hansa::Value& value, const hansa::Type& type, Value::Federated& out) {
    write_type(type, *out.mutable_type());
    if (!is_per_client(type)) return write(value, type.member(), *out.add_value());
    for (size_t position = 0; position < value.size(); ++position) {
      trail_.enter(position,
                   [&] { write(value.client(position), type.member(), *out.add_value()); });
    }
  }

  internal::Trail trail_;
  size_t bytes_ = 0;
};

}  // namespace

void write_value(const hansa::Value& value, const hansa::Type& type, Value& out) {
  Writer().whole(value, type, out);
}

}  // namespace hansa::wire

namespace hansa {

std::string serialize_value(const Value& value, const Type& type, Encoding encoding) {
  wire::Value message;
  wire::write_value(value, type, message);
  return wire::serialize(message, encoding);
}

}  // namespace hansa
