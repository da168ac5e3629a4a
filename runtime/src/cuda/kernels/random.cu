// Random numbers, by the methods of cpu/random.rs. Each element has its own stretch of one SplitMix64 sequence.

enum { UNIFORM, NORMAL, LOG_NORMAL, CAUCHY, EXPONENTIAL, GEOMETRIC, BINOMIAL, POISSON, GAMMA };

constexpr u64 INCREMENT = 0x9e3779b97f4a7c15;
// Counts up to this are drawn one event at a time.
constexpr double FEW = 16;

inline u64 scrambled(u64 bits) {
    bits = (bits ^ bits >> 30) * 0xbf58476d1ce4e5b9;
    bits = (bits ^ bits >> 27) * 0x94d049bb133111eb;
    return bits ^ bits >> 31;
}

// These are large, and have many callers.
__noinline__ double logarithm(double x) { return log(x); }
__noinline__ double power_of_e(double x) { return exp(x); }

struct Generator {
    u64 state;

    // After so many numbers of the sequence.
    Generator(u64 seed, u64 skipped) : state(scrambled(seed + INCREMENT) + skipped * INCREMENT) {}

    u64 bits() { return scrambled(state += INCREMENT); }
    // Strictly between 0 and 1.
    double open() { return ((bits() >> 12) + 0.5) / (1ull << 52); }
    double exponential() { return -logarithm(open()); }

    double normal() {
        double radius = sqrt(2 * exponential());
        return radius * cospi(2 * open());
    }

    double gamma(double shape) {
        double centre = (shape < 1 ? shape + 1 : shape) - 1.0 / 3, cube, deviate;
        do {
            deviate = normal();
            double root = 1 + deviate / sqrt(9 * centre);
            cube = root * root * root;
        } while (!(cube > 0 && -exponential() < deviate * deviate / 2 + centre * (1 - cube + logarithm(cube))));
        return centre * cube * (shape < 1 ? power_of_e(-exponential() / shape) : 1);
    }

    double binomial(double share, double trials) {
        double count = 0;
        while (trials > FEW) {
            double rank = ceil(trials / 2), below = gamma(rank), median = below / (below + gamma(trials + 1 - rank));
            if (median < share) {
                count += rank, share = (share - median) / (1 - median), trials -= rank;
            } else {
                share /= median, trials = rank - 1;
            }
        }
        for (; trials > 0; trials--) count += open() < share;
        return count;
    }

    // The events that are certain. It may leave so many `trials` more, each with the chance `share`.
    double poisson(double time, double& share, double& trials) {
        double count = 0;
        while (time > FEW) {
            double events = floor(time * 0.875), spent = gamma(events);
            if (spent >= time) {
                share = time / spent, trials = events - 1;
                return count;
            }
            count += events, time -= spent;
        }
        while ((time -= exponential()) > 0) count++;
        return count;
    }
};

// A tensor, or else one number for all elements.
struct Parameter {
    const double* address;
    double number;

    double operator[](i64 at) const { return address ? address[at] : number; }
};

inline bool is_count(double number) { return number >= 0 && number <= 9223372036854775808.0; }

inline bool are_valid(int distribution, double a, double b) {
    switch (distribution) {
    case UNIFORM: return a <= b;
    case NORMAL: return b >= 0;
    case LOG_NORMAL:
    case CAUCHY: return b > 0;
    case EXPONENTIAL: return a > 0;
    case GEOMETRIC: return a > 0 && a < 1;
    case BINOMIAL: return a >= 0 && a <= 1 && is_count(b);
    default: return is_count(a);
    }
}

inline double sample(Generator random, int distribution, int bits, double a, double b) {
    switch (distribution) {
    case UNIFORM: return a + (b - a) * ((double)(random.bits() >> (64 - bits)) / (1ull << bits));
    case NORMAL:
    case LOG_NORMAL: a += b * random.normal(); return distribution == NORMAL ? a : power_of_e(a);
    case CAUCHY: {
        double turn = random.open() - 0.5;
        return a + b * (sinpi(turn) / cospi(turn));
    }
    case EXPONENTIAL: return random.exponential() / a;
    case GEOMETRIC: return ceil(random.exponential() / -log1p(-a));
    case GAMMA: return random.gamma(a);
    default:
        double share = a, trials = distribution == BINOMIAL ? floor(b) : 0;
        double certain = distribution == POISSON ? random.poisson(a, share, trials) : 0;
        return certain + random.binomial(share, trials);
    }
}

// `stretch` is how many numbers of the sequence each element has. The fault is null if there can be none.
WIDE_KERNEL draw(double* result, int* fault, Parameter first, Parameter second, Walk<2> walk, u64 seed, u64 stretch,
                 i64 count, int distribution, int bits) {
    FOR_EACH(index, count) {
        Offsets<2> at = walk[index];
        double a = first[at.of[0]], b = second[at.of[1]];
        bool is_valid = are_valid(distribution, a, b);
        if (!is_valid) *fault = WRONG_PARAMETER;
        result[index] = is_valid ? sample({seed, index * stretch}, distribution, bits, a, b) : 0;
    }
}

// From `least` to `least + span`, with no bias.
KERNEL draw_integers(i64* result, u64 seed, u64 stretch, i64 least, u64 span, i64 count) {
    FOR_EACH(index, count) {
        Generator random(seed, index * stretch);
        u64 number = 0;
        if (span) {
            do number = random.bits() >> __clzll(span);
            while (number > span);
        }
        result[index] = least + number;
    }
}
