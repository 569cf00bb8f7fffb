// Ctrl-C, and the signals by which a scheduler or a closing terminal ends a program.
#pragma once

#include <functional>

namespace hansa::cli {

/// Thrown by a command that has stopped for a signal, and has said so.
struct Signalled {
  int signal = 0;
};

/// Gives a function that tells whether a signal has asked for a stop. Until its first call there is
/// nothing to save, so a signal ends the process at once; so does another a second after the first.
std::function<bool()> catch_stop_signals();

/// For the signal that asked.
Signalled signalled();

}  // namespace hansa::cli
