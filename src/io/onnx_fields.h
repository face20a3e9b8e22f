// The field numbers of onnx.proto and onnx-data.proto.
#pragma once

namespace sard::io {

struct ModelField {
  enum {
    kIrVersion = 1,
    kProducerName = 2,
    kProducerVersion = 3,
    kDomain = 4,
    kModelVersion = 5,
    kDoc = 6,
    kGraph = 7,
    kOpset = 8,
    kMetadata = 14,
    kTrainingInfo = 20,
    kFunction = 25
  };
};

struct GraphField {
  enum {
    kNode = 1,
    kName = 2,
    kInitializer = 5,
    kDoc = 10,
    kInput = 11,
    kOutput = 12,
    kValueInfo = 13,
    kAnnotation = 14,
    kSparseInitializer = 15,
    kMetadata = 16
  };
};

struct NodeField {
  enum {
    kInput = 1,
    kOutput = 2,
    kName = 3,
    kOpType = 4,
    kAttribute = 5,
    kDoc = 6,
    kDomain = 7,
    kOverload = 8,
    kMetadata = 9
  };
};

struct AttributeField {
  enum {
    kName = 1,
    kFloat = 2,
    kInt = 3,
    kString = 4,
    kTensor = 5,
    kGraph = 6,
    kFloats = 7,
    kInts = 8,
    kStrings = 9,
    kTensors = 10,
    kGraphs = 11,
    kDoc = 13,
    kType = 14,
    kTypes = 15,
    kKind = 20,
    kReference = 21,
    kSparseTensor = 22,
    kSparseTensors = 23
  };
};

struct FunctionField {
  enum {
    kName = 1,
    kInput = 4,
    kOutput = 5,
    kAttribute = 6,
    kNode = 7,
    kDoc = 8,
    kOpset = 9,
    kDomain = 10,
    kAttributeDefault = 11,
    kValueInfo = 12,
    kOverload = 13,
    kMetadata = 14
  };
};

struct TensorField {
  enum {
    kDims = 1,
    kType = 2,
    kFloats = 4,
    kInt32s = 5,
    kStrings = 6,
    kInt64s = 7,
    kName = 8,
    kRaw = 9,
    kDoubles = 10,
    kUInt64s = 11,
    kDoc = 12,
    kExternalData = 13,
    kIsExternal = 14,
    kMetadata = 16
  };
};

struct SparseTensorField {
  enum { kValues = 1, kIndices = 2, kDims = 3 };
};

struct ValueInfoField {
  enum { kName = 1, kType = 2, kDoc = 3, kMetadata = 4 };
};

struct TypeField {
  enum {
    kTensor = 1,
    kSequence = 4,
    kMap = 5,
    kDenotation = 6,
    kOpaque = 7,
    kSparseTensor = 8,
    kOptional = 9
  };
};

struct DimField {
  enum { kValue = 1, kParam = 2, kDenotation = 3 };
};

struct TrainingField {
  enum { kInitialization = 1, kAlgorithm = 2, kInitializationBinding = 3, kUpdateBinding = 4 };
};

// For the messages of one or two fields: a metadata entry, an opset, an annotation, a shape, and
// the kinds of type.
struct PairField {
  enum { kFirst = 1, kSecond = 2 };
};

// Sard's own, in the entry for the location of external data. Other tools refuse a key that they do
// not know, but pass over a field.
struct LocationField {
  enum { kStamp = 0x5A4D };
};

// SequenceProto and OptionalProto. Items of kind k, from kTensor on, are in the field kKind + k.
struct ContainerField {
  enum {
    kName = 1,
    kKind = 2,
    kTensor = 3,
    kSparseTensor = 4,
    kSequence = 5,
    kMap = 6,
    kOptional = 7
  };
};

struct MapField {
  enum { kName = 1, kKeyType = 2, kKeys = 3, kStringKeys = 4, kValues = 5 };
};

}  // namespace sard::io
