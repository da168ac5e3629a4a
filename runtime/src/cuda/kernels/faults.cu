// Nothing waits for a call on a caller's stream, so its faults stop the GPU's context, as PyTorch's do.
KERNEL assert_no_fault(const int* word) {
    int fault = *word;
    assert(fault != INDEX_OUT_OF_RANGE);
    assert(fault != DIVISION_BY_ZERO);
    assert(fault != NEGATIVE_POWER);
    assert(fault != WINDOWS_SUM_TO_ZERO);
    assert(fault != WRONG_PARAMETER);
}
