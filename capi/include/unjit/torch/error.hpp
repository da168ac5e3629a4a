// Exceptions, and the owner of a C handle.
#pragma once

#include <unjit.h>

#include <sstream>
#include <stdexcept>
#include <string>
#include <utility>

namespace unjit::libtorch {

// libtorch throws its own Error for some faults and std::runtime_error for others, so this is both.
class Error : public std::runtime_error {
 public:
  explicit Error(const std::string& message, unjit_status status = UNJIT_ERROR_INVALID)
      : std::runtime_error(message), status_(status) {}

  std::string msg() const { return what(); }
  const char* what_without_backtrace() const noexcept { return what(); }
  // One of the UNJIT_ERROR codes. libtorch has no such method.
  unjit_status status() const noexcept { return status_; }

 private:
  unjit_status status_;
};

template <class... Parts>
std::string str(const Parts&... parts) {
  std::ostringstream text;
  ((text << parts), ...);
  return text.str();
}

namespace detail {

inline void check(unjit_status status) {
  if (status != UNJIT_OK) throw Error(unjit_last_error(), status);
}

[[noreturn]] inline void fail_check(const std::string& condition, const std::string& message) {
  throw Error(message.empty() ? "Expected " + condition + " to be true, but got false." : message);
}

template <class T>
class Handle {
 public:
  Handle() = default;
  Handle(Handle&& other) noexcept : pointer_(std::exchange(other.pointer_, nullptr)) {}
  Handle& operator=(Handle&& other) noexcept {
    std::swap(pointer_, other.pointer_);
    return *this;
  }
  ~Handle() {
    if (pointer_) unjit_free(pointer_);
  }

  // Calls a C function that gives a handle through its last parameter.
  template <class Function, class... Arguments>
  static Handle from(Function* function, Arguments... arguments) {
    Handle made;
    check(function(arguments..., &made.pointer_));
    return made;
  }

  T* get() const { return pointer_; }

 private:
  T* pointer_ = nullptr;
};

using Value = Handle<unjit_value>;

// Calls a C function that gives a number or a struct through its last parameter.
template <class T, class Function, class... Arguments>
T ask(Function* function, Arguments... arguments) {
  T answer{};
  check(function(arguments..., &answer));
  return answer;
}

inline unjit_kind kind_of(const Value& value) { return ask<unjit_kind>(unjit_value_kind, value.get()); }
inline size_t length_of(const Value& container) { return ask<size_t>(unjit_value_length, container.get()); }
inline Value item_of(const Value& container, size_t index) {
  return Value::from(unjit_value_item, container.get(), index);
}

inline std::string text_of(const Value& string) {
  const char* text;
  size_t length;
  check(unjit_value_string(string.get(), &text, &length));
  return {text, length};
}

}  // namespace detail
}  // namespace unjit::libtorch

// The first argument is the condition, and the rest are printed as the message.
#define TORCH_CHECK(...) UNJIT_CHECK_WITH(__VA_ARGS__, "")
#define UNJIT_CHECK_WITH(condition, ...) \
  ((condition) ? void() : ::unjit::libtorch::detail::fail_check(#condition, ::unjit::libtorch::str(__VA_ARGS__)))
