//! What crosses the control channel, beside the report's events. Unlike the messages between our
//! own processes it is public, and docs/control.md describes it.

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::message::{Request, VERSION};
use crate::model::signal::{Signal, by_name};

#[derive(Deserialize)]
#[serde(tag = "request", rename_all = "kebab-case")]
enum Asked {
    Close,
    Terminate,
    Kill,
    Signal {
        #[serde(with = "by_name")]
        signal: Option<Signal>,
    },
    StderrTail,
}

/// The events that only the control channel has.
#[derive(Serialize)]
#[serde(tag = "event", rename_all = "kebab-case")]
pub(crate) enum Answer<'a> {
    StderrTail {
        text: Option<&'a str>,
    },
    /// A request was not understood, or else `option` keeps the run from beginning.
    Refused {
        option: Option<&'a str>,
        error: &'a str,
    },
}

/// `line` is `None` if it was too long to be kept.
pub(crate) fn read_request(line: Option<&[u8]>) -> Result<Request, String> {
    let line = line.ok_or("the line is too long")?;
    let request: Value = serde_json::from_slice(line).map_err(|error| error.to_string())?;
    if let Some(version) = request.get("v").filter(|&version| *version != VERSION) {
        return Err(format!("expected version {VERSION}, and got {version}"));
    }
    // Serde would also take a list for a request, and a number for its name.
    if !request["request"].is_string() {
        return Err(r#"expected an object such as {"request":"close"}"#.into());
    }
    Ok(match Asked::deserialize(request).map_err(|error| error.to_string())? {
        Asked::Close => Request::Close,
        Asked::Terminate => Request::Terminate,
        Asked::Kill => Request::Kill,
        Asked::Signal { signal } => {
            let number = signal.map(Signal::number).filter(|&number| number > 0);
            Request::Signal(number.ok_or("expected a signal, such as \"SIGHUP\"")?)
        }
        Asked::StderrTail => Request::Tail,
    })
}

#[cfg(any(test, fuzzing))]
pub(crate) mod tests;
