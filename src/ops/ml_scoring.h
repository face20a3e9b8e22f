// What the predictors of ai.onnx.ml share: how raw scores become their outputs.
#pragma once

#include "ops/operator.h"

namespace sard::ops {

inline constexpr std::string_view kMlDomain = "ai.onnx.ml";
inline constexpr TypeSet kFeatureTypes = {kFloat32, kFloat64, kInt32, kInt64};

struct Scoring {
  enum class Transform { kNone, kSoftmax, kLogistic, kSoftmaxZero, kProbit };
  // A classifier of two classes may have just one raw score, s.
  enum class Pair {
    kNone,
    kNegated,     // The classes get -s and s.
    kComplement,  // They get 1 - s and s.
  };

  Transform transform = Transform::kNone;
  Pair pair = Pair::kNone;
  int64_t columns = 0;  // Of the output of scores.
  // A classifier has these. Its labels are output 0, and its scores output 1.
  std::optional<Tensor> labels = std::nullopt;

  // Reads post_transform and, for a classifier, the labels. Sets one column for each label.
  static Scoring Parse(const OpNode& node);
  // Input 0 is one row of features or a matrix of them. Returns the number of features.
  Dim Infer(ShapeContext& ctx) const;
};

// A predictor's schema, with its ports and the attribute post_transform.
Schema ClassifierSchema(Schema schema, std::string_view integer_labels);
Schema RegressorSchema(Schema schema);

// The number of rows in input 0, which is one row or a matrix.
Dim NumRows(const ShapeContext& ctx);

// The elements, as a vector, of the one attribute among `names` that has any: a list or a tensor.
// If none has, it gives an empty one that is there, or nothing.
std::optional<Tensor> ListAttribute(const OpNode& node,
                                    std::initializer_list<std::string_view> names);
// The same, for one that must be there.
Tensor RequiredList(const OpNode& node, std::initializer_list<std::string_view> names);

void CheckLength(std::string_view name, int64_t length, int64_t expected,
                 std::string_view one_for_each);

}  // namespace sard::ops
