//! Streams and events. Work waits in its stream until the host waits for it, or for work that must follow it. So a
//! program that leaves out a wait sees old values.

use std::collections::VecDeque;

use crate::fault::{Result, fault};
use crate::work::Work;

/// The handle of the first stream that a program makes. Smaller ones stand for a default stream.
const FIRST_HANDLE: usize = 16;

/// The place in a stream after so many of its items.
#[derive(Clone, Copy)]
pub struct Mark {
    stream: usize,
    count: usize,
}

struct Item {
    after: Vec<Mark>,
    work: Option<Work>,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Kind {
    Default,
    /// It waits for the default stream's earlier work, and the default stream for its.
    Blocking,
    NonBlocking,
}

struct Stream {
    device: usize,
    kind: Kind,
    items: VecDeque<Item>,
    done: usize,
    captured: Option<Vec<Work>>,
}

#[derive(Default)]
pub struct Streams {
    streams: Vec<Stream>,
    /// None for one that was never recorded.
    events: Vec<Option<Mark>>,
}

impl Streams {
    pub fn create(&mut self, device: usize, kind: Kind) -> usize {
        self.streams.push(Stream { device, kind, items: VecDeque::new(), done: 0, captured: None });
        FIRST_HANDLE + self.streams.len() - 1
    }

    /// The index of one of this device's streams.
    pub fn find(&mut self, device: usize, handle: usize) -> Result<usize> {
        if handle <= 1 {
            let default =
                self.streams.iter().position(|stream| (stream.device, stream.kind) == (device, Kind::Default));
            return Ok(default.unwrap_or_else(|| self.create(device, Kind::Default) - FIRST_HANDLE));
        }
        let index = handle.wrapping_sub(FIRST_HANDLE);
        let found = self.streams.get(index).filter(|stream| stream.device == device);
        found.map(|_| index).ok_or_else(|| fault!(InvalidHandle, "{handle:#x} is no stream of the current context"))
    }

    pub fn end(&self, stream: usize) -> Mark {
        Mark { stream, count: self.streams[stream].done + self.streams[stream].items.len() }
    }

    /// The end of each stream of a device, the newest stream first.
    pub fn ends(&self, device: usize) -> Vec<Mark> {
        (0..self.streams.len()).rev().filter(|&at| self.streams[at].device == device).map(|at| self.end(at)).collect()
    }

    /// The work that a stream has captured, if it is capturing.
    pub fn captured(&mut self, stream: usize) -> &mut Option<Vec<Work>> {
        &mut self.streams[stream].captured
    }

    /// An item with no work only waits.
    pub fn push(&mut self, stream: usize, work: Option<Work>, event: Option<Mark>) -> Result<()> {
        let Stream { device, kind, ref mut captured, .. } = self.streams[stream];
        if let Some(captured) = captured {
            let work = work.filter(|work| !matches!(work, Work::Upload { .. }));
            captured.push(work.ok_or_else(|| fault!(NotSupported, "a wait or an upload cannot be captured"))?);
            return Ok(());
        }
        let is_tied = |other: &Mark| {
            let kinds = [kind, self.streams[other.stream].kind];
            kinds.contains(&Kind::Default) && kinds.contains(&Kind::Blocking)
        };
        let after = self.ends(device).into_iter().filter(is_tied).chain(event).collect();
        self.streams[stream].items.push_back(Item { after, work });
        Ok(())
    }

    pub fn create_event(&mut self) -> usize {
        self.events.push(None);
        self.events.len()
    }

    pub fn event(&mut self, handle: usize) -> Result<&mut Option<Mark>> {
        self.events.get_mut(handle.wrapping_sub(1)).ok_or_else(|| fault!(InvalidHandle, "not an event"))
    }

    /// Takes out the least work that must be done for a stream to reach the mark, and appends it in a valid order.
    pub fn take_up_to(&mut self, mark: Mark, due: &mut Vec<Work>) {
        while self.streams[mark.stream].done < mark.count {
            let Some(Item { after, work }) = self.streams[mark.stream].items.pop_front() else { return };
            self.streams[mark.stream].done += 1;
            after.into_iter().for_each(|earlier| self.take_up_to(earlier, due));
            due.extend(work);
        }
    }
}
