// A store whose states are in a file, in a process that forks.
#include <gmock/gmock.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>

#include "hansa/runtime/client_state_store.h"

namespace hansa::test {
namespace {

constexpr int32_t kClients = 5;

void set_all(ClientStateStore& store, int32_t first) {
  for (int32_t client = 0; client < kClients; ++client)
    store.stage(std::to_string(client), first + client);
  store.commit();
}

bool has_all(const ClientStateStore& store, int32_t first) {
  for (int32_t client = 0; client < kClients; ++client) {
    if (store.get(std::to_string(client)).item<int32_t>() != first + client) return false;
  }
  return true;
}

/// A forked process that waits until it is told to do its work.
class Child {
 public:
  explicit Child(const std::function<bool()>& work) {
    EXPECT_EQ(pipe(ends_.data()), 0);
    process_ = fork();
    if (char go = 0; process_ == 0) _exit(read(ends_[0], &go, 1) == 1 && work() ? 0 : 1);
  }

  bool succeeds() {
    int status = -1;
    if (write(ends_[1], "", 1) == 1) waitpid(process_, &status, 0);
    for (const int end : ends_) close(end);
    return status == 0;
  }

 private:
  std::array<int, 2> ends_{};
  pid_t process_;
};

TEST(ForkedStore, NeitherProcessSeesTheOthersChanges) {
  // None, some and all of the states fit in memory.
  for (const int64_t memory_bytes : {0, 12, 1000}) {
    ClientStateStore store(0, {.memory_bytes = memory_bytes});
    const auto work_from = [&](int32_t born_with) {
      return [&store, born_with] {
        const bool is_intact = has_all(store, born_with);
        for (const int32_t first : {-100, -200, -300}) set_all(store, first);
        return is_intact && has_all(store, -300);
      };
    };
    for (const int32_t first : {100, 200}) set_all(store, first);
    Child elder(work_from(200));
    for (const int32_t first : {300, 400, 500}) set_all(store, first);
    Child younger(work_from(500));
    for (const int32_t first : {600, 700, 800}) set_all(store, first);
    EXPECT_TRUE(younger.succeeds());
    EXPECT_TRUE(has_all(store, 800));
    for (const int32_t first : {900, 1000, 1100}) set_all(store, first);
    EXPECT_TRUE(elder.succeeds());
    EXPECT_TRUE(has_all(store, 1100));
  }
}

TEST(ForkedStore, UsesTheSpaceOfEndedChildrenAgain) {
  ClientStateStore store(0, {.memory_bytes = 0});
  set_all(store, 0);
  Child lasting([&] { return has_all(store, 0); });
  for (int32_t round = 1; round <= 20; ++round) {
    set_all(store, round);
    EXPECT_TRUE(Child([&] { return has_all(store, round); }).succeeds());
  }
  EXPECT_EQ(store.bytes_on_disk(), 3 * kClients * 4);
  EXPECT_TRUE(lasting.succeeds());
}

}  // namespace
}  // namespace hansa::test
