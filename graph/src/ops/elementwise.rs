family! {
    /// Functions of one element of each operand. Operands are tensors or plain numbers; they broadcast, and their
    /// dtypes promote, as in PyTorch. The result is always a tensor.
    ///
    /// Parameters named `x`, `y` and `z` take part in promotion. The others are settings, unless a comment says more:
    /// they are converted to the type that the op computes in.
    ElementwiseOp {
        Add = add(x, y),
        Sub = sub(x, y),
        Mul = mul(x, y),
        /// True division: integers give floats.
        Div = div(x, y),
        FloorDiv = floor_div(x, y),
        TruncDiv = trunc_div(x, y),
        /// With the sign of `y`.
        Remainder = remainder(x, y),
        /// With the sign of `x`.
        Fmod = fmod(x, y),
        Pow = pow(x, y),
        /// `Pow` in double precision.
        FloatPow = float_pow(x, y),
        /// `x + scale * y`.
        AddScaled = add_scaled(x, y, scale),
        /// `x + scale * y * z`.
        AddProduct = add_product(x, y, z, scale),
        /// `x + scale * y / z`.
        AddQuotient = add_quotient(x, y, z, scale),
        /// From `x` to `y` as `z` goes from 0 to 1.
        Lerp = lerp(x, y, z),
        Neg = neg(x),
        Abs = abs(x),
        /// `x / abs(x)`, and 0 for 0 and NaN.
        Sign = sign(x),
        Reciprocal = reciprocal(x),
        Gcd = gcd(x, y),
        Lcm = lcm(x, y),

        /// NaN wins.
        Maximum = maximum(x, y),
        Minimum = minimum(x, y),
        /// NaN loses.
        Fmax = fmax(x, y),
        Fmin = fmin(x, y),
        /// `x` held between `y` and `z`, either of which may be None.
        Clamp = clamp(x, y, z),
        Where = select_where(condition, x, y),
        /// `x`, but `value` where `mask` is set.
        MaskedFill = masked_fill(x, mask, value),
        /// A setting that is None stands for 0, the largest finite number and the least.
        NanToNum = nan_to_num(x, nan, positive, negative),
        Heaviside = heaviside(x, y),

        Equal = eq(x, y),
        NotEqual = ne(x, y),
        Less = lt(x, y),
        LessEqual = le(x, y),
        Greater = gt(x, y),
        GreaterEqual = ge(x, y),
        IsClose = is_close(x, y, relative, absolute, equal_nan),
        IsNan = is_nan(x),
        IsInf = is_inf(x),
        IsFinite = is_finite(x),
        SignBit = sign_bit(x),
        LogicalAnd = logical_and(x, y),
        LogicalOr = logical_or(x, y),
        LogicalXor = logical_xor(x, y),
        LogicalNot = logical_not(x),
        BitAnd = bit_and(x, y),
        BitOr = bit_or(x, y),
        BitXor = bit_xor(x, y),
        BitNot = bit_not(x),
        ShiftLeft = shift_left(x, y),
        ShiftRight = shift_right(x, y),

        Floor = floor(x),
        Ceil = ceil(x),
        Trunc = trunc(x),
        /// Halves go to the even neighbour.
        Round = round(x),
        RoundDecimals = round_decimals(x, decimals),
        CopySign = copy_sign(x, y),
        NextAfter = next_after(x, y),
        /// `x * 2^y`.
        Ldexp = ldexp(x, y),
        /// The two results of `frexp`.
        Mantissa = mantissa(x),
        Exponent = exponent(x),

        Sqrt = sqrt(x),
        Rsqrt = rsqrt(x),
        Hypot = hypot(x, y),
        Exp = exp(x),
        Exp2 = exp2(x),
        Expm1 = expm1(x),
        Log = log(x),
        Log2 = log2(x),
        Log10 = log10(x),
        Log1p = log1p(x),
        LogAddExp = log_add_exp(x, y),
        LogAddExp2 = log_add_exp2(x, y),
        /// `x * log(y)`, and 0 where `x` is 0.
        XLogY = x_log_y(x, y),
        XLog1pY = x_log1p_y(x, y),
        Sin = sin(x),
        Cos = cos(x),
        Tan = tan(x),
        Asin = asin(x),
        Acos = acos(x),
        Atan = atan(x),
        /// The angle of the point with ordinate `x` and abscissa `y`: the arguments are in `torch.atan2`'s order.
        Atan2 = atan2(x, y),
        Sinh = sinh(x),
        Cosh = cosh(x),
        Tanh = tanh(x),
        Asinh = asinh(x),
        Acosh = acosh(x),
        Atanh = atanh(x),
        Sinc = sinc(x),

        Erf = erf(x),
        Erfc = erfc(x),
        Erfcx = erfcx(x),
        Erfinv = erfinv(x),
        LogNdtr = log_ndtr(x),
        Ndtri = ndtri(x),
        LogGamma = log_gamma(x),
        /// The `order`-th derivative of the digamma function.
        Polygamma = polygamma(x, order),
        /// The regularized lower and upper incomplete gamma functions, of shape `x` at `y`.
        GammaLower = gamma_lower(x, y),
        GammaUpper = gamma_upper(x, y),
        /// Hurwitz's zeta function.
        Zeta = zeta(x, y),
        /// Modified Bessel functions of the first kind; those that end in `e` are scaled by `exp(-abs(x))`.
        I0 = i0(x),
        I0e = i0e(x),
        I1 = i1(x),
        I1e = i1e(x),
        /// Modified Bessel functions of the second kind; those that end in `e` are scaled by `exp(x)`.
        K0 = k0(x),
        K0e = k0e(x),
        K1 = k1(x),
        K1e = k1e(x),
        /// Bessel functions of the first kind and of the second.
        J0 = j0(x),
        J1 = j1(x),
        Y0 = y0(x),
        Y1 = y1(x),
        AiryAi = airy_ai(x),
        /// Orthogonal polynomials at `x`. `y` is truncated to their degree; a negative one gives 0.
        ChebyshevT = chebyshev_t(x, y),
        ChebyshevU = chebyshev_u(x, y),
        ChebyshevV = chebyshev_v(x, y),
        ChebyshevW = chebyshev_w(x, y),
        HermiteH = hermite_h(x, y),
        HermiteHe = hermite_he(x, y),
        Laguerre = laguerre(x, y),
        Legendre = legendre(x, y),
        Entropy = entropy(x),
        /// `x` is first held in `[eps, 1 - eps]`, unless `eps` is None.
        Logit = logit(x, eps),

        Relu = relu(x),
        LeakyRelu = leaky_relu(x, slope),
        /// As `Clamp`, but the bounds are settings.
        Hardtanh = hardtanh(x, low, high),
        Sigmoid = sigmoid(x),
        LogSigmoid = log_sigmoid(x),
        Hardsigmoid = hardsigmoid(x),
        Hardswish = hardswish(x),
        Silu = silu(x),
        Mish = mish(x),
        Gelu = gelu(x),
        GeluTanh = gelu_tanh(x),
        /// `scale * x` above 0, and otherwise `scale * alpha * expm1(input_scale * x)`.
        Elu = elu(x, alpha, scale, input_scale),
        Softplus = softplus(x, beta, threshold),
        Softshrink = softshrink(x, limit),
        Hardshrink = hardshrink(x, limit),
        /// `value` where `x <= threshold`, and otherwise `x`.
        Threshold = threshold(x, threshold, value),

        /// The number with real part `x` and imaginary part `y`.
        Complex = complex(x, y),
        /// The number with magnitude `x` and angle `y`.
        Polar = polar(x, y),
        /// A copy of the imaginary part; that of a real number is 0.
        ImaginaryPart = imaginary_part(x),
        Conj = conj(x),
        Angle = angle(x),
    }
}
