// The life cycle of a model in C++: classify examples/digits/digits.onnx
#include <algorithm>
#include <array>
#include <cstdio>
#include <string_view>

#include "sard/error.h"
#include "sard/io.h"
#include "sard/session.h"

namespace {

// Two digits side by side. A '#' is ink, and a '+' is half as much.
constexpr std::string_view kDrawing[] = {
    "  +##+     +#+  ", "  #++#+    ##   ", " +#  +#   +#    ", " +#   #   ##    ",
    " +#   #   ####+ ", " +#  +#   ## +#+", "  #++#+   +#++#+", "  +##+     +##+ ",
};

void Classify(const char* path) {
  // Compile once. Any number of threads may share a program, each with its own session.
  const sard::Program program(sard::LoadModel(path), {.dims = {{"batch", 1}}});
  std::printf("The model gives %s.\n", ToString(program.TypeOf("probabilities")).c_str());

  // Attach your own buffers. Every run reads and writes them in place.
  std::array<float, 64> pixels{};
  std::array<float, 10> probabilities{};
  sard::Session session(program);
  session.SetInput("image", sard::Tensor::View(sard::kFloat32, {1, 1, 8, 8}, pixels.data()));
  session.AttachOutput("probabilities",
                       sard::Tensor::View(sard::kFloat32, {1, 10}, probabilities.data()));

  for (const size_t left : {0, 8}) {
    for (size_t i = 0; i < pixels.size(); ++i) {
      const char ink = kDrawing[i / 8][left + i % 8];
      pixels[i] = ink == '#' ? 1 : ink == '+' ? 0.5 : 0;
    }
    session.Run();
    const auto* best = std::max_element(probabilities.begin(), probabilities.end());
    std::printf("Digit %td, with probability %.3f.\n", best - probabilities.begin(), *best);
  }
}

}  // namespace

int main(int argc, char** argv) {
  if (argc != 2) {
    std::fputs("Usage: classify digits.onnx\n", stderr);
    return 2;
  }
  try {
    Classify(argv[1]);
  } catch (const sard::Error& error) {
    std::fprintf(stderr, "%s\n", error.what());
    return 1;
  }
}
