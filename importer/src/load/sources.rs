//! Finds the line of Python source that a place in the saved code came from.
//!
//! Both loaders give a node's [`Location`] as the name of a record of code and a byte offset in it.

use rustc_hash::FxHashMap;

use super::archive::Archive;
use super::pickle::{Id, Pickle};
use crate::module::{Block, Location};

/// Names and lines are cut to this many characters, since every node has a copy.
const MAX_CHARACTERS: usize = 240;
/// Sources are joined from shared pieces, so they can be far larger than the file. Past this, saved code stands in.
const MAX_SOURCE_BYTES: usize = 256 << 20;

pub struct Sources<'a> {
    archive: &'a Archive,
    files: FxHashMap<String, Option<CodeFile>>,
    room: usize,
}

struct CodeFile {
    saved: Text,
    ranges: Option<Ranges>,
}

/// A `.debug_pkl` record.
struct Ranges {
    pickle: Pickle,
    /// The table of strings that newer files index.
    strings: Option<Id>,
    /// Offsets in the saved code, ascending, each with the source range that holds from there on.
    starts: Vec<(usize, Id)>,
    texts: FxHashMap<Id, Option<Text>>,
}

struct Text {
    file: String,
    first_line: usize,
    text: String,
    line_starts: Vec<usize>,
}

fn shortened(text: &str) -> String {
    text.chars().take(MAX_CHARACTERS).collect::<String>().trim().into()
}

impl Text {
    fn new(file: &str, first_line: usize, text: String) -> Text {
        let line_starts = std::iter::once(0).chain(text.match_indices('\n').map(|(at, _)| at + 1)).collect();
        Text { file: shortened(file), first_line, text, line_starts }
    }

    /// A traced node has the Python stack for its text. The innermost frame outside torch is the telling one.
    fn from_stack(stack: &str) -> Option<Text> {
        fn frame(line: &str) -> Option<(&str, usize)> {
            let (file, number) = line.rsplit_once("): ")?.0.rsplit_once('(')?;
            Some((file, number.parse().ok()?))
        }
        let innermost = frame(stack.lines().next()?)?;
        let is_outside = |(file, _): &(&str, usize)| !file.contains("/torch/") && !file.contains("\\torch\\");
        let (file, line) = stack.lines().map_while(frame).find(is_outside).unwrap_or(innermost);
        Some(Text::new(file, line, String::new()))
    }

    fn locate(&self, offset: usize) -> Location {
        let index = self.line_starts.partition_point(|start| *start <= offset) - 1;
        let end = self.line_starts.get(index + 1).copied().unwrap_or(self.text.len());
        Location {
            file: self.file.clone(),
            line: self.first_line.saturating_add(index).try_into().unwrap_or(0),
            code: shortened(&self.text[self.line_starts[index]..end]),
        }
    }
}

impl Ranges {
    fn parse(bytes: &[u8]) -> Option<Ranges> {
        let pickle = Pickle::parse(bytes).ok()?;
        let (strings, records) = match pickle.tuple_of(pickle.root) {
            Ok([format, strings, records]) if pickle.str(format).is_ok() => (Some(strings), records),
            _ => (None, pickle.root),
        };
        let start = |record: &Id| match pickle.items(*record).ok()? {
            [offset, range, ..] => Some((pickle.size(*offset).ok()?, *range)),
            _ => None,
        };
        let starts = pickle.items(records).ok()?.iter().map(start).collect::<Option<_>>()?;
        Some(Ranges { pickle, strings, starts, texts: FxHashMap::default() })
    }

    fn string(&self, id: Id) -> Option<&str> {
        let Some(strings) = self.strings else { return self.pickle.str(id).ok() };
        self.pickle.str(*self.pickle.items(strings).ok()?.get(self.pickle.size(id).ok()?)?).ok()
    }

    fn text(&self, source: Id, room: &mut usize) -> Option<Text> {
        let [pieces, file, first_line] = self.pickle.tuple_of(source).ok()?;
        let file = self.string(file).filter(|file| !file.is_empty())?;
        let mut text = String::new();
        for piece in self.pickle.items(pieces).unwrap_or(&[pieces]) {
            let piece = self.string(*piece)?;
            *room = room.checked_sub(piece.len() + 1)?;
            text.push_str(piece);
        }
        let first_line = self.pickle.size(first_line).ok()?;
        Text::from_stack(&text).or_else(|| Some(Text::new(file, first_line, text)))
    }

    fn locate(&mut self, offset: usize, room: &mut usize) -> Option<Location> {
        let (_, range) = self.starts[..self.starts.partition_point(|(start, _)| *start <= offset)].last()?;
        let [source, start, _] = self.pickle.tuple_of(*range).ok()?;
        if !self.texts.contains_key(&source) {
            self.texts.insert(source, self.text(source, room));
        }
        Some(self.texts[&source].as_ref()?.locate(self.pickle.size(start).ok()?))
    }
}

impl<'a> Sources<'a> {
    pub fn new(archive: &'a Archive) -> Self {
        Sources { archive, files: FxHashMap::default(), room: MAX_SOURCE_BYTES }
    }

    pub fn locate_all(&mut self, block: &mut Block) {
        for node in &mut block.nodes {
            node.location = self.locate(std::mem::take(&mut node.location));
            node.blocks.iter_mut().for_each(|block| self.locate_all(block));
        }
    }

    pub fn locate(&mut self, saved: Location) -> Location {
        let file = self.files.entry(saved.file).or_insert_with_key(|name| {
            let code = String::from_utf8_lossy(self.archive.records.get(name)?).into_owned();
            let ranges = self.archive.records.get(&format!("{name}.debug_pkl")).and_then(|bytes| Ranges::parse(bytes));
            Some(CodeFile { saved: Text::new(name, 1, code), ranges })
        });
        let (Some(file), offset) = (file, saved.line as usize) else { return Location::default() };
        let original = file.ranges.as_mut().and_then(|ranges| ranges.locate(offset, &mut self.room));
        original.unwrap_or_else(|| file.saved.locate(offset))
    }
}
