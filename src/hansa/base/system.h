// Internal. All that Hansa asks of Linux beyond POSIX. Another system needs another system.cc.
#pragma once

#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <optional>
#include <string>
#include <vector>

namespace hansa {

/// In bytes.
struct MachineMemory {
  int64_t physical = 0;
  int64_t swap = 0;
};

/// Nothing if the system does not tell.
std::optional<MachineMemory> machine_memory();
/// The bytes that this process's container grants, if it has a limit.
std::optional<int64_t> container_memory();
/// The machine's with its swap, within the limits of the container and of `ulimit -v` and `-d`.
int64_t usable_memory();
/// The bytes of this process that count against `RLIMIT_DATA`, and its stack.
int64_t data_bytes_in_use();
/// Asks that a large block be backed by huge pages. It may have no effect.
void prefer_huge_pages(void* block, size_t bytes);

/// The numbers of the CPUs that this thread may run on.
std::vector<int64_t> allowed_cpus();
/// The cores' worth of time that this process's container grants, rounded up, if it has a limit.
std::optional<int64_t> container_cores();
/// The processor's model and features, as text that differs wherever machine code might.
std::string cpu_identity();

/// Asks that this process may use the registers of AMX, which the CPU must have.
bool claim_matrix_registers();

/// A link to the running program. It can be started even after the program's file is replaced.
std::filesystem::path own_program_link();
/// Has this process killed when the thread that started it ends.
void die_with_parent();
/// Sets what lists of processes show for this one.
void name_process(const char* name);

/// As `dlopen`, but the library binds to its own symbols before any that the process already has.
void* open_isolated_library(const std::filesystem::path& file);

}  // namespace hansa
