// Constant weights of any type, in their packed form.
#pragma once

#include <cstdint>
#include <memory>
#include <vector>

#include "base/thread_pool.h"
#include "cpu/matrix/matrix.h"
#include "sard/stored_tensor.h"

namespace sard::cpu {

class CodedMatrix;

struct NarrowOptions {
  bool transposed;  // Whether the source's rows are the columns.
  bool may_round;
  // A transposed source may be [items, columns, channels, taps], as for FromColumns.
  int64_t items = 1;
  int64_t taps = 1;
};

// Copies share the weights. A source that is packed without loss is read back from here afterwards,
// so nothing else has to hold it.
class PackedWeights {
 public:
  PackedWeights() = default;
  // `items` uninitialised matrices.
  PackedWeights(int64_t items, const Matrix& shape, ThreadPool& pool);

  // From [depth, columns].
  static PackedWeights FromRows(const Bytes& source, int64_t depth, int64_t columns,
                                ThreadPool& pool);
  // From [items, columns, channels, taps], as convolutions and recurrent layers store theirs. Each
  // item becomes a matrix whose depth runs over the taps, and within each over the channels.
  static PackedWeights FromColumns(const Bytes& source, int64_t items, int64_t columns,
                                   int64_t channels, int64_t taps, ThreadPool& pool);
  // The result is as narrow as the source, or bfloat16 if that is float.
  static PackedWeights FromCodes(const CodedMatrix& source, const NarrowOptions& options,
                                 ThreadPool& pool);

  // The first item. Empty for no weights.
  const Matrix& matrix() const { return matrix_; }

 private:
  Matrix matrix_;
  std::shared_ptr<std::byte> memory_;
};

// The elements, or zeros if there is no tensor, padded to whole panels.
std::vector<float> PackBias(const StoredTensor* bias, int64_t size);

}  // namespace sard::cpu
