// Every call that can be long heeds a token, and none takes the request for a fault of the model.
#include "sard/cancel.h"

#include <gtest/gtest.h>

#include <functional>
#include <string>
#include <utility>

#include "sard/check.h"
#include "sard/convert.h"
#include "sard/cost.h"
#include "sard/diff.h"
#include "sard/edit.h"
#include "sard/inline.h"
#include "sard/io.h"
#include "sard/optimize.h"
#include "sard/quantize.h"
#include "sard/random_inputs.h"
#include "sard/report.h"
#include "sard/session.h"
#include "sard/text.h"
#include "sard/verify.h"

namespace sard::test {
namespace {

constexpr const char* kModel = R"(<ir_version: 10, opset_import: ["": 17, "my": 1]>
    g (float[n, 2] x) => (float[n, 2] y) <float[2, 2] w = {1, 2, 3, 4}> {
      t = MatMul(x, w) y = my.F(t)
    }
    <domain: "my", opset_import: ["": 17]> F (a) => (b) { b = Tanh(a) })";

TEST(CancelTest, EveryCallStopsAndLeavesTheModelAsItWas) {
  Model model = ParseText<Model>(kModel);
  const std::string bytes = SerializeModel(model);
  const std::pair<const char*, std::function<void()>> calls[] = {
      {"parse", [&] { ParseText<Model>(kModel); }},
      {"load", [&] { LoadModel(Bytes(bytes)); }},
      {"serialize", [&] { SerializeModel(model); }},
      {"print", [&] { ToText(model); }},
      {"check", [&] { Check(model); }},
      {"infer", [&] { InferShapes(model); }},
      {"cost", [&] { EstimateCost(model); }},
      {"diff", [&] { Diff(model, model); }},
      {"inline", [&] { Inline(model); }},
      {"convert", [&] { Convert(model, 21); }},
      {"optimize", [&] { Optimize(model); }},
      {"quantize", [&] { Quantize(model, {}); }},
      {"extract", [&] { Extract(model, {}, {"t"}); }},
      {"draw", [&] { ToDot(model); }},
      {"report", [&] { ToHtml(model); }},
      {"make inputs", [&] { RandomInputs(model); }},
      {"verify", [&] { Verify(model); }},
      {"compile", [&] { const Program program(model); }},
  };
  for (const auto& [name, call] : calls) {
    SCOPED_TRACE(name);
    {
      const CancelScope scope(CancelToken(0));
      EXPECT_THROW(call(), CancelledError);
    }
    EXPECT_EQ(SerializeModel(model), bytes);
  }
}

}  // namespace
}  // namespace sard::test
