//! Fourier transforms, filters and window functions.

use unjit_graph::ops::SpectralOp::*;
use unjit_graph::ops::methods::{Arrange, Factory, Tensor, View};
use unjit_graph::ops::{TensorOp, ViewOp};

use super::Table;

pub(super) fn register(t: &mut Table) {
    let transforms = [("fft", Fft, false), ("rfft", RealFft, false), ("hfft", HermitianFft, false)];
    let inverses = [("ifft", Fft, true), ("ihfft", RealFft, true), ("irfft", HermitianFft, true)];
    for (name, op, inverse) in transforms.into_iter().chain(inverses) {
        t.row(&format!("fft_{name} fft_{name}2 fft_{name}n"), move |b| {
            let [x, sizes, dims, norm] = b.args("self n|s dim norm");
            x.op(op, (sizes, dims, norm, inverse))
        });
    }
    t.direct("fft_fftshift", FftShift, "self dim False");
    t.direct("fft_ifftshift", FftShift, "self dim True");
    t.direct("fft_fftfreq", FftFrequencies, "n d False dtype");
    t.direct("fft_rfftfreq", FftFrequencies, "n d True dtype");

    t.direct(
        "stft stft.center",
        Stft,
        "self n_fft hop_length win_length window center|False pad_mode|'constant' normalized onesided return_complex \
         align_to_window",
    );
    t.direct(
        "istft",
        Istft,
        "self n_fft hop_length win_length window center normalized onesided length return_complex",
    );

    // The last coefficient is that of the result itself, which torchaudio has scaled to 1.
    t.row("torchaudio::_lfilter_core_loop", |b| {
        let [x, coefficients, padded] = b.args("input_signal_windows a_coeff_flipped padded_output_waveform");
        let feedback = coefficients.op(ViewOp::Slice, (1, (), -1, 1));
        let order = feedback.op(TensorOp::Size, 1);
        let filtered = x.op(RecursiveFilter, (feedback, padded.op(ViewOp::Slice, (2, (), order, 1))));
        b.call("copy_", (padded.op(ViewOp::Slice, (2, order, (), 1)), filtered));
        padded
    });

    // A filter that takes out the constant part of `temp`, which is then mixed with the waveform.
    t.row("torchaudio::_overdrive_core_loop", |b| {
        const FEEDBACK: f64 = 0.995;
        let [waveform, driven, last_in, last_out, output] = b.args("waveform temp last_in last_out output_waveform");
        let inputs = b.list((last_in.unsqueeze(1), b.of_rank("temp", 2..=2))).concat(1);
        let steps = driven - inputs.slice(1, (), -1, 1);
        let (feedback, history) = (b.list((1, 1)).full(-FEEDBACK, driven.dtype(), ()), last_out.reshape([-1, 1, 1]));
        let filtered = steps.unsqueeze(1).op(RecursiveFilter, (feedback, history));
        output.write(waveform * 0.5 + filtered.squeeze(1) * 0.75);
        last_in.write(inputs.select(1, -1));
        last_out.write(b.list((history, filtered)).concat(2).select(2, -1).squeeze(1));
        b.tuple((last_in, last_out, output))
    });

    t.direct("hann_window hann_window.periodic", CosineWindow, "window_length periodic|True dtype 0.5 0.5 0.0");
    t.direct(
        "hamming_window hamming_window.{periodic,periodic_alpha,periodic_alpha_beta}",
        CosineWindow,
        "window_length periodic|True dtype alpha|0.54 beta|0.46 0.0",
    );
    t.direct(
        "blackman_window blackman_window.periodic",
        CosineWindow,
        "window_length periodic|True dtype 0.42 0.5 0.08",
    );
    t.direct("bartlett_window bartlett_window.periodic", TriangleWindow, "window_length periodic|True dtype");
    t.direct(
        "kaiser_window kaiser_window.{periodic,beta}",
        KaiserWindow,
        "window_length periodic|True dtype beta|12.0",
    );
}
