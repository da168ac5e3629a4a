// Python's indexing: `x.index({Slice(1, None), 0})` is `x[1:, 0]`.
#pragma once

#include "functions.hpp"

namespace unjit::libtorch {
namespace indexing {

inline constexpr std::nullopt_t None = nullopt;
inline constexpr struct EllipsisIndexType {
} Ellipsis;

struct Slice {
  Slice(optional<int64_t> start = None, optional<int64_t> stop = None, optional<int64_t> step = None)
      : start(start), stop(stop), step(step.value_or(1)) {}

  optional<int64_t> start, stop;
  int64_t step;
};

class TensorIndex {
 public:
  TensorIndex(std::nullopt_t) : kind_(Kind::NewDimension) {}
  TensorIndex(EllipsisIndexType) : kind_(Kind::Ellipsis) {}
  TensorIndex(const char* dots) : kind_(Kind::Ellipsis) {
    TORCH_CHECK(std::string_view(dots) == "...", "the only string that is an index is \"...\"");
  }
  template <class T, std::enable_if_t<std::is_integral_v<T> && !std::is_same_v<T, bool>, int> = 0>
  TensorIndex(T place) : kind_(Kind::Integer), place_(static_cast<int64_t>(place)) {}
  TensorIndex(Slice slice) : kind_(Kind::Slice), slice_(slice) {}
  TensorIndex(Tensor tensor) : kind_(Kind::Tensor), tensor_(std::move(tensor)) {
    if (tensor_.dim() > 0) return;
    TORCH_CHECK(!is_mask() && !isFloatingType(tensor_.scalar_type()), "an index with no dimensions must be an integer");
    *this = tensor_.item<int64_t>();
  }

  // The view that all but the tensors among the indices select, and those tensors in their places in it.
  static std::pair<Tensor, std::vector<Tensor>> apply(const Tensor& whole, ArrayRef<TensorIndex> indices) {
    int64_t unnamed = whole.dim(), dim = 0;
    for (const TensorIndex& index : indices) unnamed -= index.dimensions();
    TORCH_CHECK(unnamed >= 0, "too many indices for a tensor of ", whole.dim(), " dimensions");

    Tensor view = whole;
    std::vector<Tensor> tensors;
    // The dimensions before this one have their entries in `tensors`, where undefined stands for all of a dimension.
    int64_t listed = 0;
    for (const TensorIndex& index : indices) {
      switch (index.kind_) {
        case Kind::NewDimension:
          view = view.unsqueeze(dim++);
          break;
        case Kind::Ellipsis:
          dim += std::exchange(unnamed, 0);
          break;
        case Kind::Integer:
          view = view.select(dim, index.place_);
          break;
        case Kind::Slice:
          view = view.slice(dim++, index.slice_.start, index.slice_.stop, index.slice_.step);
          break;
        case Kind::Tensor:
          tensors.resize(tensors.size() + static_cast<size_t>(dim - listed));
          tensors.push_back(index.tensor_);
          listed = dim += index.dimensions();
          break;
      }
    }
    return {view, tensors};
  }

 private:
  enum class Kind { NewDimension, Ellipsis, Integer, Slice, Tensor };

  bool is_mask() const { return tensor_.scalar_type() == kBool || tensor_.scalar_type() == kByte; }

  // How many of the indexed tensor's dimensions it names.
  int64_t dimensions() const {
    if (kind_ == Kind::NewDimension || kind_ == Kind::Ellipsis) return 0;
    return kind_ == Kind::Tensor && is_mask() ? tensor_.dim() : 1;
  }

  Kind kind_;
  int64_t place_ = 0;
  Slice slice_;
  Tensor tensor_;
};

}  // namespace indexing

inline Tensor Tensor::index(std::initializer_list<indexing::TensorIndex> indices) const {
  return index(ArrayRef<indexing::TensorIndex>(indices));
}

inline Tensor Tensor::index(ArrayRef<indexing::TensorIndex> indices) const {
  const auto [part, tensors] = indexing::TensorIndex::apply(*this, indices);
  return tensors.empty() ? part.alias() : Tensor(detail::run("index.Tensor", {part, TensorList(tensors)}));
}

inline Tensor& Tensor::index_put_(ArrayRef<indexing::TensorIndex> indices, const Tensor& values) const {
  const auto [part, tensors] = indexing::TensorIndex::apply(*this, indices);
  Tensor source = values;
  while (source.dim() > 0 && source.size(0) == 1) source = source.squeeze(0);
  if (tensors.empty()) {
    part.copy_(source);
  } else {
    detail::run("index_put_", {part, TensorList(tensors), source});
  }
  return self();
}

inline Tensor& Tensor::index_put_(ArrayRef<indexing::TensorIndex> indices, const Scalar& number) const {
  return index_put_(indices, scalar_tensor(number, scalar_type()));
}

}  // namespace unjit::libtorch
