#include "hansa/sites/site_settings.h"

#include "hansa/rpc/identity.h"
#include "hansa/sites/serve_settings.h"

namespace hansa::sites {
namespace {

using program::Setting;

void read_identity(const Setting& top, SiteSettings& settings) {
  const Setting* certs = top.find("certs");
  if (top.get("insecure", false).boolean()) {
    if (certs != nullptr)
      certs->fail("with insecure = true there is no TLS; remove one of the two");
    settings.name = top["name"].text();
    with_context([&] { return top["name"].place(); },
                 [&] { rpc::check_site_name(*settings.name); });
    return;
  }
  if (certs == nullptr) {
    top.fail(
        "expected `certs`, this site's folder from 'hansa certs'; on loopback, `insecure = true` "
        "and a `name` will do");
  }
  if (const Setting* name = top.find("name"))
    name->fail("the site's name is that of its certificate; remove this key");
  settings.certs = certs->path();
}

}  // namespace

SiteSettings read_site_settings(const Setting& top) {
  if (top.find("rounds") != nullptr)
    top.fail("this is an experiment, which is for 'hansa serve'; a site has a file of its own");
  top.allow_keys(
      {"certs", "insecure", "name", "folder", "patience", "data", "policy", "client_socket"});
  // A top-level key that was written below a table's header is found there first, as unknown.
  SiteSettings settings;
  if (const Setting* data = top.find("data")) settings.data = read_site_data(*data);
  if (const Setting* socket = top.find("client_socket")) settings.client_socket = socket->path();
  settings.policy = read_policy(top.get("policy", Setting::Table()));
  read_identity(top, settings);
  settings.folder = top["folder"].path();
  settings.patience = read_seconds(top.get("patience", 3600));
  if (!settings.certs && settings.policy.results == Policy::Results::kSecure) {
    top["insecure"].fail(
        "the site's policy asks for a secure sum, which needs certificates; set `certs`, or set "
        "policy.results = \"any\" to let the coordinator see this site's own results");
  }
  return settings;
}

}  // namespace hansa::sites
