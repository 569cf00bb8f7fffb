#include "hansa/sites/own_client.h"

#include <sys/socket.h>
#include <sys/un.h>

#include <cerrno>
#include <cstring>

#include "hansa/sites/contribution.h"
#include "hansa/sites/pipe.h"

namespace hansa::sites {
namespace {

constexpr const char* kGone = "the site's client has gone";

void connect_to(int descriptor, const std::string& path) {
  sockaddr_un address{.sun_family = AF_UNIX};
  path.copy(static_cast<char*>(address.sun_path), sizeof(address.sun_path) - 1);
  if (connect(descriptor, reinterpret_cast<const sockaddr*>(&address), sizeof(address)) != 0)
    throw ExecutionError("{}: {}", kGone, std::strerror(errno));
}

void tell(const Pipe& pipe, std::string_view message) {
  if (message.size() > UINT32_MAX) throw LimitError("a parameter has more than 4 GiB");
  if (!pipe.send(message)) throw ExecutionError("{}", kGone);
}

std::string hear(const Pipe& pipe) {
  std::optional<std::string> message = pipe.receive();
  if (!message) throw ExecutionError("{}", kGone);
  return *std::move(message);
}

Tensor hear_tensor(const Pipe& pipe, const TensorSpec& spec) {
  const std::string bytes = hear(pipe);
  Tensor tensor(spec.dtype, spec.shape);
  if (bytes.size() != tensor.bytes()) throw ExecutionError("the site's client sent no {}", spec);
  bytes.copy(static_cast<char*>(tensor.mutable_raw()), bytes.size());
  return tensor;
}

}  // namespace

void check_site_can_run(const SiteSettings& settings, const compiler::StagedProgram& program,
                        const std::optional<program::PlainTask>& task) {
  if (!task) {
    if (settings.data) return;
    throw ValueError("the program reads examples, but the site's file has no table [data]");
  }
  if (!settings.client_socket) {
    throw ValueError(
        "the run needs a client that the site has installed itself, and this site has none; start "
        "it from Python, with hansa.join(address, site, client=...)");
  }
  if (program.client_inputs != std::vector{task->answer_type()} ||
      purpose_of(program).only_measures)
    throw ValueError("the program does not train on the answer of the site's client");
}

Value ask_own_client(const std::filesystem::path& socket, const program::PlainTask& task,
                     std::span<const Tensor> parameters, const OwnFit& fit) {
  const int descriptor = ::socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0);
  const Pipe pipe(descriptor);
  connect_to(descriptor, socket);
  tell(pipe, to_json(task));
  tell(pipe, fmt::format("{} {} {:d}", fit.round, fit.seed, fit.resamples));
  for (const Tensor& tensor : parameters)
    tell(pipe, {static_cast<const char*>(tensor.raw()), tensor.bytes()});

  if (const std::string failure = hear(pipe); !failure.empty()) throw ExecutionError("{}", failure);
  const std::vector<double> numbers =
      hear_tensor(pipe, {DType::kFloat64, {1 + std::ssize(task.metrics)}}).to_vector<double>();
  program::PlainAnswer answer{.examples = static_cast<int64_t>(numbers[0])};
  for (const std::string& name : task.metrics)
    answer.metrics.emplace_back(name, numbers[1 + answer.metrics.size()]);
  for (const Type& change : task.answer_type()["changes"].leaves())
    answer.changes.push_back(hear_tensor(pipe, change.spec()));
  return task.value_of(answer);
}

}  // namespace hansa::sites
