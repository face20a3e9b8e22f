#pragma once

#include <string>
#include <string_view>
#include <unordered_map>
#include <vector>

#include "io/field_writer.h"
#include "sard/model.h"

namespace sard::io {

// The tensors whose bytes go to a data file, in place of the model's own.
struct DataFileLayout {
  std::string location;
  int64_t stamp = INT64_MAX;  // As long as any, for measuring.
  std::unordered_map<const StoredTensor*, uint64_t> offsets;
};

// Describes ONNX's messages. Unknown fields go first, so that a member that was set after loading
// wins over the default value that is kept among them.
class WireWriter : public FieldWriter {
 public:
  explicit WireWriter(const DataFileLayout* layout = nullptr) : layout_(layout) {}

  void Write(const Model& model);
  void Write(const Graph& graph);
  void Write(const Node& node);
  void Write(const Attribute& attribute);
  void Write(const Function& function);
  void Write(const ValueInfo& info);
  void Write(const ValueType& type);
  void Write(const StoredTensor& tensor);
  void Write(const SparseTensor& tensor);

 private:
  void Write(const TrainingInfo& info);
  void Write(const Opset& opset);
  void Write(const QuantizationAnnotation& annotation);
  // `kept` is the unknown fields of the message that has the entries.
  void WriteEntries(int number, const Metadata& entries, std::string_view kept, int64_t stamp = 0);
  void WritePlace(const StoredTensor& tensor);
  void WriteTensorType(const ValueType& type, std::string_view kept);
  void WriteTypeIfSet(int number, const ValueType& type);
  void WriteElements(const StoredTensor& tensor);

  template <class T>
  void One(int number, const T& part) {
    Message(number, [&] { Write(part); });
  }
  template <class T>
  void Each(int number, const std::vector<T>& parts) {
    for (const T& part : parts) One(number, part);
  }

  const DataFileLayout* layout_;
};

}  // namespace sard::io
