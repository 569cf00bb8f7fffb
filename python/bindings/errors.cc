// Exceptions, on their way from C++ to Python and from Python through C++.
#include <array>

#include "bindings/common.h"
#include "hansa/base/interrupt.h"

namespace hansa::python {
namespace {

/// A Python exception inside C++.
class PythonError : public Error {
 public:
  PythonError(const std::string& text, Shared exception)
      : Error("{}", text), size_(text.size()), exception_(std::move(exception)) {}

  std::string_view context() const {
    const std::string_view message = what();
    return message.substr(0, message.size() - size_);
  }
  nb::handle exception() const { return *exception_; }

 private:
  size_t size_;
  Shared exception_;
};

template <typename T>
bool is(const Error& error) {
  return dynamic_cast<const T*>(&error) != nullptr;
}

const char* class_name(const Error& error) {
  if (const auto* fault = dynamic_cast<const TemplateError*>(&error)) {
    static constexpr std::array kNames = {
        "TemplateInitFnParamNotEmptyError", "TemplateStateNotAssignableError",
        "TemplateNextFnNumArgsError",       "TemplateNotMeasuredProcessOutputError",
        "TemplatePlacementError",           "TemplateValueTypeError"};
    return kNames.at(static_cast<size_t>(fault->fault()));
  }
  if (is<TypeError>(error)) return "TypeError";
  if (is<LimitError>(error)) return "LimitError";
  if (is<ValueError>(error)) return "ValueError";
  if (is<FileError>(error)) return "OSError";
  return is<InternalError>(error) ? "InternalError" : "ExecutionError";
}

nb::object to_exception(const Error& error) {
  const nb::object errors = nb::module_::import_("hansa._errors");
  if (const auto* python = dynamic_cast<const PythonError*>(&error))
    return errors.attr("add_context")(python->exception(), to_text(python->context()));
  return errors.attr("create")(class_name(error), to_text(error.what()));
}

void translate(const std::exception_ptr& thrown, void* /*payload*/) {
  try {
    std::rethrow_exception(thrown);
  } catch (const Interrupted& interrupted) {
    try {
      std::rethrow_exception(interrupted.cause());
    } catch (nb::python_error& cause) {
      cause.restore();
    }
  } catch (const Error& error) {
    try {
      const nb::object exception = to_exception(error);
      PyErr_SetObject(exception.type().ptr(), exception.ptr());
    } catch (nb::python_error& failure) {
      failure.restore();
    }
  }
}

}  // namespace

nb::str to_text(std::string_view text) {
  PyObject* decoded = PyUnicode_DecodeUTF8(text.data(), std::ssize(text), "backslashreplace");
  if (decoded == nullptr) throw nb::python_error();
  return nb::steal<nb::str>(decoded);
}

Shared share(nb::object object) {
  return {new nb::object(std::move(object)), [](nb::object* held) {
            // Once the interpreter is going, its objects are left to it.
            if (const nb::detail::cleanup_guard gil{}) held->reset();
            held->release();
            delete held;
          }};
}

void throw_as_error(nb::python_error& error) {
  // KeyboardInterrupt and SystemExit are no one's fault, and stop the other workers too.
  if (!error.matches(PyExc_Exception)) {
    const std::exception_ptr cause = std::make_exception_ptr(error);
    if (Interruption* interruption = Interruption::current()) interruption->stop(cause);
    throw Interrupted(cause);
  }
  const auto text =
      nb::cast<nb::bytes>(nb::module_::import_("hansa._errors").attr("describe")(error.value()));
  throw PythonError(std::string(view_of(text)), share(nb::borrow(error.value())));
}

void bind_errors(nb::module_& /*module*/) { nb::register_exception_translator(translate); }

}  // namespace hansa::python
