// Recurrent cells, whose gates are in PyTorch's order.

enum { LSTM, GRU, TANH, RELU };
constexpr int MOST_GATES = 4;
// The rows of a batch that share one reading of the weights.
constexpr int ROWS = 4;

inline float sigmoid(float x) { return 1 / (1 + expf(-x)); }

// A unit's output. `input(gate)` and `hidden(gate)` give its two products. Only an LSTM's memory is not its output.
template <class Input, class Hidden> float respond(int cell, Input input, Hidden hidden, float& memory) {
    auto gate = [&](int index) { return input(index) + hidden(index); };
    if (cell == LSTM) {
        memory = fmaf(sigmoid(gate(1)), memory, sigmoid(gate(0)) * tanhf(gate(2)));
        return sigmoid(gate(3)) * tanhf(memory);
    }
    if (cell != GRU) return memory = cell == TANH ? tanhf(gate(0)) : maximum(gate(0), 0.0f);
    float candidate = tanhf(fmaf(sigmoid(gate(0)), hidden(2), input(2)));
    return memory = fmaf(sigmoid(gate(1)), memory - candidate, candidate);
}

KERNEL update_cell(float* output, float* kept, const float* from_input, const float* from_hidden, const float* memory,
                   int cell, i64 gates, i64 units, i64 count) {
    FOR_EACH(at, count) {
        i64 row = at, first = split(row, units);
        first += row * gates * units;
        float state = memory[at];
        auto input = [&](int gate) { return from_input[first + gate * units]; };
        output[at] = respond(cell, input, [&](int gate) { return from_hidden[first + gate * units]; }, state);
        kept[at] = state;
    }
}

// One step in one direction. A row has an element for each unit, or for each gate of each.
struct Step {
    i64 rows;
    const float* from_input;
    // The product with the last output, if it has been made already. Otherwise the weight and the bias make it.
    const float *from_hidden, *weight, *bias;
    // The first `carried` rows go on from `last`, whose rows lie as the output's do, and the others from `initial`.
    i64 carried;
    const float *last, *initial;
    float* output;
    // It gets a contiguous copy of the output, unless it is null.
    float* hidden;
    // Only an LSTM has these two, which may be the same.
    const float* memory;
    float* kept;
};

// A warp takes one unit for a few rows of one direction. Each direction has `groups` of rows.
KERNEL recurrent_step(Step forward, Step backward, i64 cell, i64 gates, i64 units, i64 output_stride, i64 groups,
                      i64 threads) {
    FOR_EACH(thread, threads) {
        i64 direction = thread / WARP, unit = split(direction, units), top = split(direction, groups) * ROWS;
        const Step step = direction ? backward : forward;
        int lane = threadIdx.x % WARP;
        if (top >= step.rows) continue;
        auto last_output = [&](i64 row) {
            return row < step.carried ? step.last + row * output_stride : step.initial + row * units;
        };

        float own[MOST_GATES] = {};
        if (!step.from_hidden) {
            float sums[ROWS][MOST_GATES] = {};
#pragma unroll 2
            for (i64 at = lane; at < units; at += WARP) {
                float weights[MOST_GATES];
#pragma unroll
                for (int gate = 0; gate < MOST_GATES; gate++) {
                    weights[gate] = gate < gates ? step.weight[(gate * units + unit) * units + at] : 0;
                }
#pragma unroll
                for (int row = 0; row < ROWS; row++) {
                    float x = top + row < step.rows ? last_output(top + row)[at] : 0;
#pragma unroll
                    for (int gate = 0; gate < MOST_GATES; gate++) {
                        sums[row][gate] = fmaf(x, weights[gate], sums[row][gate]);
                    }
                }
            }
#pragma unroll
            for (int row = 0; row < ROWS; row++) {
                if (top + row >= step.rows) break;
#pragma unroll
                for (int gate = 0; gate < MOST_GATES; gate++) {
                    float sum = sums[row][gate];
#pragma unroll
                    for (int reach = WARP / 2; reach > 0; reach /= 2) sum += __shfl_xor_sync(~0u, sum, reach);
                    if (lane == row) own[gate] = sum;
                }
            }
        }

        i64 row = top + lane, first = row * gates * units + unit, at = row * units + unit;
        if (lane >= ROWS || row >= step.rows) continue;
        auto input = [&](int gate) { return step.from_input[first + gate * units]; };
        auto hidden = [&](int gate) {
            if (step.from_hidden) return step.from_hidden[first + gate * units];
            return step.bias ? own[gate] + step.bias[gate * units + unit] : own[gate];
        };
        float memory = cell == LSTM ? step.memory[at] : last_output(row)[unit];
        float output = step.output[row * output_stride + unit] = respond(cell, input, hidden, memory);
        if (step.hidden) step.hidden[at] = output;
        if (cell == LSTM) step.kept[at] = memory;
    }
}
