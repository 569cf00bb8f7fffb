#include "hansa/sites/site_data.h"

#include "hansa/base/suggest.h"
#include "hansa/data/cells.h"
#include "hansa/data/federation.h"
#include "hansa/data/given_encoding.h"
#include "hansa/program/settings/python_data.h"

namespace hansa::sites {
namespace {

using program::Setting;

/// The source, told what the encoding expects of its columns.
data::RawData read_raw(const SiteData& site, const data::Encoding& encoding) {
  data::Source source = site.source;
  data::internal::complete_roles(source.roles, encoding);
  data::RawData raw =
      site.is_saved ? program::read_site_examples(source.path)
                    : data::read_source(
                          source, {.with_test = false, .needs_clients = site.client.has_value()});
  // Ones would stand in for weights that are not there.
  if (!encoding.weight_column.empty()) {
    with_context([&] { return raw.origin + ": the examples' weights"; },
                 [&] {
                   data::internal::find_name(data::internal::names_of(raw.train.batch_type()),
                                             encoding.weight_column);
                 });
  }
  return raw;
}

}  // namespace

SiteData read_site_data(const Setting& table) {
  for (const char* key :
       {"label_column", "features", "categorical", "classes", "standardize", "missing",
        "unknown_categories", "shape", "divide_by", "inputs", "weight_column"}) {
    if (const Setting* entry = table.find(key))
      entry->fail("the coordinator sets this, so that it is the same at all sites; remove it");
  }
  table.allow_keys({"format", "path", "client", "client_column", "encoding", "delimiter", "decimal",
                    "header_line", "split", "by", "sequence_length"});
  Setting::Table shared = table.entries();
  std::erase_if(shared, [](const auto& entry) { return entry.first == "client"; });
  SiteData site{program::read_data_settings(Setting(table.key(), table.origin(), shared)).source};
  site.is_saved = table["format"].text() == program::kPythonFormat;
  if (site.is_saved && table.find("path") == nullptr)
    table["format"].fail("a site reads files of examples, such as npz or csv");
  if (site.is_saved) site.source.path = table["path"].path();
  if (const Setting* client = table.find("client")) {
    site.client = client->text();
  } else if (const Setting* column = table.find("client_column")) {
    column->fail("a site is one client; set `client` to its value in this column, or remove this");
  }
  if (!exists(site.source.path)) {
    throw FileError("{}: there is no file or folder {}", table["path"].place(),
                    site.source.path.string());
  }
  return site;
}

data::Examples read_examples(const SiteData& site, const data::Encoding& encoding) {
  const data::RawData raw = read_raw(site, encoding);
  std::vector<data::Examples> parts;
  const auto add = [&](const data::Examples& examples) {
    parts.push_back(encode(encoding, encoding.missing == data::Missing::kDrop
                                         ? data::internal::complete_examples(encoding, examples)
                                         : examples));
  };
  if (raw.train.table && !site.client) {
    add(data::all_examples(raw.train.table));
  } else if (const data::ClientDataPtr clients = data::clients_as_stored(raw.train, raw.roles)) {
    std::vector<std::string> ids;
    for (size_t client = 0; client < clients->size(); ++client) {
      ids.push_back(clients->id(client));
      if (!site.client || ids.back() == *site.client) add(clients->load(client));
    }
    if (site.client && parts.empty()) {
      throw ValueError("{}: it has no client {:?}{}", raw.origin, *site.client,
                       suggest(*site.client, ids));
    }
  }
  if (parts.size() > 1) parts = {data::all_examples(data::concatenate(parts))};
  if (parts.empty() || parts[0].rows.size() == 0)
    throw ValueError("{}: it has no complete examples", raw.origin);
  return parts[0];
}

}  // namespace hansa::sites
