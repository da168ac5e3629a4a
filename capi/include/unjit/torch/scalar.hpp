// Dtypes, and numbers of any of them.
#pragma once

#include <limits>
#include <type_traits>

#include "error.hpp"

namespace unjit::libtorch {

// Each dtype's name in libtorch, its constant in C, and the C++ name and size of its elements.
#define UNJIT_FOR_EACH_DTYPE(USE)                            \
  USE(Byte, UINT8, "unsigned char", 1)                       \
  USE(Char, INT8, "signed char", 1)                          \
  USE(Short, INT16, "short int", 2)                          \
  USE(Int, INT32, "int", 4)                                  \
  USE(Long, INT64, "long int", 8)                            \
  USE(Half, FLOAT16, "c10::Half", 2)                         \
  USE(Float, FLOAT32, "float", 4)                            \
  USE(Double, FLOAT64, "double", 8)                          \
  USE(ComplexFloat, COMPLEX64, "c10::complex<float>", 8)     \
  USE(ComplexDouble, COMPLEX128, "c10::complex<double>", 16) \
  USE(Bool, BOOL, "bool", 1)                                 \
  USE(BFloat16, BFLOAT16, "c10::BFloat16", 2)

#define UNJIT_MEMBER(name, constant, ...) name = UNJIT_DTYPE_##constant,
enum class ScalarType : int8_t { UNJIT_FOR_EACH_DTYPE(UNJIT_MEMBER) };
#undef UNJIT_MEMBER

#define UNJIT_CONSTANT(name, ...) inline constexpr ScalarType k##name = ScalarType::name;
UNJIT_FOR_EACH_DTYPE(UNJIT_CONSTANT)
#undef UNJIT_CONSTANT

using Dtype = ScalarType;
inline constexpr Dtype kUInt8 = kByte, kInt8 = kChar, kInt16 = kShort, kInt32 = kInt, kInt64 = kLong;
inline constexpr Dtype kU8 = kByte, kI8 = kChar, kI16 = kShort, kI32 = kInt, kI64 = kLong;
inline constexpr Dtype kFloat16 = kHalf, kFloat32 = kFloat, kFloat64 = kDouble, kF16 = kHalf, kF32 = kFloat,
                       kF64 = kDouble;

namespace detail {

struct DtypeFacts {
  const char* name;
  const char* element_name;
  size_t size;
};

inline DtypeFacts facts_of(ScalarType dtype) {
  switch (dtype) {
#define UNJIT_CASE(name, constant, element_name, size) \
  case ScalarType::name:                               \
    return {#name, element_name, size};
    UNJIT_FOR_EACH_DTYPE(UNJIT_CASE)
#undef UNJIT_CASE
  }
  throw Error(std::to_string(static_cast<int>(dtype)) + " is not a dtype");
}

template <class T>
constexpr ScalarType dtype_of() {
  static_assert(std::is_arithmetic_v<T> && sizeof(T) <= 8 && (std::is_signed_v<T> || sizeof(T) == 1),
                "no dtype has elements of this type");
  if (std::is_same_v<T, bool>) return kBool;
  if (std::is_floating_point_v<T>) return sizeof(T) == 4 ? kFloat : kDouble;
  if (sizeof(T) == 1) return std::is_signed_v<T> ? kChar : kByte;
  return sizeof(T) == 2 ? kShort : sizeof(T) == 4 ? kInt : kLong;
}

template <class T>
using IfNumber = std::enable_if_t<std::is_arithmetic_v<T>, int>;

}  // namespace detail

#undef UNJIT_FOR_EACH_DTYPE

template <class T>
struct CppTypeToScalarType : std::integral_constant<ScalarType, detail::dtype_of<T>()> {};

inline const char* toString(ScalarType dtype) { return detail::facts_of(dtype).name; }
inline size_t elementSize(ScalarType dtype) { return detail::facts_of(dtype).size; }
inline bool isComplexType(ScalarType dtype) { return dtype == kComplexFloat || dtype == kComplexDouble; }
inline bool isFloatingType(ScalarType dtype) {
  return dtype == kHalf || dtype == kBFloat16 || dtype == kFloat || dtype == kDouble;
}
inline std::ostream& operator<<(std::ostream& out, ScalarType dtype) { return out << toString(dtype); }

// What Tensor::dtype gives: a dtype that prints as the C++ type of its elements.
class TypeMeta {
 public:
  TypeMeta(ScalarType dtype) : dtype_(dtype) {}

  ScalarType toScalarType() const { return dtype_; }
  size_t itemsize() const { return elementSize(dtype_); }
  std::string name() const { return detail::facts_of(dtype_).element_name; }

  friend bool operator==(TypeMeta left, TypeMeta right) { return left.dtype_ == right.dtype_; }
  friend bool operator!=(TypeMeta left, TypeMeta right) { return left.dtype_ != right.dtype_; }
  friend std::ostream& operator<<(std::ostream& out, TypeMeta type) { return out << type.name(); }

 private:
  ScalarType dtype_;
};

inline ScalarType typeMetaToScalarType(TypeMeta type) { return type.toScalarType(); }

// A bool, an integer or a float.
class Scalar {
 public:
  Scalar() = default;
  template <class T, detail::IfNumber<T> = 0>
  Scalar(T number) : type_(std::is_floating_point_v<T> ? kDouble
                           : std::is_same_v<T, bool>   ? kBool
                                                       : kLong) {
    if constexpr (std::is_floating_point_v<T>) {
      real_ = static_cast<double>(number);
    } else {
      integer_ = static_cast<int64_t>(number);
    }
  }

  ScalarType type() const { return type_; }
  bool isFloatingPoint() const { return type_ == kDouble; }
  bool isBoolean() const { return type_ == kBool; }
  bool isIntegral(bool include_bool) const { return type_ == kLong || (include_bool && isBoolean()); }

  // It throws if T is an integer type that cannot hold the number.
  template <class T>
  T to() const {
    if constexpr (std::is_integral_v<T> && !std::is_same_v<T, bool>) {
      const long double number = isFloatingPoint() ? real_ : static_cast<long double>(integer_);
      const bool fits = number >= std::numeric_limits<T>::lowest() && number <= std::numeric_limits<T>::max();
      TORCH_CHECK(fits, number, " cannot be converted to that integer type without overflow");
    }
    return isFloatingPoint() ? static_cast<T>(real_) : static_cast<T>(integer_);
  }
  bool toBool() const { return to<bool>(); }
  int toInt() const { return to<int>(); }
  int64_t toLong() const { return to<int64_t>(); }
  float toFloat() const { return to<float>(); }
  double toDouble() const { return to<double>(); }

  Scalar operator-() const { return isFloatingPoint() ? Scalar(-real_) : Scalar(-integer_); }

 private:
  ScalarType type_ = kLong;
  int64_t integer_ = 0;
  double real_ = 0;
};

}  // namespace unjit::libtorch
