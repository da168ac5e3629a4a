family! {
    /// Making, reading and computing with quantized tensors. Ops of other families take them where PyTorch's do.
    ///
    /// With an `axis` of None, `scale` and `zero_point` are numbers or tensors of one element. Otherwise they are tensors
    /// with an element for each index of that dimension. A result has the dtype of the first argument.
    QuantizedOp {
        Quantize = quantize(x, scale, zero_point, axis, dtype),
        /// Takes the scale and the zero point from the range of `x`.
        QuantizeDynamic = quantize_dynamic(x, dtype, reduce_range),
        /// `(integer - zero_point) * scale`. A tensor that is not quantized is converted to float32.
        Dequantize = dequantize(x),
        /// `integer * scale - zero_point * scale` by a fused multiply-add, as inside PyTorch's activations.
        DequantizeFused = dequantize_fused(x),
        /// The rows of a matrix at `indices`, dequantized. If `half`, each row's scale and offset are rounded to float16.
        DequantizeRows = dequantize_rows(x, indices, half),
        Integers = integers(x),
        FromIntegers = from_integers(x, scale, zero_point, axis),
        /// The tuple `(scale, zero_point, axis)`. It fails unless `per_channel` says how `x` is quantized.
        Parameters = quantization(x, per_channel),
        /// The code of `torch.qscheme`.
        Scheme = quantization_scheme(x) -> Plain,
        /// A tuple of the scales and the zero points that map each range from `low` to `high` to `least..=most`.
        ChooseParameters = choose_quantization(low, high, least, most, symmetric),

        /// The result is float32 if `scale` is None.
        Linear = quantized_linear(x, weight, bias, scale, zero_point, relu),
        /// Along 1 to 3 dimensions of a batch. The result is float32 if `scale` is None.
        Convolution = quantized_convolution(
            x, weight, bias, stride, padding, output_padding, dilation, groups, transposed, scale, zero_point, relu
        ),
        Add = quantized_add(x, y, scale, zero_point, relu),
        Mul = quantized_mul(x, y, scale, zero_point, relu),
        /// These two choose the result's scale and zero point.
        AddNumber = quantized_add_number(x, number),
        MulNumber = quantized_mul_number(x, number),
        /// A scale or a zero point of None is the first tensor's.
        Concat = quantized_concat(tensors, dim, scale, zero_point),
        /// As `rnn_cell`, but each product quantizes its input by that input's own range. `parameters` is the state of
        /// PyTorch's cell object: `(kind, tensors, floats, [reduce_range], [(weight, bias), (weight, bias)])`.
        Cell = quantized_rnn_cell(cell, x, state, parameters),
        /// As `rnn`, with a list of such parameters: one for each direction of each layer.
        Network = quantized_rnn(cell, x, batch_sizes, state, parameters, layers, bidirectional),
    }
}
