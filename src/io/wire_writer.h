#pragma once

#include <string>
#include <unordered_map>
#include <vector>

#include "io/field_writer.h"
#include "sard/model.h"

namespace sard::io {

// The tensors whose bytes go to a data file, in place of the model's own.
struct DataFileLayout {
  std::string location;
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
  void Write(const Metadata::value_type& entry);
  void WriteTensorType(const ValueType& type);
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
