// Pack and Unpack as arithmetic on the digits of int64 numbers. No Reshape is needed, so any size
// may be 0.
#include "ops/packing.h"

#include "ops/bodies/emitter.h"

namespace sard::ops {
namespace {

// Numbers along one axis.
struct Row {
  Term values;
  Term count;  // A vector of one.
  int axis;
  int rank;

  // Lines the last axis of `x` up with this one.
  Term Aligned(Emitter& e, const Term& x, int own_rank) const {
    return e.Unsqueeze(x, Sequence(own_rank, own_rank + rank - axis - 1));
  }
};

Term Powers(Emitter& e, int64_t base, int64_t count) {
  IntList powers = {1};
  while (std::ssize(powers) < count) powers.push_back(powers.back() * base);
  return e.Ints(powers);
}

// Each `size` digits become a number. The last may lack some.
Row Joined(Emitter& e, Row row, int64_t base, int64_t size) {
  if (size == 1) return row;
  const Term groups = (row.count + e.Int(size - 1)) / e.Int(size);
  const Term places = e.Unsqueeze(e.Iota(groups) * e.Int(size), {1}) + e.Ints(Sequence(0, size));
  const Term exists = e.Cast(places < row.count, kInt64);
  const Term digits = e.Gather(row.values, places * exists, row.axis);
  const Term weights = row.Aligned(e, Powers(e, base, size) * exists, 2);
  row.values = e.Reduce("ReduceSum", digits * weights, {row.axis + 1}, false);
  row.count = groups;
  return row;
}

// Each number becomes `size` digits, of which the first `count` are kept.
Row Digits(Emitter& e, Row row, int64_t base, int64_t size, const Term& count) {
  const Term places = e.Iota(count), numbers = places / e.Int(size);
  const Term weights = e.Gather(Powers(e, base, size), places - numbers * e.Int(size));
  const Term high = e.Gather(row.values, numbers, row.axis) / row.Aligned(e, weights, 1);
  row.values = high - high / e.Int(base) * e.Int(base);
  row.count = count;
  return row;
}

Row InputRow(Emitter& e) {
  const Term x = e.Input(0);
  const int axis = x.Axis(e.node().Int("axis"));
  return {e.Cast(x, kInt64), e.Size(x, axis), axis, x.rank()};
}

Term PackBody(Emitter& e) {
  const Pack op = Pack::Parse(e.node());
  const Row numbers = Joined(e, InputRow(e), op.groups.radix, op.groups.size);
  const Row bits = Digits(e, numbers, 2, op.groups.bits, numbers.count * e.Int(op.groups.bits));
  return e.Cast(Joined(e, bits, 2, BitWidth(op.word)).values, op.word);
}

Term UnpackBody(Emitter& e) {
  const CodeGroups groups = CodeGroups::Parse(e.node());
  const Term count = e.Unsqueeze(e.Input(1), {0});
  const Term used = (count + e.Int(groups.size - 1)) / e.Int(groups.size) * e.Int(groups.bits);
  const Row bits = Digits(e, InputRow(e), 2, BitWidth(e.Input(0).element_type()), used);
  const Row codes = Digits(e, Joined(e, bits, 2, groups.bits), groups.radix, groups.size, count);
  return e.Cast(codes.values, kUInt8);
}

[[maybe_unused]] const bool kAdded =
    AddBodies({{"Pack", 29, PackBody}, {"Unpack", 29, UnpackBody}});

}  // namespace
}  // namespace sard::ops
