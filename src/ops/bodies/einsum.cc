// Einsum as transposes, matrix products and sums.
#include <algorithm>

#include "ops/bodies/numerics.h"

namespace sard::ops {
namespace {

// A value, and a label for each of its axes.
struct Operand {
  Term value;
  std::string labels;
};

bool Has(const std::string& labels, char label) { return labels.find(label) != std::string::npos; }

std::string Filter(std::string labels, FunctionRef<bool(char)> keeps) {
  std::erase_if(labels, [&](char label) { return !keeps(label); });
  return labels;
}

// The axes under "..." get labels that are no letters, counted from the last.
std::string SpellOut(std::string labels, int hidden_axes) {
  const size_t place = labels.find("...");
  if (place == std::string::npos) return labels;
  std::string hidden;
  for (int i = hidden_axes; i > 0; --i) hidden += static_cast<char>(i);
  return labels.replace(place, 3, hidden);
}

// Orders the axes as `wanted`, with a size of 1 for each label that the operand lacks.
Term Align(Emitter& e, const Operand& x, const std::string& wanted) {
  IntList permutation, missing;
  for (size_t i = 0; i < wanted.size(); ++i) {
    const size_t place = x.labels.find(wanted[i]);
    if (place == std::string::npos) {
      missing.push_back(static_cast<int64_t>(i));
    } else {
      permutation.push_back(static_cast<int64_t>(place));
    }
  }
  return e.Unsqueeze(e.Transpose(x.value, permutation), missing);
}

Operand SumAllBut(Emitter& e, const Operand& x, const std::string& needed) {
  IntList axes;
  for (size_t i = 0; i < x.labels.size(); ++i) {
    if (!Has(needed, x.labels[i])) axes.push_back(static_cast<int64_t>(i));
  }
  if (axes.empty()) return x;
  return {e.Reduce("ReduceSum", x.value, axes, false),
          Filter(x.labels, [&](char label) { return Has(needed, label); })};
}

// One shared label is summed by MatMul, and all others are its batch axes.
Operand Multiply(Emitter& e, const Operand& a, const Operand& b, const std::string& needed) {
  constexpr char kNoRow = '<', kNoColumn = '>';
  const std::string rows = kNoRow + Filter(a.labels, [&](char l) { return !Has(b.labels, l); });
  const std::string columns =
      kNoColumn + Filter(b.labels, [&](char l) { return !Has(a.labels, l); });
  const std::string all = a.labels + columns.substr(1);
  const std::string inner =
      Filter(a.labels, [&](char l) { return l >= 'A' && Has(b.labels, l) && !Has(needed, l); });
  if (inner.empty()) return {e.Op("Mul", {Align(e, a, all), Align(e, b, all)}), all};
  const char row = rows.back(), column = columns.back(), sum = inner.back();
  const std::string batch =
      Filter(all, [&](char l) { return l != row && l != column && l != sum; });
  return {e.Op("MatMul", {Align(e, a, batch + row + sum), Align(e, b, batch + sum + column)}),
          batch + row + column};
}

Term Einsum(Emitter& e) {
  const std::string equation = Filter(e.node().String("equation"), [](char c) { return c != ' '; });
  const size_t arrow = equation.find("->");
  const std::string left = equation.substr(0, arrow) + ',';
  std::vector<Operand> operands;
  int most_hidden = 0;
  size_t start = 0;
  for (const Term& input : e.Inputs()) {
    const size_t end = left.find(',', start);
    std::string labels = left.substr(start, end - start);
    start = end + 1;
    if (Has(labels, '.')) {
      const int hidden = input.rank() + 3 - static_cast<int>(labels.size());
      most_hidden = std::max(most_hidden, hidden);
      labels = SpellOut(labels, hidden);
    }
    if (!Filter(labels, [&](char l) { return labels.find(l) != labels.rfind(l); }).empty()) {
      Fail<UnsupportedError>("the equation {} takes a diagonal, which has no rewrite.",
                             Quoted(equation));
    }
    operands.push_back({Widened(e, input), labels});
  }
  std::string result =
      Filter(left, [&](char l) { return l >= 'A' && left.find(l) == left.rfind(l); });
  std::sort(result.begin(), result.end());
  result = SpellOut(arrow == std::string::npos ? "..." + result : equation.substr(arrow + 2),
                    most_hidden);

  // What the result and the operands from each one onwards need.
  std::vector<std::string> needed(operands.size() + 1, result);
  for (size_t i = operands.size(); i-- > 0;) {
    const std::string& later = needed[i + 1];
    needed[i] = later + Filter(operands[i].labels, [&](char l) { return !Has(later, l); });
  }
  Operand product = SumAllBut(e, operands[0], needed[1]);
  for (size_t i = 1; i < operands.size(); ++i) {
    const Operand next = SumAllBut(e, operands[i], product.labels + needed[i + 1]);
    product = SumAllBut(e, Multiply(e, product, next, needed[i + 1]), needed[i + 1]);
  }
  return e.CastLike(Align(e, product, result), e.Input(0));
}

[[maybe_unused]] const bool kAdded = AddBodies({{"Einsum", 12, Einsum}});

}  // namespace
}  // namespace sard::ops
