#include "sard/serialize.h"

#include <gtest/gtest.h>

#include "sard/error.h"
#include "sard/text.h"

namespace sard {
namespace {

using namespace std::string_literals;

template <class Part>
void ExpectRoundTrip(const std::string& text) {
  EXPECT_EQ(ToText(Deserialize<Part>(Bytes(Serialize(ParseText<Part>(text))))), text);
}

TEST(SerializeTest, PartsSurviveBothFormats) {
  ExpectRoundTrip<ValueType>("map(int64, seq(float[n, ?, 3]))");
  ExpectRoundTrip<StoredTensor>("int8[2] w = {-1, 2}");
  ExpectRoundTrip<Attribute>("pads = [0, 1]");
  ExpectRoundTrip<Node>("[n] y = a.b.Op:v <alpha = 0.5> (x, \"\", z)");
  ExpectRoundTrip<Graph>("g (float x) => (y) {\n  y = Neg (x)\n}");
  ExpectRoundTrip<Function>(
      "<\n  domain: \"d\",\n  opset_import: [\"\": 21]\n>\nf <a, b = 1> (x) => (x) {\n}");
}

TEST(SerializeTest, ContainersHaveTheFieldsOfOnnxData) {
  const Tensor seven = Tensor::Of<uint8_t>({}, {7});
  const std::string tensor = "\x10\x02\x4a\x01\x07";
  const std::string items = "\x10\x01\x1a\x05" + tensor;
  EXPECT_EQ(SerializeValue(seven), tensor);
  EXPECT_EQ(SerializeValue(Value::Sequence({seven})), items);
  EXPECT_EQ(SerializeValue(Value::Optional(Value::Sequence({seven}))), "\x10\x03\x2a\x09" + items);
  EXPECT_EQ(SerializeValue(Value::Map(Tensor::Of<int64_t>({1}, {5}), {seven})),
            "\x10\x07\x18\x05\x2a\x09" + items);
}

TEST(SerializeTest, NestedValuesReadBack) {
  const Tensor scores = Tensor::Of<float>({2}, {1, 2});
  const Value map = Value::Map(Tensor::Of<std::string>({1}, {"cat"}), {scores});
  const Value read =
      DeserializeValue(Bytes(SerializeValue(Value::Sequence({map, map}))), ValueKind::kSequence);
  ASSERT_EQ(read.items().size(), 2);
  EXPECT_TRUE(Identical(read.items()[1].keys(), map.keys()));
  EXPECT_TRUE(Identical(read.items()[1].items()[0].tensor(), scores));
  EXPECT_TRUE(DeserializeValue(Bytes(), ValueKind::kOptional).items().empty());
}

TEST(SerializeTest, FaultyValuesAreRefused) {
  const Bytes vector(SerializeValue(Tensor::Of<float>({2}, {1, 2})));
  EXPECT_THROW(DeserializeValue(vector, ValueKind::kSequence), FormatError);
  EXPECT_THROW(DeserializeValue(vector, ValueKind::kTensor, {.limits = {.max_memory = 7}}),
               LimitError);
  EXPECT_THROW(DeserializeValue(Bytes("\x10\x07\x18\x05"s), ValueKind::kMap), FormatError);
}

}  // namespace
}  // namespace sard
