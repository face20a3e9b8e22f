#pragma once

#include <string_view>
#include <vector>

#include "io/external_data.h"
#include "io/field_reader.h"
#include "sard/limits.h"
#include "sard/model.h"

namespace sard::io {

// Reads ONNX's messages from parts of `source`. Weights stay there, or in `files`, and are not
// touched.
class WireReader {
 public:
  WireReader(Bytes source, const Limits& limits, ExternalFiles& files)
      : source_(std::move(source)), limits_(limits), files_(files) {}

  void Read(std::string_view message, Model& model);
  void Read(std::string_view message, Graph& graph);
  void Read(std::string_view message, Node& node);
  void Read(std::string_view message, Attribute& attribute);
  void Read(std::string_view message, Function& function);
  void Read(std::string_view message, ValueInfo& info);
  void Read(std::string_view message, ValueType& type);
  void Read(std::string_view message, StoredTensor& tensor);
  void Read(std::string_view message, SparseTensor& tensor);

 private:
  struct TypeParts;

  void Read(std::string_view message, TrainingInfo& info);
  static void Read(std::string_view message, Opset& opset);
  static void Read(std::string_view message, QuantizationAnnotation& annotation);
  static void Read(std::string_view message, Metadata::value_type& entry);
  void ReadAttributeValue(const FieldReader& field, Attribute& attribute);
  void ReadTypeKind(const FieldReader& kind, TypeParts& parts);
  void ReadShape(std::string_view message, TypeParts& parts) const;

  template <class T>
  void Append(const FieldReader& field, std::vector<T>& list) {
    Read(field.View(), list.emplace_back());
  }

  Bytes source_;
  Limits limits_;
  ExternalFiles& files_;
  int graph_depth_ = 0;
  int type_depth_ = 0;
  int64_t node_count_ = 0;
};

}  // namespace sard::io
