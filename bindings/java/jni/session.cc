// sard.Session, which any number of threads may run at once.
#include <exception>
#include <list>
#include <mutex>

#include "codec.h"
#include "sard/cancel.h"
#include "sard/io.h"

namespace sard::java {
namespace {

using Token = std::shared_ptr<CancelToken>;
using Inputs = const std::map<std::string, Value>&;

// Each call borrows a sard::Session, so there are as many as calls have ever overlapped. With state
// there is only one, since each run goes on from the last.
class SessionPool {
 public:
  SessionPool(Program program, bool has_state, uint64_t seed)
      : program_(std::move(program)), has_state_(has_state), seed_(seed) {
    if (has_state) idle_.emplace_back(program_);
  }

  std::shared_ptr<SessionPool> Sibling() const {
    return std::make_shared<SessionPool>(program_, has_state_, seed_);
  }

  // Returns the outputs that were not attached, in the model's order.
  std::vector<Value> Run(Inputs inputs, const std::map<std::string, Tensor>& attached) {
    Loan loan(*this);
    for (const auto& [name, value] : inputs) loan.session.SetInput(name, value);
    for (const auto& [name, buffer] : attached) loan.Attach(name, buffer);
    loan.session.Run();
    std::vector<Value> results;
    for (size_t i = 0; i < program_.outputs().size(); ++i) {
      if (!attached.contains(program_.outputs()[i].name)) results.push_back(loan.session.Output(i));
    }
    return results;
  }

  std::vector<StepProfile> Profile(Inputs inputs) {
    Loan loan(*this);
    for (const auto& [name, value] : inputs) loan.session.SetInput(name, value);
    return loan.session.Profile();
  }

  Value CopyOfState(Name input) { return Loan(*this).session.CopyOfState(input); }
  void ResetState() { Loan(*this).session.ResetState(); }
  void TruncateState(int64_t length) { Loan(*this).session.TruncateState(length); }

  void ReleaseMemory() {
    if (has_state_) return Loan(*this).session.ReleaseMemory();
    std::list<Session> idle;  // Destroyed after the lock is released.
    const std::lock_guard lock(mutex_);
    idle.swap(idle_);
  }

 private:
  // Gives the session back however the call ends, and with none of the caller's buffers.
  class Loan {
    SessionPool& pool_;
    std::list<Session> held_;  // A list's item moves to another with no allocation that could fail.
    std::vector<std::string_view> attached_;

   public:
    explicit Loan(SessionPool& pool) : pool_(pool), held_(pool.Borrow()), session(held_.front()) {}
    Loan(const Loan&) = delete;
    Loan& operator=(const Loan&) = delete;
    ~Loan() {
      session.ClearInputs();
      for (const std::string_view name : attached_) session.AttachOutput(name, Tensor());
      if (std::uncaught_exceptions() > 0) session.ReleaseMemory();
      const std::lock_guard lock(pool_.mutex_);
      pool_.idle_.splice(pool_.idle_.begin(), held_);
    }

    void Attach(Name name, const Tensor& buffer) {
      session.AttachOutput(name, buffer);
      attached_.emplace_back(name);
    }

    Session& session;
  };

  std::list<Session> Borrow() {
    std::list<Session> one;
    const std::lock_guard lock(mutex_);
    if (!idle_.empty()) {
      one.splice(one.begin(), idle_, idle_.begin());
    } else if (!has_state_) {
      // With one seed, calls that overlap would draw the same random numbers.
      constexpr uint64_t kSeedStride = 0xD1342543DE82EF95;
      one.emplace_back(program_, seed_ + kSeedStride * sessions_made_++);
    } else {
      throw InputError(
          "the session has state, and another call is using it. Wait for that call, or give each "
          "thread a sibling() with a state of its own.");
    }
    return one;
  }

  const Program program_;
  const bool has_state_;
  const uint64_t seed_;
  std::mutex mutex_;
  uint64_t sessions_made_ = 0;
  std::list<Session> idle_;
};

using Pool = const std::shared_ptr<SessionPool>&;

auto Compile(Model model, const ProgramOptions& options, const Token& token) {
  const CancelScope scope(*token);
  const Program program(std::move(model), options);
  return std::tuple(std::make_shared<SessionPool>(program, !options.state.empty(), options.seed),
                    program.inputs(), program.outputs());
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
  ops.Add("sibling", [](Pool pool) { return pool->Sibling(); });
  ops.Add("run", [](Pool pool, Inputs inputs, const std::map<std::string, Tensor>& attached,
                    const Token& token) {
    const CancelScope scope(*token);
    return pool->Run(inputs, attached);
  });
  ops.Add("profile", [](Pool pool, Inputs inputs) { return pool->Profile(inputs); });
  ops.Add("copyOfState", [](Pool pool, Name input) { return pool->CopyOfState(input); });
  ops.Add("resetState", [](Pool pool) { pool->ResetState(); });
  ops.Add("truncateState", [](Pool pool, int64_t length) { pool->TruncateState(length); });
  ops.Add("releaseMemory", [](Pool pool) { pool->ReleaseMemory(); });
}

}  // namespace sard::java
