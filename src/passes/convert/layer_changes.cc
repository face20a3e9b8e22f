// The changes to the layers of networks: pooling, resizing, normalisation and their kin.
#include <algorithm>

#include "base/arithmetic.h"
#include "passes/convert/step.h"

namespace sard::passes {
namespace {

IntList IntsOr(const Step& s, std::string_view name, size_t count, int64_t otherwise) {
  IntList values = s.node().Ints(name);
  values.resize(count, otherwise);
  return values;
}

void WithoutDilations(Step& s) {
  const IntList dilations = s.node().Ints("dilations");
  if (dilations == IntList(dilations.size(), 1)) s.Remove({"dilations"});
}

// Rounding up is rounding down with more padding at the end, though never so much that a window
// starts in it. `only_if_capped` leaves alone a node for which that cap makes no difference.
void RoundDown(Step& s, bool only_if_capped) {
  if (s.node().Int("ceil_mode", 0) == 0) return;
  const IntList kernel = s.node().Ints("kernel_shape");
  const size_t axes = kernel.size();
  const IntList strides = IntsOr(s, "strides", axes, 1);
  const IntList dilations = IntsOr(s, "dilations", axes, 1);
  const IntList pads = IntsOr(s, "pads", 2 * axes, 0);
  IntList grown = pads;
  bool is_capped = false;
  for (size_t i = 0; i < axes; ++i) {
    const int64_t cap = CheckedMul(kernel[i] - 1, dilations[i]);
    const int64_t end = CheckedAdd(pads[axes + i], strides[i] - 1);
    is_capped |= end > cap;
    grown[axes + i] = std::min(end, cap);
  }
  const std::string auto_pad = s.node().String("auto_pad");
  if (only_if_capped && (!is_capped || auto_pad != "NOTSET")) return;
  if (auto_pad == "VALID") {
    Fail<UnsupportedError>(
        "runtimes disagree on ceil_mode with auto_pad VALID. Give pads instead.");
  }
  s.Remove({"ceil_mode"});
  if (auto_pad != "NOTSET") return;  // The SAME modes fix the size by themselves.
  if (s.node().Int("count_include_pad", 0) != 0) {
    // The model's own padding counts in the average, but the added padding does not.
    IntList all(2 * (axes + 2), 0);
    for (size_t i = 0; i < axes; ++i) {
      all[i + 2] = pads[i];
      all[axes + i + 4] = std::min(pads[axes + i], grown[axes + i]);
      grown[i] = 0;
      grown[axes + i] -= all[axes + i + 4];
    }
    s.SetInput(0, s.opset() >= 11 ? s.Op("Pad", {s.Input(0), s.Ints(all)})
                                  : s.Op("Pad", {s.Input(0)}, {{"pads", all}}));
    s.Remove({"count_include_pad"});
  }
  s.Set({"pads", grown});
}

void WithoutCeilMode(Step& s) {
  WithoutDilations(s);
  RoundDown(s, false);
}

void ScalesToInput(Step& s) {
  const std::vector<float> scales = s.node().Floats("scales");
  s.SetInput(1, s.Constant(Tensor::Of({std::ssize(scales)}, scales)));
  s.Remove({"scales"});
}

void ScalesToAttribute(Step& s) {
  s.Set({"scales", s.Required(1).ToVector<float>()});
  s.KeepInputs(1);
}

// Whether the scales in this input are known, and none of them shrinks (or none grows).
bool AllScales(const Step& s, size_t input, bool grow) {
  const std::optional<Tensor> known = s.Known(input);
  if (!known) return false;
  const std::vector<float> scales = known->ToVector<float>();
  return std::all_of(scales.begin(), scales.end(),
                     [&](float scale) { return grow ? scale >= 1 : scale <= 1; });
}

void ResizeToUpsample(Step& s) {
  if (!AllScales(s, 1, true)) {
    Fail<UnsupportedError>("its scales may be below 1, and opset 9 can only enlarge.");
  }
  s.draft().op_type = "Upsample";
}

Term NoFloats(Step& s) { return s.Constant(Tensor(kFloat32, {0})); }

// Version 10 rounds down where it enlarges, and up where it shrinks.
void ResizeWithModes(Step& s) {
  s.Set({"coordinate_transformation_mode", "asymmetric"});
  const Term roi = NoFloats(s);
  Term x = s.Input(0), scales = s.Input(1);
  if (s.node().String("mode") == "bilinear") s.Set({"mode", "linear"});
  if (s.node().String("mode") == "nearest") {
    const bool grows = AllScales(s, 1, true);
    s.Set({"nearest_mode", grows ? "floor" : "ceil"});
    if (!grows && !AllScales(s, 1, false)) {
      const Term one = s.Number(1, kFloat32);
      x = s.Op("Resize", {x, roi, s.Op("Min", {scales, one})}, s.draft().attributes);
      scales = s.Op("Max", {scales, one});
      s.Set({"nearest_mode", "floor"});
    }
  }
  s.draft().inputs = {x.name, roi.name, scales.name};
}

void ResizeWithoutModes(Step& s) {
  const std::string mode = s.node().String("mode"), rounding = s.node().String("nearest_mode");
  const bool rounds_alike = (rounding == "floor" && AllScales(s, 2, true)) ||
                            (rounding == "ceil" && AllScales(s, 2, false));
  if (s.Input(3) || s.node().String("coordinate_transformation_mode") != "asymmetric" ||
      mode == "cubic" || (mode == "nearest" && !rounds_alike)) {
    Fail<UnsupportedError>(
        "opset 10 resizes only by scales and with asymmetric coordinates, either linearly or to "
        "the "
        "nearest element below.");
  }
  s.draft().attributes = {{"mode", mode}};
  s.draft().inputs = {s.Input(0).name, s.Input(2).name};
}

void RefuseCoordinates(const Step& s, std::string_view mode) {
  if (s.node().String("coordinate_transformation_mode") != mode) return;
  Fail<UnsupportedError>("the other opset has no coordinate_transformation_mode {}.", Quoted(mode));
}

// tf_half_pixel_for_nn reads half a pixel further on than half_pixel does. Two ways of rounding
// take that in. Otherwise, its positions are the odd ones of an asymmetric Resize to twice the
// size.
void ResizeWithoutTfCoordinates(Step& s, size_t request) {
  const std::string rounding = s.node().String("nearest_mode");
  if (s.node().String("mode") == "nearest" && rounding.ends_with("floor")) {
    s.Set({"coordinate_transformation_mode", "half_pixel"});
    return s.Set({"nearest_mode", rounding == "floor" ? "round_prefer_ceil" : "ceil"});
  }
  const Term x = s.Input(0), given = s.Input(request);
  const Term kept = s.Test("Equal", {given, request == 2 ? s.Like(1, given) : s.Shape(x)});
  const Term steps = s.Int(2) - s.Cast(kept, kInt64);
  s.Set({"coordinate_transformation_mode", "asymmetric"});
  s.SetInput(request, given * s.CastLike(steps, given));
  const Term twice = s.EmitDraft()[0];
  s.SetOutput(0, s.Op("Slice", {twice, steps - 1, s.Ints(IntList(x.rank(), INT64_MAX)),
                                s.Ints(Sequence(0, x.rank())), steps}));
}

void ResizeWithOptionalInputs(Step& s) {
  const std::string coordinates = s.node().String("coordinate_transformation_mode");
  if (coordinates != "tf_crop_and_resize") s.SetInput(1, {});
  const bool has_sizes = s.Input(3) && !s.Input(3).dim(0).Is(0);
  if (has_sizes) {
    s.SetInput(2, {});
  } else {
    s.KeepInputs(3);
  }
  if (coordinates == "tf_half_pixel_for_nn") ResizeWithoutTfCoordinates(s, has_sizes ? 3 : 2);
}

void ResizeWithAllInputs(Step& s) {
  for (const size_t i : {1, 2}) {
    if (!s.Input(i)) s.SetInput(i, NoFloats(s));
  }
}

void ResizeAllAxes(Step& s) {
  const auto is_given = [&](size_t i) { return s.Input(i) && !s.Input(i).dim(0).Is(0); };
  if (!is_given(3)) s.Remove({"keep_aspect_ratio_policy"});
  IntList axes = s.node().Ints("axes");
  s.Remove({"axes"});
  if (axes.empty()) return;
  const Term x = s.Input(0);
  for (int64_t& axis : axes) axis = x.Axis(axis);
  const auto spread = [&](size_t i, const Term& others) {
    s.SetInput(i, s.Op("ScatterElements", {others, s.Ints(axes), s.Input(i)}));
  };
  const auto filled = [&](double value, ElementType type) {
    return s.Constant(Tensor::Of({x.rank()}, std::vector(x.rank(), value), type));
  };
  if (is_given(2)) spread(2, filled(1, kFloat32));
  if (is_given(3)) spread(3, s.Shape(x));
  if (is_given(1) && s.node().String("coordinate_transformation_mode") == "tf_crop_and_resize") {
    for (size_t i = 0, count = axes.size(); i < count; ++i) axes.push_back(axes[i] + x.rank());
    const ElementType type = s.Input(1).element_type();
    spread(1, s.Concat({filled(0, type), filled(1, type)}));
  }
}

void KeepRoiCorners(Step& s) { s.Set({"coordinate_transformation_mode", "output_half_pixel"}); }

void OnlyRoiCorners(Step& s) {
  RefuseCoordinates(s, "half_pixel");
  s.Remove({"coordinate_transformation_mode"});
}

void SampleAnyRank(Step& s) {
  const std::string mode = s.node().String("mode");
  if (mode.starts_with("bi")) s.Set({"mode", mode.substr(2)});
}

void SampleImages(Step& s) {
  if (s.Input(0).rank() != 4) {
    Fail<UnsupportedError>("its input has rank {}, and opset 19 samples only rank 4.",
                           s.Input(0).rank());
  }
  const std::string mode = s.node().String("mode");
  if (mode == "linear" || mode == "cubic") s.Set({"mode", "bi" + mode});
}

// Before opset 10, the mask has the data's type.
void CastMask(Step& s) {
  if (!s.HasOutput(1)) return;
  const Terms outputs = s.EmitDraft(2);
  s.SetOutput(0, outputs[0]);
  s.SetOutput(1, s.Cast(outputs[1], s.node().version() < 10 ? s.Input(0).element_type() : kBool));
}

void RatioToInput(Step& s) {
  s.SetInput(1, s.Number(s.node().Float("ratio"), kFloat32));
  s.Remove({"ratio"});
}

void RatioToAttribute(Step& s) {
  const std::optional<Tensor> ratio = s.Known(1), trains = s.Known(2);
  const auto is_zero = [](const std::optional<Tensor>& x) { return x && x->At<double>(0) == 0; };
  if (s.Input(2) && !is_zero(trains) && !is_zero(ratio)) {
    Fail<UnsupportedError>("it may be training, which opset 11 cannot ask for.");
  }
  if (ratio) s.Set({"ratio", ratio->At<double>(0)});
  s.Remove({"seed"});
  s.KeepInputs(1);
  if (!s.HasOutput(1)) return;
  // The older version does not say what the mask holds when nothing is dropped.
  s.SetOutput(0, s.EmitDraft()[0]);
  s.SetOutput(1, s.Op("Expand", {s.Number(1, kBool), s.Shape(s.Input(0))}));
}

// Before opset 14, the count of outputs says whether it trains.
void WithTrainingMode(Step& s) {
  if (s.HasOutput(3) || s.HasOutput(4)) {
    Fail<UnsupportedError>("it gives saved_mean or saved_var, which later versions lack.");
  }
  if (!s.HasOutput(1) && !s.HasOutput(2)) return s.draft().outputs.resize(1);
  s.Set({"training_mode", 1});
  const Terms outputs = s.EmitDraft(3);
  for (size_t i = 0; i < outputs.size(); ++i) s.SetOutput(i, outputs[i]);
}

// The inputs, in float or double.
Terms InWidestType(Step& s) {
  Terms inputs = s.Inputs();
  const auto is_double = [](const Term& x) { return x.element_type() == kFloat64; };
  const ElementType type =
      std::any_of(inputs.begin(), inputs.end(), is_double) ? kFloat64 : kFloat32;
  for (Term& input : inputs) input = s.Cast(input, type);
  return inputs;
}

void NormalizeInOneType(Step& s) {
  const auto is_alike = [&](const Term& x) {
    return x.type.element_type() == s.Input(0).type.element_type();
  };
  const Terms given = s.Inputs();
  if (std::all_of(given.begin(), given.end(), is_alike)) return;
  const Terms inputs = InWidestType(s);
  for (size_t i = 0; i < inputs.size(); ++i) s.SetInput(i, inputs[i]);
  const Terms outputs = s.EmitDraft(s.draft().outputs.size());
  for (size_t i = 0; i < outputs.size(); ++i) {
    s.SetOutput(i, s.CastLike(outputs[i], given[i == 0 ? 0 : 3]));
  }
}

// Runtimes ignore the old way to ask for training, so the arithmetic is spelled out.
void WithoutTrainingMode(Step& s) {
  if (s.node().Int("training_mode") == 0) return NormalizeInOneType(s);
  const Terms in = InWidestType(s);
  const int rank = s.Input(0).rank();
  IntList axes = Sequence(2, rank);
  axes.insert(axes.begin(), 0);
  const auto spread = [&](const Term& x) { return s.Unsqueeze(x, Sequence(1, rank - 1)); };
  const Term mean = s.Reduce("ReduceMean", in[0], axes, false);
  const Term centred = in[0] - spread(mean);
  const Term variance = s.Reduce("ReduceMean", centred * centred, axes, false);
  const Term scaled =
      centred * spread(in[1] / s.Op("Sqrt", {variance + s.node().Float("epsilon")}));
  s.SetOutput(0, s.CastLike(scaled + spread(in[2]), s.Input(0)));
  const double momentum = s.node().Float("momentum");
  for (const auto& [i, now] : {std::pair(1, mean), std::pair(2, variance)}) {
    const Term kept = in[i + 2] * momentum;
    s.SetOutput(i, s.CastLike(kept + now * (1 - momentum), s.Input(3)));
  }
}

// Scale and bias were for each group.
void ScalePerChannel(Step& s) {
  const Term channels = s.Size(s.Input(0), 1);
  const Term width = channels / s.Int(s.node().Int("num_groups"));
  const Term groups = s.Iota(channels) / width;
  for (const size_t i : {1, 2}) s.SetInput(i, s.Gather(s.Input(i), groups));
  if (s.Input(0).element_type() == kFloat64) s.Set({"stash_type", static_cast<int>(kFloat64)});
}

void SequenceFirst(Step& s) {
  s.Remove({"layout"});
  if (s.node().Int("layout") == 0) return;
  for (const size_t i : {0, 5, 6}) {
    if (s.Input(i)) s.SetInput(i, s.Transpose(s.Input(i), {1, 0, 2}));
  }
  const Terms outputs = s.EmitDraft(s.draft().outputs.size());
  for (size_t i = 0; i < outputs.size(); ++i) {
    s.SetOutput(i, s.Transpose(outputs[i], i == 0 ? IntList{2, 0, 1, 3} : IntList{1, 0, 2}));
  }
}

bool MaskMayBeShort(Step& s) {
  const Term mask = s.Input(3);
  if (!mask || mask.rank() == 0) return false;
  return mask.dim(-1) != s.Input(1).dim(-2) + (s.Input(4) ? s.Input(4).dim(2) : Dim(0));
}

// A mask of one column serves all keys in version 23. From 24, it hides all but the first.
void AttentionWithWideMask(Step& s) {
  if (!MaskMayBeShort(s) || SurelyDifferent(s.Input(3).dim(-1), 1)) return;
  Term keys = s.Size(s.Input(1), -2);
  if (s.Input(4)) keys = keys + s.Size(s.Input(4), 2);
  s.SetInput(3, s.Op("Expand", {s.Input(3), keys}));
}

// Version 24 takes the lengths of padded keys, and a mask that is too short.
void AttentionWithWholeMask(Step& s) {
  if (s.Input(6) || MaskMayBeShort(s)) s.UseBody();
}

[[maybe_unused]] const bool kAdded = AddChanges(
    "",
    {
        {{"Upsample"}, 9, ScalesToInput, ScalesToAttribute},
        {{"AveragePool", "MaxPool"}, 10, nullptr, WithoutCeilMode},
        {{"Dropout"}, 10, CastMask, CastMask},
        {{"Resize"}, 10, nullptr, ResizeToUpsample},
        {{"Upsample"}, 10, [](Step& s) { s.draft().op_type = "Resize"; }, nullptr},
        {{"Resize"}, 11, ResizeWithModes, ResizeWithoutModes},
        {{"Dropout"}, 12, RatioToInput, RatioToAttribute},
        {{"Resize"}, 13, ResizeWithOptionalInputs, ResizeWithAllInputs},
        {{"BatchNormalization"}, 14, WithTrainingMode, WithoutTrainingMode},
        {{"GRU", "LSTM", "RNN"}, 14, nullptr, SequenceFirst},
        {{"BatchNormalization"}, 15, nullptr, NormalizeInOneType},
        {{"RoiAlign"}, 16, KeepRoiCorners, OnlyRoiCorners},
        {{"LpPool"}, 18, nullptr, WithoutCeilMode},
        {{"Resize"}, 18, nullptr, ResizeAllAxes},
        {{"AveragePool"}, 19, nullptr, WithoutDilations},
        {{"Resize"}, 19, nullptr, [](Step& s) { RefuseCoordinates(s, "half_pixel_symmetric"); }},
        {{"GridSample"}, 20, SampleAnyRank, SampleImages},
        {{"GroupNormalization"}, 21, ScalePerChannel, nullptr},
        {{"AveragePool", "LpPool", "MaxPool"}, 22, nullptr, [](Step& s) { RoundDown(s, true); }},
        {{"Attention"}, 24, AttentionWithWideMask, AttentionWithWholeMask},
    });

}  // namespace
}  // namespace sard::passes
