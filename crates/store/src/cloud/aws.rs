//! AWS profiles and container credentials, through the AWS SDK.

use std::{env, error::Error as StdError, fs, path::PathBuf, sync::Arc, time::Duration};

use aws_config::{
    Region, ecs::EcsCredentialsProvider, profile::ProfileFileCredentialsProvider,
    provider_config::ProviderConfig,
};
use aws_credential_types::provider::ProvideCredentials;
use aws_runtime::env_config::{
    file::{EnvConfigFileKind, EnvConfigFiles},
    property::PropertiesKey,
    section::EnvConfigSections,
};
use aws_smithy_runtime_api::client::{
    http::{HttpConnector, HttpConnectorFuture, SharedHttpConnector, http_client_fn},
    orchestrator::{HttpRequest, HttpResponse},
    result::ConnectorError,
};
use aws_types::os_shim_internal::{Env, Fs};
use futures_util::FutureExt;
use object_store::aws::AwsCredential;

use super::expiring::{self, Provider};
use crate::{Error, Result};

/// A profile with one of these must be followed: going on without it would act as someone else.
const WAYS_IN: [&str; 7] = [
    "aws_access_key_id",
    "credential_process",
    "login_session",
    "role_arn",
    "sso_session",
    "sso_start_url",
    "web_identity_token_file",
];

#[derive(PartialEq, Eq, Hash)]
pub enum SignIn {
    /// The files' text is kept, so that an edit to them leads to a new client.
    Profile {
        name: String,
        config: String,
        credentials: String,
    },
    Container,
}

pub struct Profile {
    pub region: Option<String>,
    pub endpoint: Option<String>,
    pub sign_in: Option<SignIn>,
}

impl Profile {
    /// Reads the profile called `name`, which must exist, or else the default one, which need not.
    pub fn read(name: Option<&str>) -> Result<Self> {
        let (config, config_path) = text_of("AWS_CONFIG_FILE", "config");
        let (credentials, credentials_path) = text_of("AWS_SHARED_CREDENTIALS_FILE", "credentials");
        let sections = parse(&config, &credentials).map_err(|error| {
            let path = if parse(&config, "").is_ok() { credentials_path } else { config_path };
            Error::invalid(format!("{path}: {error}"))
        })?;
        let name = name.unwrap_or("default");
        let profile = sections.get_profile(name);
        if profile.is_none() && name != "default" {
            return Err(Error::invalid(format!("there is no AWS profile {name:?}")));
        }
        let get = |key| profile?.get(key);
        let of_service = get("services").and_then(|services| {
            let key = PropertiesKey::builder().section_key("services").section_name(services);
            let key = key.property_name("s3").sub_property_name("endpoint_url").build().ok()?;
            sections.other_sections().get(&key).map(String::as_str)
        });
        let mut below_s3 = get("s3").unwrap_or_default().lines().filter_map(|l| l.split_once('='));
        let below_s3 = below_s3.find(|(key, _)| key.trim() == "endpoint_url").map(|pair| pair.1);
        let signs_in = WAYS_IN.into_iter().any(|key| get(key).is_some());
        Ok(Self {
            region: get("region").map(String::from),
            endpoint: of_service.or(below_s3).or(get("endpoint_url")).map(String::from),
            sign_in: signs_in.then(|| SignIn::Profile { name: name.into(), config, credentials }),
        })
    }
}

/// A file's text and path. The AWS command line lets settings be indented alike; the SDK does not.
fn text_of(variable: &str, usual: &str) -> (String, String) {
    let usual = || env::home_dir().unwrap_or_default().join(".aws").join(usual);
    let path = env::var_os(variable).map_or_else(usual, PathBuf::from);
    let (text, mut margin) = (fs::read_to_string(&path).unwrap_or_default(), None);
    let lines = text.trim_start_matches('\u{feff}').lines().map(|line| {
        let bare = line.trim_start();
        match (bare.chars().next(), line.len() - bare.len()) {
            (None | Some('#' | ';'), _) => {}
            (_, indent) if margin.is_some_and(|margin| indent > margin) => return line,
            (first, indent) => margin = (first != Some('[')).then_some(indent),
        }
        bare
    });
    (lines.collect::<Vec<_>>().join("\n"), path.to_string_lossy().into())
}

fn files(config: &str, credentials: &str) -> EnvConfigFiles {
    let files = EnvConfigFiles::builder().with_contents(EnvConfigFileKind::Config, config);
    files.with_contents(EnvConfigFileKind::Credentials, credentials).build()
}

/// An error gives a line's number, and none of its text.
fn parse(config: &str, credentials: &str) -> Result<EnvConfigSections> {
    let (fs, env, files) = (Fs::real(), Env::real(), files(config, credentials));
    let loaded = aws_config::profile::load(&fs, &env, &files, None).now_or_never();
    let loaded = loaded.ok_or_else(|| Error::invalid("the AWS profiles could not be read"))?;
    loaded.map_err(|error| Error::invalid(causes(&error)))
}

/// The SDK's outer errors say little, and its `Debug` can quote a service's reply.
fn causes(error: &(dyn StdError + 'static)) -> String {
    let chain = std::iter::successors(Some(error), |&error| error.source());
    let text = chain.map(ToString::to_string).collect::<Vec<_>>().join(": ");
    text.split_whitespace().collect::<Vec<_>>().join(" ")
}

impl SignIn {
    pub fn provider(&self, region: Option<&str>) -> Result<Provider<AwsCredential>> {
        let http = SharedHttpConnector::new(Http::new()?);
        let config = ProviderConfig::without_region()
            .with_region(Some(Region::new(region.unwrap_or("us-east-1").to_string())))
            .with_http_client(http_client_fn(move |_, _| http.clone()));
        let (who, source): (_, Arc<dyn ProvideCredentials>) = match self {
            Self::Profile { name, config: text, credentials } => {
                let builder = ProfileFileCredentialsProvider::builder().configure(&config);
                let builder = builder.profile_name(name).profile_files(files(text, credentials));
                (format!("the AWS profile {name:?}"), Arc::new(builder.build()))
            }
            Self::Container => {
                let builder = EcsCredentialsProvider::builder().configure(&config);
                ("the container's role".into(), Arc::new(builder.build()))
            }
        };
        let fetch = move || {
            let (who, source) = (who.clone(), source.clone());
            async move {
                let found = source.provide_credentials().await;
                let found =
                    found.map_err(|e| format!("{who} could not sign in: {}", causes(&e)))?;
                let credential = AwsCredential {
                    key_id: found.access_key_id().into(),
                    secret_key: found.secret_access_key().into(),
                    token: found.session_token().map(String::from),
                };
                let sent = [Some(&credential.key_id), credential.token.as_ref()];
                if sent.into_iter().flatten().any(|text| text.contains(char::is_control)) {
                    return Err(format!("{who} gave credentials that hold a control character"));
                }
                Ok((credential, found.expiry()))
            }
            .boxed()
        };
        Ok(expiring::provider(None, expiring::MARGIN, Box::new(fetch)))
    }
}

/// The SDK's requests go through the HTTP library that is here already. Its own would bring
/// HTTP/2 and a second library of cryptography.
#[derive(Debug)]
struct Http(reqwest::Client);

impl Http {
    fn new() -> Result<Self> {
        let builder = reqwest::Client::builder()
            .connect_timeout(Duration::from_secs(5))
            .timeout(Duration::from_secs(30))
            .redirect(reqwest::redirect::Policy::none());
        builder.build().map(Self).map_err(|error| Error::invalid(causes(&error)))
    }
}

impl HttpConnector for Http {
    fn call(&self, request: HttpRequest) -> HttpConnectorFuture {
        let client = self.0.clone();
        let exchange = async move {
            let mut sent = client.request(request.method().parse()?, request.uri());
            for (name, value) in request.headers() {
                sent = sent.header(name, value);
            }
            let reply =
                sent.body(request.body().bytes().unwrap_or_default().to_vec()).send().await?;
            let (status, headers) = (reply.status().as_u16(), reply.headers().clone());
            let mut response = HttpResponse::new(status.try_into()?, reply.bytes().await?.into());
            for (name, value) in &headers {
                response.headers_mut().try_append(name.to_string(), value.to_str()?.to_string())?;
            }
            Ok::<_, Box<dyn StdError + Send + Sync>>(response)
        };
        HttpConnectorFuture::new(exchange.map(|done| done.map_err(ConnectorError::io)))
    }
}
