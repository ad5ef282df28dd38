//! HTTP for the REST client: headers, TLS, time-outs, retries and errors.

use std::{
    io,
    sync::mpsc,
    thread,
    time::{Duration, Instant},
};

use serde_json::Value;
use ureq::{
    Agent,
    http::{HeaderMap, HeaderName, HeaderValue, Method, Uri, header},
    tls::{ClientCert, PemItem, PrivateKey, RootCerts, TlsConfig},
};

use crate::{Code, Error, Result, properties::Settings};

const MAX_REPLY_BYTES: u64 = 32 << 20;
const MAX_MESSAGE_CHARS: usize = 500;
const LONGEST_PAUSE: Duration = Duration::from_secs(5);
/// How often a wait looks for an interrupt.
const INTERVAL: Duration = Duration::from_millis(50);

#[derive(Clone)]
pub struct Request {
    /// The escaped path and query.
    pub path: String,
    /// The call, in words.
    pub about: String,
    /// What to POST; without it the request is a GET.
    pub body: Option<Value>,
    /// Whether doing it twice is harmless.
    pub repeatable: bool,
    pub on_table: bool,
}

#[derive(Clone)]
pub struct Transport {
    agent: Agent,
    uri: String,
    headers: HeaderMap,
    max_retries: u32,
}

struct Failure {
    code: Code,
    problem: String,
    retry: bool,
    /// The pause that the server asked for.
    pause: Option<Duration>,
}

/// The body of a successful reply, or why there was none.
type Attempt = std::result::Result<Vec<u8>, Failure>;

fn check_interrupt() -> Result<()> {
    match pennon_store::interrupted_for() {
        Some(_) => Err(pennon::Error::new(pennon::ErrorKind::Interrupted, "interrupted").into()),
        None => Ok(()),
    }
}

impl Transport {
    pub fn new(settings: &mut Settings) -> Result<Self> {
        let uri = settings.required("uri")?.trim_end_matches('/').to_string();
        let is_http = |uri: Uri| matches!(uri.scheme_str(), Some("http" | "https"));
        if uri.contains(['@', '?', '#']) || !uri.parse().is_ok_and(is_http) {
            return Err(Error::invalid(
                "the property \"uri\" must be an http:// or https:// address without a password \
                 or a query: give credentials as \"auth_token\" or \"header.NAME\"",
            ));
        }
        let config = Agent::config_builder()
            .timeout_global(Some(seconds(settings, "timeout", 30.0)?))
            .timeout_connect(Some(seconds(settings, "connect_timeout", 10.0)?))
            .tls_config(tls(settings)?)
            .http_status_as_error(false)
            // A redirect would carry the headers to an address that the user never named.
            .max_redirects(0)
            // A kept connection would be shared with forked children.
            .max_idle_connections(0)
            .user_agent(concat!("pennon/", env!("CARGO_PKG_VERSION")));
        let (headers, max_retries) = (headers(settings)?, settings.parsed("max_retries", 3)?);
        Ok(Self { agent: config.build().into(), uri, headers, max_retries })
    }

    pub fn uri(&self) -> &str {
        &self.uri
    }

    /// Returns the body of a successful reply.
    pub fn send(&self, request: &Request) -> Result<Vec<u8>> {
        let (mut retries, mut pause) = (0, Duration::from_millis(100));
        loop {
            let failure = match self.attempt_interruptibly(request)? {
                Ok(body) => return Ok(body),
                Err(failure) => failure,
            };
            if !failure.retry || retries == self.max_retries {
                return Err(self.error(failure.code, request, &failure.problem));
            }
            let end = Instant::now() + failure.pause.unwrap_or(pause).min(LONGEST_PAUSE);
            while let Some(left) = end.checked_duration_since(Instant::now()) {
                thread::sleep(left.min(INTERVAL));
                check_interrupt()?;
            }
            (retries, pause) = (retries + 1, pause.saturating_mul(2));
        }
    }

    /// The client blocks, so it gets a thread. One that is given up ends at its time-out.
    fn attempt_interruptibly(&self, request: &Request) -> Result<Attempt> {
        let ((sender, receiver), transport, own) = (mpsc::channel(), self.clone(), request.clone());
        let attempt = move || sender.send(transport.attempt(&own));
        let thread = thread::Builder::new().name("pennon-rest".into()).spawn(attempt);
        thread.map_err(|error| Error::caused_by(Code::Internal, error))?;
        loop {
            match receiver.recv_timeout(INTERVAL) {
                Ok(attempt) => return Ok(attempt),
                Err(mpsc::RecvTimeoutError::Timeout) => check_interrupt()?,
                Err(_) => return Err(self.error(Code::Internal, request, "the client panicked")),
            }
        }
    }

    fn attempt(&self, request: &Request) -> Attempt {
        let broken = |error| Failure::of_connection(error, request);
        let mut builder = ureq::http::Request::builder()
            .uri([&self.uri, &request.path].map(String::as_str).concat());
        if let Some(headers) = builder.headers_mut() {
            headers.clone_from(&self.headers);
        }
        let reply = match &request.body {
            Some(body) => {
                let builder =
                    builder.method(Method::POST).header(header::CONTENT_TYPE, "application/json");
                builder.body(body.to_string()).map(|request| self.agent.run(request))
            }
            None => builder.body(()).map(|request| self.agent.run(request)),
        };
        let mut reply = reply.map_err(|error| broken(error.into()))?.map_err(broken)?;
        let mut body = Vec::new();
        // The limit is on what comes out of the reader, since a reply may be compressed.
        let mut reader = io::Read::take(reply.body_mut().as_reader(), MAX_REPLY_BYTES + 1);
        io::Read::read_to_end(&mut reader, &mut body).map_err(|error| broken(error.into()))?;
        if body.len() as u64 > MAX_REPLY_BYTES {
            return Err(broken(ureq::Error::BodyExceedsLimit(MAX_REPLY_BYTES)));
        }
        if reply.status().is_success() {
            return Ok(body);
        }
        let pause = reply.headers().get(header::RETRY_AFTER);
        let pause =
            pause.and_then(|value| value.to_str().ok()?.parse().ok()).map(Duration::from_secs);
        Err(Failure { pause, ..Failure::of_reply(reply.status().as_u16(), &body, request) })
    }

    /// An error about `request`, with the credentials and control characters of `problem` removed.
    pub fn error(&self, code: Code, request: &Request, problem: &str) -> Error {
        let values = self.headers.values().filter_map(|value| value.to_str().ok());
        let secrets = values.filter_map(|value| value.split_whitespace().last());
        let problem = secrets
            .filter(|secret| secret.len() >= 4)
            .fold(problem.to_string(), |text, secret| text.replace(secret, "***"));
        let printable = |c: char| if c.is_control() { ' ' } else { c };
        let problem: String = problem.chars().take(MAX_MESSAGE_CHARS).map(printable).collect();
        Error::new(code, format!("{} at {}: {problem}", request.about, self.uri))
    }
}

impl Failure {
    fn of_connection(error: ureq::Error, request: &Request) -> Self {
        use ureq::Error::*;
        let (unsent, passing) = match &error {
            Io(error) if error.kind() == io::ErrorKind::ConnectionRefused => (true, true),
            ConnectionFailed | HostNotFound | Timeout(ureq::Timeout::Connect) => (true, true),
            Io(error) => (false, error.kind() != io::ErrorKind::InvalidData),
            Timeout(_) => (false, true),
            _ => (false, false),
        };
        let code = if passing { Code::ServiceUnavailable } else { Code::Internal };
        let retry = unsent || (passing && request.repeatable);
        Self { code, problem: error.to_string(), retry, pause: None }
    }

    fn of_reply(status: u16, body: &[u8], request: &Request) -> Self {
        let reply: Value = serde_json::from_slice(body).unwrap_or_default();
        let stated = reply["code"].as_u64().and_then(Code::from_number);
        let code = stated.unwrap_or(match (status, request.on_table) {
            (400, _) => Code::InvalidInput,
            (401, _) => Code::Unauthenticated,
            (403, _) => Code::PermissionDenied,
            (404, true) => Code::TableNotFound,
            (404, false) => Code::NamespaceNotFound,
            (405 | 406 | 501, _) => Code::Unsupported,
            (409, true) => Code::TableAlreadyExists,
            (409, false) => Code::NamespaceAlreadyExists,
            (429, _) => Code::Throttling,
            (502..=504, _) => Code::ServiceUnavailable,
            _ => Code::Internal,
        });
        let problem = match reply["error"].as_str().or(reply["detail"].as_str()) {
            Some(message) => format!("{message} (HTTP {status})"),
            None => format!("HTTP {status}"),
        };
        // Only a throttled request is known not to have been carried out.
        let retry = status == 429 || (request.repeatable && matches!(status, 500 | 502..=504));
        Self { code, problem, retry, pause: None }
    }
}

fn seconds(settings: &mut Settings, key: &str, default: f64) -> Result<Duration> {
    let seconds = settings.parsed(key, default)?;
    if !(seconds > 0.0 && seconds < 1e9) {
        return Err(Error::invalid(format!("the property {key:?} must be a number of seconds")));
    }
    Ok(Duration::from_secs_f64(seconds))
}

fn headers(settings: &mut Settings) -> Result<HeaderMap> {
    let token =
        settings.text("auth_token").map(|t| ("authorization".into(), format!("Bearer {t}")));
    let given = settings.prefixed("header.").into_iter().chain(settings.prefixed("headers."));
    let mut headers = HeaderMap::new();
    for (name, value) in given.chain(token) {
        let bad =
            || Error::invalid(format!("the header {name:?} has a character that HTTP forbids"));
        let mut value = HeaderValue::try_from(value).map_err(|_| bad())?;
        value.set_sensitive(true);
        headers.insert(HeaderName::try_from(&name).map_err(|_| bad())?, value);
    }
    Ok(headers)
}

fn tls(settings: &mut Settings) -> Result<TlsConfig> {
    let mut read = |key: &str| {
        let unreadable = |error| Error::invalid(format!("the file of {key:?}: {error}"));
        settings.text(key).map(|path| std::fs::read(path).map_err(unreadable)).transpose()
    };
    let certificates = |pem: &[u8]| -> Vec<_> {
        let certificate = |item| match item {
            PemItem::Certificate(certificate) => Some(certificate),
            _ => None,
        };
        ureq::tls::parse_pem(pem).map_while(|item| item.ok()).filter_map(certificate).collect()
    };
    #[allow(deprecated, reason = "the other provider takes minutes of C compilation")]
    let provider = rustls::crypto::ring::default_provider();
    let mut config = TlsConfig::builder().unversioned_rustls_crypto_provider(provider.into());
    config = config.root_certs(match read("tls.ssl_ca_cert")? {
        Some(pem) => RootCerts::new_with_certs(&certificates(&pem)),
        None => RootCerts::PlatformVerifier,
    });
    match (read("tls.cert_file")?, read("tls.key_file")?) {
        (None, None) => {}
        (Some(chain), Some(key)) => {
            let key = PrivateKey::from_pem(&key)
                .map_err(|_| Error::invalid("\"tls.key_file\" holds no PEM private key"))?;
            config =
                config.client_cert(Some(ClientCert::new_with_certs(&certificates(&chain), key)));
        }
        _ => return Err(Error::invalid("\"tls.cert_file\" and \"tls.key_file\" go together")),
    }
    Ok(config.build())
}
