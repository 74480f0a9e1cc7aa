//! The file of an SNMP device's credentials: a community for v2c, or a JSON object for v3.

use std::fs;
use std::net::SocketAddr;
use std::path::Path;
use std::time::Duration;

use anyhow::{Context, anyhow, bail, ensure};
use serde::Deserialize;
use snmp2::SyncSession;
use snmp2::v3::{Auth, AuthProtocol, Cipher, KeyExtension, Security};

/// It holds secrets, so it is not `Debug`.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
struct User {
    user: String,
    auth_protocol: Option<String>,
    auth_password: Option<String>,
    priv_protocol: Option<String>,
    priv_password: Option<String>,
    context: Option<String>,
}

/// The file is read for each session, so that a changed password needs no restart.
pub(super) fn session(
    file: &Path,
    device: SocketAddr,
    timeout: Duration,
) -> anyhow::Result<Box<SyncSession>> {
    let text = fs::read_to_string(file).with_context(|| format!("can't read {}", file.display()))?;
    let (text, timeout) = (text.trim_start_matches('\u{feff}').trim(), Some(timeout));
    let first_id = fastrand::i32(1..1 << 30);
    let session = if text.starts_with('{') {
        let security = security(text).with_context(|| file.display().to_string())?;
        SyncSession::new_v3(device, timeout, first_id, security)
    } else {
        ensure!(text.lines().count() == 1, "{} must hold a community on one line, or JSON", file.display());
        SyncSession::new_v2c(device, text.as_bytes(), timeout, first_id)
    };
    Ok(Box::new(session?))
}

fn security(json: &str) -> anyhow::Result<Security> {
    // serde's own message may quote a password.
    let user: User = serde_json::from_str(json).map_err(|error| {
        let fields = "user, authProtocol, authPassword, privProtocol, privPassword and context";
        anyhow!("line {}, column {}: give the fields {fields}, as JSON text", error.line(), error.column())
    })?;
    let word = |name: &Option<String>| name.as_deref().unwrap_or_default().to_uppercase().replace('-', "");
    let protocol = match word(&user.auth_protocol).as_str() {
        "MD5" => AuthProtocol::Md5,
        "" | "SHA" | "SHA1" => AuthProtocol::Sha1,
        "SHA224" => AuthProtocol::Sha224,
        "SHA256" => AuthProtocol::Sha256,
        "SHA384" => AuthProtocol::Sha384,
        "SHA512" => AuthProtocol::Sha512,
        _ => bail!("`authProtocol` is MD5, SHA, SHA-224, SHA-256, SHA-384 or SHA-512"),
    };
    let cipher = match word(&user.priv_protocol).as_str() {
        "DES" => Cipher::Des,
        "" | "AES" | "AES128" => Cipher::Aes128,
        "AES192" => Cipher::Aes192,
        "AES256" => Cipher::Aes256,
        _ => bail!("`privProtocol` is DES, AES, AES-192 or AES-256"),
    };
    let mut passwords = user.auth_password.iter().chain(&user.priv_password);
    ensure!(passwords.all(|password| password.len() >= 8), "a password of SNMP v3 has 8 characters or more");
    let level = match (&user.auth_password, user.priv_password) {
        (None, None) => Auth::NoAuthNoPriv,
        (Some(_), None) => Auth::AuthNoPriv,
        (Some(_), Some(password)) => Auth::AuthPriv { cipher, privacy_password: password.into() },
        (None, Some(_)) => bail!("`privPassword` needs `authPassword`"),
    };
    Ok(Security::new(user.user.as_bytes(), user.auth_password.unwrap_or_default().as_bytes())
        .with_auth(level)
        .with_auth_protocol(protocol)
        .with_key_extension_method(KeyExtension::Blumenthal)
        .with_context_name(&user.context.unwrap_or_default()))
}

#[test]
fn an_error_in_the_file_quotes_none_of_it() {
    for json in [
        r#"{"user": "u", "authPassword": 73737373}"#,
        r#"{"user": "u", "73737373": "authPassword"}"#,
        r#"{"user": "u", "authProtocol": "73737373"}"#,
        r#"{"user": "u", "authPassword": "7373"}"#,
    ] {
        assert!(!format!("{:#}", security(json).err().unwrap()).contains("7373"));
    }
}
