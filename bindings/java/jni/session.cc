// sard.Session, which any number of threads may run at once.
#include <mutex>

#include "codec.h"
#include "sard/cancel.h"
#include "sard/io.h"

namespace sard::java {
namespace {

using Token = std::shared_ptr<CancelToken>;

// Each run borrows a sard::Session, so there are as many as runs have ever overlapped.
class SessionPool {
 public:
  explicit SessionPool(Program program) : program_(std::move(program)) {}

  // Returns the outputs that were not attached, in the model's order.
  std::vector<Value> Run(const std::map<std::string, Value>& inputs,
                         const std::map<std::string, Tensor>& attached) {
    Session session = Borrow();  // If the run fails, it is dropped with all that it holds.
    for (const auto& [name, value] : inputs) session.SetInput(name, value);
    for (const auto& [name, buffer] : attached) session.AttachOutput(name, buffer);
    session.Run();
    std::vector<Value> results;
    for (size_t i = 0; i < program_.outputs().size(); ++i) {
      if (!attached.contains(program_.outputs()[i].name)) results.push_back(session.Output(i));
    }
    session.ClearInputs();
    for (const auto& [name, buffer] : attached) session.AttachOutput(name, Tensor());
    const std::lock_guard lock(mutex_);
    idle_.push_back(std::move(session));
    return results;
  }

  void ReleaseMemory() {
    std::vector<Session> idle;  // Destroyed after the lock is released.
    const std::lock_guard lock(mutex_);
    idle.swap(idle_);
  }

 private:
  Session Borrow() {
    const std::lock_guard lock(mutex_);
    if (idle_.empty()) return Session(program_);
    Session session = std::move(idle_.back());
    idle_.pop_back();
    return session;
  }

  const Program program_;
  std::mutex mutex_;
  std::vector<Session> idle_;
};

auto Compile(Model model, const ProgramOptions& options, const Token& token) {
  const CancelScope scope(*token);
  const Program program(std::move(model), options);
  return std::tuple(std::make_shared<SessionPool>(program), program.inputs(), program.outputs());
}

}  // namespace

void AddSessionOperations(Operations& ops) {
  ops.Add("newToken", [] { return std::make_shared<CancelToken>(); });
  ops.Add("newTimedToken", [](int64_t seconds, int64_t nanoseconds) {
    return std::make_shared<CancelToken>(static_cast<double>(seconds) +
                                         static_cast<double>(nanoseconds) * 1e-9);
  });
  ops.Add("cancel", [](const Token& token) { token->Cancel(); });
  ops.Add("isCancelled", [](const Token& token) { return token->cancelled(); });
  ops.Add("openModel", [](Model& model, const ProgramOptions& options, const Token& token) {
    return Compile(std::move(model), options, token);
  });
  ops.Add("openFile", [](Name path, const ProgramOptions& options, const Token& token) {
    return Compile(LoadModel(path, {.limits = options.limits}), options, token);
  });
  ops.Add("run",
          [](const std::shared_ptr<SessionPool>& pool, const std::map<std::string, Value>& inputs,
             const std::map<std::string, Tensor>& attached, const Token& token) {
            const CancelScope scope(*token);
            return pool->Run(inputs, attached);
          });
  ops.Add("releaseMemory", [](const std::shared_ptr<SessionPool>& pool) { pool->ReleaseMemory(); });
}

}  // namespace sard::java
