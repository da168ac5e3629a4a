// Printing tensors and IValues. The stream's own precision applies, so the digits and spaces are not libtorch's.
#pragma once

#include "containers.hpp"

namespace unjit::libtorch {

inline std::ostream& operator<<(std::ostream& out, const Scalar& number) {
  if (number.isBoolean()) return out << (number.toBool() ? "true" : "false");
  return number.isFloatingPoint() ? out << number.toDouble() : out << number.toLong();
}

// A line for each row, and then the type and the sizes.
inline std::ostream& operator<<(std::ostream& out, const Tensor& tensor) {
  if (!tensor.defined()) return out << "[ Tensor (undefined) ]";
  const Tensor parts = isComplexType(tensor.scalar_type()) ? tensor.detach().view_as_real() : tensor;
  const auto print = [&](auto zero) {
    std::vector<decltype(zero)> elements(static_cast<size_t>(parts.numel()));
    const auto dtype = static_cast<unjit_dtype>(detail::dtype_of<decltype(zero)>());
    detail::check(unjit_tensor_read(parts.handle(), dtype, elements.data(), elements.size()));
    const auto columns = static_cast<size_t>(parts.dim() < 2 ? 1 : parts.size(-1));
    for (size_t index = 0; index < elements.size(); ++index) {
      out << ' ' << elements[index] << ((index + 1) % columns == 0 ? "\n" : "");
    }
  };
  isFloatingType(parts.scalar_type()) ? print(0.0) : print(int64_t{0});
  out << "[ " << (tensor.is_cuda() ? "CUDA" : "CPU") << tensor.scalar_type() << "Type{";
  for (int64_t dim = 0; dim < tensor.dim(); ++dim) out << (dim > 0 ? "," : "") << tensor.size(dim);
  return out << "} ]";
}

inline std::ostream& operator<<(std::ostream& out, const IValue& value) {
  const char* separator = "";
  if (value.isTuple()) {
    out << '(';
    for (const IValue& item : value.toTupleRef().elements()) out << std::exchange(separator, ", ") << item;
    return out << (value.toTupleRef().size() == 1 ? ",)" : ")");
  }
  if (value.isGenericDict()) {
    out << '{';
    for (const auto& entry : value.toGenericDict())
      out << std::exchange(separator, ", ") << entry.key() << ": " << entry.value();
    return out << '}';
  }
  if (value.isList()) return out << value.toListRef();
  if (value.isTensor()) return out << value.toTensor();
  if (value.isBool()) return out << (value.toBool() ? "True" : "False");
  if (value.isScalar()) return out << value.toScalar();
  if (value.isDevice()) return out << value.toDevice();
  return out << (value.isString() ? value.toStringRef() : value.tagKind());
}

}  // namespace unjit::libtorch
