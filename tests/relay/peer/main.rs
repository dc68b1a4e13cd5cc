//! One end of a stream, for the relay's tests: `standin_peer WAY`.
//!
//! A writer uses stdout and a reader stdin. On stderr each says which pipe or socket that is, and a
//! reader then says what it got.

#[cfg(target_os = "linux")]
mod sys;
#[cfg(target_os = "linux")]
mod ways;

fn main() -> std::io::Result<()> {
    #[cfg(target_os = "linux")]
    ways::play(&std::env::args().skip(1).collect::<Vec<_>>())?;
    Ok(())
}
