// A TCP relay on loopback, which records what passes and can cut its links.
#pragma once

#include <atomic>
#include <mutex>
#include <string>
#include <thread>

#include "hansa/rpc/address.h"

namespace hansa::sites {

class Relay {
 public:
  /// To a port of 127.0.0.1. Once `cut_after` bytes have gone towards it, the relay is cut: its
  /// links stay open, but nothing passes, as when a cable is pulled.
  explicit Relay(const rpc::Address& target, size_t cut_after = SIZE_MAX);
  ~Relay();

  const rpc::Address& address() const { return address_; }
  /// Both directions.
  std::string recorded() const;
  size_t bytes_up() const { return bytes_up_; }
  /// Closes the links that were cut, and lets new ones pass.
  void mend() { cut_after_ = SIZE_MAX; }

 private:
  void run(int target_port);

  int listener_;
  rpc::Address address_;
  std::atomic<size_t> cut_after_;
  std::atomic<size_t> bytes_up_ = 0;
  std::atomic<bool> is_over_ = false;
  mutable std::mutex mutex_;
  std::string recorded_;
  std::thread thread_;
};

}  // namespace hansa::sites
