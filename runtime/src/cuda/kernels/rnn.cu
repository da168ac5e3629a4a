// What a recurrent cell makes of its two products, whose gates are in PyTorch's order.

enum { LSTM, GRU, TANH, RELU };

inline float sigmoid(float x) { return 1 / (1 + expf(-x)); }

KERNEL update_cell(float* output, float* kept, const float* from_input, const float* from_hidden, const float* memory,
                   int cell, i64 gates, i64 units, i64 count) {
    FOR_EACH(at, count) {
        i64 row = at, first = split(row, units);
        first += row * gates * units;
        const float *input = from_input + first, *hidden = from_hidden + first;
        auto gate = [&](int index) { return input[index * units] + hidden[index * units]; };
        if (cell == LSTM) {
            float state = kept[at] = fmaf(sigmoid(gate(1)), memory[at], sigmoid(gate(0)) * tanhf(gate(2)));
            output[at] = sigmoid(gate(3)) * tanhf(state);
        } else if (cell == GRU) {
            float candidate = tanhf(fmaf(sigmoid(gate(0)), hidden[2 * units], input[2 * units]));
            output[at] = kept[at] = fmaf(sigmoid(gate(1)), memory[at] - candidate, candidate);
        } else {
            output[at] = kept[at] = cell == TANH ? tanhf(gate(0)) : maximum(gate(0), 0.0f);
        }
    }
}
