// Turns IValues into the C API's handles, and back.
#pragma once

#include "containers.hpp"

namespace unjit::libtorch::detail {

struct Bridge {
  using Tag = IValue::Tag;

  // `room` is how much deeper the value may nest. It ends the walk through a list that holds itself.
  static Argument to_handle(const IValue& value, int room = 200) {
    TORCH_CHECK(room > 0, "a value holds itself, or nests too deep");
    switch (value.tag_) {
      case Tag::None:
        return nullopt;
      case Tag::Tensor:
        return value.tensor_;
      case Tag::Number:
        return value.number_;
      case Tag::String:
        return value.toStringView();
      case Tag::Device:
        return Value::from(unjit_value_new_device);
      case Tag::Tuple:
      case Tag::List: {
        const auto items = to_handles(value.isList() ? value.toListRef() : value.toTupleRef().elements(), room - 1);
        const auto make = value.isList() ? unjit_value_new_list : unjit_value_new_tuple;
        return Value::from(make, handles_of(items).data(), items.size());
      }
      case Tag::Dict: {
        const DictEntries& entries = value.payload<DictEntries>(Tag::Dict);
        const auto keys = to_handles(entries.keys, room - 1), items = to_handles(entries.items, room - 1);
        return Value::from(unjit_value_new_dict, handles_of(keys).data(), handles_of(items).data(), items.size());
      }
      case Tag::Opaque:
        return Value::from(unjit_value_share, value.payload<Value>(Tag::Opaque).get());
      case Tag::Module:
        break;
    }
    throw Error("a module cannot be an argument", UNJIT_ERROR_UNSUPPORTED);
  }

  static std::vector<Argument> to_handles(ArrayRef<IValue> values, int room = 200) {
    std::vector<Argument> arguments;
    arguments.reserve(values.size());
    for (const IValue& value : values) arguments.push_back(to_handle(value, room));
    return arguments;
  }

  // `device` is that of the model that gave the value.
  static IValue from_handle(Value value, Device device) {
    const auto items = [&] {
      std::vector<IValue> all(length_of(value));
      for (size_t index = 0; index < all.size(); ++index) all[index] = from_handle(item_of(value, index), device);
      return all;
    };
    switch (kind_of(value)) {
      case UNJIT_KIND_NONE:
        return {};
      case UNJIT_KIND_BOOL:
        return ask<bool>(unjit_value_bool, value.get());
      case UNJIT_KIND_INT:
        return ask<int64_t>(unjit_value_int, value.get());
      case UNJIT_KIND_FLOAT:
        return ask<double>(unjit_value_float, value.get());
      case UNJIT_KIND_STRING:
        return text_of(value);
      case UNJIT_KIND_DEVICE:
        return device;
      case UNJIT_KIND_TENSOR:
        return Tensor(std::move(value));
      case UNJIT_KIND_TUPLE:
      case UNJIT_KIND_NAMED_TUPLE:
        return ivalue::Tuple::create(items());
      case UNJIT_KIND_LIST:
        return {Tag::List, std::make_shared<std::vector<IValue>>(items())};
      case UNJIT_KIND_DICT: {
        const auto entries = std::make_shared<DictEntries>();
        size_t index = 0;
        for (IValue& item : items()) {
          entries->insert(from_handle(Value::from(unjit_value_key, value.get(), index++), device), std::move(item));
        }
        return {Tag::Dict, entries};
      }
      default:
        return {Tag::Opaque, std::make_shared<Value>(std::move(value))};
    }
  }

  static IValue of_module(std::shared_ptr<jit::Module> module) { return {Tag::Module, std::move(module)}; }
};

}  // namespace unjit::libtorch::detail
