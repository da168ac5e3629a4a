// What the generated kernel of a Map calls: a function for each op that the formulas are made of, under its name.

// A tensor on the device, or else the bits of one element.
struct Operand {
    const void* address;
    u64 bits[2];

    template <class T> T element(i64 at) const { return ((const T*)address)[at]; }

    template <class T> T number(int part) const {
        union {
            u64 bits[2];
            T parts[2];
        } value = {{bits[0], bits[1]}};
        return value.parts[part];
    }

    template <class T> T only_element(int part) const { return address ? element<T>(part) : number<T>(part); }
};

#define UNARY(Name, value) template <class T> auto Name(T x) { return value; }
#define BINARY(Name, value) template <class T> auto Name(T x, T y) { return value; }

BINARY(Add, plus(x, y))
BINARY(Sub, x - y)
BINARY(Mul, times(x, y))
BINARY(Div, x / y)
BINARY(Maximum, maximum(x, y))
BINARY(Minimum, minimum(x, y))
BINARY(Equal, x == y)
BINARY(NotEqual, x != y)
BINARY(Less, x < y)
BINARY(LessEqual, x <= y)
BINARY(LogicalAnd, x && y)
BINARY(LogicalOr, x || y)
BINARY(LogicalXor, x != y)
BINARY(BitAnd, x & y)
BINARY(BitOr, x | y)
BINARY(BitXor, x ^ y)
BINARY(ShiftLeft, (u64)y < 64 ? (i64)((u64)x << y) : 0)
BINARY(ShiftRight, x >> ((u64)y < 64 ? y : 63))
BINARY(Fmod, fmod(x, y))
BINARY(Pow, pow(x, y))
BINARY(CopySign, copysign(x, y))
BINARY(Hypot, hypot(x, y))
BINARY(Atan2, atan2(x, y))
BINARY(NextAfter, nextafter(x, y))
BINARY(LeakyRelu, x > 0 ? x : x * y)

UNARY(LogicalNot, !x)
UNARY(Neg, -x)
UNARY(Abs, fabs(x))
UNARY(Floor, floor(x))
UNARY(Ceil, ceil(x))
UNARY(Trunc, trunc(x))
UNARY(Round, rint(x))
UNARY(Sqrt, sqrt(x))
UNARY(Rsqrt, 1 / sqrt(x))
UNARY(Exp, exp(x))
UNARY(Exp2, exp2(x))
UNARY(Expm1, expm1(x))
UNARY(Log, log(x))
UNARY(Log2, log2(x))
UNARY(Log10, log10(x))
UNARY(Log1p, log1p(x))
UNARY(Sin, sin(x))
UNARY(Cos, cos(x))
UNARY(Tan, tan(x))
UNARY(Asin, asin(x))
UNARY(Acos, acos(x))
UNARY(Atan, atan(x))
UNARY(Sinh, sinh(x))
UNARY(Cosh, cosh(x))
UNARY(Tanh, tanh(x))
UNARY(Asinh, asinh(x))
UNARY(Acosh, acosh(x))
UNARY(Atanh, atanh(x))
UNARY(Erf, erf(x))
UNARY(Erfc, erfc(x))
UNARY(Erfcx, erfcx(x))
UNARY(Erfinv, erfinv(x))
UNARY(Ndtri, normcdfinv(x))
UNARY(LogGamma, lgamma(x))
UNARY(Relu, maximum(x, T(0)))
UNARY(Sigmoid, 1 / (1 + exp(-x)))
UNARY(Silu, x / (1 + exp(-x)))
UNARY(Hardsigmoid, minimum(maximum(x + 3, T(0)), T(6)) / 6)
UNARY(Hardswish, x * minimum(maximum(x + 3, T(0)), T(6)) / 6)
UNARY(Gelu, x / 2 * (1 + erf(x * T(0.7071067811865476))))
UNARY(GeluTanh, x / 2 * (1 + tanh(T(0.7978845608028654) * (x + T(0.044715) * x * x * x))))

template <class T> T Where(bool condition, T x, T y) { return condition ? x : y; }
template <class T> T Clamp(T x, T low, T high) { return minimum(maximum(x, low), high); }

template <class T> T Mantissa(T x) {
    int exponent;
    return frexp(x, &exponent);
}

template <class T> T Exponent(T x) {
    int exponent;
    frexp(x, &exponent);
    return exponent;
}

template <class T> T LogNdtr(T x) {
    T t = x * T(0.7071067811865476);
    return x < -1 ? log(erfcx(-t) / 2) - t * t : log1p(-erfc(t) / 2);
}

inline i64 Neg(i64 x) { return -(u64)x; }
inline i64 Sub(i64 x, i64 y) { return (u64)x - (u64)y; }
inline i64 Abs(i64 x) { return x < 0 ? Neg(x) : x; }

// A divisor of zero fails the Map, but the rest of its element is still computed.
inline i64 Fmod(i64 x, i64 y) { return y == 0 || y == -1 ? 0 : x % y; }
inline i64 TruncDiv(i64 x, i64 y) { return y == 0 || y == -1 ? Neg(x) : x / y; }

template <class T> bool borrows(T rest, T y) { return rest != 0 && (rest < 0) != (y < 0); }

template <class T> T Remainder(T x, T y) {
    T rest = Fmod(x, y);
    return borrows(rest, y) ? rest + y : rest;
}

inline i64 FloorDiv(i64 x, i64 y) { return TruncDiv(x, y) - borrows(Fmod(x, y), y); }

// Python's `//`, which agrees with `%` where the rounded quotient would not.
template <class T> T FloorDiv(T x, T y) {
    if (y == 0) return x / y;
    T rest = fmod(x, y), quotient = (x - rest) / y - borrows(rest, y);
    return quotient == 0 ? copysign(T(0), x / y) : round(quotient);
}

inline i64 Pow(i64 base, i64 exponent) {
    i64 power = exponent >= 0 || Abs(base) == 1;
    for (u64 bits = Abs(exponent); bits; bits >>= 1, base = times(base, base)) {
        if (bits & 1) power = times(power, base);
    }
    return power;
}

inline i64 Gcd(i64 first, i64 second) {
    u64 x = Abs(first), y = Abs(second);
    while (y) {
        u64 rest = x % y;
        x = y, y = rest;
    }
    return x;
}

// NextAfter in a 16-bit format.
template <float (*value)(u16), u16 (*bits)(float)> float next_narrow(float x, float y) {
    if (x != x || y != y) return x + y;
    if (x == y) return y;
    return x == 0 ? copysign(value(1), y) : value(bits(x) + ((x < y) == (x > 0) ? 1 : -1));
}
