// Internal. Who a party is: its certificate, its key, and the certificates that it trusts.
#pragma once

#include <filesystem>
#include <map>
#include <memory>
#include <string>
#include <string_view>

struct x509_st;
struct evp_pkey_st;

namespace hansa::rpc {

/// The files of a party's folder, as `hansa certs` makes it.
inline constexpr std::string_view kAuthorityFile = "authority.pem";
inline constexpr std::string_view kCertificateFile = "certificate.pem";
inline constexpr std::string_view kKeyFile = "key.pem";
/// At a site: NAME.pem for each of the other sites.
inline constexpr std::string_view kPeersFolder = "peers";

/// Throws a `ValueError` unless `name` is 1 to 64 ASCII letters, digits, '.', '_' and '-', and
/// starts with a letter or a digit. Such a name is safe in a path and in a log.
void check_site_name(std::string_view name);

/// An X.509 certificate. Cheap to copy.
class Certificate {
 public:
  /// The first one in the text. Throws a `ValueError` if there is none.
  static Certificate from_pem(std::string_view text);
  static Certificate read(const std::filesystem::path& file);
  explicit Certificate(std::shared_ptr<x509_st> handle) : handle_(std::move(handle)) {}

  /// The subject's common name, unchecked, or empty.
  std::string name() const;
  /// The SHA-256 of its DER form, as 64 hexadecimal digits.
  std::string fingerprint() const;
  /// Such as "2031-05-17 09:30:00Z".
  std::string expiry() const;
  std::string pem() const;
  /// Throws a `ValueError` if it has expired or is not yet valid.
  void check_dates() const;
  /// Whether `signature` is what `Identity::sign` gives for `message` with this certificate's key.
  bool verifies(std::string_view message, std::string_view signature) const;

  x509_st* handle() const { return handle_.get(); }

 private:
  std::shared_ptr<x509_st> handle_;
};

/// A server's certificate cannot be used to dial, nor a client's to listen.
enum class Role { kServer, kClient };

/// Cheap to copy.
class Identity {
 public:
  /// Reads a party's folder. Throws, naming the file and the remedy, if one is missing, if a
  /// certificate is out of date, is not the authority's or is for the other role, or if the key is
  /// not the certificate's.
  Identity(const std::filesystem::path& folder, Role role);

  const Certificate& authority() const { return authority_; }
  const Certificate& certificate() const { return certificate_; }
  std::string name() const { return certificate_.name(); }
  std::string key_pem() const;

  /// Start `message` with a label that says what it is for.
  std::string sign(std::string_view message) const;

 private:
  Certificate authority_;
  Certificate certificate_;
  std::shared_ptr<evp_pkey_st> key_;
};

/// The certificates of the other sites, by name.
using Pins = std::map<std::string, Certificate>;

/// Reads peers/*.pem of a site's folder; none if there is no such folder. Throws a `ValueError` if
/// a file's name is not that of its certificate.
Pins read_pins(const std::filesystem::path& folder);

}  // namespace hansa::rpc
