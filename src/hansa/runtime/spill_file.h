// Internal. The file that holds the clients' states for which there is no memory.
#pragma once

#include <sys/types.h>

#include <cstdint>
#include <filesystem>
#include <map>
#include <vector>

namespace hansa::internal {

/// Records of one size in a file that has no name, so that it goes when the process does, however
/// that ends. Any threads may `read` and `write` at once; the rest is for one at a time.
///
/// A forked child shares the file, and goes on reading the records that it was born with. So only
/// the process that made the file hands out records, and it uses none of those again while that
/// child lives.
class SpillFile {
 public:
  struct Record {
    int64_t offset = 0;
    /// How many times forks had been noticed when it was taken.
    int64_t era = 0;
  };

  /// An empty `folder` is the system's temporary one.
  SpillFile(std::filesystem::path folder, int64_t record_bytes);

  /// False in a forked child.
  bool is_own() const;
  int64_t bytes() const { return bytes_; }

  /// Only if `is_own`.
  Record take();
  void release(Record record);

  void write(const void* bytes, size_t count, int64_t offset) const;
  void read(void* bytes, size_t count, int64_t offset) const;

 private:
  class Descriptor {
   public:
    explicit Descriptor(int number = -1) : number_(number) {}
    Descriptor(Descriptor&& other) noexcept;
    Descriptor& operator=(Descriptor&& other) noexcept;
    ~Descriptor();
    int get() const { return number_; }

   private:
    int number_;
  };

  /// A record that was released in the era `until`, and that a child may still read.
  struct Held {
    Record record;
    int64_t until;
  };

  void start_era();
  /// Frees what was held for children that have ended.
  void forget_ended_children();
  void free_or_hold(const Held& held);
  template <typename Call, typename Byte>
  void transfer(Call call, Byte* bytes, size_t count, int64_t offset, const char* action) const;
  [[noreturn]] void fail(const char* action, int cause) const;

  std::filesystem::path folder_;
  int64_t record_bytes_;
  pid_t owner_;
  Descriptor file_;
  int64_t bytes_ = 0;
  std::vector<int64_t> free_;
  std::vector<Held> held_;

  int64_t era_ = 0;
  /// The process's count of forks when this era began.
  uint64_t forks_ = 0;
  /// The writing end of this era's pipe, which children inherit and never use.
  Descriptor token_;
  /// By era, the reading ends. One hangs up once the era is over and its children have ended.
  std::map<int64_t, Descriptor> watches_;
};

}  // namespace hansa::internal
