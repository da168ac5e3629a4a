family! {
    /// Sums of products. The tensors of one op share a dtype.
    DenseOp {
        /// `x @ weight.T + bias`. The bias may be None.
        Linear = linear(x, weight, bias),
        /// `torch.matmul`.
        MatMul = matmul(a, b),
        /// Over one to three dimensions, with or without a batch. `padding` is a list, `"same"` or `"valid"`.
        Convolution = convolution(x, weight, bias, stride, padding, dilation, groups),
        TransposedConvolution = transposed_convolution(x, weight, bias, stride, padding, dilation, groups, output_padding),
        /// Normalizes dimension 1 by given statistics. The weight and the bias may be None, and of another dtype.
        BatchNorm = batch_norm(x, weight, bias, mean, variance, eps),
    }
}
