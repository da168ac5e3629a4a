//! The nodes that follow from an STFT, as far as their values have a meaning.

use smallvec::SmallVec;
use unjit_graph::ValueId;

use super::arithmetic::Arithmetic;
use super::meaning::{Interpreter, Meaning};
use crate::backend::Spectrogram;
use crate::fuse::{At, Editor};
use crate::ir::Op;

pub(super) struct Member {
    pub at: At,
    meaning: Meaning,
    /// The constant that the spectrum has been multiplied by.
    pub scale: f64,
    /// Whether it needs the kernel to have run.
    pub follows_peak: bool,
}

#[derive(Default)]
pub(super) struct Chain {
    /// In the order of the graph.
    pub members: Vec<Member>,
    arithmetic: Arithmetic,
}

impl Chain {
    pub fn member(&self, at: At) -> &Member {
        &self.members[self.members.partition_point(|member| member.at < at)]
    }

    /// A member and those that it depends on, in order.
    pub fn ancestors(&self, e: &Editor, at: At) -> Vec<At> {
        let mut nodes = vec![at];
        for member in self.members.iter().rev() {
            if nodes.iter().any(|&node| e.node(node).inputs.contains(&e.output(member.at))) {
                nodes.insert(0, member.at);
            }
        }
        nodes
    }

    /// Adds the node if its result has a meaning, and says whether it did. The first is a `Pad` or an `Stft`.
    pub fn absorb(&mut self, e: &Editor, at: At) -> bool {
        let maker = |&input: &ValueId| self.members.iter().find(|member| e.output(member.at) == input);
        let inputs: SmallVec<[_; 4]> = e.node(at).inputs.iter().map(maker).collect();
        let sources = || inputs.iter().flatten();
        let scale = sources().next_back().map_or(1.0, |source| source.scale);
        // `spectrum /= c` keeps nothing of the old value.
        let is_replaced = |old: &Member| {
            matches!((&e.node(at).op, old.meaning), (Op::Updated, Meaning::Spectrum | Meaning::Pairs { .. }))
        };
        if sources().any(|source| source.scale != scale && !is_replaced(source)) {
            return false;
        }
        let follows_peak = sources().any(|source| source.follows_peak);
        let meanings: SmallVec<[_; 4]> = inputs.iter().map(|input| input.map(|source| source.meaning)).collect();
        drop(inputs);

        let has_stft = self.members.iter().any(|member| member.meaning != Meaning::Signal);
        let mut interpreter = Interpreter { e, arithmetic: &mut self.arithmetic, has_stft, scale };
        let Some(meaning) = interpreter.node(at, &meanings) else { return false };
        let (scale, follows_peak) = (interpreter.scale, follows_peak || meaning == Meaning::Peak);
        self.members.push(Member { at, meaning, scale, follows_peak });
        true
    }

    /// Whether the member is the STFT itself, and comes after padding.
    pub fn is_padded_stft(&self, last: &Member) -> bool {
        let mut earlier = self.members.iter().take_while(|member| member.at < last.at).peekable();
        matches!(last.meaning, Meaning::Spectrum | Meaning::Pairs { squared: false })
            && earlier.peek().is_some()
            && earlier.all(|member| member.meaning == Meaning::Signal)
    }

    /// What a kernel must do to make this member, if it is a function of the spectrum's levels.
    pub fn spectrogram(&self, last: &Member) -> Option<Spectrogram> {
        let Meaning::Real(term) = last.meaning else { return None };
        self.arithmetic.spectrogram(term, last.follows_peak)
    }
}
