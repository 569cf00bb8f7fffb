#include "hansa/data/batches.h"

#include <algorithm>

#include "hansa/backends/cpu/kernels/elementwise.h"
#include "hansa/base/random.h"
#include "hansa/data/fields.h"
#include "hansa/data/packed.h"
#include "hansa/tensor/random_dataset.h"
#include "hansa/tensor/row_dataset.h"

namespace hansa::data {
namespace {

using Rows = std::span<const int64_t>;

bool are_consecutive(Rows rows) {
  const auto gap = [](int64_t row, int64_t next) { return next != row + 1; };
  return std::adjacent_find(rows.begin(), rows.end(), gap) == rows.end();
}

/// Shuffled rows lie far apart, so each is asked for this many rows before its turn.
constexpr size_t kRowsAhead = 4;

// GCC takes a function that only prefetches for one without effects, and drops calls to it.
[[gnu::always_inline]] inline void prefetch(const Tensor& values, int64_t row, size_t bytes) {
  constexpr size_t kCacheLine = 64;
  // The CPU follows a longer row by itself.
  constexpr size_t kMostBytes = 1024;
  const std::byte* start = static_cast<const std::byte*>(values.raw()) + row * bytes;
  for (size_t offset = 0; offset < std::min(bytes, kMostBytes); offset += kCacheLine) {
    __builtin_prefetch(start + offset);
  }
}

/// Copies the first `count` of `rows`. The rest are the rows that later batches will want.
Tensor gather(const Column& column, Rows rows, size_t count) {
  const Tensor& from = column.values;
  Tensor batch(column.divisor ? DType::kFloat32 : from.dtype(),
               from.shape().with_dim(0, static_cast<int64_t>(count)));
  const size_t width = batch.size() / count;
  const size_t bytes = row_bytes(from);
  for (size_t index = 0; index < count; ++index) {
    if (index + kRowsAhead < rows.size()) prefetch(from, rows[index + kRowsAhead], bytes);
    const size_t start = rows[index] * width;
    if (column.divisor) {
      kernels::bytes_to_floats(from.data<uint8_t>() + start, *column.divisor,
                               batch.mutable_data<float>() + index * width, width);
    } else {
      copy_elements(from, start, batch, index * width, width);
    }
  }
  return batch;
}

/// A batch of images, as `planes` for each image of [height,width,channels].
struct Images {
  explicit Images(const Shape& batch) {
    const bool channels_first =
        (batch[1] == 1 || batch[1] == 3) && std::min(batch[2], batch[3]) > 4;
    height_axis = channels_first ? 2 : 1;
    planes = channels_first ? batch[1] : 1;
    height = batch[height_axis];
    width = batch[height_axis + 1];
    channels = channels_first ? 1 : batch[3];
  }

  int height_axis;
  int64_t planes;
  int64_t height;
  int64_t width;
  int64_t channels;
};

/// The place of the images among a batch's tensors.
size_t find_images(const Type& batch_type) {
  const Type& x = batch_type["x"];
  std::optional<size_t> found;
  size_t index = 0;
  for (const Field& field : batch_type.fields()) {
    const std::vector<std::string> paths = leaf_paths(field.type, field.name);
    const std::vector<Type> leaves = field.type.leaves();
    for (size_t own = 0; own < leaves.size(); ++own, ++index) {
      const TensorSpec& spec = leaves[own].spec();
      if (field.name == "x" && !found && spec.dtype == DType::kFloat32 && spec.shape.rank() == 4) {
        found = index;
      } else if (spec.shape.rank() > 2 &&
                 (field.name == "y" || (field.name == "x" && x.is_struct()))) {
        throw ValueError(
            "crops and flips move one tensor of images, and would leave {}, which is {}, out of "
            "step with it",
            paths[own], spec);
      }
    }
  }
  if (found) return *found;
  throw ValueError("crops and flips need images, float32[?,height,width,channels], but x is {}", x);
}

/// An image's shifts down and right, and 1 if it flips.
std::array<int32_t, 3> draw_move(const Augmentation& augmentation, Random& random) {
  const auto shift = [&] {
    return static_cast<int32_t>(random.below(2 * augmentation.crop + 1) - augmentation.crop);
  };
  return {shift(), shift(), augmentation.flip && random.below(2) == 1 ? 1 : 0};
}

/// Shifts and flips each image of `batch` by draws from `random`.
Tensor augment(const Tensor& batch, const Augmentation& augmentation, Random& random) {
  const Images images(batch.shape());
  const int64_t height = images.height;
  const int64_t width = images.width;
  const int64_t channels = images.channels;
  Tensor result = Tensor::zeros(batch.dtype(), batch.shape());
  const float* from = batch.data<float>();
  float* to = result.mutable_data<float>();
  for (int64_t image = 0; image < batch.shape()[0]; ++image) {
    const auto [down, right, flip] = draw_move(augmentation, random);
    for (int64_t plane = image * images.planes; plane < (image + 1) * images.planes; ++plane) {
      const auto pixel = [&](int64_t y, int64_t x) {
        return ((plane * height + y) * width + x) * channels;
      };
      for (int64_t y = std::max<int64_t>(0, -down); y < std::min(height, height - down); ++y) {
        for (int64_t x = std::max<int64_t>(0, -right); x < std::min(width, width - right); ++x) {
          std::copy_n(from + pixel(y + down, x + right), channels,
                      to + pixel(y, flip != 0 ? width - 1 - x : x));
        }
      }
    }
  }
  return result;
}

bool augments(const Batching& batching) {
  return batching.augmentation.crop != 0 || batching.augmentation.flip;
}

bool shuffles(const Batching& batching) {
  return batching.shuffle.value_or(batching.shuffle_key || batching.steps);
}

bool has_sequences(const Table& table) {
  return std::ranges::any_of(table.columns(), [](const Column& own) { return !!own.padding; });
}

class BatchIterator : public Iterator {
 public:
  BatchIterator(const Examples& examples, const Batching& batching)
      : examples_(examples),
        batching_(batching),
        batch_size_(batching.batch_size > 0 ? batching.batch_size : examples.rows.size()),
        random_(derive_key(batching.shuffle_key.value_or(0), "augmentation")) {
    rounds_lengths_ = has_sequences(*examples.table) && !internal::are_even(examples);
    if (augments(batching)) images_ = find_images(examples.table->batch_type());
  }

  bool next(std::vector<Tensor>& element) override {
    // Letting go of the last batch first lets this one have its memory, which is still in cache.
    element.clear();
    return next_rows([&](Rows rows, size_t count) { make_batch(rows, count, element); });
  }

  hansa::internal::RowBatches row_batches() && {
    hansa::internal::RowBatches all{.table = examples_.table, .batch_size = batching_.batch_size};
    for (const Column& column : examples_.table->columns())
      all.columns.push_back({column.values, column.divisor});
    const auto add = [&](Rows rows, size_t count) {
      all.sizes.push_back(static_cast<int64_t>(count));
      std::ranges::copy(rows.first(count), std::back_inserter(all.rows));
    };
    while (next_rows(add)) continue;
    if (!images_) return all;
    all.columns[*images_].height_axis = Images(all.columns[*images_].values.shape()).height_axis;
    for (size_t row = 0; row < all.rows.size(); ++row)
      std::ranges::copy(draw_move(batching_.augmentation, random_), std::back_inserter(all.moves));
    return all;
  }

 private:
  /// Gives `use` the next batch's count of rows, which are the first of those that it gets.
  template <typename Use>
  bool next_rows(const Use& use) {
    if (step_ == batching_.steps || step_ == batching_.stop_after) return false;
    ++step_;
    if (pending_.empty() && !start_epoch()) return false;
    if (batching_.steps && pending_.size() < batch_size_) {
      use(span_epochs().values<int64_t>(), batch_size_);
    } else {
      const size_t count = std::min(batch_size_, pending_.size());
      use(pending_, count);
      pending_ = pending_.subspan(count);
    }
    return true;
  }

  void make_batch(Rows rows, size_t count, std::vector<Tensor>& element) {
    const bool consecutive = are_consecutive(rows.first(count));
    for (const Column& column : examples_.table->columns()) {
      if (column.padding) {
        element.push_back(internal::padded_rows(column, rows.first(count), rounds_lengths_));
        continue;
      }
      element.push_back(consecutive && !column.divisor
                            ? column.values.rows(rows.front(), static_cast<int64_t>(count))
                            : gather(column, rows, count));
    }
    if (images_) element[*images_] = augment(element[*images_], batching_.augmentation, random_);
  }

  /// The rows of a full batch that goes on into later epochs.
  Tensor span_epochs() {
    Tensor rows(DType::kInt64, {static_cast<int64_t>(batch_size_)});
    for (int64_t& row : rows.mutable_values<int64_t>()) {
      if (pending_.empty()) start_epoch();
      row = pending_.front();
      pending_ = pending_.subspan(1);
    }
    return rows;
  }

  bool start_epoch() {
    if ((!batching_.steps && epoch_ == batching_.epochs) || examples_.rows.size() == 0) {
      return false;
    }
    if (shuffles(batching_)) {
      shuffled_ = examples_.rows.clone();
      Random(derive_key(*batching_.shuffle_key, epoch_))
          .shuffle(shuffled_.mutable_values<int64_t>());
    }
    pending_ = (shuffles(batching_) ? shuffled_ : examples_.rows).values<int64_t>();
    for (const Column& column : examples_.table->columns()) {
      const size_t bytes = row_bytes(column.values);
      for (const int64_t row : pending_.first(std::min(kRowsAhead, pending_.size()))) {
        prefetch(column.values, row, bytes);
      }
    }
    ++epoch_;
    return true;
  }

  const Examples& examples_;
  const Batching& batching_;
  const size_t batch_size_;
  Random random_;
  /// The column to augment.
  std::optional<size_t> images_;
  bool rounds_lengths_ = false;
  int64_t step_ = 0;
  int64_t epoch_ = 0;
  Tensor shuffled_;
  /// What is left of this epoch.
  Rows pending_;
};

class BatchDataset : public Dataset, public hansa::internal::RowDataset {
 public:
  BatchDataset(Examples examples, const Batching& batching)
      : examples_(std::move(examples)), batching_(batching) {}

  std::unique_ptr<Iterator> iterate() const override {
    return std::make_unique<BatchIterator>(examples_, batching_);
  }
  hansa::internal::RowBatches row_batches() const override {
    return BatchIterator(examples_, batching_).row_batches();
  }

 protected:
  Examples examples_;
  Batching batching_;
};

/// For a batching that has draws to make, and was given no key.
class RedrawnBatches : public BatchDataset, public hansa::internal::RandomDataset {
 public:
  RedrawnBatches(Examples examples, const Batching& batching, uint64_t key)
      : BatchDataset(std::move(examples), batching) {
    batching_.shuffle = shuffles(batching);
    batching_.shuffle_key = key;
  }

  DatasetPtr with_key(uint64_t key) const override {
    return std::make_shared<RedrawnBatches>(examples_, batching_, key);
  }
};

}  // namespace

void check_batching(const Batching& batching, const Type& batch_type) {
  if (batching.batch_size < 0) {
    throw ValueError("the batch size must be positive, or 0 for all of a client's examples, got {}",
                     batching.batch_size);
  }
  if (const int64_t count = batching.steps.value_or(batching.epochs); count < 1) {
    throw ValueError("the number of {} must be at least 1, got {}",
                     batching.steps ? "steps" : "epochs", count);
  }
  if (batching.stop_after.value_or(0) < 0)
    throw ValueError("the batches cannot stop after {} of them", *batching.stop_after);
  if (!augments(batching)) return;
  const Shape shape = batch_type.leaves()[find_images(batch_type)].shape();
  const int64_t side = std::min(Images(shape).height, Images(shape).width);
  if (batching.augmentation.crop < 0 || batching.augmentation.crop >= side) {
    throw ValueError("the crop's padding must be from 0 to {}, for images of shape {}, got {}",
                     side - 1, shape.slice(1), batching.augmentation.crop);
  }
}

DatasetPtr make_batches(Examples examples, const Batching& batching) {
  check_batching(batching, examples.table->batch_type());
  const int64_t size = examples.table->size();
  for (const int64_t row : examples.rows.values<int64_t>()) {
    if (row < 0 || row >= size) throw ValueError("a table of {} rows has no row {}", size, row);
  }
  if (!batching.shuffle_key && (shuffles(batching) || augments(batching)))
    return std::make_shared<RedrawnBatches>(std::move(examples), batching, fresh_key());
  return std::make_shared<BatchDataset>(std::move(examples), batching);
}

}  // namespace hansa::data
