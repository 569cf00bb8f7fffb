#include "hansa/tff/worker/server.h"

#include <grpcpp/support/method_handler.h>

#include "hansa/base/interrupt.h"
#include "hansa/formats/wire/message.h"
#include "hansa/rpc/transport.h"
#include "hansa/tff/worker/methods.h"

namespace hansa::worker {
namespace {

using grpc::ByteBuffer;
using grpc::StatusCode;

/// A client drops a status whose headers pass 8 KiB, and a byte may take three there.
constexpr size_t kReasonBytes = 2000;

/// Keeps both ends of a long reason: it starts with the place, and ends with the cause.
std::string shortened(const std::string& reason) {
  if (reason.size() <= kReasonBytes) return reason;
  const auto letter_at = [&](size_t offset) {
    while (offset > 0 && (reason[offset] & 0xC0) == 0x80) --offset;
    return offset;
  };
  return reason.substr(0, letter_at(kReasonBytes / 2)) + " ... " +
         reason.substr(letter_at(reason.size() - kReasonBytes / 2));
}

/// For the exception that is being handled. TFF tries again after FAILED_PRECONDITION and
/// UNAVAILABLE, for ever, so no lasting fault may get those.
grpc::Status status_of_exception() {
  try {
    throw;
  } catch (const Interrupted&) {
    return {StatusCode::CANCELLED, "the call was cancelled"};
  } catch (const UnknownExecutorError& error) {
    return {StatusCode::FAILED_PRECONDITION, shortened(error.what())};
  } catch (const LimitError& error) {
    return {StatusCode::RESOURCE_EXHAUSTED, shortened(error.what())};
  } catch (const std::bad_alloc&) {
    return {StatusCode::RESOURCE_EXHAUSTED, "the worker is out of memory"};
  } catch (const ValueError& error) {
    return {StatusCode::INVALID_ARGUMENT, shortened(error.what())};
  } catch (const TypeError& error) {
    return {StatusCode::INVALID_ARGUMENT, shortened(error.what())};
  } catch (const std::exception& error) {
    return {StatusCode::INTERNAL, shortened(error.what())};
  }
}

template <typename Request>
Request parse_request(const ByteBuffer& buffer) {
  grpc::Slice bytes;
  if (!buffer.DumpToSingleSlice(&bytes).ok()) throw ValueError("the request has no message");
  return wire::parse<Request>({reinterpret_cast<const char*>(bytes.begin()), bytes.size()});
}

ByteBuffer to_buffer(const wire::Message& response) {
  const size_t size = response.ByteSizeLong();
  wire::check_message_size(size);
  const grpc::Slice bytes(size);
  response.SerializeWithCachedSizesToArray(const_cast<uint8_t*>(bytes.begin()));
  return {&bytes, 1};
}

/// It takes requests as bytes: gRPC's generated code would refuse a damaged one with no reason.
class Service : public grpc::Service {
 public:
  explicit Service(const ServerOptions& options)
      : methods_(options.runtime), on_refusal_(options.on_refusal) {
    add("/tensorflow_federated.v0.ExecutorGroup/GetExecutor", &Methods::get_executor);
    add("/tensorflow_federated.v0.ExecutorGroup/CreateValue", &Methods::create_value);
    add("/tensorflow_federated.v0.ExecutorGroup/CreateCall", &Methods::create_call);
    add("/tensorflow_federated.v0.ExecutorGroup/CreateStruct", &Methods::create_struct);
    add("/tensorflow_federated.v0.ExecutorGroup/CreateSelection", &Methods::create_selection);
    add("/tensorflow_federated.v0.ExecutorGroup/Compute", &Methods::compute);
    add("/tensorflow_federated.v0.ExecutorGroup/Dispose", &Methods::dispose);
    add("/tensorflow_federated.v0.ExecutorGroup/DisposeExecutor", &Methods::dispose_executor);
  }

 private:
  template <typename Request, typename Response>
  void add(const char* path, Response (Methods::*method)(Request&&, const std::string&)) {
    const auto handle = [this, path, method](Service*, grpc::ServerContext* call,
                                             const ByteBuffer* request, ByteBuffer* response) {
      return answer(path, *call, [&] {
        *response = to_buffer((methods_.*method)(parse_request<Request>(*request), call->peer()));
      });
    };
    using grpc::internal::RpcMethod;
    using Handler = grpc::internal::RpcMethodHandler<Service, ByteBuffer, ByteBuffer>;
    AddMethod(new grpc::internal::RpcServiceMethod(path, RpcMethod::NORMAL_RPC,
                                                   new Handler(handle, this)));
  }

  grpc::Status answer(std::string_view path, grpc::ServerContext& call,
                      const std::function<void()>& work) const {
    try {
      const Interruption interruption([&] {
        if (call.IsCancelled()) throw ExecutionError("cancelled");
      });
      work();
      return grpc::Status::OK;
    } catch (...) {
      grpc::Status status = status_of_exception();
      if (on_refusal_) {
        on_refusal_(fmt::format("{} from {} failed: {:?}", path.substr(path.rfind('/') + 1),
                                call.peer(), status.error_message()));
      }
      return status;
    }
  }

  Methods methods_;
  std::function<void(const std::string&)> on_refusal_;
};

}  // namespace

struct Server::State {
  explicit State(const ServerOptions& options) : service(options) {
    grpc::ServerBuilder builder;
    builder.RegisterService(&service);
    builder.SetMaxReceiveMessageSize(options.request_bytes);
    // A compressed message is measured only once it is unpacked.
    builder.SetCompressionAlgorithmSupportStatus(GRPC_COMPRESS_DEFLATE, false);
    builder.SetCompressionAlgorithmSupportStatus(GRPC_COMPRESS_GZIP, false);
    listener = rpc::listen(builder, options.address, options.identity);
  }

  Service service;
  rpc::Listener listener;
};

Server::Server(const ServerOptions& options) : state_(std::make_unique<State>(options)) {}

Server::~Server() { state_->listener.server->Shutdown(std::chrono::system_clock::now()); }

const rpc::Address& Server::address() const { return state_->listener.address; }

}  // namespace hansa::worker
