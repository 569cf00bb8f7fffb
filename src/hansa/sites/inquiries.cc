#include "hansa/sites/inquiries.h"

namespace hansa::sites {

std::map<std::string, LinkPtr> Inquiries::willing(const Offer& offer) {
  using namespace std::chrono_literals;
  const auto now = std::chrono::steady_clock::now();
  const bool is_time = now >= next_time_;
  if (is_time) next_time_ = now + 250ms;

  std::map<std::string, LinkPtr> present = switchboard_.present();
  std::erase_if(awaited_, [&](const std::string& site) { return !present.contains(site); });
  std::vector<LinkPtr> links;
  for (const auto& [site, link] : present) {
    const bool is_new = std::exchange(asked_[site], link) != link;
    if (link->version() < 2) {
      awaited_.erase(site);
    } else if (is_new || (is_time && awaits(site))) {
      links.push_back(link);
    }
  }
  wire::ToSite inquiry;
  inquiry.mutable_inquiry()->set_program(offer.hash);
  const Failures failures = switchboard_.converse(
      links, deadline_,
      [&](size_t index, const Stream& stream) { offer.propose(inquiry, *links[index], stream); });

  for (const LinkPtr& link : links) {
    const std::string& site = link->site();
    const auto failure = failures.find(site);
    if (failure != failures.end() && failure->second.kind == wire::Refusal::UNAPPROVED) {
      if (awaited_.insert(site).second) {
        log_(fmt::format(
            "{} declined the program until it is approved there, with: hansa approve SITE.toml {}",
            site, offer.hash));
      }
      // Any other fault shows again when the site is given a task.
    } else if (awaited_.erase(site) > 0 && failure == failures.end()) {
      log_(fmt::format("{} has approved the program", site));
    }
  }
  std::erase_if(present, [&](const auto& entry) { return awaits(entry.first); });
  return present;
}

}  // namespace hansa::sites
