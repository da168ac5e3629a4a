// The part of libtorch's <torch/script.h> that programs use to run a model, over unjit's C API. It needs C++17.
#pragma once

#include "torch/arithmetic.hpp"
#include "torch/autograd.hpp"
#include "torch/functions.hpp"
#include "torch/indexing.hpp"
#include "torch/module.hpp"
#include "torch/print.hpp"

// The release whose interface this follows.
#define TORCH_VERSION_MAJOR 2
#define TORCH_VERSION_MINOR 15
#define TORCH_VERSION_PATCH 0

// The definitions are in a namespace of unjit's, so that they cannot clash with a libtorch in the same process.
namespace at {
using namespace unjit::libtorch;
}
namespace c10 {
using namespace unjit::libtorch;
}
namespace caffe2 {
using unjit::libtorch::TypeMeta;
}
namespace torch {
using namespace unjit::libtorch;
}
