//! The running `unjit-loader`, and the frames that it sends.
//!
//! A frame is a part of JSON, a count, and that many storages. A part is its length and its bytes, and numbers are
//! 64-bit little-endian.

use std::ffi::OsString;
use std::io::{BufReader, Read, Write};
use std::path::PathBuf;
use std::process::{Child, ChildStdout, Command, Stdio};
use std::sync::mpsc::{RecvTimeoutError, channel};
use std::time::Duration;

use bytes::Bytes;
use serde::Deserialize;

use super::Reply;
use crate::load::LoadOptions;
use crate::load::error::{LoadError, Result};
use crate::load::limits::{DEADLINE, with_deep_stack};

pub struct Process {
    child: Child,
    answers: BufReader<ChildStdout>,
}

pub fn find_program(options: &LoadOptions) -> Result<PathBuf> {
    if let Some(path) = std::env::var_os("UNJIT_LOADER_PATH").filter(|path| !path.is_empty()) {
        return Ok(path.into());
    }
    let beside_us = std::env::current_exe().ok().and_then(|path| Some(path.parent()?.to_owned()));
    let mut candidates = options.loader_folder.iter().chain(&beside_us).map(|folder| folder.join("unjit-loader"));
    candidates.find(|path| path.is_file()).ok_or(LoadError::NoLibtorch("there is no unjit-loader program".into()))
}

impl Process {
    /// Returns once the loader has found its libtorch.
    pub fn start(program: PathBuf, arguments: &[OsString], options: &LoadOptions) -> Result<Self> {
        let mut command = Command::new(&program);
        command.args(arguments).stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
        if let Some(folder) = &options.libtorch_folder {
            let mut folders = folder.clone().into_os_string();
            std::env::var_os("LD_LIBRARY_PATH").into_iter().for_each(|rest| folders.extend([":".into(), rest]));
            command.env("LD_LIBRARY_PATH", folders);
        }
        let spawned = command.spawn();
        let mut child = spawned.map_err(|error| LoadError::NoLibtorch(format!("{}: {error}", program.display())))?;
        let answers = BufReader::new(child.stdout.take().expect("standard output is piped"));
        let mut process = Process { child, answers };
        match process.receive(Some(DEADLINE)) {
            Ok(Reply::Started) => Ok(process),
            _ => Err(LoadError::NoLibtorch(process.complaint())),
        }
    }

    /// What the loader, or the dynamic linker, said before it ended.
    fn complaint(&mut self) -> String {
        self.stop();
        let mut bytes = Vec::new();
        let _ = self.child.stderr.take().map(|errors| errors.take(1000).read_to_end(&mut bytes));
        let text = String::from_utf8_lossy(&bytes);
        text.lines().last().unwrap_or("unjit-loader did not start").into()
    }

    fn stop(&mut self) -> String {
        let _ = self.child.kill();
        self.child.wait().map_or_else(|error| error.to_string(), |status| status.to_string())
    }

    pub fn send(&mut self, request: &[u8]) -> Result<()> {
        let input = self.child.stdin.as_mut().expect("standard input is piped");
        let sent = input.write_all(&(request.len() as u64).to_le_bytes()).and_then(|()| input.write_all(request));
        sent.map_err(|_| self.crashed())
    }

    fn crashed(&mut self) -> LoadError {
        LoadError::Libtorch(format!("it crashed ({})", self.stop()))
    }

    pub fn receive(&mut self, deadline: Option<Duration>) -> Result<Reply> {
        let (finished, waiting) = channel::<()>();
        let (frame, is_late) = std::thread::scope(|scope| {
            let child = &mut self.child;
            let watch = deadline.map(|deadline| {
                scope.spawn(move || {
                    waiting.recv_timeout(deadline) == Err(RecvTimeoutError::Timeout) && child.kill().is_ok()
                })
            });
            let frame = read_frame(&mut self.answers);
            drop(finished);
            (frame, watch.is_some_and(|watch| watch.join().unwrap_or(false)))
        });
        match (frame, deadline) {
            (Ok((json, storages)), _) => with_deep_stack(|| parse(&json, storages)),
            (Err(error), _) if error.kind() == std::io::ErrorKind::OutOfMemory => Err(error.into()),
            (Err(_), Some(deadline)) if is_late => Err(LoadError::Libtorch(format!("it took over {deadline:?}"))),
            (Err(_), _) => Err(self.crashed()),
        }
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        self.stop();
    }
}

fn read_number(source: &mut dyn Read) -> std::io::Result<u64> {
    let mut bytes = [0; 8];
    source.read_exact(&mut bytes)?;
    Ok(u64::from_le_bytes(bytes))
}

fn read_part(source: &mut dyn Read) -> std::io::Result<Bytes> {
    let (length, mut bytes) = (read_number(source)?, Vec::new());
    bytes.try_reserve_exact(length.try_into().unwrap_or(usize::MAX))?;
    let is_whole = source.take(length).read_to_end(&mut bytes)? as u64 == length;
    if is_whole { Ok(bytes.into()) } else { Err(std::io::ErrorKind::UnexpectedEof.into()) }
}

fn read_frame(source: &mut dyn Read) -> std::io::Result<(Bytes, Vec<Bytes>)> {
    let json = read_part(source)?;
    Ok((json, (0..read_number(source)?).map(|_| read_part(source)).collect::<Result<_, _>>()?))
}

fn parse(json: &[u8], storages: Vec<Bytes>) -> Result<Reply> {
    let json = String::from_utf8_lossy(json);
    let mut reader = serde_json::Deserializer::from_str(&json);
    // The shim bounds the nesting.
    reader.disable_recursion_limit();
    let mut reply = Reply::deserialize(&mut reader).map_err(|error| LoadError::Libtorch(error.to_string()))?;
    match &mut reply {
        Reply::Failed(message) => return Err(LoadError::Libtorch(gist(message))),
        Reply::Module(module) => module.heap.storages = storages,
        Reply::Arguments(values) | Reply::Results(values) | Reply::Returned(values) => values.heap.storages = storages,
        Reply::Started | Reply::Opened | Reply::Operator(_) => {}
    }
    Ok(reply)
}

/// A message without its C++ backtrace.
fn gist(message: &str) -> String {
    message.split("\nException raised from").next().unwrap_or(message).trim().into()
}

#[cfg(all(test, unix))]
mod tests {
    use super::*;

    const STARTED: &str = r#"printf '\11\0\0\0\0\0\0\0"Started"\0\0\0\0\0\0\0\0'"#;

    /// The error from a loader that is this shell script.
    fn failure_of(script: &str, deadline: Duration) -> String {
        let arguments = ["-c".into(), script.into()];
        let started = Process::start("sh".into(), &arguments, &LoadOptions::default());
        started.and_then(|mut process| process.receive(Some(deadline))).map(drop).unwrap_err().to_string()
    }

    #[test]
    fn a_loader_that_fails_is_an_error() {
        let message = failure_of("echo 'libtorch_cpu.so: not found' >&2; exit 127", DEADLINE);
        assert!(message.contains("not available (libtorch_cpu.so: not found)"), "{message}");
        assert!(failure_of(&format!("{STARTED}; exit 3"), DEADLINE).contains("crashed (exit status: 3)"));
        assert!(failure_of(&format!("{STARTED}; exec sleep 60"), Duration::from_millis(20)).contains("took over"));
    }
}
