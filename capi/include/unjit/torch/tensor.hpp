// The Tensor class. Most of its methods are PyTorch's operators, from operators.inc.
#pragma once

#include <memory>

#include "accessor.hpp"
#include "argument.hpp"

namespace unjit::libtorch {

namespace indexing {
class TensorIndex;
}

// A copy is another name for the same tensor, so even a const one can be written to.
class Tensor {
 public:
  Tensor() = default;
  Tensor(const Tensor&) = default;
  Tensor(Tensor&&) noexcept = default;
  // libtorch has neither of these, which lead from and to the C API.
  explicit Tensor(detail::Value handle) : contents_(std::make_shared<Contents>(std::move(handle))) {}
  unjit_value* handle() const { return contents().handle.get(); }

  // Assigning to a variable rebinds it. Assigning to a temporary, as `x[0] = y` does, writes to its elements.
  Tensor& operator=(const Tensor&) & = default;
  Tensor& operator=(Tensor&&) & noexcept = default;
  Tensor& operator=(const Tensor& source) && { return copy_(source); }
  Tensor& operator=(Tensor&& source) && { return copy_(source); }
  Tensor& operator=(const Scalar& number) && { return fill_(number); }

  bool defined() const { return contents_ != nullptr; }
  void reset() { contents_.reset(); }

  IntArrayRef sizes() const { return {info().sizes, info().rank}; }
  IntArrayRef strides() const { return {info().strides, info().rank}; }
  int64_t size(int64_t dim) const { return sizes()[wrapped(dim)]; }
  int64_t stride(int64_t dim) const { return strides()[wrapped(dim)]; }
  int64_t dim() const { return static_cast<int64_t>(info().rank); }
  int64_t ndimension() const { return dim(); }
  int64_t numel() const { return defined() ? contents_->numel : 0; }
  int64_t element_size() const { return static_cast<int64_t>(itemsize()); }
  size_t itemsize() const { return elementSize(scalar_type()); }
  size_t nbytes() const { return static_cast<size_t>(numel()) * itemsize(); }
  ScalarType scalar_type() const { return static_cast<ScalarType>(info().dtype); }
  TypeMeta dtype() const { return scalar_type(); }
  Device device() const { return is_cuda() ? Device(kCUDA, static_cast<DeviceIndex>(info().gpu)) : Device(kCPU); }
  int64_t get_device() const { return info().gpu; }
  bool is_cpu() const { return info().gpu < 0; }
  bool is_cuda() const { return !is_cpu(); }
  TensorOptions options() const { return TensorOptions(scalar_type()).device(device()); }
  bool is_contiguous(MemoryFormat format = MemoryFormat::Contiguous) const {
    return detail::take_Truth(detail::run("is_contiguous.memory_format", {*this, format}));
  }

  void* data_ptr() const { return info().data; }
  void* mutable_data_ptr() const { return data_ptr(); }
  const void* const_data_ptr() const { return data_ptr(); }
  template <class T>
  T* data_ptr() const {
    constexpr ScalarType wanted = detail::dtype_of<std::remove_const_t<T>>();
    TORCH_CHECK(scalar_type() == wanted, "expected scalar type ", wanted, " but found ", scalar_type());
    return static_cast<T*>(data_ptr());
  }
  template <class T>
  T* mutable_data_ptr() const {
    return data_ptr<T>();
  }
  template <class T>
  const T* const_data_ptr() const {
    return data_ptr<T>();
  }

  template <class T, size_t Rank>
  TensorAccessor<T, Rank> accessor() const& {
    TORCH_CHECK(info().rank == Rank, "an accessor of ", Rank, " dimensions needs a tensor of as many, not ", dim());
    return {data_ptr<T>(), info().sizes, info().strides};
  }
  // It would outlive the tensor.
  template <class T, size_t Rank>
  TensorAccessor<T, Rank> accessor() && = delete;

  Scalar item() const {
    TORCH_CHECK(numel() == 1, "a tensor of ", numel(), " elements cannot be converted to a Scalar");
    TORCH_CHECK(!isComplexType(scalar_type()), "a Scalar cannot be complex; take the real and imaginary parts");
    if (scalar_type() == kBool) return read_one<bool>();
    return isFloatingType(scalar_type()) ? Scalar(read_one<double>()) : Scalar(read_one<int64_t>());
  }
  template <class T>
  T item() const {
    return item().to<T>();
  }

  Tensor to(TensorOptions options = {}, bool /*non_blocking*/ = false, bool copy = false,
            optional<MemoryFormat> format = nullopt) const {
    const Tensor moved = options.has_device() ? moved_to(options.device()) : *this;
    const ScalarType dtype = options.scalar_type_opt().value_or(scalar_type());
    if (!format) format = options.memory_format_opt();
    if (dtype == scalar_type() && !copy && !format) return moved;
    return Tensor(detail::run("to.dtype", {moved, dtype, false, copy, format}));
  }
  Tensor to(Device device, TypeMeta dtype, bool non_blocking = false, bool copy = false,
            optional<MemoryFormat> format = nullopt) const {
    return to(TensorOptions(device).dtype(dtype), non_blocking, copy, format);
  }
  Tensor to(const Tensor& other, bool non_blocking = false, bool copy = false) const {
    return to(other.options(), non_blocking, copy);
  }
  Tensor toType(ScalarType dtype) const { return to(dtype); }
  Tensor cpu() const { return to(kCPU); }
  Tensor cuda() const { return is_cuda() ? *this : to(kCUDA); }

  // The rest of indexing is in indexing.hpp.
  Tensor operator[](int64_t index) const { return select(0, index); }
  Tensor operator[](const Tensor& index) const {
    TORCH_CHECK(index.dim() == 0 && !isFloatingType(index.scalar_type()), "an index must be one integer");
    return select(0, index.item<int64_t>());
  }
  Tensor index(std::initializer_list<indexing::TensorIndex> indices) const;
  Tensor index(ArrayRef<indexing::TensorIndex> indices) const;
  Tensor& index_put_(ArrayRef<indexing::TensorIndex> indices, const Tensor& values) const;
  Tensor& index_put_(ArrayRef<indexing::TensorIndex> indices, const Scalar& number) const;

  bool requires_grad() const { return defined() && detail::ask<bool>(unjit_tensor_requires_grad, handle()); }
  Tensor& set_requires_grad(bool flag) const { return requires_grad_(flag); }
  Tensor& requires_grad_(bool flag = true) const {
    detail::check(unjit_tensor_set_requires_grad(handle(), flag));
    return self();
  }
  // It is undefined until a backward pass reaches this tensor.
  Tensor grad() const { return detail::take_Tensor(detail::Value::from(unjit_tensor_grad, handle())); }
  Tensor data() const { return detach(); }
  void backward(const Tensor& gradient = {}, optional<bool> retain_graph = nullopt) const {
    const unjit_value* weights = gradient.defined() ? gradient.handle() : nullptr;
    detail::check(unjit_backward(handle(), weights, retain_graph.value_or(false)));
  }

#define UNJIT_FUNCTION(...)
#define UNJIT_FACTORY(...)
#define UNJIT_UNARY(Result, name, overload) \
  UNJIT_LAZY detail::Result name() const { return detail::take_##Result(UNJIT_RUN(name, overload, *this)); }
#define UNJIT_METHOD(Result, name, overload, parameters, arguments)                        \
  UNJIT_LAZY detail::Result name parameters const {                                        \
    return detail::take_##Result(UNJIT_RUN(name, overload, *this, UNJIT_ITEMS arguments)); \
  }
#define UNJIT_LIKE(name, overload, parameters, arguments)                                   \
  UNJIT_LAZY Tensor name parameters const {                                                 \
    return Tensor(UNJIT_RUN(name, overload, *this, UNJIT_ITEMS arguments)).placed(options); \
  }
#define UNJIT_IN_PLACE(name, overload, parameters, arguments) \
  UNJIT_LAZY Tensor& name parameters const { return written(UNJIT_RUN(name, overload, UNJIT_ITEMS arguments)); }
#include "operators.inc"

  // A factory's result, on the device that the options ask for, and marked if they require grad.
  Tensor placed(const TensorOptions& options) const {
    const Tensor moved = to(options.has_device() ? TensorOptions(options.device()) : TensorOptions(), false, false,
                            options.memory_format_opt());
    return options.requires_grad() ? moved.requires_grad_() : moved;
  }

 private:
  struct Contents {
    explicit Contents(detail::Value made)
        : handle(std::move(made)), info(detail::ask<unjit_tensor_info>(unjit_tensor_describe, handle.get())) {
      for (size_t dim = 0; dim < info.rank; ++dim) numel *= info.sizes[dim];
    }

    detail::Value handle;
    unjit_tensor_info info;
    int64_t numel = 1;
  };

  Contents& contents() const {
    TORCH_CHECK(defined(), "the tensor is undefined");
    return *contents_;
  }
  const unjit_tensor_info& info() const { return contents().info; }
  Tensor& self() const { return const_cast<Tensor&>(*this); }

  size_t wrapped(int64_t index) const {
    TORCH_CHECK(index >= -dim() && index < dim(), "a tensor of ", dim(), " dimensions has no dimension ", index);
    return static_cast<size_t>(index < 0 ? index + dim() : index);
  }

  template <class T>
  T read_one() const {
    T element;
    detail::check(unjit_tensor_read(handle(), static_cast<unjit_dtype>(detail::dtype_of<T>()), &element, 1));
    return element;
  }

  Tensor moved_to(Device target) const {
    if (target == device()) return *this;
    return Tensor(detail::Value::from(unjit_tensor_to_device, handle(), target.str().c_str()));
  }

  // A handle's sizes never change, so after an operator such as unsqueeze_ all the names of this tensor take the
  // result's.
  Tensor& written(detail::Value result) const {
    Contents after(std::move(result));
    const bool is_reshaped = sizes() != IntArrayRef(after.info.sizes, after.info.rank) ||
                             strides() != IntArrayRef(after.info.strides, after.info.rank);
    if (is_reshaped && after.info.gpu == info().gpu) contents() = std::move(after);
    return self();
  }

  std::shared_ptr<Contents> contents_;
};

namespace detail {

inline Argument::Argument(const Tensor& tensor)
    : owned_(tensor.defined() ? Value() : Value::from(unjit_value_new_none)),
      handle_(tensor.defined() ? tensor.handle() : owned_.get()) {}

inline Tensor take_Tensor(Value result) {
  return kind_of(result) == UNJIT_KIND_NONE ? Tensor() : Tensor(std::move(result));
}

inline Tensors take_Tensors(Value result) {
  Tensors tensors(length_of(result));
  for (size_t index = 0; index < tensors.size(); ++index) tensors[index] = take_Tensor(item_of(result, index));
  return tensors;
}

inline Tensors2 take_Tensors2(Value result) {
  return {take_Tensor(item_of(result, 0)), take_Tensor(item_of(result, 1))};
}

inline Tensors3 take_Tensors3(Value result) {
  return {take_Tensor(item_of(result, 0)), take_Tensor(item_of(result, 1)), take_Tensor(item_of(result, 2))};
}

}  // namespace detail
}  // namespace unjit::libtorch
