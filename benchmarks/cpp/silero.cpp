// Calls Silero VAD on one thread, and prints the microseconds that a call takes: silero MODEL CALLS
#ifdef WITH_UNJIT
#include <unjit/torch.hpp>
#else
#include <ATen/Parallel.h>
#include <torch/script.h>
#endif

#include <chrono>
#include <cmath>
#include <iostream>

int main(int, char** arguments) {
  at::set_num_threads(1);
  torch::InferenceMode inference;
  torch::jit::Module model = torch::jit::load(arguments[1]);
  std::vector<float> samples(512);
  for (size_t index = 0; index < samples.size(); ++index) samples[index] = 0.1f * std::sin(0.3f * index);
  const auto call = [&] {
    return model.forward({torch::from_blob(samples.data(), {1, 512}), 16000}).toTensor().item<float>();
  };
  std::cout << call() << '\n';

  // The first round lets libtorch's optimizer settle.
  const int calls = std::stoi(arguments[2]);
  for (int round = 0; round < 2 && calls > 0; ++round) {
    const auto start = std::chrono::steady_clock::now();
    for (int done = 0; done < calls; ++done) call();
    std::cout << std::chrono::duration<double, std::micro>(std::chrono::steady_clock::now() - start).count() / calls
              << '\n';
  }
}
