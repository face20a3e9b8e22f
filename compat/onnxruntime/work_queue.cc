#include "work_queue.h"

#include <condition_variable>
#include <deque>
#include <mutex>
#include <thread>
#include <utility>

namespace sard::ort {
namespace {

thread_local const void* queue_of_thread = nullptr;

}  // namespace

struct WorkQueue::State {
  int most_threads = 0;
  int threads = 0;
  std::deque<std::function<void()>> jobs;
  std::mutex mutex;
  std::condition_variable thread_ended;
};

WorkQueue::WorkQueue(int most_threads) : state_(std::make_shared<State>()) {
  state_->most_threads = most_threads;
}

WorkQueue::~WorkQueue() {
  if (queue_of_thread == state_.get()) return;
  std::unique_lock lock(state_->mutex);
  state_->thread_ended.wait(lock, [&] { return state_->threads == 0; });
}

void WorkQueue::Add(std::function<void()> job) {
  const std::shared_ptr<State> state =
      state_;  // The job may destroy the queue before this returns.
  const std::lock_guard lock(state->mutex);
  // The thread comes first, so that a job is never left behind by a call that fails.
  if (state->threads < state->most_threads) {
    std::thread(Work, state).detach();
    ++state->threads;
  }
  state->jobs.push_back(std::move(job));
}

void WorkQueue::Work(const std::shared_ptr<State>& state) {
  queue_of_thread = state.get();
  std::unique_lock lock(state->mutex);
  while (!state->jobs.empty()) {
    std::function<void()> job = std::move(state->jobs.front());
    state->jobs.pop_front();
    lock.unlock();
    std::exchange(job, nullptr)();
    lock.lock();
  }
  --state->threads;
  state->thread_ended.notify_all();
}

}  // namespace sard::ort
