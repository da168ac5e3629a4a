"""The steps of models of text and sound."""

from functools import partial

import torch

from .draft import CHANNELS
from .layers import Layers
from .templates import LEVELS, LEVELS_OF_PAIRS, LOGARITHMS, MOVES, PEAKS, templates


class Sequences(Layers):
    def product(self, a, outputs):
        c, form = self.size(a, -1), self.random.randrange(10)
        if form < 6:
            return self.let(f"F.linear({a}, {self.weight(outputs, c, fan=c)}, {self.optional(outputs)})")
        if form < 9:
            return self.let(f"{a} @ {self.weight(*self.pick([[], [], [], [1]]), c, outputs, fan=c)}")
        return self.let(
            f"torch.addmm({self.weight(outputs)}, {a}, {self.weight(c, outputs, fan=c)}, beta=0.5, alpha=2)"
        )

    def linear(self, a):
        if self.chance(0.04):
            vector = self.weight(self.size(a, -1))
            return self.let(self.pick([f"F.linear({a}, {vector})", f"{a} @ {vector}"]))
        return self.tail(self.product(a, self.size(a, -1) if self.chance(0.5) else self.pick(CHANNELS)), -1)

    def attention(self, a):
        heads, width, memory = self.pick([0, 1, 2, 3]), self.pick([1, 3, 8, 16, 20]), self.pick([a, a, self.partner(a)])
        memory = self.maybe(
            0.3, lambda m: self.let(f"{m}{self.pick(['[..., ::2, :]', '[:1]', '[..., :1, :]'])}"), memory
        )

        def project(source, heads):
            value = self.product(source, max(heads, 1) * width)
            split = f"{value}.unflatten(-1, [{heads}, {width}]).transpose(-2, -3){self.pick(['', '.contiguous()'])}"
            return self.let(split) if heads else value

        shared = 1 if heads and self.chance(0.2) else heads
        q, k, v = project(a, heads), project(memory, shared), project(memory, shared)
        grid = f"[{q}.size(-2), {k}.size(-2)]"
        mask = self.let(
            self.pick(
                [
                    f"torch.ones({grid}).triu(1) > 0",
                    f"torch.ones({grid}).triu({self.pick([0, 2])}) > 0",
                    f"{q}[..., :1] > 1",
                    f"{k}[..., 0].unsqueeze(-2) > 0.5",
                    f"torch.arange({k}.size(-2)) % 3 == 1",
                    f"(torch.ones({grid}).triu(1) > 0)[None, None]",
                ]
            )
        )
        fill = self.pick(["float('-inf')", "-1e9", "-1e4", "-3.4e38", "0.0", "2.0"])
        added = f"torch.zeros({mask}.shape).masked_fill({mask}, {fill})"
        if self.chance(0.3):
            extra = self.pick(["None", "None, 0.0, True", f"~{mask}", added, "scale=0.3", f"enable_gqa={heads > 0}"])
            result = self.let(f"F.scaled_dot_product_attention({q}, {k}, {v}, {extra})")
        else:
            scales = templates(
                "{a} * 0.3; 0.3 * {a}; {a} / 4; {a}.div_(3.0); {a} * -0.5; {a} * 0; {a} / torch.tensor(2); {a} * n"
            )
            masks = templates(f"{{a}}.masked_fill({mask}, {fill}); {{a}}.masked_fill_({mask}, {fill}); {{a}} + {added}")
            masks += [
                f"{added} + {{a}}",
                f"{{a}}.add_({added})",
                f"{{a}} + {mask}",
                "{a} + 1.5",
                f"{{a}} - {mask}.float()",
            ]
            s = self.let(f"{q} @ {k}.transpose(-1, -2)")
            for choices in [scales, masks] if self.chance(0.9) else [masks, scales]:
                s = self.maybe(0.75, partial(self.one_of, choices), s)
            s = self.let(f"{s}.softmax({self.pick([-1, -1, -1, -1, len(self.shape(s)) - 1, -2, 2])})")
            result = self.let(f"{s} @ {v}")
        return self.let(f"{result}.transpose(-2, -3).flatten(-2)") if heads and self.chance(0.8) else result

    def recurrent(self, a):
        (cell, gates), c, units = (
            self.pick([("lstm", 4), ("gru", 3), ("rnn_tanh", 1)]),
            self.size(a, -1),
            self.pick(CHANNELS),
        )
        directions, first = self.pick([1, 2]), self.chance(0.5)
        shapes = [(gates * units, c), (gates * units, units), (gates * units,), (gates * units,)] * directions
        weights = ", ".join(self.weight(*shape, fan=shape[-1]) for shape in shapes)
        state = f"torch.full([{directions}, {a}.size({int(not first)}), {units}], 0.5)"
        state = f"[{state}, {state}]" if cell == "lstm" else state
        settings = f"True, 1, 0.0, False, {directions == 2}, {first}"
        return self.let(f"torch.{cell}({a}, {state}, [{weights}], {settings})[{self.pick([0, 0, 1])}]")

    def spectrogram(self, a):
        n, hop = self.pick([16, 30, 64, 100, 128, 14]), self.pick([7, 16, 32, 50, 160])
        window = self.constant(torch.hann_window(self.pick([n, n, n - 3])))
        modes = ["'constant'", "'reflect'", "'replicate'", "'circular'", "value=0.5"]
        a = self.maybe(
            0.4,
            lambda a: self.let(f"F.pad({a}, {[self.pick([0, 5, n // 2, -2]) for _ in 'ab']}, {self.pick(modes)})"),
            a,
        )
        if self.chance(0.2):
            extra = self.pick(["", "", f", {n + 2}", ", None, -2"])
            s = self.let(f"torch.fft.rfft({a}.unfold(-1, {n}, {hop}) * {window}{extra})")
        else:
            settings = f"{self.chance(0.5)}, {self.pick(modes[:3])}, {self.chance(0.3)}, {self.chance(0.9)}, True"
            s = self.let(f"torch.stft({a}, {n}, {hop}, {window}.size(0), {window}, {settings})")
        if self.chance(0.5):
            s = self.one_of(LEVELS, self.move(s))
        else:
            s = self.one_of(LEVELS_OF_PAIRS, self.move(self.let(f"torch.view_as_real({self.move(s)})")))
        s = self.move(self.maybe(0.6, self.filter_bank, self.move(s)))
        s = self.move(self.maybe(0.7, partial(self.one_of, LOGARITHMS), s))
        return self.maybe(0.3, self.arithmetic, self.maybe(0.5, partial(self.one_of, PEAKS), s))

    def move(self, a):
        return self.maybe(0.3, partial(self.one_of, MOVES), a)

    def filter_bank(self, a):
        dim = self.pick([-1, -2, -2])
        bank = (
            torch.rand(self.pick([1, 5, 9, self.size(a, dim)]), self.size(a, dim))
            .triu(self.pick([0, -99]))
            .tril(self.pick([3, 99]))
        )
        forms = (
            ["{w} @ {a}", "({a}.transpose(-1, -2) @ {w}.t()).transpose(-1, -2)"]
            if dim == -2
            else ["F.linear({a}, {w})", "{a} @ {w}.t()"]
        )
        return self.let(self.pick(forms).format(a=a, w=self.constant(bank)))
