// Constant weights in their packed form, and when they come to have it.
//
// Fresh memory costs more than anything else in a start: on a virtual machine, up to 4 ms for each
// MB. So the float weights of a mapped file touch theirs only when they are used a second time. The
// first use packs them into memory that the layers take turns with.
#pragma once

#include <cstdint>
#include <memory>
#include <vector>

#include "base/function_ref.h"
#include "base/thread_pool.h"
#include "cpu/matrix.h"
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

// Uninitialised memory for packed weights.
std::shared_ptr<std::byte> AllocateWeights(int64_t bytes);

// Copies share the weights. Packing gives back the mapped pages that it has read, so
// a weight is never held twice.
class PackedWeights {
 public:
  // The matrix is valid while this lives, which must be within one run of a kernel.
  struct Loan {
    Matrix matrix;
    std::shared_ptr<const void> memory = nullptr;
  };

  PackedWeights() = default;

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

  // The sizes and the format. Its data is null.
  const Matrix& shape() const { return shape_; }
  // Empty for no weights.
  Loan Borrow(ThreadPool& pool) const;
  // The same for one item, in parts that have whole panels of columns, so that a loan stays small.
  void ForEachPart(ThreadPool& pool,
                   FunctionRef<void(const Matrix& part, int64_t first_column)> use) const;

 private:
  struct Store;

  // `items` uninitialised matrices, which `Borrow` gives at once.
  PackedWeights(int64_t items, const Matrix& shape);
  // Packs floats into them, now or when they are used.
  void Read(const Bytes& source, ThreadPool& pool);

  Matrix shape_;
  std::shared_ptr<Store> store_;
};

// The elements, or zeros if there is no tensor, padded to whole panels.
std::vector<float> PackBias(const StoredTensor* bias, int64_t size);

}  // namespace sard::cpu
