// Calls of operators through the C API. tensor.hpp defines what needs a whole Tensor.
#pragma once

#include <string_view>
#include <tuple>

#include "options.hpp"

namespace unjit::libtorch {

class Tensor;
using TensorList = ArrayRef<Tensor>;

namespace detail {

// A C++ value as a handle, for the length of one call.
class Argument {
 public:
  Argument(Value made) : owned_(std::move(made)), handle_(owned_.get()) {}
  Argument(std::nullopt_t) : Argument(Value::from(unjit_value_new_none)) {}
  Argument(bool flag) : Argument(Value::from(unjit_value_new_bool, flag)) {}
  Argument(int64_t number) : Argument(Value::from(unjit_value_new_int, number)) {}
  Argument(double number) : Argument(Value::from(unjit_value_new_float, number)) {}
  Argument(ScalarType dtype) : Argument(static_cast<int64_t>(dtype)) {}
  Argument(MemoryFormat format) : Argument(static_cast<int64_t>(format)) {}
  Argument(std::string_view text) : Argument(Value::from(unjit_value_new_string, text.data(), text.size())) {}
  Argument(IntArrayRef ints) : Argument(Value::from(unjit_value_new_ints, ints.data(), ints.size())) {}
  Argument(OptionalIntArrayRef ints) : Argument(ints.ints) {}
  Argument(const Scalar& number)
      : Argument(number.isFloatingPoint() ? Argument(number.toDouble())
                 : number.isBoolean()     ? Argument(number.toBool())
                                          : Argument(number.toLong())) {}
  // An undefined tensor is None.
  Argument(const Tensor& tensor);
  template <class T>
  Argument(const optional<T>& maybe) : Argument(maybe ? Argument(*maybe) : Argument(nullopt)) {}
  template <class T>
  Argument(ArrayRef<T> items);

  const unjit_value* handle() const { return handle_; }

 private:
  Value owned_;
  const unjit_value* handle_;
};

template <class Items>
std::vector<const unjit_value*> handles_of(const Items& arguments) {
  std::vector<const unjit_value*> handles;
  handles.reserve(arguments.size());
  for (const Argument& argument : arguments) handles.push_back(argument.handle());
  return handles;
}

template <class T>
Argument::Argument(ArrayRef<T> items) {
  const std::vector<Argument> each(items.begin(), items.end());
  *this = Value::from(unjit_value_new_list, handles_of(each).data(), each.size());
}

inline Value run(const char* name, std::initializer_list<Argument> arguments) {
  return Value::from(unjit_operator, name, handles_of(arguments).data(), nullptr, arguments.size());
}

struct Runner {
  static Value run(const char* name, std::initializer_list<Argument> arguments) { return detail::run(name, arguments); }
};

// The types that operators return. Each has a function that takes it from a handle.
using Tensor = libtorch::Tensor;
using Tensors = std::vector<Tensor>;
using Tensors2 = std::tuple<Tensor, Tensor>;
using Tensors3 = std::tuple<Tensor, Tensor, Tensor>;
using Truth = bool;

inline Tensor take_Tensor(Value result);
inline Tensors take_Tensors(Value result);
inline Tensors2 take_Tensors2(Value result);
inline Tensors3 take_Tensors3(Value result);
inline Truth take_Truth(Value result) { return ask<bool>(unjit_value_bool, result.get()); }

}  // namespace detail
}  // namespace unjit::libtorch

// Takes the parentheses off a list in operators.inc.
#define UNJIT_ITEMS(...) __VA_ARGS__

// Each of the operators is a template whose body depends on its parameter, so that only those in use are compiled.
#define UNJIT_LAZY template <class Runner = detail::Runner>
#define UNJIT_RUN(name, overload, ...) Runner::run(#name overload, {__VA_ARGS__})
