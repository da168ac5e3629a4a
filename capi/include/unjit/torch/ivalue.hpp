// IValue, which holds any argument or result. containers.hpp defines what needs its lists, dicts and tuples.
#pragma once

#include "tensor.hpp"

namespace unjit::libtorch {

class IValue;
template <class T>
class List;
template <class Key, class Item>
class Dict;
template <class T>
using intrusive_ptr = std::shared_ptr<T>;

namespace jit {
class Module;
}

namespace ivalue {

class Tuple;

struct ConstantString {
  const std::string& string() const { return text; }
  std::string text;
};

}  // namespace ivalue

namespace detail {
struct Bridge;
template <class T>
struct As {};
}  // namespace detail

// A copy of a list, a dict or a tensor is another name for it.
class IValue {
 public:
  IValue() = default;
  IValue(std::nullopt_t) {}
  IValue(Tensor tensor) : tag_(Tag::Tensor), tensor_(std::move(tensor)) {}
  IValue(const Scalar& number) : tag_(Tag::Number), number_(number) {}
  template <class T, detail::IfNumber<T> = 0>
  IValue(T number) : IValue(Scalar(number)) {}
  IValue(ScalarType dtype) : IValue(static_cast<int64_t>(dtype)) {}
  IValue(std::string text)
      : IValue(Tag::String, std::make_shared<ivalue::ConstantString>(ivalue::ConstantString{std::move(text)})) {}
  IValue(const char* text) : IValue(std::string(text)) {}
  IValue(std::string_view text) : IValue(std::string(text)) {}
  IValue(Device device) : IValue(Tag::Device, std::make_shared<Device>(device)) {}
  IValue(intrusive_ptr<ivalue::Tuple> tuple) : IValue(Tag::Tuple, std::move(tuple)) {}
  template <class T>
  IValue(const optional<T>& maybe) : IValue(maybe ? IValue(*maybe) : IValue()) {}
  template <class T>
  IValue(const List<T>& list) : IValue(Tag::List, list.items_) {}
  template <class T>
  IValue(ArrayRef<T> items) : IValue(List<T>(items)) {}
  template <class T>
  IValue(const std::vector<T>& items) : IValue(Tag::List, std::make_shared<std::vector<IValue>>()) {
    for (const T& item : items) payload<std::vector<IValue>>(Tag::List).push_back(IValue(item));
  }
  template <class Key, class Item>
  IValue(const Dict<Key, Item>& dict) : IValue(Tag::Dict, dict.entries_) {}
  template <class... Items>
  IValue(const std::tuple<Items...>& tuple);

  bool isNone() const { return tag_ == Tag::None; }
  bool isTensor() const { return tag_ == Tag::Tensor; }
  bool isScalar() const { return tag_ == Tag::Number; }
  bool isBool() const { return isScalar() && number_.isBoolean(); }
  bool isInt() const { return isScalar() && number_.isIntegral(false); }
  bool isDouble() const { return isScalar() && number_.isFloatingPoint(); }
  bool isString() const { return tag_ == Tag::String; }
  bool isDevice() const { return tag_ == Tag::Device; }
  bool isTuple() const { return tag_ == Tag::Tuple; }
  bool isList() const { return tag_ == Tag::List; }
  bool isGenericDict() const { return tag_ == Tag::Dict; }
  bool isModule() const { return tag_ == Tag::Module; }
  // A list does not know its type, so an empty one is all of these.
  bool isTensorList() const { return is_list_of(&IValue::isTensor); }
  bool isIntList() const { return is_list_of(&IValue::isInt); }
  bool isDoubleList() const { return is_list_of(&IValue::isDouble); }
  bool isBoolList() const { return is_list_of(&IValue::isBool); }

  std::string tagKind() const {
    if (isScalar()) return isBool() ? "Bool" : isInt() ? "Int" : "Double";
    return name_of(tag_);
  }

  const Tensor& toTensor() const& { return expect(isTensor(), "Tensor").tensor_; }
  Tensor& toTensor() & { return const_cast<Tensor&>(std::as_const(*this).toTensor()); }
  Tensor toTensor() && { return std::move(toTensor()); }
  Scalar toScalar() const { return expect(isScalar(), "Scalar").number_; }
  bool toBool() const { return expect(isBool(), "Bool").number_.toBool(); }
  int64_t toInt() const { return expect(isInt(), "Int").number_.toLong(); }
  double toDouble() const { return expect(isDouble(), "Double").number_.toDouble(); }
  ScalarType toScalarType() const { return static_cast<ScalarType>(toInt()); }
  const std::string& toStringRef() const { return payload<ivalue::ConstantString>(Tag::String).text; }
  std::string_view toStringView() const { return toStringRef(); }
  intrusive_ptr<ivalue::ConstantString> toString() const { return shared<ivalue::ConstantString>(Tag::String); }
  Device toDevice() const { return payload<Device>(Tag::Device); }
  intrusive_ptr<ivalue::Tuple> toTuple() const { return shared<ivalue::Tuple>(Tag::Tuple); }
  ivalue::Tuple& toTupleRef() const { return payload<ivalue::Tuple>(Tag::Tuple); }
  ArrayRef<IValue> toListRef() const { return payload<std::vector<IValue>>(Tag::List); }
  inline List<IValue> toList() const;
  inline List<Tensor> toTensorList() const;
  inline List<int64_t> toIntList() const;
  inline List<double> toDoubleList() const;
  inline List<bool> toBoolList() const;
  inline Dict<IValue, IValue> toGenericDict() const;
  inline jit::Module toModule() const;
  std::vector<Tensor> toTensorVector() const { return to<std::vector<Tensor>>(); }
  std::vector<int64_t> toIntVector() const { return to<std::vector<int64_t>>(); }
  std::vector<double> toDoubleVector() const { return to<std::vector<double>>(); }

  template <class T>
  T to() const {
    return convert(detail::As<T>());
  }
  template <class T>
  optional<T> toOptional() const {
    return to<optional<T>>();
  }

 private:
  friend struct detail::Bridge;

  // A complex number, an enum or an object is Opaque: a handle that can only be passed back to a model.
  enum class Tag { None, Tensor, Number, String, Device, Tuple, List, Dict, Module, Opaque };

  IValue(Tag tag, std::shared_ptr<void> payload) : tag_(tag), payload_(std::move(payload)) {}

  static const char* name_of(Tag tag) {
    const char* names[] = {"None",  "Tensor",      "Scalar",      "String", "Device",
                           "Tuple", "GenericList", "GenericDict", "Module", "Object"};
    return names[static_cast<int>(tag)];
  }

  const IValue& expect(bool holds, const char* wanted) const {
    TORCH_CHECK(holds, "Expected ", wanted, " but got ", tagKind());
    return *this;
  }
  template <class T>
  T& payload(Tag tag) const {
    return *static_cast<T*>(expect(tag_ == tag, name_of(tag)).payload_.get());
  }
  template <class T>
  std::shared_ptr<T> shared(Tag tag) const {
    return {payload_, &payload<T>(tag)};
  }

  bool is_list_of(bool (IValue::*test)() const) const {
    if (!isList()) return false;
    for (const IValue& item : toListRef()) {
      if (!(item.*test)()) return false;
    }
    return true;
  }

  IValue convert(detail::As<IValue>) const { return *this; }
  Tensor convert(detail::As<Tensor>) const { return toTensor(); }
  Scalar convert(detail::As<Scalar>) const { return toScalar(); }
  Device convert(detail::As<Device>) const { return toDevice(); }
  std::string convert(detail::As<std::string>) const { return toStringRef(); }
  bool convert(detail::As<bool>) const { return toBool(); }
  template <class T, detail::IfNumber<T> = 0>
  T convert(detail::As<T>) const {
    return std::is_integral_v<T> ? static_cast<T>(toInt()) : static_cast<T>(toDouble());
  }
  template <class T>
  optional<T> convert(detail::As<optional<T>>) const {
    return isNone() ? optional<T>() : to<T>();
  }
  template <class T>
  List<T> convert(detail::As<List<T>>) const {
    return List<T>(shared<std::vector<IValue>>(Tag::List));
  }
  template <class T>
  std::vector<T> convert(detail::As<std::vector<T>>) const {
    return to<List<T>>().vec();
  }
  template <class Key, class Item>
  Dict<Key, Item> convert(detail::As<Dict<Key, Item>>) const;

  Tag tag_ = Tag::None;
  Scalar number_;
  Tensor tensor_;
  std::shared_ptr<void> payload_;
};

}  // namespace unjit::libtorch
