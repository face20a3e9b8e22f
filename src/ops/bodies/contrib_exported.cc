// What exporters wrote while the standard had no operator for it, or before it withdrew one.
#include <algorithm>

#include "base/arithmetic.h"
#include "ops/bodies/contrib_body.h"

namespace sard::ops {
namespace {

Term GridSample(Emitter& e) {
  constexpr const char* kModes[] = {"linear", "nearest", "cubic"};
  CheckRank(e.Input(0), 4);
  std::vector<Attribute> attributes = Forward(e, {"align_corners", "padding_mode"});
  attributes.emplace_back("mode",
                          kModes[e.node().Choice("mode", {"bilinear", "nearest", "bicubic"})]);
  return e.Op("GridSample", e.Inputs(), std::move(attributes));
}

Term Trilu(Emitter& e) { return e.Op("Trilu", e.Inputs(), Forward(e, {"upper"})); }

// One row of A at a time, so that the differences take no more room than B. A matrix product would
// be quicker, but loses the distances between points that are far from the origin.
Term CDist(Emitter& e) {
  const bool takes_root = e.node().Choice("metric", {"sqeuclidean", "euclidean"}) == 1;
  const Term a = e.Input(0);
  CheckRank(a, 2);
  CheckRank(e.Input(1), 2);
  const Term b = Expect(e, e.Input(1), 1, a.dim(1), e.Size(a, 1));
  Graph body = e.Subgraph("row", {ValueType(a.element_type())}, [&](const Terms& in) -> Terms {
    Term sums = e.Reduce("ReduceSumSquare", b - in[0], {1}, false);
    sums.type.set_dims({b.dim(0).is_number() ? b.dim(0) : Dim::Unknown()});
    return {sums};
  });
  const Term rows = e.Op("Scan", {a}, {{"body", std::move(body)}, {"num_scan_inputs", 1}});
  const Term y = e.ReshapeExactly(rows, e.Concat({e.Size(a, 0), e.Size(b, 0)}));
  return takes_root ? e.Op("Sqrt", {y}) : y;
}

Term Affine(Emitter& e) { return e.Input(0) * e.node().Float("alpha") + e.node().Float("beta"); }

Term ImageScaler(Emitter& e) {
  const Term x = e.Input(0);
  CheckRank(x, 4);
  const std::vector<float> bias = e.node().Floats("bias");
  if (bias.empty()) return x * e.node().Float("scale");
  const int64_t channels = std::ssize(bias);
  const Term scaled = Expect(e, x, 1, channels, e.Ints({channels})) * e.node().Float("scale");
  return scaled + e.Constant(Tensor::Of({channels, 1, 1}, bias, x.element_type()));
}

// The border is left, top, right and bottom. `scale`, a height and a width, overrides the last two.
Term Crop(Emitter& e) {
  const IntList border = e.node().Ints("border"), sizes = e.node().Ints("scale");
  const auto is_negative = [](int64_t value) { return value < 0; };
  if (border.size() != 4 || std::any_of(border.begin(), border.end(), is_negative)) {
    Fail<ModelError>("border is {}. Give four widths of 0 or more.", border);
  }
  if ((!sizes.empty() && sizes.size() != 2) ||
      std::any_of(sizes.begin(), sizes.end(), is_negative)) {
    Fail<ModelError>("scale is {}. Give a height and a width, or leave it out.", sizes);
  }
  const Term x = e.Input(0);
  CheckRank(x, 4);
  Term y = x;
  for (const int axis : {2, 3}) {
    const int64_t start = border[3 - axis], after = border[5 - axis];
    const int64_t least = CheckedAdd(start, sizes.empty() ? after : sizes[axis - 2]);
    if (SurelyLessEqual(x.dim(axis), least - 1)) {
      Fail<ShapeError>("it crops past axis {} of {}, which is {}. Give that a size of {} or more.",
                       axis, Quoted(x.name), x.type, least);
    }
    // Slice would clamp what Gather refuses.
    if (!sizes.empty() && !x.dim(axis).is_number()) {
      y = e.Gather(y, e.Op("Range", {e.Int(start), e.Int(least), e.Int(1)}), axis);
    } else {
      y = e.Slice(y, axis, start, !sizes.empty() ? least : after == 0 ? INT64_MAX : -after);
    }
  }
  return y;
}

void DefineExported(Registry& registry) {
  Define(registry,
         FloatSchema("GridSample", "The standard operator, before opset 16.", "X", "Y")
             .Input("Grid", "T")
             .Attr("align_corners", 0)
             .Attr("mode", "bilinear")
             .Attr("padding_mode", "zeros"),
         GridSample);
  Define(registry,
         ContribSchema("Trilu", "The standard operator, before opset 14.")
             .Input("X", "T")
             .Input("k", "tensor(int64)", kOptional)
             .Output("Y", "T")
             .Allow("T", kNumericTypes | kBFloat16 | kBool)
             .Attr("upper", 1),
         Trilu);
  Define(registry,
         FloatSchema("CDist", "The distance from each row of A to each row of B.", "A", "C")
             .Input("B", "T")
             .Attr("metric", "sqeuclidean"),
         CDist);
  Define(registry,
         FloatSchema("Affine", "alpha * x + beta. In the default domain of old files.", "X", "Y")
             .Attr("alpha", 1.0)
             .Attr("beta", 0.0),
         Affine);
  Define(registry,
         FloatSchema("ImageScaler",
                     "Scales an image and shifts each channel. In the default domain of old files.",
                     "input", "output")
             .Attr("bias", AttrType::kFloats)
             .Attr("scale", 1.0),
         ImageScaler);
  Define(registry,
         FloatSchema("Crop", "Cuts the borders off an image. In the default domain of old files.",
                     "input", "output")
             .Attr("border", AttrType::kInts)
             .Attr("scale", AttrType::kInts),
         Crop);
}

[[maybe_unused]] const bool kAdded = AddBuiltInOps(DefineExported);

}  // namespace
}  // namespace sard::ops
