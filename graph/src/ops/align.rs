family! {
    /// Connectionist temporal classification: the ways to spread a sequence of labels over frames, with blanks between.
    ///
    /// `log_probs` is `[frames, batch, classes]`. A path's states are the labels with a blank before and after each.
    AlignOp {
        /// A tuple of each sequence's negative log likelihood, and of the log likelihood of reaching each state at each
        /// frame, as `[batch, frames, states]`. `targets` has a padded row for each sequence, or all of them end to end.
        CtcLoss = ctc_loss(log_probs, targets, frame_counts, target_lengths, blank),
        /// The class at each frame of the likeliest path, for a batch of one. `targets` is a vector.
        BestPath = ctc_best_path(log_probs, targets, blank),
    }
}
