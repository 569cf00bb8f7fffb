// The casters of the types that cross as something else. Include `common.h`, which lists them.
#pragma once

#include <nanobind/nanobind.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/tuple.h>
#include <nanobind/stl/vector.h>

#include <optional>
#include <tuple>
#include <vector>

#include "bindings/arrays.h"
#include "hansa/templates/processes.h"

// nanobind fixes the names of a caster's members.
// NOLINTBEGIN(readability-identifier-naming)
namespace hansa::python {

/// A caster for a `T` that crosses as a `Wire`, by its own `decode` and `encode`. If `decode`
/// throws, Python sees a `TypeError` that gives the function's signature.
template <typename T, typename Wire>
struct CrossesAs {
  using Inner = nb::detail::make_caster<Wire>;
  using Rule = nb::detail::type_caster<T>;
  using Value = T;
  static constexpr auto Name = Inner::Name;
  template <typename U>
  using Cast = nb::detail::movable_cast_t<U>;

  bool from_python(nb::handle source, uint32_t flags, nb::detail::cleanup_list* cleanup) noexcept {
    Inner inner;
    if (!inner.from_python(source, nb::detail::flags_for_local_caster<Wire>(flags), cleanup) ||
        !inner.template can_cast<Wire>()) {
      return false;
    }
    try {
      value.emplace(Rule::decode(inner.operator nb::detail::cast_t<Wire>()));
      return true;
    } catch (const std::exception&) {
      return false;
    }
  }
  static nb::handle from_cpp(T source, nb::rv_policy, nb::detail::cleanup_list* cleanup) noexcept {
    try {
      return Inner::from_cpp(Rule::encode(std::move(source)), nb::rv_policy::move, cleanup);
    } catch (nb::python_error& error) {
      error.restore();
    } catch (const std::exception& error) {
      PyErr_SetString(PyExc_TypeError, error.what());
    }
    return {};
  }
  template <typename U>
  static constexpr bool can_cast() {
    return true;
  }
  explicit operator T*() { return &*value; }
  explicit operator T&() { return *value; }
  explicit operator T&&() { return std::move(*value); }

  std::optional<T> value;
};

template <typename T>
struct CrossesAsExpr : CrossesAs<T, Expr> {
  static T decode(const Expr& expr) { return T(expr); }
  static Expr encode(const T& traced) { return traced.expr(); }
};

template <typename T>
struct CrossesAsProcess : CrossesAs<T, std::tuple<Expr, Expr>> {
  static T decode(const std::tuple<Expr, Expr>& pair) {
    return T(Computation(std::get<0>(pair)), Computation(std::get<1>(pair)));
  }
  static std::tuple<Expr, Expr> encode(const T& process) {
    return {process.initialize.expr(), process.next.expr()};
  }
};

using Dimensions = std::optional<std::vector<std::optional<int64_t>>>;
Shape shape_from_dimensions(const Dimensions& dimensions);
Dimensions shape_to_dimensions(const Shape& shape);

}  // namespace hansa::python

namespace nanobind::detail {

template <>
struct type_caster<hansa::DType> : hansa::python::CrossesAs<hansa::DType, object> {
  static constexpr auto Name = const_name("numpy.dtype[typing.Any]");
  static constexpr auto decode = hansa::python::dtype_from_python;
  static constexpr auto encode = hansa::python::dtype_to_python;
};

template <>
struct type_caster<hansa::Shape>
    : hansa::python::CrossesAs<hansa::Shape, hansa::python::Dimensions> {
  static constexpr auto decode = hansa::python::shape_from_dimensions;
  static constexpr auto encode = hansa::python::shape_to_dimensions;
};

template <>
struct type_caster<hansa::Tensor> : hansa::python::CrossesAs<hansa::Tensor, object> {
  static constexpr auto Name = const_name("numpy.ndarray[typing.Any, typing.Any]");
  static hansa::Tensor decode(handle array) { return hansa::python::tensor_from_python(array); }
  static constexpr auto encode = hansa::python::tensor_to_python;
};

template <>
struct type_caster<hansa::Traced> : hansa::python::CrossesAsExpr<hansa::Traced> {};
template <>
struct type_caster<hansa::Computation> : hansa::python::CrossesAsExpr<hansa::Computation> {};

template <>
struct type_caster<hansa::IterativeProcess>
    : hansa::python::CrossesAsProcess<hansa::IterativeProcess> {};
template <>
struct type_caster<hansa::MeasuredProcess>
    : hansa::python::CrossesAsProcess<hansa::MeasuredProcess> {};
template <>
struct type_caster<hansa::AggregationProcess>
    : hansa::python::CrossesAsProcess<hansa::AggregationProcess> {};

template <>
struct type_caster<hansa::EstimationProcess>
    : hansa::python::CrossesAs<hansa::EstimationProcess,
                               std::tuple<hansa::Expr, hansa::Expr, hansa::Expr>> {
  using Wire = std::tuple<hansa::Expr, hansa::Expr, hansa::Expr>;
  static hansa::EstimationProcess decode(const Wire& parts) {
    const auto& [initialize, next, report] = parts;
    return {hansa::Computation(initialize), hansa::Computation(next), hansa::Computation(report)};
  }
  static Wire encode(const hansa::EstimationProcess& process) {
    return {process.initialize.expr(), process.next.expr(), process.report.expr()};
  }
};

}  // namespace nanobind::detail
// NOLINTEND(readability-identifier-naming)
