//! Launches a list of commands that has been seen before as one CUDA graph.
//!
//! A graph is found by what its commands run. Where their arguments differ from the last time, as the addresses of a
//! call's tensors or their sizes may, those nodes are changed. So a graph never stands for more than the list at hand.
#![allow(unsafe_code)]

use hashlink::LruCache;

use crate::api::Api;
use crate::command::Command;
use crate::library::{Handle, Owned, is_off};
use crate::{Result, Stream};

const MOST_LISTS: usize = 64;
/// A caller who keeps each result until the next has come makes two sets of addresses take turns.
const MOST_GRAPHS_OF_A_LIST: usize = 3;
/// Changing a library's node takes a call of the library, and is counted as this many changes of a kernel's.
const COST_OF_A_ROUTINE: usize = 8;
/// Up to this cost, a graph is changed even if there is room for another.
const SMALL_COST: usize = 2 * COST_OF_A_ROUTINE;

const NON_BLOCKING: u32 = 1;
const RELAXED_CAPTURE: i32 = 2;

pub(crate) struct Graphs {
    is_enabled: bool,
    /// By the commands' identities. None stands for a list that the driver could not make a graph of.
    known: LruCache<Vec<usize>, Option<Vec<Graph>>>,
    /// It runs nothing. The libraries' launches are captured from it.
    capturing: Option<Stream>,
}

impl Graphs {
    pub fn new() -> Graphs {
        Graphs { is_enabled: !is_off("UNJIT_CUDA_GRAPHS"), known: LruCache::new(MOST_LISTS), capturing: None }
    }

    pub fn clear(&mut self) {
        self.known.clear();
    }

    /// # Safety
    /// As for [`Command::launch`].
    pub unsafe fn launch(&mut self, api: &'static Api, stream: Stream, commands: Vec<Command>) -> Result<()> {
        if self.is_enabled && commands.len() > 1 {
            let key: Vec<_> = commands.iter().map(Command::identity).collect();
            let recorder = Recorder { api, stream: self.capturing_stream(api)? };
            match self.known.get_mut(&key) {
                // Making a graph takes far longer than launching its nodes, so that waits for a second sight.
                None => _ = self.known.insert(key, Some(Vec::new())),
                Some(None) => {}
                Some(entry @ Some(_)) => match graph_for(recorder, entry.get_or_insert_default(), &commands) {
                    Ok(graph) => {
                        graph.commands = commands;
                        // SAFETY: its nodes are now the commands, for which the caller vouches.
                        return unsafe { call!(api, cuGraphLaunch(graph.executable.handle, stream)) };
                    }
                    Err(_) => *entry = None,
                },
            }
        }
        // SAFETY: the caller vouches for them.
        commands.iter().try_for_each(|command| unsafe { command.launch(api, stream) })
    }

    fn capturing_stream(&mut self, api: &Api) -> Result<Stream> {
        let mut stream = self.capturing.unwrap_or(Stream::DEFAULT);
        if self.capturing.is_none() {
            // SAFETY: it writes only to `stream`.
            unsafe { call!(api, cuStreamCreate(&mut stream, NON_BLOCKING)) }?;
        }
        Ok(*self.capturing.insert(stream))
    }
}

/// Makes one of the graphs run these commands. Its own list is left for the caller to replace.
fn graph_for<'g>(recorder: Recorder, graphs: &'g mut Vec<Graph>, commands: &[Command]) -> Result<&'g mut Graph> {
    let closest = graphs.iter().map(|graph| graph.cost_of_changing_to(commands)).zip(0..).min();
    match closest.filter(|&(cost, _)| cost <= SMALL_COST || graphs.len() == MOST_GRAPHS_OF_A_LIST) {
        Some((_, index)) => graphs[index].change_to(recorder, commands).map(|()| &mut graphs[index]),
        None => Ok(graphs.push_mut(Graph::new(recorder, commands)?)),
    }
}

#[derive(Clone, Copy)]
struct Recorder {
    api: &'static Api,
    stream: Stream,
}

impl Recorder {
    /// A graph of whatever the command launches.
    fn capture(self, command: &Command) -> Result<Owned> {
        let Recorder { api, stream } = self;
        // SAFETY: a stream that is being captured runs nothing.
        unsafe {
            call!(api, cuStreamBeginCapture_v2(stream, RELAXED_CAPTURE))?;
            let launched = command.launch(api, stream);
            launched.and(Owned::new(api.cuGraphDestroy, |graph| call!(api, cuStreamEndCapture(stream, graph))))
        }
    }
}

/// A chain with a node for each command.
struct Graph {
    executable: Owned,
    /// The nodes' handles are valid while this lives.
    _template: Owned,
    nodes: Vec<Handle>,
    commands: Vec<Command>,
}

impl Graph {
    fn new(recorder: Recorder, commands: &[Command]) -> Result<Graph> {
        let (api, mut nodes) = (recorder.api, Vec::new());
        // SAFETY: the driver copies what a node points to, and nothing runs yet.
        unsafe {
            let template = Owned::new(api.cuGraphDestroy, |graph| call!(api, cuGraphCreate(graph, 0)))?;
            for command in commands {
                let (graph, mut node) = (template.handle, 0);
                let (after, count) = nodes.last().map_or((std::ptr::null(), 0), |last| (&raw const *last, 1));
                match command {
                    Command::Kernel(launch) => launch.with_node(|kernel| {
                        call!(api, cuGraphAddKernelNode_v2(&mut node, graph, after, count, kernel))
                    }),
                    Command::Routine { .. } => {
                        let child = recorder.capture(command)?;
                        call!(api, cuGraphAddChildGraphNode(&mut node, graph, after, count, child.handle))
                    }
                }?;
                nodes.push(node);
            }
            let instantiate = |handle: &mut Handle| call!(api, cuGraphInstantiateWithFlags(handle, template.handle, 0));
            let executable = Owned::new(api.cuGraphExecDestroy, instantiate)?;
            Ok(Graph { executable, _template: template, nodes, commands: Vec::new() })
        }
    }

    /// Each command that differs from the graph's, with its node.
    fn changes<'c>(&self, commands: &'c [Command]) -> impl Iterator<Item = (&'c Command, Handle)> {
        let all = commands.iter().zip(&self.commands).zip(&self.nodes);
        all.filter(|((new, old), _)| !new.has_arguments_of(old)).map(|((new, _), &node)| (new, node))
    }

    fn cost_of_changing_to(&self, commands: &[Command]) -> usize {
        let cost = |command: &Command| if let Command::Kernel(_) = command { 1 } else { COST_OF_A_ROUTINE };
        self.changes(commands).map(|(command, _)| cost(command)).sum()
    }

    fn change_to(&self, recorder: Recorder, commands: &[Command]) -> Result<()> {
        let (api, executable) = (recorder.api, self.executable.handle);
        // SAFETY: the driver copies what a node points to, and launches that are under way keep their own.
        self.changes(commands).try_for_each(|(command, node)| unsafe {
            match command {
                Command::Kernel(launch) => {
                    launch.with_node(|kernel| call!(api, cuGraphExecKernelNodeSetParams_v2(executable, node, kernel)))
                }
                Command::Routine { .. } => {
                    let child = recorder.capture(command)?;
                    call!(api, cuGraphExecChildGraphNodeSetParams(executable, node, child.handle))
                }
            }
        })
    }
}
