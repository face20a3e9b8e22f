#include "sard/value.h"

#include <gmock/gmock.h>

#include <thread>

#include "support/tensors.h"

namespace sard {
namespace {

using ::testing::ElementsAre;
using ::testing::HasSubstr;

Tensor Number(int64_t number) {
  Tensor tensor(kInt64, {});
  *tensor.data<int64_t>() = number;
  return tensor;
}

std::vector<int64_t> Numbers(const Value& sequence) {
  std::vector<int64_t> numbers;
  for (const Value& item : sequence.items()) numbers.push_back(item.tensor().At<int64_t>(0));
  return numbers;
}

TEST(ShapeTest, StridesThatWouldOverflowAreRefused) {
  EXPECT_THROW(Shape({1, INT64_MAX - 1, 16}).Strides(), LimitError);
}

TEST(ValueTest, AppendingLeavesOtherSequencesAlone) {
  const Value stem = Value::Sequence({Number(1)}).Appended(Number(2));
  const Value left = stem.Appended(Number(3)), right = stem.Appended(Number(4));
  EXPECT_THAT(Numbers(stem), ElementsAre(1, 2));
  EXPECT_THAT(Numbers(left), ElementsAre(1, 2, 3));
  EXPECT_THAT(Numbers(right.Appended(Number(5))), ElementsAre(1, 2, 4, 5));
}

TEST(ValueTest, AGrowingSequenceSeldomMoves) {
  Value sequence = Value::Sequence({});
  int moves = 0;
  for (int i = 0; i < 1000; ++i) {
    const Value longer = sequence.Appended(Number(i)).Owned();
    moves += longer.items().data() != sequence.items().data();
    sequence = longer;
  }
  EXPECT_LE(moves, 10);
  EXPECT_EQ(sequence.element_type(), kInt64);
}

TEST(ValueTest, ThreadsAppendToOneSequence) {
  const Value stem = Value::Sequence({Number(1)}).Appended(Number(2));
  std::vector<std::jthread> threads;
  for (int i = 0; i < 8; ++i) {
    threads.emplace_back(
        [&stem, i] { EXPECT_THAT(Numbers(stem.Appended(Number(i))), ElementsAre(1, 2, i)); });
  }
}

TEST(ValueTest, OwnedCopiesAnAppendedView) {
  int64_t number = 7;
  const Value sequence = Value::Sequence({Number(1)}).Appended(Tensor::View(kInt64, {}, &number));
  const Value owned = Value::Optional(sequence).Owned();
  number = 8;
  EXPECT_THAT(Numbers(sequence), ElementsAre(1, 8));
  EXPECT_THAT(Numbers(owned.items()[0]), ElementsAre(1, 7));
}

TEST(ValueTest, OnlyASequenceGrows) {
  EXPECT_THAT(test::MessageOf([] { Value::EmptyOptional().Appended(Number(1)); }),
              HasSubstr("kind is optional"));
}

}  // namespace
}  // namespace sard
