//! Runs PyTorch TorchScript models with no libtorch.
