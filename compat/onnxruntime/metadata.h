#pragma once

#include <cstdint>
#include <string>

#include "key_values.h"
#include "sard/model.h"

namespace sard::ort {

struct OrtModelMetadata {
  std::string producer_name, domain, doc, graph_name, graph_doc;
  int64_t version = 0;
  Entries custom;
};

OrtModelMetadata MetadataOf(const Model& model);

}  // namespace sard::ort
