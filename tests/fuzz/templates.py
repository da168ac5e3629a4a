"""The single statements that programs are made of."""

import re


def templates(text):
    return [template.strip() for template in re.split(r";|\n", text) if template.strip()]


# {a} is the value in hand, {b} another that broadcasts with it, {d} and {e} its dimensions, {k} a number.
ACTIVATIONS = templates("""
    {a}.relu(); {a}.relu_(); F.relu6({a}); F.hardtanh({a}, -0.5, 2.0, True); {a}.clamp(min={k}); {a}.clamp(max={k})
    {a}.clamp(1.0, -1.0); {a}.clamp_(-1, 1); F.leaky_relu({a}, {k}); {a}.sigmoid(); {a}.tanh_(); F.silu({a})
    F.gelu({a}); F.gelu({a}, approximate='tanh'); F.hardswish({a}, True); F.hardsigmoid({a}); {a} * {a}.sigmoid()
    F.elu({a}); F.hardsigmoid({a}) * {a}; {b} * {a}.sigmoid(); {a}.mul_({a}.sigmoid()); {a}.sigmoid().mul_({a})
    F.mish({a}); {a} * {a}.sigmoid_(); {a} + {a}.sigmoid(); F.softplus({a}); {a} * F.relu6({a} + 3) / 6
    torch.clamp({b}, min={a})
""")
ARITHMETIC = templates("""
    {a} + {b}; {b} + {a}; {a} + {b}; {a}.add_({b}); {b}.add_({a}); {b}.clone().add_({a}); {a} - {b}; {b} - {a}
    {a} + {a}; {a} * {b}; {a} * {a}; torch.add({a}, {b}, alpha=2); torch.add({b}, {a}, alpha=-0.5)
    {a} / ({b}.abs() + 1); -{a}; {a} * {k}; {k} - {a}; {a} + {k}; {a} / 3; {a}.mul_({k}); {a}.sub_({k})
    torch.maximum({a}, {b}); {a}.sin() + {b}; torch.where({b} > 0.1, {a}, {b}); {a}.masked_fill({b} > 0.1, {k})
    ({a}.double() + {b}).float(); {a} * n; torch.addcmul({b}, {a}, {a}); torch.lerp({a}, {b}, 0.3); {a} * ({b} > 0.1)
    {a} / {a}.size({d}); {a} + {a}.dim(); {a} * torch.tensor(2.0, dtype=torch.float64); {a} + {b}.mean()
    {a} - {a}.amax({d}, keepdim=True)
""")
VIEWS = templates("""
    {a}.transpose({d}, {e}); {a}.transpose({d}, {e}).contiguous(); {a}.movedim({d}, {e}); {a}.contiguous(); {a}.clone()
    {a}.contiguous(memory_format=torch.channels_last); {a}.flatten({d}); {a}.flatten(0, {d}); {a}.unsqueeze({d}); {a}[0]
    {a}.view({a}.size(0), -1); {a}.reshape(-1, {a}.size(-1)); {a}.squeeze({d}); {a}.select({d}, -1); {a}[:, 1:]; {a}[:1]
    {a}[..., ::2]; {a}[..., 1:-1]; {a}[:, ::2]; {a}[..., :-1]; {a}.chunk(2, {d})[-1]; {a}.narrow({d}, 0, 1)
    {a}.flip({d}); {a}.expand_as({b}); {a}.narrow({d}, 0, 1).expand_as({a}); {a}.roll(1, {d}); {a}.unfold({d}, 2, 2)
    {a}.detach(); {a}.view_as({a}); {a}.reshape({a}.shape[::-1]); {a}.unflatten({d}, [2, -1])
    F.dropout({a}, 0.5, False); {a}.float(); {a}.flatten(2).transpose(1, 2); {a}.permute(0, 2, 3, 1)
    {a}.permute(0, 3, 1, 2); {a}.diagonal(0, {d}, {e}); {a}[:0]
""")
OTHERS = templates("""
    {a}.softmax({d}); {a}.log_softmax({d}); {a}.mean({d}); {a}.sum({d}, keepdim=True); {a}.amax({d}); {a}.cumsum({d})
    {a}.var({d}, unbiased=False, keepdim=True); F.normalize({a}, 2.0, {d}); {a}.sort({d})[0]; {a}.logsumexp({d})
    torch.cat([{a}, {b}], {d}); torch.stack([{a}, {b}], {d}); F.pad({a}, [1, 2]); F.pad({a}, [1, 0, -1, 2], value=0.5)
    F.pad({a}, [1, 1, 1, 1], 'reflect'); F.pad({a}, [2, 1, 0, 1], 'replicate'); F.pixel_shuffle({a}, 2); F.glu({a}, {d})
    F.pixel_unshuffle({a}, 2); F.channel_shuffle({a}, 2); F.interpolate({a}, scale_factor=2.0); {a}.tril()
    F.interpolate({a}, size=[5, 7], mode='bilinear'); F.interpolate({a}, scale_factor=1.5, mode='bicubic')
    {a} @ {b}.transpose(-1, -2); {a}.index_select({d}, torch.tensor([0, 0])); {a}.repeat_interleave(2, {d})
    torch.einsum('...ij,...kj->...ik', {a}, {b}); F.unfold({a}, [2, 2]); {a} + int({a}.is_contiguous())
""")
WRITES = templates("""
    {a}.mul_(0.5); {a}.add_({b}.clone()); {a}.relu_(); {a}[0] = 1.0; {a}[..., -1] = {k}; {a}[:, :1] += 1; {a}.neg_()
    {a}.copy_({b}.clone()); {a}.masked_fill_({b} > 0.1, 0.5); {a}.view(-1)[0] = 3.0; {a}.reshape(-1).add_(1)
    {a}.flatten(1).mul_(2); {a}.contiguous().add_(1); {a}.transpose({d}, {e}).sub_(1); {a}.select({d}, 0).zero_()
""")
# The links of a spectrogram.
MOVES = templates("""
    {a}.transpose(-1, -2); {a}[..., :-1]; {a}[..., 1:]; {a}.unsqueeze({d}); {a} * {k}; {a} / 3; {a}.contiguous()
    {a}.transpose({d}, {e}); {a}[..., :-1, :]; {a}.reshape(-1, {a}.size(-2), {a}.size(-1)); {a}.div_(-2); {a}[0]
""")
LEVELS = templates("""
    {a}.abs(); {a}.abs() ** 2; {a}.abs().pow(1.0); {a}.real ** 2 + {a}.imag ** 2; ({a} * {a}).abs()
    ({a} * {a}.conj()).real; ({a} * {a}.conj()).abs(); torch.hypot({a}.real, {a}.imag); {a}.real ** 2 + {a}.real ** 2
    {a}.real * {a}.imag; {a}.real ** 2 - {a}.imag ** 2; {a}.conj().imag; ({a} * (2 * {a}).conj()).real
""")
LEVELS_OF_PAIRS = templates("""
    {a}.pow(2).sum(-1); {a}.pow(2).sum(-1).sqrt(); torch.norm({a}, 2, -1); torch.norm({a}, 1, -1); ({a} * {a}).sum({d})
    {a}[..., 0] ** 2 + {a}[..., -1] ** 2; ({a}.pow(2).sum(-1) + 1e-3).sqrt(); {a}.pow(2).mean(-1)
    torch.linalg.vector_norm({a}, 2, [-1], True); torch.add({a}[..., 0] ** 2, {a}[..., 1] ** 2, alpha=2)
""")
LOGARITHMS = templates("""
    ({a}.abs() + 0.1).log(); {a}.clamp(min=0.1).log10(); {a}.clamp_(min=0.1).log_(); {a} * 10; {a}.abs().log1p()
""")
PEAKS = templates("""
    torch.maximum({a}, {a}.max() - 1); torch.max({a}, {a}.amax([-1, -2], True) - 1); {a} - {a}.amax([{d}], True)
    {a} / ({a}.amax().abs() + 1); {a} - {a}.amax([-1, -2]); {a}.sub_({a}.max()); {a} + {b}.max()
    {a}.amax([-1, -2], True) - {a}
""")
