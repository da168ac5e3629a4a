family! {
    /// Products of tensors other than the matrix product.
    ProductOp {
        Einsum = einsum(equation, tensors),
        TensorDot = tensor_dot(a, b, dims_of_a, dims_of_b),
        Kronecker = kronecker(a, b),
        /// With no `dim`, along the first dimension of size 3.
        Cross = cross(a, b, dim),
    }
}
