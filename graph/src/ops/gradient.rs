family! {
    /// PyTorch's autograd. A tensor is tracked if it was marked, or was computed from a tracked one while tracking was on.
    GradientOp {
        /// Marks `x` as a leaf, or takes that mark away.
        Mark = set_requires_grad(x, wanted) -> Write,
        /// Whether `x` is tracked, or is a weight that was saved with `requires_grad`.
        RequiresGrad = requires_grad(x) -> Plain,
        /// A view of `x` that is not tracked.
        Detach = detach(x) -> View,
        DetachInPlace = detach_in_place(x) -> Write,
        /// Turns tracking on or off. It counts as a write, so that no op moves across it.
        SetEnabled = set_grad_enabled(is_on) -> Write,
        /// Its argument is None.
        IsEnabled = is_grad_enabled(nothing) -> Observable,
        /// `torch.autograd.grad`. `seeds` is None, or has a tensor or None for each output.
        Grad = grad(outputs, inputs, seeds, retain_graph, create_graph, allow_unused) -> Observable,
        /// `torch.autograd.backward`: it adds to the stored gradients of `inputs`, or of all leaves if that is None.
        Backward = backward(outputs, inputs, seeds, retain_graph, create_graph) -> Write,
        /// `Tensor.grad`.
        Stored = stored_gradient(x) -> Observable,
        /// Makes `Backward` store the gradient of `x`, though it is no leaf.
        Retain = retain_grad(x) -> Write,
        /// `x`, through which a gradient is refused in the name of `what`.
        WithoutRule = without_gradient_rule(x, what) -> View,
    }
}
