// Tuples, lists and dicts of IValues. A typed list or dict checks each item as it is read.
#pragma once

#include <iterator>
#include <unordered_map>

#include "ivalue.hpp"

namespace unjit::libtorch {

namespace ivalue {

struct TupleElements : std::vector<IValue> {
  explicit TupleElements(std::vector<IValue> items) : std::vector<IValue>(std::move(items)) {}
  std::vector<IValue> vec() const { return *this; }
};

class Tuple {
 public:
  explicit Tuple(std::vector<IValue> items) : elements_(std::move(items)) {}

  static intrusive_ptr<Tuple> create(std::vector<IValue> items) { return std::make_shared<Tuple>(std::move(items)); }
  template <class... Items>
  static intrusive_ptr<Tuple> create(const Items&... items) {
    return create(std::vector<IValue>{IValue(items)...});
  }

  const TupleElements& elements() const { return elements_; }
  size_t size() const { return elements_.size(); }

 private:
  TupleElements elements_;
};

}  // namespace ivalue

// libtorch's generic containers are told their items' types. The model checks those here, so these say nothing.
struct TypePtr {
  static TypePtr get() { return {}; }
};
using AnyType = TypePtr;
using BoolType = TypePtr;
using FloatType = TypePtr;
using IntType = TypePtr;
using StringType = TypePtr;
using TensorType = TypePtr;

namespace detail {

// An item of a List<T>, to read or to replace.
template <class T>
class ItemReference {
 public:
  explicit ItemReference(IValue* item) : item_(item) {}
  ItemReference(const ItemReference&) = default;

  T get() const { return item_->to<T>(); }
  operator T() const { return get(); }
  void operator=(const T& item) { *item_ = IValue(item); }
  void operator=(const ItemReference& other) { *item_ = *other.item_; }

 private:
  IValue* item_;
};

struct DictEntries {
  // Equal keys have equal spellings. A tensor is a key by its identity.
  static std::string spelling(const IValue& key) {
    if (key.isString()) return "s" + key.toStringRef();
    if (key.isTensor()) return str('t', key.toTensor().handle());
    return key.isDouble() ? str('f', std::hexfloat, key.toDouble() + 0.0) : std::to_string(key.toScalar().toLong());
  }

  // The place of the entry with this key, or the number of entries.
  size_t find(const IValue& key) const {
    const auto found = places.find(spelling(key));
    return found == places.end() ? keys.size() : found->second;
  }

  // The place of the entry with this key, and whether it is new.
  std::pair<size_t, bool> insert(IValue key, IValue item) {
    const auto [entry, is_new] = places.emplace(spelling(key), keys.size());
    if (is_new) {
      keys.push_back(std::move(key));
      items.push_back(std::move(item));
    }
    return {entry->second, is_new};
  }

  std::vector<IValue> keys, items;
  std::unordered_map<std::string, size_t> places;
};

}  // namespace detail

template <class T>
class List {
 public:
  using value_type = T;

  struct iterator {
    using iterator_category = std::input_iterator_tag;
    using value_type = T;
    using difference_type = std::ptrdiff_t;
    using pointer = void;
    using reference = detail::ItemReference<T>;

    reference operator*() const { return reference(item); }
    iterator& operator++() { return ++item, *this; }
    bool operator==(const iterator& other) const { return item == other.item; }
    bool operator!=(const iterator& other) const { return item != other.item; }

    IValue* item;
  };

  List() = default;
  explicit List(TypePtr) {}
  List(std::initializer_list<T> items) : List(ArrayRef<T>(items)) {}
  explicit List(ArrayRef<T> items) {
    for (const T& item : items) push_back(item);
  }

  size_t size() const { return items_->size(); }
  bool empty() const { return items_->empty(); }
  iterator begin() const { return {items_->data()}; }
  iterator end() const { return {items_->data() + size()}; }
  T get(size_t index) const { return items_->at(index).template to<T>(); }
  T operator[](size_t index) const { return get(index); }
  detail::ItemReference<T> operator[](size_t index) { return detail::ItemReference<T>(&items_->at(index)); }
  std::vector<T> vec() const {
    std::vector<T> items;
    for (size_t index = 0; index < size(); ++index) items.push_back(get(index));
    return items;
  }
  List copy() const { return List(std::make_shared<std::vector<IValue>>(*items_)); }

  void set(size_t index, const T& item) const { items_->at(index) = IValue(item); }
  void push_back(const T& item) const { items_->push_back(IValue(item)); }
  template <class... Arguments>
  void emplace_back(Arguments&&... arguments) const {
    push_back(T(std::forward<Arguments>(arguments)...));
  }
  void pop_back() const { items_->pop_back(); }
  void reserve(size_t count) const { items_->reserve(count); }
  void clear() const { items_->clear(); }

 private:
  friend class IValue;

  explicit List(std::shared_ptr<std::vector<IValue>> items) : items_(std::move(items)) {}

  std::shared_ptr<std::vector<IValue>> items_ = std::make_shared<std::vector<IValue>>();
};

// It keeps its entries in the order of their insertion.
template <class Key, class Item>
class Dict {
 public:
  // It is its own entry.
  struct iterator {
    Key key() const { return entries->keys[place].template to<Key>(); }
    Item value() const { return entries->items[place].template to<Item>(); }
    void setValue(const Item& item) const { entries->items[place] = IValue(item); }

    const iterator& operator*() const { return *this; }
    const iterator* operator->() const { return this; }
    iterator& operator++() { return ++place, *this; }
    bool operator==(const iterator& other) const { return place == other.place; }
    bool operator!=(const iterator& other) const { return place != other.place; }

    detail::DictEntries* entries;
    size_t place;
  };

  Dict() = default;
  Dict(TypePtr, TypePtr) {}

  size_t size() const { return entries_->keys.size(); }
  bool empty() const { return size() == 0; }
  iterator begin() const { return {entries_.get(), 0}; }
  iterator end() const { return {entries_.get(), size()}; }
  iterator find(const Key& key) const { return {entries_.get(), entries_->find(IValue(key))}; }
  bool contains(const Key& key) const { return find(key) != end(); }
  Item at(const Key& key) const {
    const iterator entry = find(key);
    if (entry == end()) throw std::out_of_range("the dict has no such key");
    return entry.value();
  }
  Dict copy() const { return Dict(std::make_shared<detail::DictEntries>(*entries_)); }

  // It leaves an entry that has this key already.
  std::pair<iterator, bool> insert(const Key& key, const Item& item) const {
    const auto [place, is_new] = entries_->insert(IValue(key), IValue(item));
    return {{entries_.get(), place}, is_new};
  }
  std::pair<iterator, bool> insert_or_assign(const Key& key, const Item& item) const {
    const auto inserted = insert(key, item);
    inserted.first.setValue(item);
    return inserted;
  }
  void reserve(size_t count) const { entries_->places.reserve(count); }
  void clear() const { *entries_ = {}; }

 private:
  friend class IValue;

  explicit Dict(std::shared_ptr<detail::DictEntries> entries) : entries_(std::move(entries)) {}

  std::shared_ptr<detail::DictEntries> entries_ = std::make_shared<detail::DictEntries>();
};

namespace impl {

using GenericList = List<IValue>;
using GenericDict = Dict<IValue, IValue>;

template <class T>
List<T> toTypedList(const GenericList& list) {
  return IValue(list).to<List<T>>();
}
template <class T>
GenericList toList(const List<T>& list) {
  return IValue(list).toList();
}
template <class Key, class Item>
Dict<Key, Item> toTypedDict(const GenericDict& dict) {
  return IValue(dict).to<Dict<Key, Item>>();
}
template <class Key, class Item>
GenericDict toGenericDict(const Dict<Key, Item>& dict) {
  return IValue(dict).toGenericDict();
}

}  // namespace impl

template <class... Items>
IValue::IValue(const std::tuple<Items...>& tuple)
    : IValue(std::apply([](const Items&... items) { return ivalue::Tuple::create({IValue(items)...}); }, tuple)) {}

template <class Key, class Item>
Dict<Key, Item> IValue::convert(detail::As<Dict<Key, Item>>) const {
  return Dict<Key, Item>(shared<detail::DictEntries>(Tag::Dict));
}

inline List<IValue> IValue::toList() const { return to<List<IValue>>(); }
inline List<Tensor> IValue::toTensorList() const { return expect(isTensorList(), "TensorList").to<List<Tensor>>(); }
inline List<int64_t> IValue::toIntList() const { return expect(isIntList(), "IntList").to<List<int64_t>>(); }
inline List<double> IValue::toDoubleList() const { return expect(isDoubleList(), "DoubleList").to<List<double>>(); }
inline List<bool> IValue::toBoolList() const { return expect(isBoolList(), "BoolList").to<List<bool>>(); }
inline Dict<IValue, IValue> IValue::toGenericDict() const { return to<Dict<IValue, IValue>>(); }

}  // namespace unjit::libtorch
