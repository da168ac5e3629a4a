family! {
    /// Recurrent networks and packed sequences. Time is the first dimension.
    ///
    /// `cell` is `lstm`, `gru`, `tanh` or `relu`. `state` is a tensor, or for an LSTM a list of two.
    RnnOp {
        /// The new state: a tensor, or for an LSTM a tuple of two.
        Cell = rnn_cell(cell, x, state, input_weight, hidden_weight, input_bias, hidden_bias),
        /// A tuple of the output and the tensors of the final state. `x` is packed unless `batch_sizes` is None, and
        /// `weights` is PyTorch's flat list.
        Network = rnn(cell, x, batch_sizes, state, weights, has_biases, layers, bidirectional),
        /// A tuple of the packed rows and the batch size of each step.
        Pack = pack_padded(x, lengths),
        /// A tuple of the padded sequences and their lengths. A `total_length` above zero fixes the number of steps.
        Unpack = pad_packed(x, batch_sizes, padding, total_length),
        /// Stacks sequences of different lengths; `side` is `left` or `right`.
        Pad = pad_sequences(sequences, batch_first, padding, side),
    }
}
