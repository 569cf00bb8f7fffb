// A fixture with the certificates of a coordinator on loopback and of the sites a, b, c and d.
#pragma once

#include <gmock/gmock.h>

#include "hansa/base/error.h"
#include "hansa/rpc/authority.h"
#include "hansa/rpc/identity.h"
#include "tests/support/files.h"

namespace hansa::rpc {

class FederationTest : public testing::Test {
 protected:
  FederationTest() {
    for (const char* name : {"ours", "foreign"}) {
      make_federation(folder_ / name, {"localhost", "127.0.0.1"}, {{"a", "b", "c", "d"}});
    }
  }

  std::filesystem::path site_folder(const std::string& name, const char* of = "ours") const {
    return folder_ / of / "sites" / name;
  }
  Identity site(const std::string& name, const char* of = "ours") const {
    return {site_folder(name, of), Role::kClient};
  }
  Identity coordinator() const { return {folder_ / "ours/coordinator", Role::kServer}; }

  const test::ScratchFolder folder_;
};

inline auto is_refused_with(const std::string& reason) {
  return testing::ThrowsMessage<Error>(testing::HasSubstr(reason));
}

}  // namespace hansa::rpc
