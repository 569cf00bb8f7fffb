#include "hansa/rpc/authority.h"

#include <fcntl.h>
#include <openssl/err.h>
#include <unistd.h>

#include <map>

#include "hansa/base/error.h"
#include "hansa/base/file.h"
#include "hansa/rpc/address.h"
#include "hansa/rpc/identity.h"
#include "hansa/rpc/openssl.h"

namespace hansa::rpc {
namespace {

namespace fs = std::filesystem;
using openssl::own;
using openssl::require;
using Key = std::shared_ptr<EVP_PKEY>;
using Extensions = std::vector<std::pair<int, std::string>>;

/// The authority's own copies, as pins, since the sites' folders may be moved to their owners.
constexpr std::string_view kIssuedFolder = "issued";
constexpr std::string_view kRequestFile = "request.pem";

/// Nothing is written until all is known to be in order.
class NewFiles {
 public:
  void add(const fs::path& path, std::string content) {
    if (exists(symlink_status(path))) {
      throw FileError("{}: the file exists, and 'hansa certs' replaces none", path.string());
    }
    files_.emplace_back(path, std::move(content));
  }

  void write() const {
    for (const auto& [path, content] : files_) {
      make_folder(path.parent_path());
      const mode_t mode = path.filename() == kKeyFile ? 0600 : 0644;
      const int descriptor = open(path.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, mode);
      if (descriptor < 0) fail_on_file(path, "make the file");
      close(descriptor);
      OutputFile file(path, OutputFile::kAppend);
      file.write(content);
      file.sync();
    }
  }

 private:
  std::vector<std::pair<fs::path, std::string>> files_;
};

/// Every TLS library takes this curve.
Key new_key() { return own(EVP_PKEY_Q_keygen(nullptr, nullptr, "EC", "P-256"), EVP_PKEY_free); }

void set_name(X509_NAME* subject, const std::string& name) {
  require(X509_NAME_add_entry_by_NID(subject, NID_commonName, MBSTRING_UTF8,
                                     reinterpret_cast<const unsigned char*>(name.c_str()), -1, -1,
                                     0) == 1);
}

struct Authority {
  Certificate certificate;
  Key key;
};

/// All but its end, its issuer and its extensions.
Certificate draft(const std::string& name, const Key& key) {
  Certificate certificate(own(X509_new(), X509_free));
  X509* handle = certificate.handle();
  const auto serial = own(BN_new(), BN_free);
  require(X509_set_version(handle, X509_VERSION_3) == 1 &&
          BN_rand(serial.get(), 127, BN_RAND_TOP_ONE, BN_RAND_BOTTOM_ANY) == 1 &&
          BN_to_ASN1_INTEGER(serial.get(), X509_get_serialNumber(handle)) != nullptr &&
          X509_time_adj_ex(X509_getm_notBefore(handle), -1, 0, nullptr) != nullptr &&
          X509_set_pubkey(handle, key.get()) == 1);
  set_name(X509_get_subject_name(handle), name);
  return certificate;
}

void sign(const Certificate& certificate, const Authority& authority, Extensions extensions) {
  X509* handle = certificate.handle();
  X509* issuer = authority.certificate.handle();
  require(X509_set_issuer_name(handle, X509_get_subject_name(issuer)) == 1);
  X509V3_CTX context{};
  X509V3_set_ctx(&context, issuer, handle, nullptr, nullptr, 0);
  extensions.emplace_back(NID_subject_key_identifier, "hash");
  extensions.emplace_back(NID_authority_key_identifier, "keyid:always");
  for (const auto& [id, text] : extensions) {
    const auto extension =
        own(X509V3_EXT_conf_nid(nullptr, &context, id, text.c_str()), X509_EXTENSION_free);
    require(X509_add_ext(handle, extension.get(), -1) == 1);
  }
  require(X509_sign(handle, authority.key.get(), EVP_sha256()) > 0);
}

Authority new_authority(int days) {
  const Key key = new_key();
  Authority authority{draft("Hansa authority", key), key};
  X509* handle = authority.certificate.handle();
  require(X509_time_adj_ex(X509_getm_notAfter(handle), days, 0, nullptr) != nullptr);
  sign(authority.certificate, authority,
       {{NID_basic_constraints, "critical,CA:TRUE,pathlen:0"},
        {NID_key_usage, "critical,keyCertSign"}});
  return authority;
}

struct Party {
  std::string name;
  Key key;
  /// If not, `key` is only the public half.
  bool has_private_key = true;
};

Certificate certify(const Authority& authority, const Party& party, Extensions extensions,
                    const fs::path& folder, NewFiles& files) {
  Certificate certificate = draft(party.name, party.key);
  require(X509_set1_notAfter(certificate.handle(),
                             X509_get0_notAfter(authority.certificate.handle())) == 1);
  extensions.emplace_back(NID_basic_constraints, "critical,CA:FALSE");
  extensions.emplace_back(NID_key_usage, "critical,digitalSignature");
  sign(certificate, authority, std::move(extensions));
  files.add(folder / kAuthorityFile, authority.certificate.pem());
  files.add(folder / kCertificateFile, certificate.pem());
  if (party.has_private_key) files.add(folder / kKeyFile, openssl::key_pem(party.key.get()));
  return certificate;
}

/// Only the name and the key are taken from a request.
Party read_request(const fs::path& file) {
  const std::string text = openssl::read_pem_file(file);
  const std::shared_ptr<X509_REQ> request(
      PEM_read_bio_X509_REQ(openssl::reader(text).get(), nullptr, nullptr, nullptr), X509_REQ_free);
  const Key key(request ? X509_REQ_get_pubkey(request.get()) : nullptr, EVP_PKEY_free);
  const bool is_signed = key && X509_REQ_verify(request.get(), key.get()) == 1;
  ERR_clear_error();
  if (!is_signed) {
    throw ValueError("{}: expected a request from 'hansa certs request', signed with its own key",
                     file.string());
  }
  const std::string name = openssl::common_name(X509_REQ_get_subject_name(request.get()));
  with_context([&] { return file.string(); }, [&] { check_site_name(name); });
  return {name, key, false};
}

void certify_sites(const Authority& authority, const NewSites& sites, const fs::path& folder,
                   NewFiles& files) {
  std::vector<Party> parties;
  for (const std::string& name : sites.names) {
    check_site_name(name);
    parties.push_back({name, new_key()});
  }
  for (const fs::path& file : sites.requests) parties.push_back(read_request(file));

  const fs::path issued = folder / kAuthorityFolder / kIssuedFolder;
  std::map<std::string, std::string> old;
  for (const fs::path entry : list_folder(issued)) {
    old[entry.stem()] = Certificate::read(issued / entry).pem();
  }
  std::map<std::string, std::string> all = old;
  for (const Party& party : parties) {
    if (all.contains(party.name)) {
      throw ValueError("the federation already has a site '{}'; choose another name", party.name);
    }
    all[party.name] = certify(authority, party, {{NID_ext_key_usage, "clientAuth"}},
                              folder / kSitesFolder / party.name, files)
                          .pem();
    files.add(issued / (party.name + ".pem"), all[party.name]);
  }
  for (const auto& [site, own_pem] : all) {
    for (const auto& [peer, pem] : all) {
      if (peer == site || (old.contains(site) && old.contains(peer))) continue;
      files.add(folder / kSitesFolder / site / kPeersFolder / (peer + ".pem"), pem);
    }
  }
}

}  // namespace

void make_federation(const fs::path& folder, const std::vector<std::string>& hosts,
                     const NewSites& sites, int days) {
  if (!list_folder(folder).empty()) {
    throw FileError(
        "{}: the folder is not empty; name a new one, or add a site with 'hansa certs add'",
        folder.string());
  }
  if (hosts.empty()) throw ValueError("the coordinator needs at least one host name or address");
  std::vector<std::string> alternatives;
  for (const std::string& host : hosts) {
    check_host(host);
    alternatives.push_back((is_ip_address(host) ? "IP:" : "DNS:") + host);
  }
  NewFiles files;
  const Authority authority = new_authority(days);
  files.add(folder / kAuthorityFolder / kCertificateFile, authority.certificate.pem());
  files.add(folder / kAuthorityFolder / kKeyFile, openssl::key_pem(authority.key.get()));
  // With a space in it, the name is no site's and no host's.
  certify(authority, {"Hansa coordinator", new_key()},
          {{NID_ext_key_usage, "serverAuth"}, {NID_subject_alt_name, join(alternatives, ",")}},
          folder / kCoordinatorFolder, files);
  certify_sites(authority, sites, folder, files);
  files.write();
}

void add_sites(const fs::path& folder, const NewSites& sites) {
  const fs::path file = folder / kAuthorityFolder / kCertificateFile;
  if (!exists(file)) {
    throw FileError("{}: there is no such file; expected the folder that 'hansa certs new' made",
                    file.string());
  }
  const Certificate certificate = Certificate::read(file);
  with_context([&] { return file.string(); }, [&] { certificate.check_dates(); });
  const Key key = openssl::read_key(folder / kAuthorityFolder / kKeyFile, certificate.handle());
  NewFiles files;
  certify_sites({certificate, key}, sites, folder, files);
  files.write();
}

fs::path make_request(const fs::path& folder, const std::string& name) {
  check_site_name(name);
  const Key key = new_key();
  const auto request = own(X509_REQ_new(), X509_REQ_free);
  set_name(X509_REQ_get_subject_name(request.get()), name);
  require(X509_REQ_set_pubkey(request.get(), key.get()) == 1 &&
          X509_REQ_sign(request.get(), key.get(), EVP_sha256()) > 0);
  NewFiles files;
  files.add(folder / kKeyFile, openssl::key_pem(key.get()));
  files.add(folder / kRequestFile,
            openssl::written([&](BIO* out) { return PEM_write_bio_X509_REQ(out, request.get()); }));
  files.write();
  return folder / kRequestFile;
}

}  // namespace hansa::rpc
