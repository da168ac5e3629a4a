// Reads the arguments of a call, which importer/src/libtorch/request.rs writes.
#pragma once

#include <ATen/ops/empty.h>

#include "values.h"

struct RequestReader {
  std::string_view rest;

  std::string_view take(size_t count) {
    TORCH_CHECK(count <= rest.size(), "the request ends too early");
    return std::exchange(rest, rest.substr(count)).substr(0, count);
  }

  char tag() { return take(1)[0]; }

  int64_t integer() {
    int64_t value;
    std::memcpy(&value, take(sizeof value).data(), sizeof value);
    return value;
  }

  std::string_view bytes() { return take(integer()); }

  // libtorch's containers carry their item types, which `expected` gives.
  IValue value(const c10::TypePtr& expected) {
    switch (tag()) {
      case 'n': return {};
      case 'b': return integer() != 0;
      case 'i': {
        int64_t whole = integer();
        bool is_float = !c10::IntType::get()->isSubtypeOf(*expected) && c10::FloatType::get()->isSubtypeOf(*expected);
        return is_float ? IValue(static_cast<double>(whole)) : IValue(whole);
      }
      case 'f': return real();
      case 'c': return c10::complex<double>{real(), real()};
      case 's': return std::string(bytes());
      case 'v': return c10::Device(c10::kCPU);
      case 'T': return tensor();
      case 't': return tuple(expected);
      case 'l': {
        auto ty = alternative<c10::ListType>(expected);
        c10::impl::GenericList list(ty ? ty->getElementType() : c10::AnyType::get());
        for (int64_t left = integer(); left > 0; --left) list.push_back(value(list.elementType()));
        return list;
      }
      case 'd': {
        auto ty = alternative<c10::DictType>(expected);
        TORCH_CHECK(ty, "expected ", expected->annotation_str(), ", and got a dict");
        c10::impl::GenericDict dict(ty->getKeyType(), ty->getValueType());
        for (int64_t left = integer(); left > 0; --left) {
          IValue key = value(ty->getKeyType());
          dict.insert_or_assign(key, value(ty->getValueType()));
        }
        return dict;
      }
    }
    TORCH_CHECK(false, "an object cannot be an argument");
  }

 private:
  double real() { return std::bit_cast<double>(integer()); }

  std::vector<int64_t> integers() {
    std::vector<int64_t> values(integer());
    for (int64_t& item : values) item = integer();
    return values;
  }

  template <class T>
  static std::shared_ptr<T> alternative(const c10::TypePtr& ty) {
    if (ty->isUnionType()) {
      for (const auto& member : ty->containedTypes()) {
        if (auto found = alternative<T>(member)) return found;
      }
    }
    return ty->cast<T>();
  }

  IValue tuple(const c10::TypePtr& expected) {
    auto ty = alternative<c10::TupleType>(expected);
    std::vector<IValue> items(integer());
    bool fits = ty && ty->elements().size() == items.size();
    for (size_t i = 0; i < items.size(); ++i) items[i] = value(fits ? ty->elements()[i] : c10::AnyType::get());
    if (auto members = alternative<c10::EnumType>(expected); members && items.size() == 3) {
      return IValue(c10::make_intrusive<c10::ivalue::EnumHolder>(members, items[0].toStringRef(), items[1]));
    }
    return fits ? c10::ivalue::Tuple::createNamed(items, ty) : c10::ivalue::Tuple::create(items);
  }

  at::Tensor tensor() {
    auto dtype = static_cast<at::ScalarType>(integer());
    auto data = bytes();
    at::Tensor flat = at::empty({static_cast<int64_t>(data.size() / c10::elementSize(dtype))}, dtype);
    std::copy_n(data.data(), flat.nbytes(), static_cast<char*>(flat.data_ptr()));
    auto sizes = integers(), strides = integers();
    return flat.as_strided(sizes, strides, integer());
  }
};
