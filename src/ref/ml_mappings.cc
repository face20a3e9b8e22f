#include "ops/ml_mappings.h"

#include "base/arithmetic.h"
#include "ref/cast.h"
#include "ref/chunks.h"
#include "ref/reference.h"

namespace sard::ref {
namespace {

void Run(const ops::LabelEncoder& op, StepContext& ctx) {
  const Tensor& x = ctx.Input(0);
  const ops::LabelEncoder::Table& table = *op.TableFor(x.type());
  for (int64_t i = 0; i < x.size(); ++i) {
    const int64_t found = table.keys.Find(x, i);
    CopyElements(table.values, found < 0 ? table.keys.size() : found, ctx.Output(0), i);
  }
}
SARD_REFERENCE_KERNEL(LabelEncoder);

void Run(const ops::OneHotEncoder& op, StepContext& ctx) {
  const Tensor& x = ctx.Input(0);
  float* y = ctx.Output(0).data<float>();
  std::fill_n(y, ctx.Output(0).size(), 0);
  for (int64_t i = 0; i < x.size(); ++i, y += op.categories.size()) {
    if (const int64_t found = op.categories.Find(x, i); found >= 0) {
      y[found] = 1;
    } else if (!op.allows_unknown) {
      Fail<RunError>(
          "{} is not one of the {} categories. Pass a known one, or set zeros to 1.",
          x.type() == kString ? Quoted(x.At<std::string>(i)) : Format("{}", x.At<double>(i)),
          op.categories.size());
    }
  }
}
SARD_REFERENCE_KERNEL(OneHotEncoder);

const Tensor& ScalarItem(const Value& map, int64_t index) {
  const Tensor& item = map.items()[index].tensor();
  if (item.size() != 1)
    Fail<RunError>("a value in the map has the shape {}. Give each key one element.", item.shape());
  return item;
}

void Run(const ops::DictVectorizer& op, StepContext& ctx) {
  const Value& map = ctx.InputValue(0);
  Tensor& output = ctx.Output(0);
  const ops::KeyIndex keys(map.keys());
  const Tensor zero(output.type(), {});
  for (int64_t i = 0; i < output.size(); ++i) {
    const int64_t found = keys.size() == 0 ? -1 : keys.Find(op.vocabulary, i);
    CopyElements(found < 0 ? zero : ScalarItem(map, found), 0, output, i);
  }
}
SARD_REFERENCE_KERNEL(DictVectorizer);

void Run(const ops::CastMap& op, StepContext& ctx) {
  const Value& map = ctx.InputValue(0);
  const std::vector<int64_t> keys = map.keys().ToVector<int64_t>();
  std::vector<int64_t> sorted = keys;
  std::sort(sorted.begin(), sorted.end());
  Tensor& output = op.width ? ctx.Output(0) : ctx.AllocateOutput(0, {1, std::ssize(keys)});
  Tensor element(op.type, {});
  CastTensor(Tensor(kInt64, {}), element);
  CopyStrided(element, 0, {output.size()}, {0}, output);
  for (int64_t i = 0; i < std::ssize(keys); ++i) {
    const int64_t at =
        op.width ? keys[i]
                 : std::lower_bound(sorted.begin(), sorted.end(), keys[i]) - sorted.begin();
    if (at < 0 || at >= output.size()) {
      Fail<RunError>("the map has the key {}, but max_map is {}. Use keys from 0 to {}.", at,
                     output.size(), output.size() - 1);
    }
    CastTensor(ScalarItem(map, i), element);
    CopyElements(element, 0, output, at);
  }
}
SARD_REFERENCE_KERNEL(CastMap);

// All maps share their keys, and their values point into one copy of the scores.
void Run(const ops::ZipMap& op, StepContext& ctx) {
  ctx.CheckMemory(CheckedMul(ctx.Input(0).size(), sizeof(Value)));
  Tensor scores = ctx.Input(0).Clone();
  const Tensor labels = op.labels.Clone();
  float* score = scores.data<float>();
  const Value scalar = Tensor::View(kFloat32, {}, nullptr);
  std::vector<Value> maps(scores.size() / op.labels.size());
  for (Value& map : maps) {
    std::vector<Value> items(op.labels.size(), scalar);
    for (Value& item : items) item.tensor().Rebind(score++, scores.owner());
    map = Value::Map(labels, std::move(items));
  }
  ctx.SetOutput(0, Value::Sequence(std::move(maps), kFloat32));
}
SARD_REFERENCE_KERNEL(ZipMap);

}  // namespace
}  // namespace sard::ref
