#include "hansa/backends/xla/tracing/list.h"

namespace hansa::xla {
namespace {

constexpr int64_t kLongestList = 1 << 16;

/// Nothing if even the rank is unknown.
std::optional<Dims> spelled(const Builder& builder, const Traced& shape) {
  Dims dims = spelled_dims(builder, shape);
  return shape->known[0].rank() == 0 ? std::nullopt : std::optional(std::move(dims));
}

Dims under(Dim count, Dims dims) {
  dims.insert(dims.begin(), count);
  return dims;
}

Dims row_dims(const Val& rows) { return {rows.dims.begin() + 1, rows.dims.end()}; }

int64_t known_index(const Traced& index, Dim size) {
  const int64_t place = index->known[0].to_integers().at(0);
  check_list(place >= 0 && place < size.bound);
  return place;
}

}  // namespace

void check_list(bool holds) {
  if (!holds) throw Unlowerable("an index, a length or an item does not fit the list");
}

Traceds& List::items() {
  if (items_) return *items_;
  Traceds each;
  for (int64_t row = 0; row < rows_.dims[0].fixed(); ++row)
    each.push_back(traced(reshape(slice_axis(rows_, 0, row, 1), row_dims(rows_))));
  rows_ = {};
  return items_.emplace(std::move(each));
}

void List::resize(int64_t size) {
  check_list(size >= 0 && size <= kLongestList && (most_ < 0 || size <= most_));
  items().resize(size);
}

Traced List::get(const Traced& index, const Traced& hint) const {
  if (items_ && index->is_constant()) {
    const Traced& item = (*items_)[known_index(index, size())];
    return item ? item : traced(tracer_->builder().full(dtype_, item_dims(hint), 0));
  }
  const Val all = rows(hint);
  return traced(reshape(dynamic_slice(all, 0, checked(index), 1), row_dims(all)));
}

void List::set(const Traced& index, const Traced& item) {
  if (items_ && index->is_constant()) {
    if (!item->object.has_value())
      check_item(item->is_constant() ? dims_of(item->known[0].shape()) : item->val.dims);
    (*items_)[known_index(index, size())] = item;
    return;
  }
  const Val all = rows();
  const Val row = tracer_->val(item);
  check_list(row.dims == row_dims(all) && row.dtype == dtype_);
  *this = with_rows(dynamic_update(all, reshape(row, under(1, row.dims)), 0, checked(index)));
}

Val List::rows(const Traced& hint) const {
  const Dims item = item_dims(hint);
  if (!items_) return rows_;
  Builder& builder = tracer_->builder();
  if (std::ranges::count(*items_, nullptr) == std::ssize(*items_))
    return builder.full(dtype_, under(size(), item), 0);
  Vals each;
  for (const Traced& value : *items_) {
    const Val row = value ? tracer_->val(value) : builder.full(dtype_, item, 0);
    check_list(row.dims == item && row.dtype == dtype_);
    each.push_back(reshape(row, under(1, item)));
  }
  return concatenate(each, 0);
}

List List::with_rows(const Val& rows) const {
  check_list(rows.rank() > 0 && rows.dtype == dtype_);
  check_item(row_dims(rows));
  List list = *this;
  list.items_.reset();
  list.rows_ = rows;
  return list;
}

List List::reserved(Dim size) const {
  if (size.is_padded())
    return with_rows(tracer_->builder().full(dtype_, under(size, item_dims(nullptr)), 0));
  List list = *this;
  list.resize(size.bound);
  return list;
}

Dims List::item_dims(const Traced& hint) const {
  std::optional<Dims> dims = spelled(tracer_->builder(), item_shape_);
  const auto learn = [&](const std::optional<Dims>& more) {
    if (!dims) dims = more;
    if (!more) return;
    check_list(dims->size() == more->size());
    for (size_t axis = 0; axis < more->size(); ++axis) {
      if ((*dims)[axis] == kUnknown) (*dims)[axis] = (*more)[axis];
      check_list((*more)[axis] == kUnknown || (*more)[axis] == (*dims)[axis]);
    }
  };
  if (hint) learn(spelled(tracer_->builder(), hint));
  if (!items_) {
    learn(row_dims(rows_));
  } else if (const auto other =
                 std::ranges::find_if(*items_, [](const Traced& item) { return !!item; });
             other != items_->end()) {
    learn(tracer_->val(*other).dims);
  }
  check_list(dims && std::ranges::count(*dims, Dim(kUnknown)) == 0);
  return *dims;
}

void List::check_item(const Dims& dims) const {
  const auto same = [](Dim wanted, Dim dim) { return wanted == kUnknown || wanted == dim; };
  const std::optional<Dims> pattern = spelled(tracer_->builder(), item_shape_);
  check_list(!pattern || std::ranges::equal(*pattern, dims, same));
}

Val List::checked(const Traced& index) const {
  check_list(size().bound > 0);
  if (index->is_constant() && !size().is_padded())
    return tracer_->builder().size(known_index(index, size()));
  Val place = reshape(tracer_->val(index), {});
  tracer_->require((place >= 0) & (place < place.builder->size(size(), place.dtype)));
  return place;
}

}  // namespace hansa::xla
