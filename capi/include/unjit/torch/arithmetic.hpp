// C++'s operators on tensors.
#pragma once

#include "functions.hpp"

namespace unjit::libtorch {

// `reversed` is what `number symbol tensor` means.
#define UNJIT_BINARY(symbol, method, reversed)                                                                \
  inline Tensor operator symbol(const Tensor& left, const Tensor& right) { return left.method(right); }       \
  inline Tensor operator symbol(const Tensor& tensor, const Scalar& number) { return tensor.method(number); } \
  inline Tensor operator symbol(const Scalar& number, const Tensor& tensor) { return reversed; }
#define UNJIT_ARITHMETIC(symbol, method, reversed)                                                             \
  UNJIT_BINARY(symbol, method, reversed)                                                                       \
  inline Tensor& operator symbol##=(const Tensor& left, const Tensor& right) { return left.method##_(right); } \
  inline Tensor& operator symbol##=(const Tensor& left, const Scalar& right) { return left.method##_(right); }

UNJIT_ARITHMETIC(+, add, tensor.add(number))
UNJIT_ARITHMETIC(-, sub, full_like(tensor, number).sub(tensor))
UNJIT_ARITHMETIC(*, mul, tensor.mul(number))
UNJIT_ARITHMETIC(/, div, full_like(tensor, number).div(tensor))
UNJIT_ARITHMETIC(%, remainder, full_like(tensor, number).remainder(tensor))
UNJIT_ARITHMETIC(&, bitwise_and, tensor.bitwise_and(number))
UNJIT_ARITHMETIC(|, bitwise_or, tensor.bitwise_or(number))
UNJIT_ARITHMETIC(^, bitwise_xor, tensor.bitwise_xor(number))
UNJIT_BINARY(==, eq, tensor.eq(number))
UNJIT_BINARY(!=, ne, tensor.ne(number))
UNJIT_BINARY(<, lt, tensor.gt(number))
UNJIT_BINARY(<=, le, tensor.ge(number))
UNJIT_BINARY(>, gt, tensor.lt(number))
UNJIT_BINARY(>=, ge, tensor.le(number))

#undef UNJIT_ARITHMETIC
#undef UNJIT_BINARY

inline Tensor operator-(const Tensor& tensor) { return tensor.neg(); }
inline Tensor operator~(const Tensor& tensor) { return tensor.bitwise_not(); }

}  // namespace unjit::libtorch
