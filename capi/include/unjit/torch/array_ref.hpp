// A borrowed run of items, such as a tensor's sizes.
#pragma once

#include <array>
#include <initializer_list>
#include <optional>
#include <vector>

#include "error.hpp"

namespace unjit::libtorch {

using std::nullopt;
using std::optional;

template <class T>
class ArrayRef {
 public:
  using value_type = T;
  using iterator = const T*;
  using const_iterator = const T*;

  ArrayRef() = default;
  ArrayRef(const T& only) : ArrayRef(&only, 1) {}
  ArrayRef(const T* first, size_t count) : first_(first), count_(count) {}
  ArrayRef(const T* first, const T* end) : first_(first), count_(end - first) {}
  ArrayRef(const std::vector<T>& items) : ArrayRef(items.data(), items.size()) {}
  ArrayRef(const std::initializer_list<T>& items) : ArrayRef(items.begin(), items.size()) {}
  template <size_t Count>
  ArrayRef(const std::array<T, Count>& items) : ArrayRef(items.data(), Count) {}
  template <size_t Count>
  ArrayRef(const T (&items)[Count]) : ArrayRef(items, Count) {}

  const T* data() const { return first_; }
  const T* begin() const { return first_; }
  const T* end() const { return first_ + count_; }
  size_t size() const { return count_; }
  bool empty() const { return count_ == 0; }
  const T& operator[](size_t index) const { return first_[index]; }
  const T& at(size_t index) const { return *slice(index, 1).data(); }
  const T& front() const { return at(0); }
  const T& back() const { return at(count_ - 1); }
  std::vector<T> vec() const { return {begin(), end()}; }

  ArrayRef slice(size_t start) const { return slice(start, count_ - start); }
  ArrayRef slice(size_t start, size_t count) const {
    TORCH_CHECK(start <= count_ && count <= count_ - start, "index ", start, " is outside an array of ", count_);
    return {first_ + start, count};
  }

  bool equals(ArrayRef other) const {
    bool same = count_ == other.count_;
    for (size_t index = 0; same && index < count_; ++index) same = first_[index] == other[index];
    return same;
  }
  friend bool operator==(ArrayRef left, ArrayRef right) { return left.equals(right); }
  friend bool operator!=(ArrayRef left, ArrayRef right) { return !left.equals(right); }

  friend std::ostream& operator<<(std::ostream& out, ArrayRef items) {
    out << '[';
    for (size_t index = 0; index < items.size(); ++index) out << (index > 0 ? ", " : "") << items[index];
    return out << ']';
  }

 private:
  const T* first_ = nullptr;
  size_t count_ = 0;
};

using IntArrayRef = ArrayRef<int64_t>;

// Unlike an optional<IntArrayRef>, it takes one int or a list in braces.
struct OptionalIntArrayRef {
  OptionalIntArrayRef() = default;
  OptionalIntArrayRef(std::nullopt_t) {}
  OptionalIntArrayRef(IntArrayRef ints) : ints(ints) {}
  OptionalIntArrayRef(const int64_t& only) : ints(IntArrayRef(only)) {}
  OptionalIntArrayRef(const std::vector<int64_t>& ints) : ints(IntArrayRef(ints)) {}
  OptionalIntArrayRef(const std::initializer_list<int64_t>& ints) : ints(IntArrayRef(ints)) {}

  optional<IntArrayRef> ints;
};

}  // namespace unjit::libtorch
