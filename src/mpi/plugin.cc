// libhansa_mpi.so: the only code that links MPI. A fault in a call of MPI ends the job, as is MPI's
// default.
#include <mpi.h>

#include <deque>
#include <stdexcept>

#include "hansa/ranks/transport.h"

namespace hansa::internal {
namespace {

class MpiTransport : public Transport {
 public:
  MpiTransport() {
    int was_started = 0;
    MPI_Initialized(&was_started);
    owns_mpi_ = was_started == 0;
    // The program may use MPI too, on its own thread, as through mpi4py.
    int level = MPI_THREAD_SINGLE;
    if (owns_mpi_) {
      MPI_Init_thread(nullptr, nullptr, MPI_THREAD_MULTIPLE, &level);
    } else {
      MPI_Query_thread(&level);
    }
    if (level < (owns_mpi_ ? MPI_THREAD_FUNNELED : MPI_THREAD_MULTIPLE))
      throw std::runtime_error("MPI was started without MPI_THREAD_MULTIPLE, which Hansa needs");
    MPI_Comm_dup(MPI_COMM_WORLD, &job_);
    MPI_Comm_set_errhandler(job_, MPI_ERRORS_ARE_FATAL);
    MPI_Comm_rank(job_, &rank_);
    MPI_Comm_size(job_, &size_);
  }

  ~MpiTransport() override {
    MPI_Comm_free(&job_);
    if (owns_mpi_) MPI_Finalize();
  }

  int rank() const override { return rank_; }
  int size() const override { return size_; }
  /// MPI counts in an `int`.
  size_t largest_piece() const override { return size_t{1} << 30; }

  void send(int to, std::span<const char> piece) override {
    MPI_Isend(piece.data(), static_cast<int>(piece.size()), MPI_BYTE, to, kTag, job_,
              &sending_.emplace_back());
  }

  size_t count_sent() override {
    for (; !sending_.empty(); sending_.pop_front(), ++sent_) {
      int is_done = 0;
      MPI_Test(&sending_.front(), &is_done, MPI_STATUS_IGNORE);
      if (is_done == 0) break;
    }
    return sent_;
  }

  std::optional<Arrival> probe() override {
    // A probe that finds nothing reads the network, and only the next one sees what that brought.
    for (int attempt = 0; attempt < 2; ++attempt) {
      int is_there = 0;
      MPI_Status status;
      MPI_Iprobe(MPI_ANY_SOURCE, kTag, job_, &is_there, &status);
      if (is_there == 0) continue;
      int bytes = 0;
      MPI_Get_count(&status, MPI_BYTE, &bytes);
      return Arrival{status.MPI_SOURCE, static_cast<size_t>(bytes)};
    }
    return std::nullopt;
  }

  void receive(int from, std::span<char> piece) override {
    MPI_Recv(piece.data(), static_cast<int>(piece.size()), MPI_BYTE, from, kTag, job_,
             MPI_STATUS_IGNORE);
  }

 private:
  static constexpr int kTag = 0;

  bool owns_mpi_ = false;
  MPI_Comm job_ = MPI_COMM_NULL;
  int rank_ = 0;
  int size_ = 1;
  std::deque<MPI_Request> sending_;
  size_t sent_ = 0;
};

}  // namespace

extern "C" [[gnu::visibility("default")]] Transport* hansa_open_transport_1() {
  return new MpiTransport();
}

}  // namespace hansa::internal
