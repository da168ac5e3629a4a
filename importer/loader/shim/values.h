// Writes libtorch's types and values as unjit's `Type`, `Literal` and `Heap`.
#pragma once

#include <ATen/native/quantized/PackedParams.h>
#include <torch/csrc/jit/api/module.h>

#include "json.h"

using c10::IValue;
using json::Text;

// As in graph/src/literal.rs.
inline const std::string ENUM_MARK("\0enum ", 6), SPARSE_MARK("\0sparse", 7);

// Counts one level of recursion while it lives.
struct Level {
  static inline int depth = 0;
  Level() {
    TORCH_CHECK(depth < 200, "its values, types or blocks nest more than 200 deep");
    ++depth;
  }
  ~Level() { --depth; }
};

struct ValueWriter {
  std::vector<c10::ClassTypePtr> classes;
  std::vector<c10::Storage> storages;

  size_t cell_count() const { return cells.size(); }
  Text heap() const { return json::tagged("cells", json::array(cells)); }

  Text type(const c10::TypePtr& ty) {
    using Kind = c10::TypeKind;
    Level level;
    spend();
    auto one = [&](const char* tag) { return json::tagged(tag, type(ty->containedType(0))); };
    auto all = [&](const char* tag) {
      return json::tagged(tag, json::array(ty->containedTypes(), [&](auto& inner) { return type(inner); }));
    };
    auto named = [&](const char* tag) { return json::tagged(tag, json::string(ty->annotation_str())); };
    switch (ty->kind()) {
      case Kind::AnyType: return R"("any")";
      case Kind::NoneType: return R"("none")";
      case Kind::BoolType: case Kind::SymBoolType: return R"("bool")";
      case Kind::IntType: case Kind::SymIntType: case Kind::ScalarTypeType: case Kind::LayoutType:
      case Kind::MemoryFormatType: case Kind::QSchemeType: return R"("int")";
      case Kind::FloatType: case Kind::SymFloatType: return R"("float")";
      case Kind::ComplexType: return R"("complex")";
      case Kind::NumberType: return R"("number")";
      case Kind::StringType: return R"("str")";
      case Kind::DeviceObjType: return R"("device")";
      case Kind::TensorType: return R"("tensor")";
      case Kind::AnyListType: return R"({"list":"any"})";
      case Kind::OptionalType: return json::tagged("optional", type(ty->expect<c10::OptionalType>()->getElementType()));
      case Kind::ListType: return one("list");
      case Kind::FutureType: case Kind::AwaitType: return one("future");
      case Kind::UnionType: return all("union");
      case Kind::DictType: return all("dict");
      case Kind::EnumType: return named("enum");
      case Kind::TupleType: {
        auto schema = ty->expect<c10::TupleType>()->schema();
        if (!schema) return all("tuple");
        auto field = [&](auto& item) { return json::array({json::string(item.name()), type(item.type())}); };
        return json::tagged("named_tuple", json::object({{"name", json::string(ty->annotation_str())},
                                                         {"fields", json::array(schema->arguments(), field)}}));
      }
      case Kind::InterfaceType: {
        auto methods = json::array(ty->expect<c10::InterfaceType>()->methods(),
                                   [](auto& method) { return json::string(method.name()); });
        return json::tagged("interface",
                            json::object({{"name", json::string(ty->annotation_str())}, {"methods", methods}}));
      }
      case Kind::ClassType:
        if (is_builtin(*ty)) return named("opaque");
        class_id(ty->expect<c10::ClassType>());
        return named("class");
      default: return named("opaque");
    }
  }

  Text literal(const IValue& value) {
    Level level;
    spend();
    if (value.isNone() || (value.isTensor() && !value.toTensor().defined())) return R"("none")";
    if (value.isBool()) return json::tagged("bool", json::boolean(value.toBool()));
    if (value.isInt()) return json::tagged("int", json::integer(value.toInt()));
    if (value.isDouble()) return json::tagged("float", json::bits(value.toDouble()));
    if (value.isComplexDouble()) {
      auto number = value.toComplexDouble();
      return json::tagged("complex", json::array({json::bits(number.real()), json::bits(number.imag())}));
    }
    if (value.isString()) return json::tagged("str", json::string(value.toStringView()));
    if (value.isDevice()) return R"("device")";
    if (value.isTuple()) return json::tagged("tuple", literals(value.toTupleRef().elements().vec()));
    if (value.isEnum()) {
      auto member = value.toEnumHolder();
      return literal(tuple({member->name(), member->value(), ENUM_MARK + member->qualifiedClassName()}));
    }
    if (value.isFuture()) return literal(value.toFuture()->value());
    TORCH_CHECK(value.isTensor() || value.isList() || value.isGenericDict() || value.isObject(),
                "it holds a ", value.tagKind(), ", which unjit does not support");

    const void* identity = value.internalToPointer();
    if (auto found = written.find(identity); found != written.end()) return found->second.second;
    Text text;
    if (value.isObject() && is_builtin(*value.type())) {
      text = literal(unpacked(value));
    } else if (value.isTensor() && (value.toTensor().is_sparse() || value.toTensor().layout() == at::kSparseCsr)) {
      text = literal(sparse_parts(value.toTensor()));
    } else {
      cells.push_back(cell(value));
      text = json::tagged("cell", json::integer(cells.size() - 1));
    }
    written[identity] = {value, text};
    return text;
  }

  Text literals(const std::vector<IValue>& values) {
    return json::array(values, [&](auto& value) { return literal(value); });
  }

 private:
  std::vector<Text> cells;
  // Each value is held, so that no later one takes its address.
  std::unordered_map<const void*, std::pair<IValue, Text>> written;
  std::unordered_map<const void*, size_t> class_ids, storage_ids;
  size_t spent = 0;

  // Tuples that share their items can be exponentially larger than the file.
  void spend() { TORCH_CHECK(++spent < 16'000'000, "its values and types are too many"); }

  static IValue tuple(std::vector<IValue> items) { return c10::ivalue::Tuple::create(std::move(items)); }

  static bool is_builtin(const c10::Type& ty) { return ty.annotation_str().starts_with("__torch__.torch.classes."); }

  size_t class_id(const c10::ClassTypePtr& ty) {
    auto [entry, is_new] = class_ids.emplace(ty.get(), classes.size());
    if (is_new) classes.push_back(ty);
    return entry->second;
  }

  Text cell(const IValue& value) {
    if (value.isTensor()) return json::tagged("tensor", tensor(value.toTensor()));
    if (value.isList()) return json::tagged("list", literals(value.toListRef().vec()));
    if (value.isGenericDict()) {
      auto entry = [&](auto& item) { return literals({item.key(), item.value()}); };
      return json::tagged("dict", json::array(value.toGenericDict(), entry));
    }
    auto ty = value.toObjectRef().type();
    auto fields = value.toObjectRef().slots();
    fields.resize(ty->numAttributes());
    for (const IValue& constant : ty->constantValues()) fields.push_back(constant);
    return json::tagged("object", json::object({{"class", json::integer(class_id(ty))}, {"fields", literals(fields)}}));
  }

  Text tensor(const at::Tensor& lazy) {
    at::Tensor t = lazy.is_mkldnn() ? lazy.to_dense() : lazy.resolve_conj().resolve_neg();
    TORCH_CHECK(t.layout() == at::kStrided && !t.is_nested(), "it holds a nested tensor, or a sparse one that is not COO or CSR");
    auto [entry, is_new] = storage_ids.emplace(t.storage().unsafeGetStorageImpl(), storages.size());
    if (is_new) storages.push_back(t.is_meta() ? at::empty({0}).storage() : t.storage());
    return json::object({{"storage", json::integer(entry->second)},
                         {"dtype", json::string(c10::getDtypeNames(t.scalar_type()).first)},
                         {"sizes", json::array(t.sizes(), json::integer)},
                         {"strides", json::array(t.strides(), json::integer)},
                         {"offset", json::integer(t.storage_offset())},
                         {"is_meta", json::boolean(t.is_meta())},
                         {"requires_grad", json::boolean(lazy.requires_grad())},
                         {"quantization", t.is_quantized() ? quantization(t) : "null"}});
  }

  // As `Literal::sparse_tensor` in graph/src/literal.rs.
  static IValue sparse_parts(const at::Tensor& t) {
    IValue layout = int64_t(t.layout()), sizes = tuple(std::vector<IValue>(t.sizes().begin(), t.sizes().end()));
    if (t.is_sparse()) return tuple({layout, sizes, t._indices(), IValue(), t._values(), false, SPARSE_MARK});
    return tuple({layout, sizes, t.crow_indices(), t.col_indices(), t.values(), true, SPARSE_MARK});
  }

  static Text quantization(const at::Tensor& t) {
    if (t.qscheme() == at::kPerTensorAffine) {
      return json::tagged("per_tensor", json::object({{"scale", json::bits(t.q_scale())},
                                                      {"zero_point", json::integer(t.q_zero_point())}}));
    }
    auto numbers = [](const at::Tensor& source, bool whole) {
      at::Tensor dense = source.to(at::kDouble).contiguous();
      return json::array(c10::ArrayRef(dense.const_data_ptr<double>(), dense.numel()),
                         [&](double number) { return whole ? json::integer(number) : json::bits(number); });
    };
    bool whole = t.qscheme() != at::kPerChannelAffineFloatQParams;
    return json::tagged(whole ? "per_channel" : "per_channel_float",
                        json::object({{"axis", json::integer(t.q_per_channel_axis())},
                                      {"scales", numbers(t.q_per_channel_scales(), false)},
                                      {"zero_points", numbers(t.q_per_channel_zero_points(), whole)}}));
  }

  template <int Rank>
  static IValue unpacked_convolution(const IValue& value) {
    auto packed = value.toCustomClass<ConvPackedParamsBase<Rank>>();
    auto [weight, bias] = packed->unpack();
    auto ints = [](const c10::List<int64_t>& list) {
      auto items = list.vec();
      return tuple({items.begin(), items.end()});
    };
    return tuple({weight, bias, ints(packed->stride()), ints(packed->padding()), ints(packed->output_padding()),
                  ints(packed->dilation()), packed->groups(), packed->transpose()});
  }

  // Packed weights, as the tuples that importer/src/module.rs describes.
  static IValue unpacked(const IValue& value) {
    std::string name = value.toObjectRef().type()->name()->name();
    if (name == "Conv2dPackedParamsBase") return unpacked_convolution<2>(value);
    if (name == "Conv3dPackedParamsBase") return unpacked_convolution<3>(value);
    IValue state = value.toObjectRef().type()->getMethod("__getstate__")({value});
    if (name == "CellParamsBase" || name == "ConvOpContext") return state;
    auto items = state.toTupleRef().elements().vec();
    if (name == "EmbeddingPackedParamsBase") return tuple({items.at(1).toListRef().at(0)});
    TORCH_CHECK(name == "LinearPackedParamsBase" && items.size() == 2, "it holds a ", value.type()->annotation_str(),
                ", which unjit does not support");
    at::Tensor weight = items[0].toTensor();
    return tuple({weight.is_quantized() ? weight : weight.to(at::kHalf), items[1]});
  }
};
