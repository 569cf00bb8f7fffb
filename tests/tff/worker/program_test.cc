// `hansa worker` as a process.
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>

#include "hansa/base/error.h"
#include "tests/rpc/federation.h"
#include "tests/tff/worker/client.h"

namespace hansa::worker {
namespace {

using testing::HasSubstr;

class Process {
 public:
  explicit Process(std::vector<std::string> words, const std::string& program = HANSA_PROGRAM) {
    words.insert(words.begin(), {program, "worker"});
    std::vector<char*> argv;
    argv.reserve(words.size() + 1);
    for (std::string& word : words) argv.push_back(word.data());
    argv.push_back(nullptr);
    int ends[2];
    HANSA_CHECK(pipe(ends) == 0);
    id_ = fork();
    HANSA_CHECK(id_ >= 0);
    if (id_ == 0) {
      prctl(PR_SET_PDEATHSIG, SIGKILL);
      dup2(ends[1], STDOUT_FILENO);
      dup2(ends[1], STDERR_FILENO);
      execv(argv[0], argv.data());
      _exit(127);
    }
    close(ends[1]);
    output_ = ends[0];
  }

  ~Process() {
    if (id_ != 0) stop(SIGKILL);
    close(output_);
  }

  std::string read_until(char end) const {
    std::string text;
    for (char letter = 0; read(output_, &letter, 1) == 1 && letter != end;) text += letter;
    return text;
  }

  /// From the line that it starts with.
  rpc::Address address() const {
    const std::string line = read_until('\n');
    const std::string lead = "Listening on ";
    if (!line.starts_with(lead)) throw Error("it says: {}", line);
    return rpc::parse_address(line.substr(lead.size(), line.find(',') - lead.size()));
  }

  /// Gives the exit code. The signal 0 only waits.
  int stop(int signal) {
    kill(id_, signal);
    int status = 0;
    waitpid(std::exchange(id_, 0), &status, 0);
    return WIFEXITED(status) ? WEXITSTATUS(status) : -1;
  }

 private:
  pid_t id_ = 0;
  int output_ = -1;
};

class WorkerProgramTest : public rpc::FederationTest {
 protected:
  WorkerProgramTest() { std::signal(SIGPIPE, SIG_IGN); }

  static int32_t echo(Client client) {
    client.open(0);
    return client.get(client.put(7, DType::kInt32)).item<int32_t>();
  }

  static void expect_failure(Process&& process, int code, const std::string& reason) {
    EXPECT_THAT(process.read_until('\0'), HasSubstr(reason));
    EXPECT_EQ(process.stop(0), code);
  }
};

TEST_F(WorkerProgramTest, ServesOnLoopbackUntilItIsStopped) {
  Process worker({"--port", "0", "--max-request-mib", "1"});
  const rpc::Address address = worker.address();
  EXPECT_EQ(address.host, "127.0.0.1");
  Client client(address);
  EXPECT_THAT([&] { client.put_bytes(std::string(1 << 20, 'x')); },
              is_refused("RESOURCE_EXHAUSTED", "1048576"));
  EXPECT_THAT([&] { client.open(-1); }, is_refused("INVALID_ARGUMENT"));
  EXPECT_THAT(worker.read_until('\n'), HasSubstr("the number of clients cannot be -1"));
  EXPECT_EQ(echo(client), 7);
  expect_failure(Process({"--port", std::to_string(address.port)}), 1, "is the port taken");
  EXPECT_EQ(worker.stop(SIGTERM), 128 + SIGTERM);
}

TEST_F(WorkerProgramTest, WithCertificatesItServesOnlyItsFederation) {
  const Process worker({"--port", "0", "--certs", folder_ / "ours/coordinator"});
  const rpc::Address address = worker.address();
  EXPECT_THAT([&] { echo(Client(address)); }, is_refused("UNAVAILABLE"));
  EXPECT_THAT([&] { echo(Client(address, site("a", "foreign"))); }, is_refused("UNAVAILABLE"));
  EXPECT_EQ(echo(Client(address, site("a"))), 7);
}

TEST_F(WorkerProgramTest, RefusesToStartOnBadOptions) {
  expect_failure(Process({"--port", "0", "--host", "0.0.0.0"}), 1, "it needs TLS");
  expect_failure(Process({"--port", "0", "--host", "localhost:7"}), 1, "with no port");
  expect_failure(Process({"--port", "0", "--certs", site_folder("a")}), 1, "certificate.pem");
  expect_failure(Process({"--port", "65536"}), 2, "--port");
  expect_failure(Process({}), 2, "--port is required");
}

TEST_F(WorkerProgramTest, WithoutItsSiblingHansaSaysWhatToInstall) {
  std::filesystem::copy_file(HANSA_PROGRAM, folder_ / "hansa");
  expect_failure(Process({"--port", "0"}, folder_ / "hansa"), 1, "libgrpc++-dev");
}

}  // namespace
}  // namespace hansa::worker
