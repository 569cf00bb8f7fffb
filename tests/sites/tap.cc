#include "tests/sites/tap.h"

#include "hansa/sites/pieces.h"

namespace hansa::sites {

Tap::Tap(rpc::Address coordinator, const std::optional<rpc::Identity>& as_coordinator,
         std::optional<rpc::Identity> as_site, Hooks hooks)
    : coordinator_(std::move(coordinator)),
      as_site_(std::move(as_site)),
      hooks_(std::move(hooks)),
      service_([this](grpc::ServerContext& context, CoordinatorEnd& end) {
        return attend(context, end);
      }) {
  grpc::ServerBuilder builder;
  builder.RegisterService(&service_);
  listener_ = rpc::listen(builder, {"127.0.0.1", 0}, as_coordinator);
}

Tap::~Tap() { listener_.server->Shutdown(std::chrono::system_clock::now()); }

std::vector<Upload> Tap::uploads() const {
  const std::lock_guard lock(mutex_);
  return uploads_;
}

void Tap::pass_answer(const wire::Task& task, const Stream& site, const Stream& coordinator) {
  std::vector<wire::FromSite> answer;
  Upload upload{task};
  do {
    answer.push_back(site.receive<wire::FromSite>());
    if (answer.back().has_piece()) upload.pieces.push_back(elements_of(answer.back().piece()));
  } while (answer.back().has_piece());
  if (answer.back().has_end()) {
    const std::lock_guard lock(mutex_);
    uploads_.push_back(upload);
  }
  for (wire::FromSite& message : answer) {
    if (hooks_.up) hooks_.up(task, message);
    std::string bytes = message.SerializeAsString();
    if (hooks_.up_bytes) hooks_.up_bytes(message, bytes);
    coordinator.send_bytes(bytes);
  }
}

grpc::Status Tap::attend(grpc::ServerContext& context, CoordinatorEnd& end) {
  const auto channel = rpc::dial(coordinator_, as_site_);
  const auto onward = grpc::ClientContext::FromServerContext(context);
  for (const auto& [key, value] : context.client_metadata()) {
    if (key.starts_with("hansa-"))
      onward->AddMetadata({key.data(), key.size()}, {value.data(), value.size()});
  }
  const std::unique_ptr<SiteEnd> far_end = open_stream(*channel, *onward);
  const Stream site(end, SIZE_MAX);
  const Stream coordinator(*far_end, SIZE_MAX);
  bool is_cut = false;
  try {
    // The two take turns, so one thread will do.
    for (wire::Task task;;) {
      auto message = coordinator.receive<wire::ToSite>();
      if (message.has_task()) task = message.task();
      if (hooks_.down) hooks_.down(task, message);
      site.send(message);
      if (!message.has_welcome() && !message.has_piece()) pass_answer(task, site, coordinator);
    }
  } catch (const LinkLost&) {
    is_cut = context.IsCancelled();
  } catch (const Cut&) {
    is_cut = true;
  }
  if (is_cut) onward->TryCancel();
  for (grpc::ByteBuffer unread; far_end->Read(&unread);) unread.Clear();
  return far_end->Finish();
}

}  // namespace hansa::sites
