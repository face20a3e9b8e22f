#include "ops/signal.h"

namespace sard::ops {
namespace {

void CheckAtLeast(const Dim& size, int64_t least, std::string_view name) {
  if (size.UpperBound() < least) Fail<ShapeError>("{} is {}. Use {} or more.", name, size, least);
}

// A size that an input holds as its one element.
Dim SizeInput(ShapeContext& ctx, int input, std::string_view name, int64_t least) {
  ctx.CheckSingleElement(input);
  const std::optional<Dims> values = ctx.Values(input);
  Dim size = values ? values->at(0) : Dim::Unknown();
  CheckAtLeast(size, least, name);
  return size;
}

void CheckParts(const ShapeContext& ctx, int least, int most) {
  const Dim& parts = ctx.Input(0).dim(-1);
  if (parts.UpperBound() < least || parts.LowerBound() > most) {
    Fail<ShapeError>("the last axis of {} has the size {}. Here it must be {}.",
                     ctx.DescribeInput(0), parts,
                     least < most ? "1 for a real signal or 2 for a complex one"
                     : most == 1  ? "1, as only a real signal has a one-sided spectrum"
                                  : "2, as a one-sided spectrum is complex");
  }
}

ElementType OutputType(const OpNode& node) {
  const ElementType type = node.Type("output_datatype");
  return type == kUndefined ? kFloat32 : type;
}

}  // namespace

Schema Dft::Describe() {
  return Schema("DFT", {17, 20}, "The discrete Fourier transform along an axis, or its inverse.")
      .Input("input", "T1", kNoDiff)
      .Input("dft_length", "T2", kOptional | kNoDiff)
      .Input("axis", "tensor(int64)", kOptional | kNoDiff, Since(20))
      .Output("output", "T1")
      .Attr("axis", 1, Before(20))
      .Attr("inverse", 0)
      .Attr("onesided", 0)
      .Allow("T1", kFloatTypes | kBFloat16)
      .Allow("T2", kIndexTypes);
}

Dft Dft::Parse(const OpNode& node) {
  return {.axis = node.Int("axis", -2),
          .inverse = node.Int("inverse") != 0,
          .onesided = node.Int("onesided") != 0};
}

void Dft::Infer(ShapeContext& ctx) const {
  ctx.CheckSingleElement(2);
  if (!ctx.HasRank(0)) return;
  Dims dims = ctx.Input(0).dims();
  const int rank = ctx.Input(0).rank();
  if (rank < 2) {
    Fail<ShapeError>(
        "{} has too few axes. Give it one for the signal and a last one for the parts.",
        ctx.DescribeInput(0));
  }
  const bool to_real = inverse && onesided;
  CheckParts(ctx, to_real ? 2 : 1, onesided && !inverse ? 1 : 2);
  dims.back() = to_real ? 1 : 2;

  const std::optional<std::vector<int64_t>> given =
      ctx.HasInput(2) ? ctx.Ints(2) : std::vector{axis};
  if (given) {
    const int along = ctx.Axis("axis", given->at(0), rank);
    if (along == rank - 1) {
      Fail<ShapeError>("axis is {}, which holds the real and imaginary parts. Use an earlier axis.",
                       given->at(0));
    }
    const Dim length = ctx.HasInput(1) ? SizeInput(ctx, 1, "dft_length", 1)
                       : to_real       ? 2 * (dims[along] - 1)
                                       : dims[along];
    CheckAtLeast(length, 1, "the length of the signal");
    dims[along] = onesided && !inverse ? FloorDiv(length, 2) + 1 : length;
  } else if (onesided || ctx.HasInput(1)) {
    for (int i = 0; i < rank - 1; ++i) dims[i] = Dim::Unknown();
  }
  ctx.SetDims(0, std::move(dims));
}

Schema Stft::Describe() {
  return Schema("STFT", {17}, "The Fourier transform of each frame of a signal.")
      .Input("signal", "T1", kNoDiff)
      .Input("frame_step", "T2", kNoDiff)
      .Input("window", "T1", kOptional | kNoDiff)
      .Input("frame_length", "T2", kOptional | kNoDiff)
      .Output("output", "T1", kNoDiff)
      .Attr("onesided", 1)
      .Allow("T1", kFloatTypes | kBFloat16)
      .Allow("T2", kIndexTypes);
}

void Stft::Infer(ShapeContext& ctx) const {
  // PyTorch exports a real signal without the axis of parts.
  const bool is_bare = ctx.HasRank(0) && ctx.Input(0).rank() == 2;
  const Dims signal = ctx.InputDims(0, is_bare ? 2 : 3);
  if (ctx.HasRank(0) && !is_bare) CheckParts(ctx, 1, 2);
  const Dim step = SizeInput(ctx, 1, "frame_step", 1);
  Dim length = ctx.HasInput(2) ? ctx.InputDims(2, 1)[0] : signal[1];
  if (ctx.HasInput(3)) {
    const Dim given = SizeInput(ctx, 3, "frame_length", 1);
    length =
        ctx.HasInput(2) ? ctx.Unify(length, given, "the window's size and frame_length") : given;
  }
  CheckAtLeast(length, 1, "the length of a frame");
  if ((signal[1] - length).UpperBound() < 0) {
    Fail<ShapeError>("{} is shorter than one frame of {} samples. Pad the signal.",
                     ctx.DescribeInput(0), length);
  }
  ctx.SetDims(0, {signal[0], FloorDiv(signal[1] - length, step) + 1,
                  onesided ? FloorDiv(length, 2) + 1 : length, 2});
}

std::vector<Schema> CosineWindow::Describe() {
  const auto describe = [](std::string_view name, std::vector<int> versions,
                           std::string_view doc) -> Schema {
    return Schema(name, std::move(versions), doc)
        .Input("size", "T1", kNoDiff)
        .Output("output", "T2", kNoDiff)
        .Attr("output_datatype", 1)
        .Attr("periodic", 1)
        .Allow("T1", kIndexTypes)
        .Allow("T2", kNumericTypes | kBFloat16);
  };
  return {describe("BlackmanWindow", {17}, "The window 0.42 - 0.5 cos(t) + 0.08 cos(2t)."),
          describe("HammingWindow", {17, 29}, "The window alpha - beta cos(t).")
              .Attr("alpha", 0.54, Since(29))
              .Attr("beta", 0.46, Since(29)),
          describe("HannWindow", {17}, "The window 0.5 - 0.5 cos(t).")};
}

CosineWindow CosineWindow::Parse(const OpNode& node) {
  const bool periodic = node.Int("periodic") != 0;
  const ElementType type = OutputType(node);
  if (node.op_type() == "BlackmanWindow") return {0.42, 0.5, 0.08, periodic, type};
  if (node.Has("alpha")) return {node.Float("alpha"), node.Float("beta"), 0, periodic, type};
  if (node.op_type() == "HammingWindow") return {25.0 / 46, 21.0 / 46, 0, periodic, type};
  return {0.5, 0.5, 0, periodic, type};
}

void CosineWindow::Infer(ShapeContext& ctx) const {
  ctx.SetOutput(0, {type, {SizeInput(ctx, 0, "size", 0)}});
}

Schema MelWeightMatrix::Describe() {
  return Schema("MelWeightMatrix", {17}, "Triangular filters that map a spectrum to the mel scale.")
      .Input("num_mel_bins", "T1", kNoDiff)
      .Input("dft_length", "T1", kNoDiff)
      .Input("sample_rate", "T1", kNoDiff)
      .Input("lower_edge_hertz", "T2", kNoDiff)
      .Input("upper_edge_hertz", "T2", kNoDiff)
      .Output("output", "T3", kNoDiff)
      .Attr("output_datatype", 1)
      .Allow("T1", kIndexTypes)
      .Allow("T2", kFloatTypes | kBFloat16)
      .Allow("T3", kNumericTypes | kBFloat16);
}

MelWeightMatrix MelWeightMatrix::Parse(const OpNode& node) { return {OutputType(node)}; }

void MelWeightMatrix::Infer(ShapeContext& ctx) const {
  SizeInput(ctx, 2, "sample_rate", 1);
  ctx.CheckSingleElement(3);
  ctx.CheckSingleElement(4);
  ctx.SetOutput(0, {type,
                    {FloorDiv(SizeInput(ctx, 1, "dft_length", 1), 2) + 1,
                     SizeInput(ctx, 0, "num_mel_bins", 0)}});
}

SARD_REGISTER_OPS(SignalOps);

}  // namespace sard::ops
