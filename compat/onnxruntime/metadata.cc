#include "metadata.h"

#include <vector>

#include "allocator.h"
#include "boundary.h"
#include "session.h"

namespace sard::ort {

OrtModelMetadata MetadataOf(const Model& model) {
  return {
      .producer_name = model.producer_name,
      .domain = model.domain,
      .doc = model.doc,
      .graph_name = model.graph.name,
      .graph_doc = model.graph.doc,
      .version = model.model_version,
      .custom = {model.metadata.rbegin(),
                 model.metadata.rend()},  // Of equal keys, the last counts.
  };
}

namespace {

SARD_ORT_FUNCTION(SessionGetModelMetadata, const OrtSession& session, OrtModelMetadata*& out) {
  out = new OrtModelMetadata(session.metadata);
}

SARD_ORT_RELEASE(ModelMetadata);

SARD_ORT_FUNCTION(ModelMetadataGetProducerName, const OrtModelMetadata& metadata,
                  OrtAllocator& allocator, char*& out) {
  out = AllocateText(allocator, metadata.producer_name).release();
}

SARD_ORT_FUNCTION(ModelMetadataGetDomain, const OrtModelMetadata& metadata, OrtAllocator& allocator,
                  char*& out) {
  out = AllocateText(allocator, metadata.domain).release();
}

SARD_ORT_FUNCTION(ModelMetadataGetDescription, const OrtModelMetadata& metadata,
                  OrtAllocator& allocator, char*& out) {
  out = AllocateText(allocator, metadata.doc).release();
}

SARD_ORT_FUNCTION(ModelMetadataGetGraphName, const OrtModelMetadata& metadata,
                  OrtAllocator& allocator, char*& out) {
  out = AllocateText(allocator, metadata.graph_name).release();
}

SARD_ORT_FUNCTION(ModelMetadataGetGraphDescription, const OrtModelMetadata& metadata,
                  OrtAllocator& allocator, char*& out) {
  out = AllocateText(allocator, metadata.graph_doc).release();
}

SARD_ORT_FUNCTION(ModelMetadataGetVersion, const OrtModelMetadata& metadata, int64_t& out) {
  out = metadata.version;
}

SARD_ORT_FUNCTION(ModelMetadataLookupCustomMetadataMap, const OrtModelMetadata& metadata,
                  OrtAllocator& allocator, std::string_view key, char*& out) {
  const char* value = Find(metadata.custom, key);
  out = value ? AllocateText(allocator, value).release() : nullptr;
}

SARD_ORT_FUNCTION(ModelMetadataGetCustomMetadataMapKeys, const OrtModelMetadata& metadata,
                  OrtAllocator& allocator, char**& keys, int64_t& count) {
  std::vector<Allocated<char>> texts;
  for (const auto& [key, value] : metadata.custom) texts.push_back(AllocateText(allocator, key));
  keys = Allocate<char*>(allocator, texts.size()).release();
  count = std::ssize(texts);
  for (int64_t i = 0; i < count; ++i) keys[i] = texts[i].release();
}

}  // namespace
}  // namespace sard::ort
