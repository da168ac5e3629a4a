// Gradients with respect to a program's own tensors. Tensor has the rest: requires_grad_, backward and grad.
#pragma once

#include "tensor.hpp"

namespace unjit::libtorch {

// Whether this thread's calls are recorded for a backward pass.
struct GradMode {
  static bool is_enabled() { return unjit_grad_enabled(); }
  static void set_enabled(bool enabled) { unjit_set_grad_enabled(enabled); }
};

class AutoGradMode {
 public:
  explicit AutoGradMode(bool enabled) : before_(GradMode::is_enabled()) { GradMode::set_enabled(enabled); }
  AutoGradMode(const AutoGradMode&) = delete;
  AutoGradMode& operator=(const AutoGradMode&) = delete;
  ~AutoGradMode() { GradMode::set_enabled(before_); }

 private:
  bool before_;
};

struct NoGradGuard : AutoGradMode {
  NoGradGuard() : AutoGradMode(false) {}
};

struct InferenceMode : AutoGradMode {
  explicit InferenceMode(bool enabled = true) : AutoGradMode(!enabled) {}
};

namespace autograd {

using libtorch::AutoGradMode;
using libtorch::GradMode;
using Variable = Tensor;
using variable_list = std::vector<Tensor>;

inline variable_list grad(const variable_list& outputs, const variable_list& inputs,
                          const variable_list& grad_outputs = {}, optional<bool> retain_graph = nullopt,
                          bool create_graph = false, bool allow_unused = false) {
  if (create_graph) {
    throw Error("unjit cannot differentiate a gradient that C++ asked for; take it inside the model",
                UNJIT_ERROR_UNSUPPORTED);
  }
  const detail::Argument of = TensorList(outputs), by = TensorList(inputs), weights = TensorList(grad_outputs);
  variable_list gradients = detail::take_Tensors(detail::Value::from(unjit_gradients, of.handle(),
                                                                     grad_outputs.empty() ? nullptr : weights.handle(),
                                                                     by.handle(), retain_graph.value_or(false)));
  for (const Tensor& gradient : gradients) {
    TORCH_CHECK(allow_unused || gradient.defined(),
                "the outputs do not depend on one of the inputs; pass allow_unused");
  }
  return gradients;
}

}  // namespace autograd
}  // namespace unjit::libtorch
