#include "hansa/tensor/block_pool.h"

#include <array>
#include <bit>
#include <memory>
#include <mutex>
#include <new>

#include "hansa/base/system.h"

namespace hansa::internal {
namespace {

#ifdef __SANITIZE_ADDRESS__
constexpr bool kKeepBlocks = false;  // A reused block would hide a use after free.
#else
constexpr bool kKeepBlocks = true;
#endif

constexpr int kSmallClasses = 17;
constexpr size_t kLargestSmall = size_t{1} << (kSmallClasses - 1);

void* allocate(size_t bytes) {
  void* const block = ::operator new (bytes, std::align_val_t{kBlockAlignment});
  // Shuffled examples and large weights would otherwise miss the cache of page addresses each time.
  prefer_huge_pages(block, bytes);
  return block;
}

void release(void* block) { ::operator delete (block, std::align_val_t{kBlockAlignment}); }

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
    }
    return allocate(bytes);
  }

  void give(void* block, size_t bytes) {
    if (bytes > kLargestKept) return release(block);
    const std::lock_guard lock(mutex_);
    head_ = new (block) FreeBlock{head_, bytes};
    bytes_ += bytes;
    ++count_;
    while (bytes_ > kMostBytes || count_ > kMostBlocks) drop_oldest();
  }

 private:
  static constexpr size_t kLargestKept = size_t{32} << 20;
  static constexpr size_t kMostBytes = size_t{256} << 20;
  static constexpr size_t kMostBlocks = 256;

  void drop_oldest() {
    FreeBlock** link = &head_;
    while ((*link)->next != nullptr) link = &(*link)->next;
    bytes_ -= (*link)->bytes;
    --count_;
    release(*link);
    *link = nullptr;
  }

  std::mutex mutex_;
  FreeBlock* head_ = nullptr;
  size_t bytes_ = 0;
  size_t count_ = 0;
};

constinit thread_local SmallBlocks small_blocks;
constinit LargeBlocks large_blocks;

int size_class(size_t bytes) {
  return static_cast<int>(std::bit_width((bytes - 1) | (kBlockAlignment - 1)));
}

}  // namespace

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
