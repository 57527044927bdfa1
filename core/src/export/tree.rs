//! Stacks, merged by the names of their functions. It holds its own text, so it outlives the
//! recording that it came from.

use super::View;
use crate::collections::{HashMap, Interner, StringId, Strings, Vec};
use crate::module::Level;
use crate::profile::{Bucket, FunctionId, PathId, Weight};
use crate::{Heap, Result};

/// What a node stands for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Kind {
    /// All samples, or those of the threads with one name.
    Group,
    /// A function of a process.
    User,
    /// A function of a kernel.
    Kernel,
    /// A function that was inlined into its parent.
    Inlined,
    /// A function of a process that has no name, and goes by its file and address.
    Range,
    /// Code with no name, which goes by that of its module in brackets.
    Unknown(Level),
}

/// What a node is called.
#[derive(Clone, Copy, Debug)]
pub struct NodeLabel<'a> {
    /// The function or the thread.
    pub name: &'a [u8],
    /// The name of the function's module.
    pub module: &'a [u8],
    /// What it is.
    pub kind: Kind,
}

/// What keeps stacks apart, besides the names of their functions.
#[derive(Clone, Copy, Debug)]
pub struct Shape {
    /// Whether each stack starts with the name of its thread.
    pub threads: bool,
    /// Whether functions of one name stay apart if they differ in module or kind.
    pub modules: bool,
    /// Whether those of one module stay apart too, as they do in a report. Each label then has
    /// its [function](NameTree::function).
    pub namesakes: bool,
}

/// One function under one chain of callers.
#[derive(Clone, Copy, Debug)]
pub struct NameNode {
    /// The index of the caller, which is lower than this node's. The root is its own parent.
    pub parent: usize,
    /// The stacks that end here.
    pub own: Weight,
    /// The number of its label.
    pub label: u32,
}

/// A node, as a walk of the tree meets it.
#[derive(Clone, Copy, Debug)]
pub struct NodeVisit {
    /// The index of the node.
    pub node: usize,
    /// The number of nodes above it.
    pub depth: usize,
    /// The stacks that pass through it.
    pub total: Weight,
}

/// A name, a module, a kind, and the function if namesakes stay apart.
type LabelKey = (StringId, StringId, Kind, Option<FunctionId>);

/// Stacks, merged where they start with the same names.
#[derive(Debug)]
pub struct NameTree {
    shape: Shape,
    strings: Strings,
    label_keys: Interner<LabelKey>,
    /// For each key, the first label that had it.
    labels: Vec<LabelKey>,
    /// The parent and the label of each node but the root.
    node_keys: Interner<(u32, u32)>,
    nodes: Vec<NameNode>,
}

impl NameTree {
    /// The index of the node that all stacks start from.
    pub const ROOT: usize = 0;

    /// A tree that has only its root.
    pub fn new(heap: &Heap, shape: Shape) -> Result<Self> {
        let mut tree = NameTree {
            shape,
            strings: Strings::new(heap),
            label_keys: Interner::new(heap),
            labels: Vec::new(heap),
            node_keys: Interner::new(heap),
            nodes: Vec::new(heap),
        };
        let label =
            tree.add_label(NodeLabel { name: b"all", module: b"", kind: Kind::Group }, None)?;
        tree.nodes.push(NameNode { parent: Self::ROOT, own: Weight::default(), label })?;
        Ok(tree)
    }

    /// The wanted samples of the event with this index.
    pub fn of(view: &mut View<'_>, event: usize, shape: Shape) -> Result<Self> {
        let profile = view.profile;
        Self::of_buckets(view, Some(event), shape, &mut |tree, node, index| {
            tree.add_weight(node, profile.bucket(index).1);
            Ok(())
        })
    }

    /// The wanted stacks of all events, with no weights, and the node of each bucket. That is the
    /// root for a bucket that is not wanted.
    pub fn of_all(view: &mut View<'_>, shape: Shape) -> Result<(Self, Vec<u32>)> {
        let mut nodes = Vec::filled(view.heap(), view.profile.buckets().len(), 0)?;
        let tree = Self::of_buckets(view, None, shape, &mut |_, node, index| {
            nodes[index] = node as u32;
            Ok(())
        })?;
        Ok((tree, nodes))
    }

    /// `visit` gets the node and the index of each wanted bucket.
    pub(super) fn of_buckets(
        view: &mut View<'_>,
        event: Option<usize>,
        shape: Shape,
        visit: &mut dyn FnMut(&mut Self, usize, usize) -> Result<()>,
    ) -> Result<Self> {
        let (mut tree, profile) = (NameTree::new(view.heap(), shape)?, view.profile);
        let mut placer = Placer::new(view.heap());
        view.meet_names_of_stacks(event)?;
        for (index, (bucket, _)) in profile.buckets().enumerate() {
            if bucket.is_of(event) && view.keeps(&bucket)? {
                let node = placer.place(&mut tree, view, &bucket)?;
                visit(&mut tree, node, index)?;
            }
        }
        Ok(tree)
    }

    fn label_function(&mut self, view: &mut View<'_>, id: FunctionId) -> Result<u32> {
        let function = *view.sites.function(id);
        let module = view.namer.machine.modules().name(function.module);
        let kind = match function.level {
            _ if function.is_inlined => Kind::Inlined,
            _ if function.is_range => Kind::Range,
            Level::User | Level::GuestUser => Kind::User,
            Level::Kernel | Level::GuestKernel | Level::Hypervisor => Kind::Kernel,
        };
        if let Some(name) = view.name(id)?.filter(|_| function.symbol.is_some()) {
            return self
                .add_label(NodeLabel { name, module, kind }, self.shape.namesakes.then_some(id));
        }
        let name = unknown_name(view.heap(), module)?;
        self.add_label(NodeLabel { name: &name, module, kind: Kind::Unknown(function.level) }, None)
    }

    fn add_label(&mut self, label: NodeLabel<'_>, function: Option<FunctionId>) -> Result<u32> {
        let name = self.strings.intern(label.name)?;
        let whole = (name, self.strings.intern(label.module)?, label.kind, function);
        let key =
            if self.shape.modules { whole } else { (name, StringId::EMPTY, Kind::Group, None) };
        self.labels.reserve(1)?;
        let number = self.label_keys.intern(key)?;
        self.labels.resize(self.label_keys.len(), whole).map(|()| number)
    }

    fn add_node(&mut self, parent: usize, label: u32) -> Result<usize> {
        self.nodes.reserve(1)?;
        let index = self.node_keys.intern((parent as u32, label))? as usize + 1;
        let node = NameNode { parent, own: Weight::default(), label };
        self.nodes.resize(self.node_keys.len() + 1, node).map(|()| index)
    }

    /// The index of the child of `parent` that has this label, which is added if it is new.
    pub fn child(&mut self, parent: usize, label: NodeLabel<'_>) -> Result<usize> {
        let label = self.add_label(label, None)?;
        self.add_node(parent, label)
    }

    /// Adds stacks that end in a node.
    pub fn add_weight(&mut self, node: usize, weight: Weight) {
        self.nodes[node].own += weight;
    }

    /// Every node. Parents come before their children.
    pub fn nodes(&self) -> &[NameNode] {
        &self.nodes
    }

    /// What a node is called.
    pub fn label(&self, node: usize) -> NodeLabel<'_> {
        self.spell(&self.labels[self.nodes[node].label as usize])
    }

    /// Every label, in order of its number.
    pub fn labels(&self) -> impl Iterator<Item = NodeLabel<'_>> {
        self.labels.iter().map(|key| self.spell(key))
    }

    /// The names of the modules of all labels, each once.
    pub fn modules(&self, heap: &Heap) -> Result<Strings> {
        let mut modules = Strings::new(heap);
        self.labels().try_for_each(|label| modules.intern(label.module).map(drop))?;
        Ok(modules)
    }

    /// The function that the label with this number stands for, if namesakes stay apart.
    pub fn function(&self, label: usize) -> Option<FunctionId> {
        self.labels[label].3
    }

    fn spell(&self, &(name, module, kind, _): &LabelKey) -> NodeLabel<'_> {
        NodeLabel { name: &self.strings[name], module: &self.strings[module], kind }
    }

    /// The heap that holds the tree.
    pub fn heap(&self) -> &Heap {
        self.nodes.heap()
    }

    /// For each node, the stacks that pass through it.
    pub fn totals(&self) -> Result<Vec<Weight>> {
        let mut totals = Vec::collect(self.heap(), self.nodes.iter().map(|node| node.own))?;
        for (index, node) in self.nodes.iter().enumerate().skip(1).rev() {
            let total = totals[index];
            totals[node.parent] += total;
        }
        Ok(totals)
    }

    /// Shows each node to `visit` before its children, which come in the order of their names.
    pub fn walk(&self, visit: &mut dyn FnMut(NodeVisit) -> Result<()>) -> Result<()> {
        let (totals, parent) = (self.totals()?, |node: u32| self.nodes[node as usize].parent);
        let mut by_parent = Vec::collect(self.heap(), 1..self.nodes.len() as u32)?;
        by_parent.sort_unstable_by(|&a, &b| {
            let name = |node: u32| (self.label(node as usize).name, node);
            parent(a).cmp(&parent(b)).then_with(|| name(a).cmp(&name(b)))
        });
        let mut pending = Vec::from_slice(self.heap(), &[(Self::ROOT, 0)])?;
        while let Some((node, depth)) = pending.pop() {
            visit(NodeVisit { node, depth, total: totals[node] })?;
            let rest = &by_parent[by_parent.partition_point(|&other| parent(other) < node)..];
            let count = rest.iter().take_while(|&&other| parent(other) == node).count();
            pending.extend(rest[..count].iter().rev().map(|&child| (child as usize, depth + 1)))?;
        }
        Ok(())
    }
}

/// What a module's code that has no name goes by.
pub fn unknown_name(heap: &Heap, module: &[u8]) -> Result<Vec<u8>> {
    let mut name = Vec::from_slice(heap, module)?;
    if !name.starts_with(b"[") {
        name.insert(0, b'[')?;
        name.push(b']')?;
    }
    Ok(name)
}

/// Finds the nodes of one profile's stacks in one tree, and walks no path twice.
struct Placer {
    labels: HashMap<FunctionId, u32>,
    /// The node of each path under each first node.
    nodes: HashMap<(u32, PathId), u32>,
    missing: Vec<PathId>,
}

impl Placer {
    pub fn new(heap: &Heap) -> Self {
        Placer { labels: HashMap::new(heap), nodes: HashMap::new(heap), missing: Vec::new(heap) }
    }

    /// The node in which the bucket's stack ends, which is added if it is new.
    pub fn place(
        &mut self,
        tree: &mut NameTree,
        view: &mut View<'_>,
        bucket: &Bucket,
    ) -> Result<usize> {
        let mut first = NameTree::ROOT;
        if tree.shape.threads {
            let name = &view.namer.machine.thread_label(bucket.thread);
            first = tree.child(first, NodeLabel { name, module: b"", kind: Kind::Group })?;
        }
        let (mut node, mut next) = (first, Some(bucket.path));
        while let Some(path) = next {
            if let Some(&found) = self.nodes.get(&(first as u32, path)) {
                node = found as usize;
                break;
            }
            self.missing.push(path)?;
            next = view.profile.split(path).1;
        }
        while let Some(path) = self.missing.pop() {
            let frame = view.profile.split(path).0;
            for index in (0..view.load(frame)?.len()).rev() {
                let id = view.sites.of(frame)[index].function;
                let label = match self.labels.get(&id) {
                    Some(&label) => label,
                    None => *self.labels.get_or_insert(id, tree.label_function(view, id)?)?,
                };
                node = tree.add_node(node, label)?;
            }
            self.nodes.insert((first as u32, path), node as u32)?;
        }
        Ok(node)
    }
}
