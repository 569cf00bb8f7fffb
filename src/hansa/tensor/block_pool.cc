#include "hansa/tensor/block_pool.h"

#include <sys/mman.h>

#include <array>
#include <bit>
#include <memory>
#include <mutex>
#include <new>

#include "hansa/base/system.h"
#include "hansa/tensor/kept_blocks.h"

namespace hansa::internal {
namespace {

#ifdef __SANITIZE_ADDRESS__
constexpr bool kKeepBlocks = false;  // A reused block would hide a use after free.
#else
constexpr bool kKeepBlocks = true;
#endif

constexpr int kSmallClasses = 17;
constexpr size_t kLargestSmall = size_t{1} << (kSmallClasses - 1);

// The heap would keep the gaps between such blocks, which came to two copies of a large model.
constexpr size_t kSmallestMapped = size_t{1} << 20;

bool is_mapped(size_t bytes) { return kKeepBlocks && bytes >= kSmallestMapped; }

void* allocate(size_t bytes) {
  if (!is_mapped(bytes)) return ::operator new (bytes, std::align_val_t{kBlockAlignment});
  void* const block =
      mmap(nullptr, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (block == MAP_FAILED) throw std::bad_alloc();
  // Shuffled examples and large weights would otherwise miss the cache of page addresses each time.
  prefer_huge_pages(block, bytes);
  return block;
}

void release(void* block, size_t bytes = 0) {
  if (!is_mapped(bytes)) return ::operator delete (block, std::align_val_t{kBlockAlignment});
  munmap(block, bytes);
}

/// A free block holds its own place in a list.
struct FreeBlock {
  FreeBlock* next;
  size_t bytes;
};

/// Small blocks come in powers of two, and each thread keeps its own, which needs no lock.
class SmallBlocks {
 public:
  void* take(int size_class) {
    FreeBlock* block = heads_[size_class];
    if (block == nullptr) return allocate(size_t{1} << size_class);
    heads_[size_class] = block->next;
    --counts_[size_class];
    return block;
  }

  void give(void* block, int size_class) {
    if (closed_ || counts_[size_class] == kPerClass) return release(block);
    if (counts_[size_class]++ == 0) close_at_thread_exit();
    heads_[size_class] = new (block) FreeBlock{heads_[size_class], 0};
  }

 private:
  static constexpr int kPerClass = 16;

  // This class has no destructor, so that tensors that die later than the closer can still call it.
  void close_at_thread_exit() {
    struct Closer {
      SmallBlocks* blocks;
      ~Closer() {
        blocks->closed_ = true;
        for (int size_class = 0; size_class < kSmallClasses; ++size_class) {
          while (blocks->heads_[size_class] != nullptr) release(blocks->take(size_class));
        }
      }
    };
    thread_local const Closer closer{this};
  }

  std::array<FreeBlock*, kSmallClasses> heads_{};
  std::array<int, kSmallClasses> counts_{};
  bool closed_ = false;
};

/// Large blocks are shared by all threads, so that no thread hoards what another needs.
class LargeBlocks {
 public:
  void* take(size_t bytes) {
    {
      const std::lock_guard lock(mutex_);
      for (FreeBlock** link = &head_; *link != nullptr; link = &(*link)->next) {
        FreeBlock* block = *link;
        if (block->bytes != bytes) continue;
        *link = block->next;
        bytes_ -= bytes;
        --count_;
        return block;
      }
      for (const size_t before = bytes_; bytes_ > kSpareBytes && before - bytes_ < bytes;)
        drop_oldest();
    }
    return allocate(bytes);
  }

  void give(void* block, size_t bytes) {
    const std::lock_guard lock(mutex_);
    if (keepers_ == 0 && bytes > kMostBytes) return release(block, bytes);
    head_ = new (block) FreeBlock{head_, bytes};
    bytes_ += bytes;
    ++count_;
    trim();
  }

  void add_keepers(int count) {
    const std::lock_guard lock(mutex_);
    keepers_ += count;
    trim();
  }

  size_t bytes() {
    const std::lock_guard lock(mutex_);
    return bytes_;
  }

 private:
  /// So much may wait even when a block of another size is wanted.
  static constexpr size_t kSpareBytes = size_t{32} << 20;
  static constexpr size_t kMostBytes = size_t{256} << 20;
  static constexpr size_t kMostBlocks = 512;

  void trim() {
    while ((keepers_ == 0 && bytes_ > kMostBytes) || count_ > kMostBlocks) drop_oldest();
  }

  void drop_oldest() {
    FreeBlock** link = &head_;
    while ((*link)->next != nullptr) link = &(*link)->next;
    bytes_ -= (*link)->bytes;
    --count_;
    release(*link, (*link)->bytes);
    *link = nullptr;
  }

  std::mutex mutex_;
  FreeBlock* head_ = nullptr;
  size_t bytes_ = 0;
  size_t count_ = 0;
  int keepers_ = 0;
};

constinit thread_local SmallBlocks small_blocks;
constinit LargeBlocks large_blocks;

int size_class(size_t bytes) {
  return static_cast<int>(std::bit_width((bytes - 1) | (kBlockAlignment - 1)));
}

}  // namespace

KeptBlocks::KeptBlocks() { large_blocks.add_keepers(1); }
KeptBlocks::~KeptBlocks() { large_blocks.add_keepers(-1); }

size_t pooled_bytes() { return large_blocks.bytes(); }

void* take_block(size_t bytes) {
  if (!kKeepBlocks) return allocate(bytes);
  return bytes <= kLargestSmall ? small_blocks.take(size_class(bytes)) : large_blocks.take(bytes);
}

void return_block(void* block, size_t bytes) noexcept {
  if (!kKeepBlocks) return release(block);
  if (bytes <= kLargestSmall) return small_blocks.give(block, size_class(bytes));
  large_blocks.give(block, bytes);
}

}  // namespace hansa::internal
