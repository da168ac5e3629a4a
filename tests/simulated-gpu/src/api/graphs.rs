//! The calls that make, change and launch graphs.

use super::streams::KernelNode;
use super::{Out, call, items, query};
use crate::driver::Driver;
use crate::fault::{Result, fault};
use crate::work::Work;

/// # Safety
/// As for [`KernelNode::launch`].
unsafe fn work_of(driver: &mut Driver, kernel: &KernelNode) -> Result<Vec<Work>> {
    // SAFETY: as the caller promises.
    Ok(vec![driver.kernel_work(kernel.function, unsafe { kernel.launch() }?)?])
}

#[unsafe(no_mangle)]
extern "C" fn cuStreamBeginCapture_v2(stream: usize, _mode: u32) -> u32 {
    call(|driver| {
        let index = driver.stream(stream)?;
        let may_begin = stream > 1 && driver.streams.captured(index).replace(Vec::new()).is_none();
        may_begin.then_some(()).ok_or_else(|| fault!(InvalidValue, "the stream is the default one, or is capturing"))
    })
}

#[unsafe(no_mangle)]
extern "C" fn cuStreamEndCapture(stream: usize, graph: Out<usize>) -> u32 {
    query(graph, |driver| {
        let stream = driver.stream(stream)?;
        let chain = driver.streams.captured(stream).take();
        Ok(driver.graphs.create(chain.ok_or_else(|| fault!(InvalidValue, "the stream is not capturing"))?))
    })
}

#[unsafe(no_mangle)]
extern "C" fn cuStreamIsCapturing(stream: usize, status: Out<u32>) -> u32 {
    query(status, |driver| driver.stream(stream).map(|stream| driver.streams.captured(stream).is_some().into()))
}

#[unsafe(no_mangle)]
extern "C" fn cuGraphCreate(graph: Out<usize>, _flags: u32) -> u32 {
    query(graph, |driver| Ok(driver.graphs.create(Vec::new())))
}

#[unsafe(no_mangle)]
unsafe extern "C" fn cuGraphAddKernelNode_v2(
    node: Out<usize>,
    graph: usize,
    after: *const usize,
    count: usize,
    kernel: &KernelNode,
) -> u32 {
    // SAFETY: the caller gives so many nodes, and what `extra` is documented to be.
    query(node, |driver| unsafe {
        work_of(driver, kernel).and_then(|work| driver.graphs.add(graph, items(after, count), work))
    })
}

#[unsafe(no_mangle)]
unsafe extern "C" fn cuGraphAddChildGraphNode(
    node: Out<usize>,
    graph: usize,
    after: *const usize,
    count: usize,
    child: usize,
) -> u32 {
    // SAFETY: the caller gives so many nodes.
    let after = unsafe { items(after, count) };
    query(node, |driver| driver.graphs.work(child).and_then(|work| driver.graphs.add(graph, after, work)))
}

#[unsafe(no_mangle)]
extern "C" fn cuGraphInstantiateWithFlags(executable: Out<usize>, graph: usize, _flags: u64) -> u32 {
    query(executable, |driver| {
        driver.counts.graphs_made += 1;
        driver.graphs.instantiate(graph)
    })
}

#[unsafe(no_mangle)]
unsafe extern "C" fn cuGraphExecKernelNodeSetParams_v2(executable: usize, node: usize, kernel: &KernelNode) -> u32 {
    call(|driver| {
        driver.counts.nodes_changed += 1;
        // SAFETY: the caller gives what `extra` is documented to be.
        unsafe { work_of(driver, kernel) }.and_then(|work| driver.graphs.change(executable, node, work))
    })
}

#[unsafe(no_mangle)]
extern "C" fn cuGraphExecChildGraphNodeSetParams(executable: usize, node: usize, child: usize) -> u32 {
    call(|driver| {
        driver.counts.nodes_changed += 1;
        driver.graphs.work(child).and_then(|work| driver.graphs.change(executable, node, work))
    })
}

#[unsafe(no_mangle)]
extern "C" fn cuGraphLaunch(executable: usize, stream: usize) -> u32 {
    call(|driver| {
        driver.counts.graph_launches += 1;
        driver.graphs.work(executable)?.into_iter().try_for_each(|work| driver.queue(stream, work))
    })
}

#[unsafe(no_mangle)]
extern "C" fn cuGraphDestroy(graph: usize) -> u32 {
    call(|driver| driver.graphs.destroy(graph))
}

#[unsafe(no_mangle)]
extern "C" fn cuGraphExecDestroy(executable: usize) -> u32 {
    cuGraphDestroy(executable)
}
