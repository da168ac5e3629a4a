family! {
    /// Arithmetic on plain numbers, and what else involves no tensor and no container. Ints wrap, as TorchScript's do.
    ScalarOp {
        Add = scalar_add(a, b) -> Plain,
        Sub = scalar_sub(a, b) -> Plain,
        Mul = scalar_mul(a, b) -> Plain,
        Div = scalar_div(a, b) -> Plain,
        FloorDiv = scalar_floor_div(a, b) -> Plain,
        /// With the sign of `b`.
        Remainder = scalar_remainder(a, b) -> Plain,
        /// A float or a complex number, even for two ints.
        Pow = scalar_pow(a, b) -> Plain,
        Min = scalar_min(a, b) -> Plain,
        Max = scalar_max(a, b) -> Plain,
        And = scalar_and(a, b) -> Plain,
        Or = scalar_or(a, b) -> Plain,
        Xor = scalar_xor(a, b) -> Plain,
        ShiftLeft = scalar_shift_left(a, b) -> Plain,
        ShiftRight = scalar_shift_right(a, b) -> Plain,
        /// Python's `==` on any two values.
        Equal = equal(a, b) -> Plain,
        NotEqual = not_equal(a, b) -> Plain,
        Less = less(a, b) -> Plain,
        LessEqual = less_equal(a, b) -> Plain,
        /// Python's `is`.
        Is = is(a, b) -> Plain,
        Not = not(a) -> Plain,
        Neg = scalar_neg(a) -> Plain,
        Abs = scalar_abs(a) -> Plain,
        /// The function of Python's `math` module with this name; `b` is None if it takes one argument.
        Math = math(name, a, b) -> Plain,
        /// The conversions take numbers, strings and tensors of one element.
        ToBool = to_bool(a) -> Plain,
        ToInt = to_int(a) -> Plain,
        ToFloat = to_float(a) -> Plain,
        ToComplex = to_complex(real, imaginary) -> Plain,
        /// TorchScript's `hash` of a plain value.
        Hash = hash(a) -> Plain,
        RangeLength = range_length(start, stop, step) -> Plain,
        /// `torch.promote_types` on two dtypes.
        PromoteTypes = promote_types(a, b) -> Plain,
        /// `class` names the exception, or is None.
        Raise = raise(message, class) -> Observable,
        Print = print(line) -> Observable,
        /// These two enclose a `with` block. If the call fails between them, the manager's `__unwind__` method runs.
        Enter = enter(manager) -> Observable,
        Leave = leave(manager) -> Observable,
    }
}
