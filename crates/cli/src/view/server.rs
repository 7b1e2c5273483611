//! Serves the chosen files and nothing else, on loopback, under a path that cannot be guessed.

use std::{
    fs::File,
    io::{self, BufReader, Read, Seek},
    net::{Ipv4Addr, TcpListener},
    path::PathBuf,
    thread,
};

use anyhow::{Context, Result, anyhow};
use rustix::rand::{GetRandomFlags, getrandom};
use tiny_http::{Header, Method, Request, Response};

use super::link::UI_PORT;
use crate::text;

/// Files that the UI gets as one trace.
pub struct Offer(Vec<PathBuf>);

impl Offer {
    pub fn new(files: Vec<PathBuf>) -> Result<Self> {
        for file in &files {
            File::open(file).with_context(|| format!("cannot read {}", file.display()))?;
        }
        Ok(Self(files))
    }

    pub fn title(&self) -> String {
        match &self.0[..] {
            [only] => text::typed(only),
            all => format!("{} traces together", all.len()),
        }
    }

    /// What the UI calls the trace.
    fn name(&self) -> String {
        let title = self.title();
        let name = title.rsplit('/').next().unwrap_or_default();
        name.replace(
            |c: char| !c.is_ascii_alphanumeric() && !"-.".contains(c),
            "_",
        )
    }

    /// The bytes as they are now, and their number: a trace may still be growing.
    fn contents(&self) -> io::Result<(Box<dyn Read>, u64)> {
        let (mut all, mut total): (Box<dyn Read>, _) = (Box::new(io::empty()), 0);
        for path in &self.0 {
            let mut file = File::open(path)?;
            let mut length = file.metadata()?.len();
            if self.0.len() > 1 {
                length = whole_packets(&file, length);
                file.rewind()?;
            }
            all = Box::new(all.chain(file.take(length)));
            total += length;
        }
        Ok((all, total))
    }
}

/// Where the last whole packet ends. Half a packet would swallow the trace that follows it.
fn whole_packets(file: &File, length: u64) -> u64 {
    let mut reader = BufReader::new(file);
    let mut input = protobuf::CodedInputStream::from_buf_read(&mut reader);
    let mut end = 0;
    while input.read_raw_varint32().is_ok()
        && (input.read_raw_varint32()).is_ok_and(|bytes| input.skip_raw_bytes(bytes).is_ok())
        && input.pos() <= length
    {
        end = input.pos();
    }
    end
}

pub struct Server {
    http: tiny_http::Server,
    port: u16,
    secret: u128,
    ui_origin: String,
    offers: Vec<Offer>,
}

impl Server {
    /// The far end of a tunnel can be any port, so the users of a login node need not take turns.
    pub fn bind(offers: Vec<Offer>, ui_origin: &str, is_tunnelled: bool) -> Result<Self> {
        let listener = match TcpListener::bind((Ipv4Addr::LOCALHOST, UI_PORT)) {
            Err(_) if is_tunnelled => TcpListener::bind((Ipv4Addr::LOCALHOST, 0)),
            listener => listener,
        };
        let listener = listener.with_context(|| {
            format!(
                "the UI loads from port {UI_PORT}; end the other viewer or trace processor on it"
            )
        })?;
        let mut secret = [0; 16];
        getrandom(&mut secret, GetRandomFlags::empty())?;
        Ok(Self {
            port: listener.local_addr()?.port(),
            http: tiny_http::Server::from_listener(listener, None).map_err(|why| anyhow!(why))?,
            secret: u128::from_ne_bytes(secret),
            ui_origin: ui_origin.into(),
            offers,
        })
    }

    pub fn port(&self) -> u16 {
        self.port
    }

    /// Each with its path on the server.
    pub fn offers(&self) -> impl Iterator<Item = (String, &Offer)> {
        self.offers.iter().enumerate().map(|(index, offer)| {
            let path = format!("/{:032x}/{index}/{}", self.secret, offer.name());
            (path, offer)
        })
    }

    pub fn serve(&self) {
        thread::scope(|scope| {
            for request in self.http.incoming_requests() {
                scope.spawn(|| self.answer(request));
            }
        });
    }

    fn answer(&self, request: Request) -> io::Result<()> {
        let Some((_, offer)) = self.offers().find(|(path, _)| path == request.url()) else {
            return request.respond(Response::empty(404));
        };
        let headers = [
            ("Access-Control-Allow-Origin", &*self.ui_origin),
            // Chrome asks this before a public page may reach loopback.
            ("Access-Control-Allow-Private-Network", "true"),
            ("Content-Type", "application/octet-stream"),
            ("X-Content-Type-Options", "nosniff"),
            ("Cache-Control", "no-store"),
        ];
        let headers = headers.map(|(name, value)| Header::from_bytes(name, value));
        let (status, (body, length)): (u16, (Box<dyn Read>, _)) = match request.method() {
            Method::Get | Method::Head => match offer.contents() {
                Ok(contents) => (200, contents),
                Err(cause) => {
                    text::say(format_args!("cannot read {}: {cause}", offer.title()));
                    (410, (Box::new(io::empty()), 0))
                }
            },
            Method::Options => (204, (Box::new(io::empty()), 0)),
            _ => (405, (Box::new(io::empty()), 0)),
        };
        let headers = headers.into_iter().flatten().collect();
        request.respond(Response::new(
            status.into(),
            headers,
            body,
            Some(length as usize),
            None,
        ))
    }
}
