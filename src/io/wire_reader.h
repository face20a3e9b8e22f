#pragma once

#include <string>
#include <vector>

#include "io/external_data.h"
#include "io/field_reader.h"
#include "sard/limits.h"
#include "sard/model.h"

namespace sard::io {

// Reads ONNX's messages. Weights stay in the source, or in `files`, and are not touched.
class WireReader {
 public:
  WireReader(const Limits& limits, ExternalFiles& files) : limits_(limits), files_(files) {}

  void Read(Message message, Model& model);
  void Read(Message message, Graph& graph);
  void Read(Message message, Node& node);
  void Read(Message message, Attribute& attribute);
  void Read(Message message, Function& function);
  void Read(Message message, ValueInfo& info);
  void Read(Message message, ValueType& type);
  void Read(Message message, StoredTensor& tensor);
  void Read(Message message, SparseTensor& tensor);

 private:
  struct TypeParts;

  void Read(Message message, TrainingInfo& info);
  static void Read(Message message, Opset& opset);
  static void Read(Message message, QuantizationAnnotation& annotation);
  void ReadAttributeValue(const FieldReader& field, Attribute& attribute);
  void ReadTypeKind(const FieldReader& kind, TypeParts& parts);
  // Returns the unknown fields.
  std::string ReadShape(Message message, TypeParts& parts) const;

  template <class T>
  void Append(const FieldReader& field, std::vector<T>& list) {
    Read(field.Content(), list.emplace_back());
  }

  Limits limits_;
  ExternalFiles& files_;
  int graph_depth_ = 0;
  int type_depth_ = 0;
  int64_t node_count_ = 0;
};

}  // namespace sard::io
