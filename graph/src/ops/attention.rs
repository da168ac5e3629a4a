family! {
    /// Scaled dot-product attention, with PyTorch's arguments.
    ///
    /// `mask` is None, is added to the scores, or is true where a query may see a key. A query that sees none gets
    /// zeros. If `grouped`, neighbouring heads of `query` share one of `key` and of `value`.
    AttentionOp {
        Attention = attention(query, key, value, mask, causal, scale, grouped),
        /// What the values would be multiplied by.
        AttentionWeights = attention_weights(query, key, mask, causal, scale, grouped),
    }
}
