//! Paths and URIs as users write them, taken apart.

use std::path::{Component, Path, PathBuf};

use oxiri::Iri;
use percent_encoding::{
    AsciiSet, CONTROLS, NON_ALPHANUMERIC, percent_decode_str, utf8_percent_encode,
};

use crate::{Error, Result};

/// What would change the meaning of a URI's path if it stood there unescaped.
const ESCAPED: &AsciiSet = &CONTROLS.add(b' ').add(b'%').add(b'?').add(b'#').add(b'\\');

/// All but slashes and the characters of a scheme.
const LITERAL: &AsciiSet = &NON_ALPHANUMERIC.remove(b'/').remove(b'+').remove(b'-').remove(b'.');

pub(crate) enum Location {
    /// An absolute path.
    Local(String),
    /// `scheme://authority/key`, with the key decoded and without slashes at its ends.
    Uri { scheme: String, authority: String, key: String },
}

impl Location {
    /// A plain path is taken literally; the path of a URI is percent-decoded.
    pub fn parse(text: &str) -> Result<Self> {
        if text.is_empty() || text.contains('\0') {
            return Err(Error::invalid(format!("{text:?} is not a path or a URI")));
        }
        let Some([scheme, authority, path]) = uri_parts(text) else {
            return absolute(&expand_home(text)).map(Self::Local);
        };
        if authority.contains(':') {
            return Err(Error::invalid(format!(
                "a {scheme}:// URI cannot hold a password or a port: give credentials and the \
                 endpoint as storage options"
            )));
        }
        let path = percent_decode_str(&path)
            .decode_utf8()
            .map_err(|_| Error::invalid("the escapes in this URI are not UTF-8").at(text))?;
        if scheme != "file" {
            let key = path.split('/').filter(|part| !part.is_empty()).collect::<Vec<_>>().join("/");
            check_path(&key).map_err(|error| error.at(text))?;
            return Ok(Self::Uri { scheme, authority, key });
        }
        if !matches!(&*authority, "" | "localhost") {
            return Err(Error::invalid("a file URI has three slashes: file:///path").at(text));
        }
        let path = if cfg!(windows) { path.trim_start_matches('/') } else { &path };
        absolute(Path::new(path)).map(Self::Local)
    }
}

/// The scheme in lower case, and the authority and the path as written. `None` for a plain path.
fn uri_parts(text: &str) -> Option<[String; 3]> {
    // People leave spaces, `#` and `?` unescaped in a key. So the parser is given everything but
    // the first colon escaped, and can object to nothing but the scheme.
    let escaped = utf8_percent_encode(text, LITERAL).to_string().replacen("%3A", ":", 1);
    let uri = Iri::parse(escaped).ok()?;
    let scheme = uri.scheme().to_ascii_lowercase();
    let has_path = uri.authority().is_some() || (scheme == "file" && uri.path().starts_with('/'));
    let written = |part| percent_decode_str(part).decode_utf8_lossy().into_owned();
    // One letter is a drive.
    (has_path && scheme.len() > 1)
        .then(|| [scheme, written(uri.authority().unwrap_or_default()), written(uri.path())])
}

fn expand_home(text: &str) -> PathBuf {
    match Path::new(text).strip_prefix("~").ok().zip(text.starts_with('~').then(std::env::home_dir))
    {
        Some((rest, Some(home))) => home.join(rest),
        _ => text.into(),
    }
}

/// Fixes the path against the working directory, and resolves `..` as the system would.
fn absolute(path: &Path) -> Result<String> {
    let mut resolved = PathBuf::new();
    for component in std::path::absolute(path)?.components() {
        if component == Component::ParentDir {
            if resolved.is_symlink() {
                resolved = resolved.canonicalize()?;
            }
            resolved.pop();
        } else {
            resolved.push(component);
        }
    }
    let text = resolved.into_os_string().into_string().map_err(|path| {
        Error::invalid("the path is not UTF-8").at(path.to_string_lossy().into_owned())
    })?;
    Ok(if cfg!(windows) { text.replace('\\', "/") } else { text })
}

/// Refuses a relative path that could name something outside its root.
pub(crate) fn check_path(path: &str) -> Result<()> {
    let bad = |part: &str| {
        matches!(part, "" | "." | "..")
            || part.contains('\0')
            || (cfg!(windows) && part.contains(['\\', ':']))
    };
    if !path.is_empty() && path.split('/').any(bad) {
        return Err(Error::invalid(format!("the path {path:?} does not stay below its root")));
    }
    Ok(())
}

/// The URI of `key`, which `Location::parse` reads back as the same key.
pub(crate) fn to_uri(origin: &str, key: &str) -> String {
    let key = key.trim_start_matches('/');
    format!("{origin}/{}", utf8_percent_encode(key, ESCAPED))
}
