// Prints the three likeliest classes of a grey image: classify model.pt

#include <unjit/torch.hpp>  // In place of <torch/script.h>.

#include <iostream>

int main(int count, char** words) {
  try {
    torch::jit::Module model = torch::jit::load(count > 1 ? words[1] : "model.pt");
    std::vector<uint8_t> pixels(224 * 224 * 3, 128);
    torch::Tensor image = torch::from_blob(pixels.data(), {1, 224, 224, 3}, torch::kUInt8).permute({0, 3, 1, 2});
    torch::Tensor scores = model.forward({image / 255.0}).toTensor();
    auto [chances, classes] = scores[0].softmax(0).topk(3);
    for (int place = 0; place < 3; ++place) {
      std::cout << classes[place].item<int>() << ' ' << chances[place].item<float>() << '\n';
    }
  } catch (const c10::Error& error) {
    std::cerr << error.what() << '\n';
    return 1;
  }
}
