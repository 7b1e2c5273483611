//! Links that make the Perfetto UI fetch a trace from loopback.

use std::str::FromStr;

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};

/// The UI's content security policy lets it fetch from this port of loopback.
pub const UI_PORT: u16 = 9001;

const STARTUP_COMMANDS: &str = include_str!("../../../../ui-configs/startup-commands.json");
const ESCAPED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'.');

#[derive(Clone)]
pub struct Ui {
    origin: String,
    /// The path and the query.
    page: String,
}

impl FromStr for Ui {
    type Err = &'static str;

    fn from_str(url: &str) -> Result<Self, Self::Err> {
        const FORM: &str = "write it as http://HOST or https://HOST";
        let url = url.trim();
        let url = url.split_once('#').map_or(url, |(page, _)| page);
        let (scheme, rest) = url.split_once("://").ok_or(FORM)?;
        let (host, page) = rest.split_at(rest.find(['/', '?']).unwrap_or(rest.len()));
        let scheme = scheme.to_ascii_lowercase();
        let usual_port = match &*scheme {
            "http" => ":80",
            "https" => ":443",
            _ => return Err(FORM),
        };
        let is_fit = |c: char| c.is_ascii_alphanumeric() || "-_.:[]".contains(c);
        if host.is_empty() || !host.chars().all(is_fit) {
            return Err(FORM);
        }
        // As a browser spells it, since it compares origins letter by letter.
        let host = host.trim_end_matches(usual_port).to_ascii_lowercase();
        Ok(Self {
            origin: format!("{scheme}://{host}"),
            page: page.trim_start_matches('/').into(),
        })
    }
}

impl Ui {
    pub fn origin(&self) -> &str {
        &self.origin
    }

    /// `path` has no character that needs escaping.
    pub fn link(&self, path: &str) -> String {
        let commands: String = STARTUP_COMMANDS.lines().map(str::trim).collect();
        let commands = utf8_percent_encode(&commands, ESCAPED);
        let Self { origin, page } = self;
        format!(
            "{origin}/{page}#!/?url=http://127.0.0.1:{UI_PORT}{path}&startupCommands={commands}"
        )
    }
}
