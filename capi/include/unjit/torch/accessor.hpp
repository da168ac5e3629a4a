// A tensor's elements by their indices, as in `accessor[row][column]`. It checks no bounds and owns nothing.
#pragma once

#include "array_ref.hpp"

namespace unjit::libtorch {

template <class T, size_t Rank>
class TensorAccessor {
 public:
  TensorAccessor(T* first, const int64_t* sizes, const int64_t* strides)
      : first_(first), sizes_(sizes), strides_(strides) {}

  decltype(auto) operator[](int64_t index) const {
    if constexpr (Rank == 1) {
      return first_[index * *strides_];
    } else {
      return TensorAccessor<T, Rank - 1>(first_ + index * *strides_, sizes_ + 1, strides_ + 1);
    }
  }

  T* data() const { return first_; }
  IntArrayRef sizes() const { return {sizes_, Rank}; }
  IntArrayRef strides() const { return {strides_, Rank}; }
  int64_t size(int64_t dim) const { return sizes_[dim]; }
  int64_t stride(int64_t dim) const { return strides_[dim]; }

 private:
  T* first_;
  const int64_t* sizes_;
  const int64_t* strides_;
};

}  // namespace unjit::libtorch
