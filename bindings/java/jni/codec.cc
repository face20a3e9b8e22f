#include "codec.h"

#include <bit>
#include <cstring>

namespace sard::java {
namespace {

// The tags of Value's classes, of Port.Arity and of Port.Gradient.
enum class Tag { kTensor, kSequence, kMap, kOptional };
enum class Arity { kOne, kOneOrNone, kMany, kManyMixed };
enum class Gradient { kUnknown, kYes, kNo };

// Weights below this size are cheaper to copy to Java than to track.
constexpr size_t kSmallestShared = 4096;

[[noreturn]] void FailMessage() {
  throw InputError("an argument holds an object of the wrong class. Look for unchecked casts.");
}

std::string ReadArray(jobject array, jsize offset, jsize size) {
  std::string bytes(size, '\0');
  Env()->GetByteArrayRegion(static_cast<jbyteArray>(array), offset, size,
                            reinterpret_cast<jbyte*>(bytes.data()));
  RethrowPending();
  return bytes;
}

}  // namespace

jsize CheckedLength(size_t bytes) {
  if (bytes > INT32_MAX - 8) {
    throw LimitError(std::to_string(bytes) +
                     " bytes do not fit in one Java buffer. Split the tensor, or use Model.save "
                     "and Session.open with paths.");
  }
  return static_cast<jsize>(bytes);
}

const Operations& AllOperations() {
  // Never destroyed, as a daemon thread may be in a call when the process exits.
  static const Operations* const all = [] {
    auto* operations = new Operations;
    AddModelOperations(*operations);
    AddToolkitOperations(*operations);
    AddSchemaOperations(*operations);
    AddSessionOperations(*operations);
    return operations;
  }();
  return *all;
}

Decoder::Decoder(jobjectArray message) : message_(message) {
  auto* array = static_cast<jbyteArray>(Env()->GetObjectArrayElement(message, 0));
  bytes_ = ReadArray(array, 0, Env()->GetArrayLength(array));
  Env()->DeleteLocalRef(array);
}

std::string_view Decoder::Take(size_t size) {
  if (size > bytes_.size() - position_) FailMessage();
  position_ += size;
  return std::string_view(bytes_).substr(position_ - size, size);
}

int64_t Decoder::Word() {
  int64_t word = 0;
  std::memcpy(&word, Take(sizeof word).data(), sizeof word);
  return word;
}

jobject Decoder::NextObject() {
  jobject object = Env()->GetObjectArrayElement(message_, next_object_++);
  RethrowPending();
  return object;
}

std::any Decoder::OpenHandle() {
  jobject handle = NextObject();
  std::any content = Open(handle);
  Env()->DeleteLocalRef(handle);
  return content;
}

void Decoder::Read(float& x) { x = std::bit_cast<float>(Get<int32_t>()); }
void Decoder::Read(std::string& x) { x = Take(Word()); }

void Decoder::Read(Ref& x) {
  jobject object = NextObject();
  x = Keep(object);
  Env()->DeleteLocalRef(object);
}

void Decoder::Read(Bytes& x) {
  const auto [is_direct, offset, size] = Get<std::tuple<bool, jsize, jsize>>();
  jobject object = NextObject();
  if (!is_direct) {
    x = Bytes(ReadArray(object, offset, size));
  } else if (size > 0) {
    x = Bytes(static_cast<char*>(Env()->GetDirectBufferAddress(object)) + offset, size,
              Keep(object));
  }
  Env()->DeleteLocalRef(object);
}

void Decoder::Read(Dim& x) {
  const auto expression = Get<std::optional<std::shared_ptr<Dim>>>();
  const int64_t number = Word();
  const auto symbol = Get<std::optional<std::string>>();
  x = expression ? **expression : symbol ? Dim::Symbol(*symbol) : Dim(number);
}

void Decoder::Read(ValueType& x) {
  const auto kind = Get<ValueKind>();
  const auto element_type = Get<ElementType>();
  const auto dims = Get<std::optional<Dims>>();
  const ValueType item = Get<std::optional<ValueType>>().value_or(ValueType());
  switch (kind) {
    case ValueKind::kUnknown: break;
    case ValueKind::kTensor:
      x = dims ? ValueType(element_type, *dims) : ValueType(element_type);
      break;
    case ValueKind::kSparseTensor: x = ValueType::SparseTensor(element_type, dims); break;
    case ValueKind::kSequence: x = ValueType::Sequence(item); break;
    case ValueKind::kMap: x = ValueType::Map(element_type, item); break;
    case ValueKind::kOptional: x = ValueType::Optional(item); break;
    case ValueKind::kOpaque: x = ValueType::Opaque("", ""); break;
  }
  x.set_notes(Get<ValueType::Notes>());
}

Tensor Decoder::ReadTensor() {
  const auto data = Get<Bytes>();
  const Shape shape = Get<std::vector<int64_t>>();
  const auto strings = Get<std::vector<std::string>>();
  const auto type = Get<ElementType>();
  if (type == kString) return Tensor::Of(shape, strings);
  Tensor tensor = Tensor::View(type, shape, const_cast<char*>(data.data()), data.owner());
  if (tensor.byte_size() != data.size()) FailMessage();
  return data.empty() ? Tensor(type, shape) : tensor;
}

void Decoder::Read(Value& x) {
  const auto tag = Get<Tag>();
  if (tag == Tag::kTensor) {
    x = ReadTensor();
  } else if (tag == Tag::kSequence) {
    auto items = Get<std::vector<Value>>();
    x = Value::Sequence(std::move(items), Get<ElementType>());
  } else if (tag == Tag::kMap) {
    auto keys = Get<Tensor>();
    x = Value::Map(std::move(keys), Get<std::vector<Value>>());
  } else {
    x = Word() ? Value::Optional(Get<Value>()) : Value::EmptyOptional();
  }
}

void Decoder::Read(TypeSet& x) {
  for (const std::string& name : Get<std::vector<std::string>>()) x = x | TypeSet::Parse(name);
}

void Decoder::Read(Port& x) {
  constexpr std::array<unsigned, 4> kArities = {kSingle, kOptional, kVariadic,
                                                kVariadic | kHeterogeneous};
  constexpr std::array<unsigned, 3> kGradients = {0, kDifferentiable, kNotDifferentiable};
  Read(x.name);
  Read(x.type);
  x.flags = kArities.at(Word());
  Read(x.min_arity);
  x.flags |= kGradients.at(Word());
  Read(x.doc);
}

jobjectArray Encoder::Finish() {
  jobjectArray message = NewMessage(static_cast<jsize>(objects_.size() + 1));
  for (size_t i = 0; i <= objects_.size(); ++i) {
    jobject object = i == 0 ? NewArray(bytes_) : objects_[i - 1]();
    Env()->SetObjectArrayElement(message, static_cast<jsize>(i), object);
    RethrowPending();
    Env()->DeleteLocalRef(object);
  }
  return message;
}

void Encoder::Word(int64_t x) { bytes_.append(reinterpret_cast<const char*>(&x), sizeof x); }
void Encoder::Write(float x) { Word(std::bit_cast<int32_t>(x)); }

void Encoder::Write(std::string_view x) {
  Write(x.size());
  bytes_ += x;
}

void Encoder::WriteCopy(const Bytes& x) {
  Put(false, 0, x.size());
  objects_.emplace_back([x] { return NewArray(x.view()); });
}

void Encoder::Write(const Bytes& given) {
  const Bytes x = given.Loaded();  // A buffer cannot be read late.
  if (x.size() < kSmallestShared || !x.owner()) return WriteCopy(x);
  // What came from a Java buffer goes back as a slice of it, so owners never form a chain.
  if (jobject buffer = KeptBy(x.owner())) {
    Put(true, x.data() - static_cast<char*>(Env()->GetDirectBufferAddress(buffer)), x.size());
    objects_.emplace_back([x] { return Env()->NewLocalRef(KeptBy(x.owner())); });
  } else {
    Put(true, 0, x.size());
    objects_.emplace_back([x] { return NewBuffer(x); });
  }
}

void Encoder::Write(const Dim& x) {
  // Text would lose which unknowns are the same, so all but numbers and names stay native.
  const bool is_plain = x.is_number() || x.is_symbol();
  Put(is_plain ? std::nullopt : std::optional(std::make_shared<Dim>(x)),
      x.is_number() ? x.number() : 0, x.is_symbol() ? std::optional(ToString(x)) : std::nullopt);
}

void Encoder::Write(const ValueType& x) {
  const bool has_item = x.kind() == ValueKind::kSequence || x.kind() == ValueKind::kMap ||
                        x.kind() == ValueKind::kOptional;
  Put(x.kind(), x.element_type(), x.has_rank() ? std::optional(x.dims()) : std::nullopt,
      has_item ? std::optional(x.item()) : std::nullopt, x.notes());
}

// Results are copied to the Java heap, where the collector sees their size.
void Encoder::Write(const Tensor& x) {
  const bool is_text = x.type() == kString;
  Write(Tag::kTensor);
  WriteCopy(is_text ? Bytes() : Bytes(x.bytes(), x.byte_size(), x.owner()));
  Put(x.shape().ToVector(), is_text ? x.ToVector<std::string>() : std::vector<std::string>(),
      x.type());
}

void Encoder::Write(const Value& x) {
  if (x.kind() == ValueKind::kSequence) {
    Put(Tag::kSequence, x.items(), x.element_type());
  } else if (x.kind() == ValueKind::kMap) {
    Put(Tag::kMap, x.keys(), x.items());
  } else if (x.kind() == ValueKind::kOptional) {
    Put(Tag::kOptional, x.items());
  } else {
    Write(x.tensor());
  }
}

void Encoder::Write(const Port& x) {
  const Arity many = x.flags & kHeterogeneous ? Arity::kManyMixed : Arity::kMany;
  const Arity one = x.flags & kOptional ? Arity::kOneOrNone : Arity::kOne;
  const Gradient other = x.flags & kNotDifferentiable ? Gradient::kNo : Gradient::kUnknown;
  Put(x.name, x.type, x.flags & kVariadic ? many : one, x.min_arity,
      x.flags & kDifferentiable ? Gradient::kYes : other, x.doc);
}

}  // namespace sard::java
