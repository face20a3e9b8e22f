// The changes up to opset 7, which are crossed only on the way up.
#include <cmath>

#include "passes/convert/step.h"

namespace sard::passes {
namespace {

void WholePower(Step& s) {
  const float p = s.node().Float("p");
  if (p != std::floor(p) || !(std::abs(p) < 1e9F)) {
    Fail<UnsupportedError>("p is {}, but later versions take only an integer.", p);
  }
  s.Set({"p", static_cast<int64_t>(p)});
}

void RenamePaddings(Step& s) {
  s.Set({"pads", s.node().Ints("paddings")});
  s.Remove({"paddings"});
}

void SplitToAttribute(Step& s) {
  if (s.Input(1)) s.Set({"split", s.Required(1).ToVector<int64_t>()});
  s.KeepInputs(1);
}

// The first GRU misspelt its default.
void FixDirection(Step& s) {
  if (s.node().String("direction") == "foward") s.Remove({"direction"});
}

void ConcatAxis(Step& s) { s.Set({"axis", s.node().Int("axis", 1)}); }

void ShapeToInput(Step& s) {
  s.SetInput(1, s.Ints(s.node().Ints("shape")));
  s.Remove({"shape"});
}

void CastToNumber(Step& s) { s.Set({"to", static_cast<int>(s.Output(0).element_type())}); }

void TileRepeats(Step& s) {
  IntList repeats(s.Input(0).rank(), 1);
  repeats[s.Input(0).Axis(s.Required(2).At<int64_t>(0))] = s.Required(1).At<int64_t>(0);
  s.KeepInputs(1);
  s.SetInput(1, s.Ints(repeats));
}

// `axis` says where the second input's axes begin among those of the first.
void BroadcastFromTheEnd(Step& s) {
  if (s.node().Int("broadcast") != 0 && s.node().Has("axis")) {
    const Term a = s.Input(0), b = s.Input(1);
    s.SetInput(1, s.Unsqueeze(b, Sequence(b.rank(), a.rank() - a.Axis(s.node().Int("axis")))));
  }
  s.Remove({"axis", "broadcast"});
}

// A vector of slopes has one for each channel.
void SlopePerChannel(Step& s) {
  const Term slope = s.Input(1);
  if (slope.rank() != 1 || slope.dim(0).Is(1)) return;
  s.SetInput(1, s.Unsqueeze(slope, Sequence(1, s.Input(0).rank() - 1)));
}

void DropoutMode(Step& s) {
  if (s.node().Int("is_test") == 0 && s.node().Float("ratio") != 0) {
    Fail<UnsupportedError>("is_test is 0, and opset 7 cannot ask for training. Set it to 1.");
  }
  s.Remove({"is_test"});
}

// From opset 7, the count of outputs says whether it trains.
void BatchNormalizationMode(Step& s) {
  const bool trains = s.node().Int("is_test") == 0 && s.draft().outputs.size() > 1;
  // Without training, the statistics are for each channel whatever `spatial` says.
  if (!trains) s.Remove({"spatial"});
  if (!trains && s.draft().outputs.size() > 1) {
    Fail<UnsupportedError>("it has outputs for training, but is_test is set. Remove them.");
  }
  s.Remove({"is_test"});
}

void UpsampleScales(Step& s) {
  s.Set({"scales",
         std::vector<float>{1, 1, s.node().Float("height_scale"), s.node().Float("width_scale")}});
  if (s.node().String("mode") == "bilinear") s.Set({"mode", "linear"});
  s.Remove({"height_scale", "width_scale"});
}

[[maybe_unused]] const bool kAdded = AddChanges(
    "", {
            {{"GlobalLpPool", "LpPool"}, 2, WholePower, nullptr},
            {{"Pad"}, 2, RenamePaddings, nullptr},
            {{"Split"}, 2, SplitToAttribute, nullptr},
            {{"GRU"}, 3, FixDirection, nullptr},
            {{"Concat"}, 4, ConcatAxis, nullptr},
            {{"Reshape"}, 5, ShapeToInput, nullptr},
            {{"Cast"}, 6, CastToNumber, nullptr},
            {{"Tile"}, 6, TileRepeats, nullptr},
            {{"Add", "And", "Div", "Equal", "Greater", "Less", "Mul", "Or", "Pow", "Sub", "Xor"},
             7,
             BroadcastFromTheEnd,
             nullptr},
            {{"BatchNormalization"}, 7, BatchNormalizationMode, nullptr},
            {{"Dropout"}, 7, DropoutMode, nullptr},
            {{"Gemm"}, 7, [](Step& s) { s.Remove({"broadcast"}); }, nullptr},
            {{"GRU", "LSTM", "RNN"}, 7, [](Step& s) { s.Remove({"output_sequence"}); }, nullptr},
            {{"PRelu"}, 7, SlopePerChannel, nullptr},
            {{"Upsample"}, 7, UpsampleScales, nullptr},
        });

}  // namespace
}  // namespace sard::passes
