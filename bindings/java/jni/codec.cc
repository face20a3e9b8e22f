#include "codec.h"

#include <bit>
#include <cstring>

namespace sard::java {
namespace {

// The tags of Value's classes.
enum class Tag { kTensor, kSequence, kMap, kOptional };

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

// Never destroyed, like the operations.
std::map<std::string, FieldNames>& Twins() {
  static auto* const twins = new std::map<std::string, FieldNames>;
  return *twins;
}

std::vector<std::string> FieldsOfTwin(Name java_class) {
  const auto found = Twins().find(java_class);
  if (found == Twins().end()) FailMessage();
  return found->second();
}

}  // namespace

bool DeclareTwin(const char* java_class, FieldNames names) {
  return Twins().emplace(java_class, names).second;
}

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
    operations->Add("fields", FieldsOfTwin);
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
  const auto dim = Get<JavaDim>();
  x = dim.expression ? **dim.expression : dim.symbol ? Dim::Symbol(*dim.symbol) : Dim(dim.number);
}

void Decoder::Read(ValueType& x) {
  const auto [kind, element_type, dims, inner, notes] = Get<JavaType>();
  const ValueType item = inner.value_or(ValueType());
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
  x.set_notes(notes);
}

Tensor Decoder::ReadTensor() {
  const auto given = Get<JavaTensor>();
  const ElementType type = given.type;
  const Shape shape = given.shape;
  const Bytes& data = given.data.bytes;
  if (type == kString) return Tensor::Of(shape, given.strings);
  Tensor tensor = Tensor::View(type, shape, const_cast<char*>(data.data()), data.owner());
  if (tensor.byte_size() != data.size()) FailMessage();
  return data.empty() ? Tensor(type, shape) : tensor;
}

void Decoder::Read(Value& x) {
  const auto tag = Get<Tag>();
  if (tag == Tag::kTensor) {
    x = ReadTensor();
  } else if (tag == Tag::kSequence) {
    auto sequence = Get<JavaSequence>();
    x = Value::Sequence(std::move(sequence.items), sequence.element_type);
  } else if (tag == Tag::kMap) {
    auto map = Get<JavaMapping>();
    x = Value::Map(std::move(map.keys), std::move(map.items));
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
  const auto port = Get<JavaPort>();
  x = {.name = port.name,
       .type = port.type,
       .flags = kArities.at(static_cast<size_t>(port.arity)) |
                kGradients.at(static_cast<size_t>(port.gradient)),
       .min_arity = port.min_arity,
       .doc = port.doc};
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
void Encoder::Write(double x) { Word(std::bit_cast<int64_t>(x)); }

void Encoder::Write(std::string_view x) {
  Write(x.size());
  bytes_ += x;
}

void Encoder::Write(const CopiedBytes& x) {
  Put(false, 0, x.bytes.size());
  objects_.emplace_back([x] { return NewArray(x.bytes.view()); });
}

void Encoder::Write(const Bytes& given) {
  const Bytes x = given.Loaded();  // A buffer cannot be read late.
  if (x.size() < kSmallestShared || !x.owner()) return Write(CopiedBytes{x});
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
  Write(JavaDim{.expression = is_plain ? std::nullopt : std::optional(std::make_shared<Dim>(x)),
                .number = x.is_number() ? x.number() : 0,
                .symbol = x.is_symbol() ? std::optional(ToString(x)) : std::nullopt});
}

void Encoder::Write(const ValueType& x) {
  const bool has_item = x.kind() == ValueKind::kSequence || x.kind() == ValueKind::kMap ||
                        x.kind() == ValueKind::kOptional;
  Write(JavaType{.kind = x.kind(),
                 .element_type = x.element_type(),
                 .dims = x.has_rank() ? std::optional(x.dims()) : std::nullopt,
                 .item = has_item ? std::optional(x.item()) : std::nullopt,
                 .notes = x.notes()});
}

void Encoder::Write(const Tensor& x) {
  const bool is_text = x.type() == kString;
  Put(Tag::kTensor,
      JavaTensor{.type = x.type(),
                 .shape = x.shape().ToVector(),
                 .data = {is_text ? Bytes() : Bytes(x.bytes(), x.byte_size(), x.owner())},
                 .strings = is_text ? x.ToVector<std::string>() : std::vector<std::string>()});
}

void Encoder::Write(const Value& x) {
  if (x.kind() == ValueKind::kSequence) {
    Put(Tag::kSequence, JavaSequence{{x.items().begin(), x.items().end()}, x.element_type()});
  } else if (x.kind() == ValueKind::kMap) {
    Put(Tag::kMap, JavaMapping{x.keys(), {x.items().begin(), x.items().end()}});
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
  Write(JavaPort{.name = x.name,
                 .type = x.type,
                 .arity = x.flags & kVariadic ? many : one,
                 .min_arity = x.min_arity,
                 .gradient = x.flags & kDifferentiable ? Gradient::kYes : other,
                 .doc = x.doc});
}

}  // namespace sard::java
