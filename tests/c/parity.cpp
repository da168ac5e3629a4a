// Prints the same on libtorch and on unjit, with the model that test_cpp.py saves: parity MODEL
#ifdef WITH_LIBTORCH
#include <torch/script.h>
#include <torch/csrc/autograd/autograd.h>
#include <ATen/Parallel.h>
#else
#include <unjit/torch.hpp>
#endif

#include <fstream>
#include <iostream>

using torch::IValue;
using torch::Tensor;
using torch::jit::Module;
using namespace torch::indexing;

#define SHOW(...) show(#__VA_ARGS__, __VA_ARGS__)
#define REFUSED(...) refused(#__VA_ARGS__, [&] { __VA_ARGS__; })

template <class T>
static void show(const char* code, const T& value) {
  std::cout << code << " = " << value << '\n';
}

static void show(const char* code, const Tensor& tensor) {
  const Tensor plain = tensor.detach().to(torch::kCPU, torch::kDouble).contiguous();
  std::cout << code << " = " << tensor.scalar_type() << ' ' << tensor.sizes();
  for (int64_t index = 0; index < plain.numel(); ++index) std::cout << ' ' << plain.data_ptr<double>()[index];
  std::cout << '\n';
}

static void refused(const char* code, const std::function<void()>& work) {
  try {
    work();
    std::cout << code << " runs\n";
  } catch (const std::exception&) {
    std::cout << code << " throws\n";
  }
}

static void factories() {
  const auto longs = torch::TensorOptions().dtype(torch::kInt64).device(torch::kCPU);
  SHOW(torch::full({2}, 7));
  SHOW(torch::ones({1, 2}, longs));
  SHOW(torch::arange(1, 2, 0.5));
  SHOW(torch::eye(2, torch::dtype<double>()));
  SHOW(torch::zeros_like(torch::arange(2)).new_ones({1}));
  SHOW(torch::tensor({{1.5, 2.0}, {3.0, 4.0}}));
  SHOW(torch::tensor(0.1, torch::kDouble));
  SHOW(torch::tensor({true, false}));
  SHOW(torch::tensor(std::vector<int>{1, 2}));
  SHOW(torch::randperm(1));
  SHOW(
      torch::empty({2, 3, 4, 5}, torch::dtype(torch::kInt).memory_format(torch::MemoryFormat::ChannelsLast)).strides());
  SHOW(torch::zeros({0, 3}).dtype());
  SHOW(torch::Device("cuda:1"));
  REFUSED(torch::tensor({{1, 2}, {3}}));

  torch::manual_seed(3);
  const Tensor drawn = torch::randn({4});
  torch::manual_seed(3);
  SHOW(drawn.equal(torch::randn({4})) && !drawn.equal(torch::randn({4})));
}

static void memory_is_shared() {
  int deletions = 0;
  float* elements = new float[6]{1, 2, 3, 4, 5, 6};
  Tensor matrix = torch::from_blob(elements, {3, 2}, {1, 3}, [&](void*) { ++deletions, delete[] elements; });
  Tensor row = matrix[1];
  matrix[0] = torch::tensor({-1.0, -2.0});
  matrix[2][1] = 9;
  row *= 10;
  SHOW(torch::from_blob(elements, {6}));
  SHOW(matrix.is_contiguous());
  SHOW(matrix.t().reshape(-1).data_ptr() == elements && matrix.reshape(-1).data_ptr() != elements);
  SHOW(matrix.accessor<float, 2>()[1][1]);
  REFUSED(matrix.view({6}));
  REFUSED(matrix.data_ptr<double>());
  REFUSED(matrix.size(2));
  REFUSED(matrix.item<float>());

  Tensor same = matrix;
  same.unsqueeze_(0);
  SHOW(matrix.sizes());
  matrix.chunk(2, 2)[1].zero_();
  SHOW(row);
  matrix = same = Tensor();
  SHOW(deletions);
  row.reset();
  SHOW(deletions);
}

static void indexing() {
  const Tensor x = torch::arange(24).reshape({2, 3, 4}), picks = torch::tensor({2, 0});
  SHOW(x.index({1, Slice(1, None), Slice(None, None, 3)}));
  SHOW(x.index({"...", -1, None}));
  SHOW(x.index({Slice(), picks, 1}));
  SHOW(x.index({0, picks, picks}));
  SHOW(x.index({torch::tensor(1), Ellipsis, picks}));
  SHOW(x.index({x.select(2, 0) > 12, picks}));
  REFUSED(x.index({0, 0, 0, 0}));
  REFUSED(x[2]);

  Tensor y = torch::zeros({2, 3});
  y.index_put_({0, Slice(1)}, 5);
  y.index_put_({1, picks}, torch::tensor({7.0, 8.0}));
  y.index_put_({y == 0}, -1.5);
  SHOW(y);
}

static void arithmetic() {
  const Tensor x = torch::tensor({{1.0, -2.0}, {4.0, 0.5}}), ints = torch::tensor({7, -7});
  SHOW(2 - x * x / 4 + 1 / x);
  SHOW(ints % 3 + torch::div(ints, 2, "trunc") + 0.5 * ints);
  SHOW(((x > 0) & ~(1 <= x)) | (x == -2));
  SHOW(x.sum(0) + x.sum({0, 1}) + x.mean(1, true) + x.std() + x.norm() + x.amax(0));
  SHOW(x.inverse().transpose(0, 1).matmul(x.clamp(0, 2)));
  SHOW(torch::where(x > 0, x.sqrt(), x.pow(2)).softmax(-1));
  SHOW(torch::einsum("ij,j->i", {x, x[0]}));
  SHOW(torch::stack(x.unbind(1), 1).permute({1, 0}).flatten().index_select(0, torch::tensor({3, 1})));
  SHOW(std::get<1>(x.max(1)) + std::get<1>(torch::sort(x[1])));
  SHOW(torch::pad_sequence({x[0], x.flatten().narrow(0, 1, 3)}, true, -1));
  SHOW(x.to(ints).toType(torch::kUInt8).masked_fill(x < 0, 3));
  SHOW(x.argmin().item<int>());
  SHOW(torch::allclose(x, x + 1e-9));
  REFUSED(x + torch::ones({3}));
  REFUSED(torch::tensor(1e10).item<int>());
}

static void values(Module& model) {
  c10::List<Tensor> states({torch::ones({1}), torch::zeros({2})});
  c10::Dict<std::string, int64_t> counts;
  counts.insert("a", 1);
  counts.insert("a", 2);
  counts.insert_or_assign("b", 3);
  const auto results = model
                           .run_method("echo", states, counts, std::make_tuple(0.5, "text"), c10::nullopt,
                                       std::vector<int64_t>{4, 5}, torch::Device(torch::kCPU))
                           .toTuple()
                           ->elements();
  SHOW(c10::impl::toTypedList<Tensor>(results[0].toList()).get(1));
  SHOW(results[0].isTensorList() && results[3].isNone() && !results[4].isTensorList());
  for (const auto& entry : results[1].toGenericDict())
    SHOW(entry.key().toStringRef() + c10::str(entry.value().toInt()));
  SHOW(results[1].toGenericDict().contains("c"));
  SHOW(results[2].toTupleRef().elements()[0].toDouble());
  SHOW(results[4]);
  SHOW(results[5].toDevice());
  REFUSED(results[4].toInt());
  REFUSED(results[1].toGenericDict().at("c"));

  c10::List<Tensor> same = states;
  same[0] = torch::arange(2);
  same.push_back(torch::ones({}));
  for (const Tensor state : states) SHOW(state);
  SHOW(model.run_method("is_dark", model.run_method("shade")).toBool());
}

static void modules(Module& model) {
  const Tensor x = torch::ones({2}, torch::kDouble);
  Module field = model.attr("field").toModule(), copy = model.clone();
  SHOW(model.forward({x}, {{"gain", 3.0}}).toTensor());
  SHOW(model.get_method("forward")({x}).toTensor());
  SHOW(model.attr("calls").toInt() - copy.attr("calls").toInt());
  SHOW(model.hasattr("field") && !model.find_method("other") && model.attr("other", 4).toInt() == 4);
  for (const auto& parameter : model.named_parameters()) SHOW(parameter.name + c10::str(parameter.value.sizes()));
  for (const auto& buffer : model.named_buffers()) SHOW(buffer.name);
  for (const auto& module : model.named_modules()) SHOW(module.name);

  at::set_num_threads(1);
  field.setattr("shift", torch::ones({2}, torch::kDouble));
  SHOW(model.forward({x}).toTensor());
  SHOW(copy.forward({x}).toTensor());
  copy.to(torch::kFloat);
  copy.train();
  SHOW(copy.forward({x.to(torch::kFloat)}).toTensor());
  SHOW(copy.attr("field").toModule().is_training() && !field.is_training());
  REFUSED(model.forward({x, -1.0}));
  REFUSED(model.get_method("other"));
  REFUSED(model.setattr("calls", "many"));
}

static void gradients(Module& model) {
  double coordinates[] = {0.5, -1.5};
  Tensor x = torch::from_blob(coordinates, {2}, torch::TensorOptions().dtype(torch::kDouble).requires_grad(true));
  Tensor energy = model.forward({x.flip(0) * 2}).toTensor().to(torch::kFloat).sum();
  energy += x[0] * x.contiguous()[1];
  energy.backward({}, true);
  SHOW(x.grad());
  energy.backward();
  SHOW(x.grad());
  REFUSED(energy.backward());
  REFUSED(x.add_(1));
  REFUSED((x * 2).backward());
  REFUSED(x.detach().sum().backward());

  const Tensor middle = x.sin();
  const auto found = torch::autograd::grad({middle * middle}, {x, middle}, {torch::tensor({1.0, 2.0}, torch::kDouble)});
  SHOW(torch::cat(found));
  {
    torch::NoGradGuard no_grad;
    x -= 0.125 * x.grad();
    x.grad().zero_();
    SHOW((x * 2).requires_grad());
  }
  torch::cat({x, x.exp()}).index({torch::tensor({0, 3})}).sum().backward();
  SHOW(x.grad());
  SHOW((x > 0).requires_grad());
}

int main(int, char** arguments) {
  torch::jit::ExtraFilesMap extra{{"notes", ""}, {"absent", "kept"}};
  std::ifstream file(arguments[1], std::ios::binary);
  Module model = torch::jit::load(file, c10::nullopt, extra);
  model.eval();
  SHOW(extra["notes"] + extra["absent"]);
  factories();
  memory_is_shared();
  indexing();
  arithmetic();
  values(model);
  modules(model);
  gradients(model);
}
