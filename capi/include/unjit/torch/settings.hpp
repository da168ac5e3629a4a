// Settings that hold for the whole process.
#pragma once

#include <atomic>
#include <vector>

#include "error.hpp"

namespace unjit::libtorch {

namespace detail {
// How often manual_seed has been called, and the seed for the next module that notices that.
inline std::atomic<uint64_t> seed_count{0}, next_seed{0};
}  // namespace detail

inline int get_num_threads() { return static_cast<int>(detail::ask<size_t>(unjit_operators_threads)); }

inline void set_num_threads(int count) {
  TORCH_CHECK(count > 0, "the number of threads must be 1 or more, not ", count);
  detail::check(unjit_operators_set_threads(static_cast<size_t>(count)));
}

// The numbers are repeatable, but they are not libtorch's.
inline void manual_seed(uint64_t seed) {
  detail::check(unjit_operators_seed(seed));
  detail::next_seed = seed + 1;
  ++detail::seed_count;
}

// The rest tune parts of libtorch that unjit does not have. None of them changes a result, so they do nothing.
inline int get_num_interop_threads() { return 1; }
inline void set_num_interop_threads(int) {}

namespace jit {

enum class FusionBehavior { STATIC, DYNAMIC };
using FusionStrategy = std::vector<std::pair<FusionBehavior, size_t>>;

inline FusionStrategy setFusionStrategy(const FusionStrategy&) { return {}; }
inline void setGraphExecutorOptimize(bool) {}

inline std::atomic<bool>& getProfilingMode() {
  static std::atomic<bool> unused;
  return unused;
}
inline std::atomic<bool>& getExecutorMode() { return getProfilingMode(); }

}  // namespace jit
}  // namespace unjit::libtorch
