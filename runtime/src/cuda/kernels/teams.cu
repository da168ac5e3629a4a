// Teams of threads within a block, each of which works along one line of a tensor.

struct Teams {
    // The threads of a team: a power of two.
    i64 size;
    // Whether neighbouring threads are in different teams, because neighbours in memory are in different lines.
    i64 interleaved;

    int count() const { return BLOCK / (int)size; }
    int team() const { return interleaved ? threadIdx.x % count() : threadIdx.x / (int)size; }
    int member() const { return interleaved ? threadIdx.x / count() : threadIdx.x % (int)size; }

    // Gives every member the merger of all the members' values. Each thread of the block must call it.
    template <class Value, class Merge> Value combine(Value value, Merge merge) const {
        __shared__ Value slots[BLOCK];
        if (size == 1) return value;
        int own = member(), step = interleaved ? count() : 1;
        slots[threadIdx.x] = value;
        __syncthreads();
        for (int half = size / 2; half > 0; half /= 2) {
            if (own < half) slots[threadIdx.x] = value = merge(value, slots[threadIdx.x + half * step]);
            __syncthreads();
        }
        value = slots[threadIdx.x - own * step];
        __syncthreads();
        return value;
    }
};

// The grid's teams share out `count` lines. The last round may give a team a line past the end.
#define FOR_EACH_LINE(line, lines, teams)                                                                    \
    for (i64 first_line = (i64)blockIdx.x * teams.count(), line = first_line + teams.team(); first_line < (lines); \
         first_line += (i64)gridDim.x * teams.count(), line = first_line + teams.team())
