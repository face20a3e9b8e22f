#include "sard/registry.h"

#include <algorithm>
#include <mutex>

#include "base/fork.h"
#include "base/string_map.h"
#include "ops/built_in.h"
#include "ops/operator.h"

namespace sard {
namespace {

struct BuiltInBody {
  std::string domain;
  Schema::BodyFunction body;
  Versions opsets;
};

// Static initialisers fill these, so they are made on first use.
std::vector<void (*)(Registry&)>& BuiltInFamilies() {
  static std::vector<void (*)(Registry&)> families;
  return families;
}

StringMap<std::vector<BuiltInBody>>& BuiltInBodies() {
  static StringMap<std::vector<BuiltInBody>> bodies;
  return bodies;
}

void CheckPorts(const std::vector<Port>& ports) {
  for (const Port& port : ports) {
    if (port.flags & kVariadic && &port != &ports.back()) {
      Fail<InputError>("{} is variadic but not the last. Move it to the end.", Quoted(port.name));
    }
  }
}

void CheckSchema(const Schema& schema) {
  const std::vector<int>& versions = schema.versions();
  if (schema.name().empty() || versions.empty() || versions[0] < 1 ||
      std::adjacent_find(versions.begin(), versions.end(), std::greater_equal()) !=
          versions.end()) {
    Fail<InputError>("a schema needs a name, and versions that rise from 1 or more.");
  }
  for (const int version : versions) {
    const Schema one = schema.At(version);
    CheckPorts(one.inputs());
    CheckPorts(one.outputs());
    for (const AttributeSpec& spec : one.attributes()) {
      if (one.FindAttribute(spec.name) != &spec) {
        Fail<InputError>("version {} has two attributes named {}. Remove one.", version,
                         Quoted(spec.name));
      }
    }
  }
}

}  // namespace

struct Registry::State {
  struct Entry {
    int version;
    std::shared_ptr<const Schema> all_versions;
    std::shared_ptr<const Schema> resolved;  // Made on first use, as a model needs few of them.

    const std::shared_ptr<const Schema>& Resolved() {
      if (!resolved) resolved = std::make_shared<const Schema>(all_versions->At(version));
      return resolved;
    }
  };
  struct Domain {
    StringMap<std::vector<Entry>> operators;  // Each in order of version.
    int64_t newest_opset = 0;
  };

  std::vector<Entry>* Find(std::string_view name, std::string_view domain) {
    const auto in = domains.find(CanonicalDomain(domain));
    if (in == domains.end()) return nullptr;
    const auto found = in->second->operators.find(name);
    return found == in->second->operators.end() ? nullptr : &found->second;
  }

  Domain& ToChange(std::string_view name) {
    std::shared_ptr<Domain>& domain =
        domains.try_emplace(std::string(name), std::make_shared<Domain>()).first->second;
    if (domain.use_count() > 1) domain = std::make_shared<Domain>(*domain);
    return *domain;
  }

  // Every program makes a copy, so copies share a domain until one changes it, and also the lock.
  std::shared_ptr<ForkSafeMutex> mutex = std::make_shared<ForkSafeMutex>();
  StringMap<std::shared_ptr<Domain>> domains;
  bool trusted = false;  // While the built-in schemas go in. The tests check those.
};

Registry::Registry(std::shared_ptr<State> state) : state_(std::move(state)) {}

Registry Registry::Empty() { return Registry(std::make_shared<State>()); }

Registry Registry::Global() {
  // Never destroyed: a schema may hold callbacks into an interpreter that has already shut down.
  static const Registry* const global = [] {
    auto* registry = new Registry(Empty());
    registry->state_->trusted = true;
    for (const auto register_in : BuiltInFamilies()) register_in(*registry);
    registry->state_->trusted = false;
    return registry;
  }();
  return *global;
}

Registry Registry::Copy() const {
  Registry copy = Empty();
  const std::lock_guard lock(*state_->mutex);
  copy.state_->mutex = state_->mutex;
  copy.state_->domains = state_->domains;
  return copy;
}

Registry Registry::RestrictedTo(int64_t opset, std::string_view domain) const {
  Registry copy = Copy();
  if (!copy.state_->domains.contains(CanonicalDomain(domain))) return copy;
  const std::lock_guard lock(*state_->mutex);
  State::Domain& restricted = copy.state_->ToChange(CanonicalDomain(domain));
  restricted.newest_opset = std::min(restricted.newest_opset, opset);
  for (auto& [name, entries] : restricted.operators) {
    while (!entries.empty() && entries.back().version > opset) entries.pop_back();
    if (!entries.empty()) entries.erase(entries.begin(), entries.end() - 1);
  }
  return copy;
}

void Registry::Register(const Schema& schema) {
  try {
    if (!state_->trusted) CheckSchema(schema);
    const auto shared = std::make_shared<const Schema>(schema);
    const std::lock_guard lock(*state_->mutex);
    State::Domain& domain = state_->ToChange(schema.domain());
    std::vector<State::Entry>& entries = domain.operators[schema.name()];
    const std::vector<int>& versions = schema.versions();
    for (const State::Entry& entry : entries) {
      if (std::binary_search(versions.begin(), versions.end(), entry.version)) {
        Fail<InputError>("version {} is registered already. Deregister it first.", entry.version);
      }
    }
    for (const int version : versions) {
      auto place = entries.end();
      while (place != entries.begin() && place[-1].version > version) --place;
      entries.insert(place, {version, shared, nullptr});
    }
    domain.newest_opset = std::max<int64_t>(domain.newest_opset, versions.back());
  } catch (Error& error) {
    error.AddPlace(
        Format("schema {} of domain {}", Quoted(schema.name()), Quoted(schema.domain())));
    throw;
  }
}

void Registry::Deregister(std::string_view name, std::string_view domain,
                          std::optional<int> version) {
  std::vector<State::Entry> before;  // Callbacks are released only after the lock is.
  const std::lock_guard lock(*state_->mutex);
  if (state_->Find(name, domain)) state_->ToChange(CanonicalDomain(domain));
  std::vector<State::Entry>* entries = state_->Find(name, domain);
  if (entries) before = *entries;
  const auto chosen = [&](const State::Entry& entry) {
    return !version || entry.version == *version;
  };
  if (!entries || std::erase_if(*entries, chosen) == 0) {
    Fail<InputError>(
        "no schema {}{} is registered in domain {}. List the registry to see which are.",
        Quoted(name), version ? Format(" of version {}", *version) : "", Quoted(domain));
  }
}

std::shared_ptr<const Schema> Registry::Find(std::string_view name, std::string_view domain,
                                             int64_t opset) const {
  const std::lock_guard lock(*state_->mutex);
  std::vector<State::Entry>* entries = state_->Find(name, domain);
  if (!entries) return nullptr;
  for (auto entry = entries->rbegin(); entry != entries->rend(); ++entry) {
    if (entry->version <= opset) return entry->Resolved();
  }
  return nullptr;
}

std::vector<std::shared_ptr<const Schema>> Registry::List(bool with_history) const {
  std::vector<std::shared_ptr<const Schema>> schemas;
  const std::lock_guard lock(*state_->mutex);
  for (auto& [domain_name, domain] : state_->domains) {
    for (auto& [name, entries] : domain->operators) {
      for (State::Entry& entry : entries) {
        if (with_history || &entry == &entries.back()) schemas.push_back(entry.Resolved());
      }
    }
  }
  std::sort(schemas.begin(), schemas.end(), [](const auto& a, const auto& b) {
    if (a->domain() != b->domain()) return a->domain() < b->domain();
    return a->name() != b->name() ? a->name() < b->name() : a->since_version() < b->since_version();
  });
  return schemas;
}

std::optional<int64_t> Registry::NewestOpset(std::string_view domain) const {
  const std::lock_guard lock(*state_->mutex);
  const auto found = state_->domains.find(CanonicalDomain(domain));
  return found == state_->domains.end() ? std::nullopt : std::optional(found->second->newest_opset);
}

namespace ops {

bool AddBuiltInOps(void (*register_in)(Registry&)) {
  BuiltInFamilies().push_back(register_in);
  return true;
}

bool AddBuiltInBody(std::string_view domain, std::string_view name, Schema::BodyFunction body,
                    Versions opsets) {
  BuiltInBodies()[std::string(name)].push_back({std::string(domain), std::move(body), opsets});
  return true;
}

void Register(Registry& registry, Schema schema, Schema::Parser parser) {
  Operator::SetParser(schema, parser);
  if (const auto found = BuiltInBodies().find(schema.name()); found != BuiltInBodies().end()) {
    for (const BuiltInBody& body : found->second) {
      if (body.domain == schema.domain()) schema.Body(body.body, body.opsets);
    }
  }
  registry.Register(schema);
}

void Register(Registry& registry, std::vector<Schema> schemas, Schema::Parser parser) {
  for (Schema& schema : schemas) Register(registry, std::move(schema), parser);
}

}  // namespace ops
}  // namespace sard
