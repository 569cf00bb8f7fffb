#include "hansa/program/site_clients.h"

#include "hansa/data/remote_clients.h"
#include "hansa/data/tokens.h"
#include "hansa/program/plain/settings.h"
#include "hansa/program/settings/setting_edits.h"

namespace hansa::program {
namespace {

data::Federation of_encoding(const std::filesystem::path& file, const std::string& place,
                             const DataRequest& request) {
  data::Encoding encoding =
      with_context([&] { return place; }, [&] { return read_encoding(file); });
  data::internal::adopt_rules(encoding, request);
  return {.classes = encoding.classes, .encoding = encoding};
}

}  // namespace

DataSettings with_sites(const Setting& top, const std::vector<std::string>& names,
                        const std::function<std::string(const data::Encoding&)>& fingerprint) {
  if (has_plain_clients(top.find("train"))) {
    return {[=](const DataRequest&) {
      return data::Federation{
          std::make_shared<data::internal::RemoteClients>(names, Type(), fingerprint({}))};
    }};
  }
  const Setting* own = top.find("data");
  const Setting* encoding = top["sites"].find("encoding");
  if (own != nullptr && encoding != nullptr)
    encoding->fail("the encoding is already given by [data]; remove one of them");
  if (own == nullptr && encoding == nullptr) {
    top["sites"].fail(
        "all sites must encode their examples alike; add a [data] table with a sample of them, or "
        "set `encoding` to the encoding.json of a run on such a sample");
  }
  DataSettings data = own != nullptr ? read_data_settings(*own) : DataSettings();
  if (own == nullptr) {
    data.read = [file = encoding->path(), place = encoding->place()](const DataRequest& request) {
      return of_encoding(file, place, request);
    };
  }
  data.read = [=, read = data.read](DataRequest request) {
    request.is_private = false;
    request.is_sample = true;
    data::Federation federation = read(request);
    federation.train = std::make_shared<data::internal::RemoteClients>(
        names, federation.encoding.batch_type(), fingerprint(federation.encoding));
    const Setting* personalize = find_in(top, "evaluate", "personalize");
    if (personalize != nullptr && !federation.validation && !federation.test_has_clients) {
      personalize->fail(
          "it needs clients whose examples the coordinator has; set data.validation_clients");
    }
    return federation;
  };
  return data;
}

}  // namespace hansa::program
