family! {
    /// Fourier transforms, filters and window functions.
    ///
    /// A transform runs along `dims`, which are first cut or padded with zeros to `sizes`. For one dimension each is an
    /// int, and for several a list; None stands for what `torch.fft` takes by default. `norm` is `torch.fft`'s too.
    SpectralOp {
        Fft = fft(x, sizes, dims, norm, inverse),
        /// From real numbers to the first half of a Hermitian result.
        RealFft = real_fft(x, sizes, dims, norm, inverse),
        /// From the first half of a Hermitian tensor to real numbers.
        HermitianFft = hermitian_fft(x, sizes, dims, norm, inverse),
        /// Rolls the first element of each of `dims` to the middle, or back.
        FftShift = fft_shift(x, dims, inverse),
        FftFrequencies = fft_frequencies(length, spacing, onesided, dtype),

        /// As `torch.stft`. If `return_complex` is None, a real transform gives pairs of reals.
        Stft = stft(
            x, n_fft, hop_length, win_length, window, center, pad_mode, normalized, onesided, return_complex,
            align_to_window
        ),
        /// As `torch.istft`.
        Istft = istft(x, n_fft, hop_length, win_length, window, center, normalized, onesided, length, return_complex),

        /// Takes from each sample of `x`, which is `[batch, channels, samples]`, its channel's `feedback` times the results
        /// before it, the oldest first. `history` holds the results from before the first sample.
        RecursiveFilter = recursive_filter(x, feedback, history),

        /// `a - b cos(t) + c cos(2t)`, as `t` makes one turn.
        CosineWindow = cosine_window(length, periodic, dtype, a, b, c),
        TriangleWindow = triangle_window(length, periodic, dtype),
        KaiserWindow = kaiser_window(length, periodic, dtype, beta),
    }
}
