#include "ops/ml_linear.h"

#include "base/arithmetic.h"

namespace sard::ops {
namespace {

void ReadVectors(const OpNode& node, std::string_view name, int64_t count, LinearModel& op) {
  op.vectors = node.Floats(name);
  if (count < 1 || op.vectors.empty() || std::ssize(op.vectors) % count != 0) {
    Fail<ModelError>(
        "{} has {} elements, which do not make {} vectors. Give each vector one for each feature.",
        name, op.vectors.size(), count);
  }
  op.num_vectors = count;
  op.num_features = std::ssize(op.vectors) / count;
}

void ParseLinear(const OpNode& node, LinearModel& op) {
  op.intercepts = node.Floats("intercepts");
  if (!op.scoring.labels) op.scoring.columns = node.Int("targets");
  const bool one_margin = op.scoring.labels && op.scoring.columns == 2 && op.intercepts.size() == 1;
  if (one_margin) op.scoring.pair = Scoring::Pair::kNegated;
  ReadVectors(node, "coefficients", one_margin ? 1 : op.scoring.columns, op);
  if (op.intercepts.empty()) op.intercepts.resize(op.num_vectors);
  CheckLength("intercepts", std::ssize(op.intercepts), op.num_vectors, "class or target");
}

void ParseSupportVectors(const OpNode& node, int64_t count, int64_t coefficient_rows,
                         LinearModel& op) {
  ReadVectors(node, "support_vectors", count, op);
  op.coefficients = node.Floats("coefficients");
  CheckLength("coefficients", std::ssize(op.coefficients), CheckedMul(count, coefficient_rows),
              op.scoring.labels ? "support vector and other class" : "support vector");
  op.kernel = static_cast<LinearModel::Kernel>(
      node.Choice("kernel_type", {"LINEAR", "POLY", "RBF", "SIGMOID"}));
  if (const std::vector<float> params = node.Floats("kernel_params"); !params.empty()) {
    CheckLength("kernel_params", std::ssize(params), 3, "of gamma, coef0 and degree");
    op.gamma = params[0];
    op.coef0 = params[1];
    op.degree = params[2];
  }
}

void ParseSvmRegressor(const OpNode& node, LinearModel& op) {
  op.scoring.columns = 1;
  op.gives_sign = node.Int("one_class") != 0;
  op.intercepts = node.Floats("rho");
  CheckLength("rho", std::ssize(op.intercepts), 1, "score");
  if (node.Int("n_supports") == 0) return ReadVectors(node, "coefficients", 1, op);
  op.form = LinearModel::Form::kWeighted;
  ParseSupportVectors(node, node.Int("n_supports"), 1, op);
}

void ParseSvmClassifier(const OpNode& node, LinearModel& op) {
  const int64_t classes = op.scoring.columns, pairs = classes * (classes - 1) / 2;
  op.intercepts = node.Floats("rho");
  op.class_starts = {0};
  for (const int64_t count : node.Ints("vectors_per_class")) {
    if (count < 0) Fail<ModelError>("vectors_per_class holds {}. Use counts of 0 or more.", count);
    op.class_starts.push_back(CheckedAdd(op.class_starts.back(), count));
  }
  if (op.class_starts.back() == 0) {  // Without support vectors, each class has a hyperplane.
    ReadVectors(node, "coefficients", classes, op);
    if (op.intercepts.size() == 1) op.intercepts = std::vector(classes, op.intercepts[0]);
    return CheckLength("rho", std::ssize(op.intercepts), classes, "class");
  }
  op.form = LinearModel::Form::kPairwise;
  CheckLength("vectors_per_class", std::ssize(op.class_starts) - 1, classes, "class");
  CheckLength("rho", std::ssize(op.intercepts), pairs, "pair of classes");
  ParseSupportVectors(node, op.class_starts.back(), classes - 1, op);
  op.prob_a = node.Floats("prob_a");
  op.prob_b = node.Floats("prob_b");
  if (!op.prob_a.empty() || !op.prob_b.empty()) {
    CheckLength("prob_a", std::ssize(op.prob_a), pairs, "pair of classes");
    CheckLength("prob_b", std::ssize(op.prob_b), pairs, "pair of classes");
  } else if (classes == 2) {
    op.scoring.pair = Scoring::Pair::kNegated;
  } else {
    op.scoring.columns = pairs;
  }
}

}  // namespace

std::vector<Schema> LinearModel::Describe() {
  const auto svm = [](Schema schema) -> Schema {
    for (const char* name : {"coefficients", "kernel_params", "rho", "support_vectors"}) {
      schema.Attr(name, AttrType::kFloats);
    }
    return schema.Attr("kernel_type", "LINEAR");
  };
  return {ClassifierSchema(
              Schema("LinearClassifier", {1}, "Scores each class by a weighted sum of features."),
              "classlabels_ints")
              .RequiredAttr("coefficients", AttrType::kFloats)
              .Attr("intercepts", AttrType::kFloats)
              .Attr("multi_class", 0),
          RegressorSchema(Schema("LinearRegressor", {1}, "Predicts weighted sums of features."))
              .Attr("coefficients", AttrType::kFloats)
              .Attr("intercepts", AttrType::kFloats)
              .Attr("targets", 1),
          svm(ClassifierSchema(
                  Schema("SVMClassifier", {1}, "Classifies with a support vector machine."),
                  "classlabels_ints"))
              .Attr("prob_a", AttrType::kFloats)
              .Attr("prob_b", AttrType::kFloats)
              .Attr("vectors_per_class", AttrType::kInts),
          svm(RegressorSchema(Schema("SVMRegressor", {1},
                                     "Predicts a value, or finds outliers, by support vectors.")))
              .Attr("n_supports", 0)
              .Attr("one_class", 0)};
}

LinearModel LinearModel::Parse(const OpNode& node) {
  LinearModel op{.scoring = Scoring::Parse(node)};
  if (node.op_type().starts_with("Linear")) {
    ParseLinear(node, op);
  } else if (op.scoring.labels) {
    ParseSvmClassifier(node, op);
  } else {
    ParseSvmRegressor(node, op);
  }
  return op;
}

void LinearModel::Infer(ShapeContext& ctx) const {
  const Dim features = scoring.Infer(ctx);
  if (SurelyDifferent(features, num_features)) {
    Fail<ShapeError>("{} has {} features, but the model was fitted on {}. Pass that many.",
                     ctx.DescribeInput(0), features, num_features);
  }
}

Dim LinearModel::Flops(const ShapeContext& ctx) const {
  return NumRows(ctx) * (2 * (std::ssize(vectors) + std::ssize(coefficients)));
}

SARD_REGISTER_OPS(MlLinearOps);

}  // namespace sard::ops
