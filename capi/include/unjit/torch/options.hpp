// Devices, and what a new tensor should be like.
#pragma once

#include "array_ref.hpp"
#include "scalar.hpp"

namespace unjit::libtorch {

enum class DeviceType : int8_t { CPU, CUDA };
inline constexpr DeviceType kCPU = DeviceType::CPU, kCUDA = DeviceType::CUDA;
using DeviceIndex = int8_t;

class Device {
 public:
  using Type = DeviceType;

  Device(DeviceType type, DeviceIndex index = -1) : type_(type), index_(index) {}
  // "cpu", "cuda" or "cuda:N".
  Device(const std::string& name) : Device(name == "cpu" ? kCPU : kCUDA) {
    if (name == "cpu" || name == "cuda") return;
    const bool has_digits = name.size() > 5 && name.size() < 8 && name.find_first_not_of("0123456789", 5) == name.npos;
    TORCH_CHECK(has_digits && name.compare(0, 5, "cuda:") == 0, "there is no device named \"", name, '"');
    index_ = static_cast<DeviceIndex>(std::stoi(name.substr(5)));
  }

  DeviceType type() const { return type_; }
  DeviceIndex index() const { return index_; }
  bool has_index() const { return index_ >= 0; }
  bool is_cpu() const { return type_ == kCPU; }
  bool is_cuda() const { return type_ == kCUDA; }
  std::string str() const { return (is_cpu() ? "cpu" : "cuda") + (has_index() ? ":" + std::to_string(index_) : ""); }

  friend bool operator==(Device left, Device right) { return left.type_ == right.type_ && left.index_ == right.index_; }
  friend bool operator!=(Device left, Device right) { return !(left == right); }
  friend std::ostream& operator<<(std::ostream& out, Device device) { return out << device.str(); }

 private:
  DeviceType type_;
  DeviceIndex index_;
};

namespace cuda {

inline bool is_available() { return unjit_device_check("cuda:0") == UNJIT_OK; }

// It opens each of them.
inline DeviceIndex device_count() {
  DeviceIndex count = 0;
  while (unjit_device_check(Device(kCUDA, count).str().c_str()) == UNJIT_OK) ++count;
  return count;
}

}  // namespace cuda

enum class MemoryFormat : int8_t { Contiguous, Preserve, ChannelsLast, ChannelsLast3d };
enum class Layout : int8_t { Strided };
inline constexpr Layout kStrided = Layout::Strided;

// Each setter gives a changed copy. What is not set is left to the operator.
class TensorOptions {
 public:
  TensorOptions() = default;
  TensorOptions(ScalarType dtype) : dtype_(dtype) {}
  TensorOptions(TypeMeta dtype) : dtype_(dtype.toScalarType()) {}
  TensorOptions(Device device) : device_(device) {}
  TensorOptions(DeviceType device) : device_(device) {}
  TensorOptions(const std::string& device) : device_(device) {}
  TensorOptions(const char* device) : device_(std::string(device)) {}
  TensorOptions(MemoryFormat format) : memory_format_(format) {}

  template <class T>
  [[nodiscard]] TensorOptions dtype() const {
    return dtype(detail::dtype_of<T>());
  }
  [[nodiscard]] TensorOptions dtype(TypeMeta dtype) const { return with(&TensorOptions::dtype_, dtype.toScalarType()); }
  [[nodiscard]] TensorOptions device(Device device) const { return with(&TensorOptions::device_, device); }
  [[nodiscard]] TensorOptions device(const char* name) const { return device(std::string(name)); }
  [[nodiscard]] TensorOptions device(DeviceType type, DeviceIndex index) const { return device({type, index}); }
  [[nodiscard]] TensorOptions requires_grad(bool flag) const { return with(&TensorOptions::requires_grad_, flag); }
  [[nodiscard]] TensorOptions memory_format(MemoryFormat format) const {
    return with(&TensorOptions::memory_format_, format);
  }
  [[nodiscard]] TensorOptions layout(Layout) const { return *this; }
  [[nodiscard]] TensorOptions pinned_memory(bool) const { return *this; }

  TypeMeta dtype() const { return dtype_.value_or(kFloat); }
  Device device() const { return device_.value_or(kCPU); }
  bool requires_grad() const { return requires_grad_; }
  bool has_dtype() const { return dtype_.has_value(); }
  bool has_device() const { return device_.has_value(); }
  optional<ScalarType> scalar_type_opt() const { return dtype_; }
  optional<MemoryFormat> memory_format_opt() const { return memory_format_; }

 private:
  template <class Field, class T>
  TensorOptions with(Field TensorOptions::*field, T value) const {
    TensorOptions changed = *this;
    changed.*field = value;
    return changed;
  }

  optional<ScalarType> dtype_;
  optional<Device> device_;
  optional<MemoryFormat> memory_format_;
  bool requires_grad_ = false;
};

template <class T>
TensorOptions dtype() {
  return detail::dtype_of<T>();
}
inline TensorOptions dtype(TypeMeta dtype) { return dtype; }
inline TensorOptions device(Device device) { return device; }
inline TensorOptions requires_grad(bool flag = true) { return TensorOptions().requires_grad(flag); }

}  // namespace unjit::libtorch
