// Strided copies between any two dtypes, as `Tensor.to` converts.

// The dtypes' numbers in TorchScript.
enum { U8, I8, I16, I32, I64, F16, F32, F64, C64 = 9, C128, BOOL, BF16 = 15 };

template <class T> T load(const void* memory, i64 at) { return ((const T*)memory)[at]; }
template <class T> void store(void* memory, i64 at, T value) { ((T*)memory)[at] = value; }

i64 whole(i64 value) { return value; }
i64 whole(float value) { return truncate(value); }
i64 whole(double value) { return truncate(value); }

template <class T> void store_as(int dtype, void* target, i64 at, T real, T imaginary) {
    switch (dtype) {
    case BOOL: return store<u8>(target, at, real != 0 || imaginary != 0);
    case U8:
    case I8: return store<u8>(target, at, whole(real));
    case I16: return store<i16>(target, at, whole(real));
    case I32: return store<i32>(target, at, whole(real));
    case I64: return store<i64>(target, at, whole(real));
    case F16: return store(target, at, to_f16(real));
    case BF16: return store(target, at, to_bf16(real));
    case F32: return store<float>(target, at, real);
    case F64: return store<double>(target, at, real);
    case C64: store<float>(target, 2 * at, real); return store<float>(target, 2 * at + 1, imaginary);
    default: store<double>(target, 2 * at, real); return store<double>(target, 2 * at + 1, imaginary);
    }
}

// Wide holds every value of the source's dtype.
KERNEL convert(void* target, int to, const void* source, int from, Walk<2> walk, i64 count) {
    FOR_EACH(index, count) {
        Offsets<2> offsets = walk[index];
        i64 at = offsets.of[1];
        Wide real, imaginary = 0;
        switch (from) {
        case BOOL: real = load<u8>(source, at) != 0; break;
        case U8: real = load<u8>(source, at); break;
        case I8: real = load<i8>(source, at); break;
        case I16: real = load<i16>(source, at); break;
        case I32: real = load<i32>(source, at); break;
        case F16: real = from_f16(load<u16>(source, at)); break;
        case BF16: real = from_bf16(load<u16>(source, at)); break;
        case C64:
        case C128: real = load<Wide>(source, 2 * at), imaginary = load<Wide>(source, 2 * at + 1); break;
        default: real = load<Wide>(source, at);
        }
        store_as(to, target, offsets.of[0], real, imaginary);
    }
}
