"""The steps of image models. Each takes a value's name and gives another's."""

import math

import torch

from .draft import CHANNELS, Draft, Rejected
from .templates import ACTIVATIONS, ARITHMETIC, OTHERS, VIEWS, templates


class Layers(Draft):
    def activation(self, a):
        return self.one_of(ACTIVATIONS, a)

    def arithmetic(self, a):
        return self.one_of(ARITHMETIC, a)

    def view(self, a):
        return self.one_of(VIEWS, a)

    def other(self, a):
        return self.one_of(OTHERS, a)

    def terms(self, a, dim):
        """Arithmetic with a constant for each channel, or for each of something else."""
        rank = len(self.shape(a))
        dim = dim % max(rank, 1) if self.chance(0.8) else self.random.randrange(max(rank, 1))
        shape = [1] * self.pick([0, 0, dim, dim, dim + 1]) + [self.size(a, dim)] + [1] * (rank - dim - 1)
        c = self.constant(torch.rand(shape if self.chance(0.85) else self.pick([[], [1]])) + 0.5)
        forms = (
            "{a} + {c}; {c} + {a}; {a} - {c}; {c} - {a}; {a} * {c}; {c} * {a}; {a} / {c}; {a}.mul_({c}); {a}.add_({c})"
        )
        forms += "; {c}.clone().sub_({a}); {c}.clone().add_({a}); torch.sub({a}, {c}, alpha=3); {c} / ({a}.abs() + 1)"
        return self.let(self.pick(templates(forms)).format(a=a, c=c))

    def batch_norm(self, a):
        c = self.size(a, 1)
        variance = self.constant(torch.rand(c) + 0.5)
        return self.let(f"F.batch_norm({a}, {self.weight(c)}, {variance}, {self.optional(c)}, {self.optional(c)})")

    def tail(self, a, dim):
        for _ in range(2):
            a = self.maybe(0.2, self.terms, self.maybe(0.25, self.batch_norm, a), dim)
        a = self.maybe(0.6, self.activation, self.maybe(0.35, self.arithmetic, a))
        return self.maybe(0.2, self.arithmetic, a)

    def convolution(self, a, form=None, outputs=None):
        unbatched = self.chance(0.04)
        dims, c = len(self.shape(a)) - 2 + unbatched, self.size(a, 1 - unbatched)
        form = form or self.pick(["point", "three", "three", "depth", "any", "any", "transposed"])
        outputs = outputs or (c if self.chance(0.5) else self.pick(CHANNELS))
        if not 1 <= dims <= 3:
            raise Rejected
        groups = self.pick([g for g in range(1, c + 1) if c % g == 0 == outputs % g]) if self.chance(0.3) else 1
        kernel, stride, dilation = [1 if form == "point" else 3] * dims, [1] * dims, [1] * dims
        if form == "depth":
            groups, outputs = c, c * self.pick([1] * 6 + [2])
            kernel, stride = [self.pick([3, 3, 5, 7, 1])] * dims, [self.pick([1, 1, 2])] * dims
        elif form in ("point", "three") and self.chance(0.85):
            groups = 1
        is_odd = form in ("any", "transposed") or self.chance(0.15)
        if is_odd:
            kernel, stride, dilation = (
                [self.pick(among) for _ in range(dims)] for among in ([1, 2, 3, 3, 4, 5], [1, 1, 2, 3], [1, 1, 1, 2])
            )
        padding = [
            k // 2 * d + (self.pick([-1, 0, 0, 1, 2]) if is_odd or self.chance(0.1) else 0)
            for k, d in zip(kernel, dilation, strict=True)
        ]
        padding, fan = [max(pad, 0) for pad in padding], c // groups * math.prod(kernel)
        if form == "transposed":
            weight, extra = (
                self.weight(c, outputs // groups, *kernel, fan=fan),
                [self.random.randrange(s) for s in stride],
            )
            settings = f"{stride}, {padding}, {extra}, {groups}, {dilation}"
            return self.tail(
                self.let(f"F.conv_transpose{dims}d({a}, {weight}, {self.optional(outputs)}, {settings})"), 1
            )
        weight = self.weight(outputs, c // groups, *kernel, fan=fan)
        settings = f"""{stride}, {"'same'" if self.chance(0.1) else padding}, {dilation}, {groups}"""
        return self.tail(self.let(f"F.conv{dims}d({a}, {weight}, {self.optional(outputs)}, {settings})"), 1)

    def bottleneck(self, a):
        b = self.convolution(self.maybe(0.8, self.convolution, a, self.pick(["point", "point", "any"])), "depth")
        b = self.convolution(self.maybe(0.5, self.gate, b), "point", self.size(a, 1))
        return self.maybe(0.5, lambda b: self.let(f"{a} + {b}"), b)

    def gate(self, a):
        squeezes = (
            "F.adaptive_avg_pool2d({a}, [1, 1]); {a}.mean([2, 3], keepdim=True); {a}.mean([-1, -2], keepdim=True)"
        )
        squeezes += "; {a}.mean([1, 3], keepdim=True); {a}.mean([2], keepdim=True); F.adaptive_avg_pool2d({a}, [1, 2])"
        gate = self.convolution(self.one_of(templates(squeezes), a), "point", self.size(a, 1))
        gate = self.maybe(0.15, lambda gate: self.let(f"{gate}{self.pick(['[:1]', '[:, :1]', '[0]'])}"), gate)
        return self.let(self.pick([f"{a} * {gate}.sigmoid()", f"{gate} * {a}"]))

    def branches(self, a):
        steps = [self.convolution] * 3 + [self.batch_norm, self.activation]
        parts = [
            self.maybe(0.85, self.pick(steps), self.pick([a, a, self.partner(a)])) for _ in range(self.pick([1, 2, 3]))
        ]
        parts += self.pick([[], [], [], parts[:1], [f"{a}[:, :0]"], ["torch.zeros(0)"]])
        return self.let(f"torch.cat([{', '.join(parts)}], {self.pick([1, 1, 1, 1, -3, 0, 2])})")

    def pool(self, a):
        dims, k = len(self.shape(a)) - 2 + self.chance(0.1), self.pick([1, 2, 3, 3, 5])
        window = f"{[k] * dims}, {[self.pick([1, 2, 3])] * dims}, {[self.pick([0, k // 2])] * dims}"
        return self.let(
            self.pick(
                [
                    f"torch.max_pool{dims}d({a}, {window}, {[self.pick([1, 1, 2])] * dims}, {self.chance(0.3)})",
                    f"F.avg_pool{dims}d({a}, {window}, {self.chance(0.3)}, {self.chance(0.5)})",
                    f"F.adaptive_avg_pool{dims}d({a}, {[k] * dims})",
                ]
            )
        )

    def norm(self, a):
        if self.chance(0.7 if self.kind == "image" else 0.2):
            c = self.size(a, 1)
            groups, affine = (
                self.pick([g for g in range(1, c + 1) if c % g == 0]),
                f"{self.optional(c)}, {self.optional(c)}",
            )
            return self.let(
                self.pick(
                    [
                        f"F.group_norm({a}, {groups}, {affine}, 1e-2)",
                        f"F.instance_norm({a}, None, None, {affine}, eps=1e-2)",
                    ]
                )
            )
        a, c = self.maybe(0.6, lambda a: self.one_of(ARITHMETIC[:8], a), a), self.size(a, -1)
        return self.let(
            self.pick(
                [
                    f"F.layer_norm({a}, [{c}], {self.optional(c)}, {self.optional(c)}, 1e-2)",
                    f"torch.rms_norm({a}, [{c}], {self.optional(c)}, 1e-2)",
                    f"F.layer_norm({a}, {a}.shape[-2:], eps=1e-2)",
                ]
            )
        )
