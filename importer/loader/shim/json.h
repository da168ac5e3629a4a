// Writes JSON in the forms that serde reads.
#pragma once

#include <bit>
#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

namespace json {

using Text = std::string;

inline Text string(std::string_view text) {
  Text out = "\"";
  for (unsigned char c : text) {
    if (c >= ' ' && c != '"' && c != '\\') {
      out += static_cast<char>(c);
    } else {
      out += Text("\\u00") + "0123456789abcdef"[c >> 4] + "0123456789abcdef"[c & 15];
    }
  }
  return out + '"';
}

inline Text integer(int64_t value) { return std::to_string(value); }
inline Text boolean(bool value) { return value ? "true" : "false"; }
inline Text bits(double value) { return std::to_string(std::bit_cast<uint64_t>(value)); }

inline Text join(const std::vector<Text>& items) {
  Text out;
  for (const Text& item : items) out.append(out.empty() ? "" : ",").append(item);
  return out;
}

inline Text array(const std::vector<Text>& items) { return "[" + join(items) + "]"; }

template <class Range, class Write>
Text array(const Range& range, Write write) {
  std::vector<Text> items;
  for (const auto& item : range) items.push_back(write(item));
  return array(items);
}

inline Text object(const std::vector<std::pair<std::string, Text>>& members) {
  std::vector<Text> items;
  for (const auto& [key, value] : members) items.push_back(string(key) + ":" + value);
  return "{" + join(items) + "}";
}

// A variant of an enum.
inline Text tagged(std::string_view tag, const Text& value) { return "{" + string(tag) + ":" + value + "}"; }

}  // namespace json
