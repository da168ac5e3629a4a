// PyTorch's operators as free functions, and tensors that are made from a program's own numbers.
#pragma once

#include <functional>

#include "tensor.hpp"

namespace unjit::libtorch {

#define UNJIT_IN_PLACE(...)
#define UNJIT_FUNCTION(Result, name, overload, parameters, arguments)               \
  UNJIT_LAZY detail::Result name parameters {                                       \
    return detail::take_##Result(UNJIT_RUN(name, overload, UNJIT_ITEMS arguments)); \
  }
#define UNJIT_FACTORY(name, overload, parameters, arguments) \
  UNJIT_LAZY Tensor name parameters { return Tensor(UNJIT_RUN(name, overload, UNJIT_ITEMS arguments)).placed(options); }
#define UNJIT_UNARY(Result, name, overload) UNJIT_FUNCTION(Result, name, overload, (const Tensor& self), (self))
#define UNJIT_METHOD(Result, name, overload, parameters, arguments) \
  UNJIT_FUNCTION(Result, name, overload, (const Tensor& self, UNJIT_ITEMS parameters), (self, UNJIT_ITEMS arguments))
#define UNJIT_LIKE(name, overload, parameters, arguments) \
  UNJIT_FACTORY(name, overload, (const Tensor& self, UNJIT_ITEMS parameters), (self, UNJIT_ITEMS arguments))
#include "operators.inc"

using Deleter = std::function<void(void*)>;

namespace detail {

// `strides` may be null.
inline Tensor wrap(void* data, IntArrayRef sizes, const int64_t* strides, const Deleter& deleter,
                   TensorOptions options) {
  using Release = std::pair<Deleter, void*>;
  std::unique_ptr<Release> release(deleter ? new Release(deleter, data) : nullptr);
  const unjit_release_fn call_deleter = [](void* context) {
    const std::unique_ptr<Release> owned(static_cast<Release*>(context));
    if (owned) owned->first(owned->second);
  };
  const auto dtype = static_cast<unjit_dtype>(options.dtype().toScalarType());
  Value handle = Value::from(unjit_tensor_wrap, data, dtype, sizes.size(), sizes.data(), strides,
                             options.device().str().c_str(), call_deleter, release.get());
  static_cast<void>(release.release());
  const Tensor tensor(std::move(handle));
  return options.requires_grad() ? tensor.requires_grad_() : tensor;
}

// One number, an array of them, or lists in braces to any depth.
class TensorData {
 public:
  TensorData() : sizes_{0} {}
  template <class T, IfNumber<T> = 0>
  TensorData(T number) : elements_{Scalar(number)}, dtype_(implied_dtype<T>()) {}
  template <class T>
  TensorData(ArrayRef<T> numbers) : TensorData(numbers.vec()) {}
  template <class T>
  TensorData(const std::vector<T>& numbers) : sizes_{static_cast<int64_t>(numbers.size())}, dtype_(implied_dtype<T>()) {
    for (T number : numbers) elements_.emplace_back(number);
  }
  TensorData(std::initializer_list<TensorData> rows) : sizes_(rows.begin()->sizes_), dtype_(rows.begin()->dtype_) {
    for (const TensorData& row : rows) {
      TORCH_CHECK(row.sizes_ == sizes_ && row.dtype_ == dtype_, "a tensor's rows must have the same sizes and type");
      elements_.insert(elements_.end(), row.elements_.begin(), row.elements_.end());
    }
    sizes_.insert(sizes_.begin(), static_cast<int64_t>(rows.size()));
  }

  Tensor to_tensor(TensorOptions options) const {
    const ScalarType dtype = options.scalar_type_opt().value_or(dtype_);
    return (dtype_ == kFloat ? converted<double>(dtype) : converted<int64_t>(dtype)).placed(options);
  }

 private:
  template <class T>
  static constexpr ScalarType implied_dtype() {
    return std::is_floating_point_v<T> ? kFloat : sizeof(T) >= sizeof(int) ? kLong : dtype_of<T>();
  }

  template <class T>
  Tensor converted(ScalarType dtype) const {
    std::vector<T> numbers;
    for (const Scalar& element : elements_) numbers.push_back(element.to<T>());
    return wrap(numbers.data(), sizes_, nullptr, nullptr, dtype_of<T>()).to(dtype, false, /*copy=*/true);
  }

  std::vector<int64_t> sizes_;
  std::vector<Scalar> elements_;
  ScalarType dtype_ = kFloat;
};

}  // namespace detail

// A tensor over the program's own memory, with no copy. `deleter` is called once nothing uses that.
inline Tensor from_blob(void* data, IntArrayRef sizes, IntArrayRef strides, const Deleter& deleter,
                        TensorOptions options = {}) {
  TORCH_CHECK(sizes.size() == strides.size(), "the sizes ", sizes, " and the strides ", strides, " differ in length");
  return detail::wrap(data, sizes, strides.data(), deleter, options);
}
inline Tensor from_blob(void* data, IntArrayRef sizes, IntArrayRef strides, TensorOptions options = {}) {
  return from_blob(data, sizes, strides, Deleter(), options);
}
inline Tensor from_blob(void* data, IntArrayRef sizes, const Deleter& deleter, TensorOptions options = {}) {
  return detail::wrap(data, sizes, nullptr, deleter, options);
}
inline Tensor from_blob(void* data, IntArrayRef sizes, TensorOptions options = {}) {
  return from_blob(data, sizes, Deleter(), options);
}

// A copy of the numbers. Unless the options name a dtype, floats become float32, and ints int64.
inline Tensor tensor(const detail::TensorData& data, TensorOptions options = {}) { return data.to_tensor(options); }

namespace nn::utils::rnn {
using libtorch::pad_sequence;
}

}  // namespace unjit::libtorch
