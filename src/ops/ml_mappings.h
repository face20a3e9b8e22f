// The operators of ai.onnx.ml that look up categories, or take or make maps.
#pragma once

#include "base/string_map.h"
#include "ops/operator.h"

namespace sard::ops {

// Finds strings, integers or floats in a list. All NaNs are equal. Of equal keys, the last counts.
class KeyIndex {
 public:
  explicit KeyIndex(const Tensor& keys);

  ElementType type() const { return type_; }
  int64_t size() const { return size_; }
  // The position in the list of this element, or -1. Floats are truncated to meet integer keys.
  int64_t Find(const Tensor& tensor, int64_t element) const;

 private:
  std::string NumberKey(const Tensor& tensor, int64_t element) const;

  ElementType type_;
  int64_t size_;
  StringMap<int64_t> positions_;
};

// LabelEncoder and CategoryMapper.
struct LabelEncoder {
  struct Table {
    KeyIndex keys;
    Tensor values;  // One for each key, and then the default.
  };

  // CategoryMapper and the first LabelEncoder have one for each direction.
  std::vector<Table> tables;

  static std::vector<Schema> Describe();
  static LabelEncoder Parse(const OpNode& node);
  void Infer(ShapeContext& ctx) const;

  // The table for an input of this type, or null.
  const Table* TableFor(ElementType type) const;
};

struct OneHotEncoder {
  KeyIndex categories;
  bool allows_unknown;

  static Schema Describe();
  static OneHotEncoder Parse(const OpNode& node);
  void Infer(ShapeContext& ctx) const;
};

struct DictVectorizer {
  Tensor vocabulary;

  static Schema Describe();
  static DictVectorizer Parse(const OpNode& node);
  void Infer(ShapeContext& ctx) const;
};

struct CastMap {
  ElementType type;
  // If there is one, each key is a position in a row of this width. Otherwise keys give the order.
  std::optional<int64_t> width;

  static Schema Describe();
  static CastMap Parse(const OpNode& node);
  void Infer(ShapeContext& ctx) const;
};

struct ZipMap {
  Tensor labels;

  static Schema Describe();
  static ZipMap Parse(const OpNode& node);
  void Infer(ShapeContext& ctx) const;
};

using MlMappingOps = OpList<LabelEncoder, OneHotEncoder, DictVectorizer, CastMap, ZipMap>;

}  // namespace sard::ops
