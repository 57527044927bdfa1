//! The stacks behind one row, merged by function. A tree is built only when it is shown, so
//! memory does not grow with the number of rows.

use super::{Report, ReportTable, RowId};
use crate::Result;
use crate::collections::{CompactSort, Interner, StringId, Vec};
use crate::profile::{Bucket, FrameId, Profile, Site, View, Weight};

/// Which way a tree grows from its row.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Direction {
    /// Towards the callers: perf's order `callee`.
    Callers,
    /// Towards the callees, and for the row's own samples from the outermost caller down to the
    /// row: perf's order `caller`.
    FromCallers,
    /// Only towards the callees.
    Callees,
}

/// What tells the nodes below one parent apart.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum NodeKey {
    /// Their functions.
    Function,
    /// Their source lines too.
    SourceLine,
    /// Their addresses too.
    Address,
}

/// One function in a [`CallTree`].
#[derive(Clone, Copy, Debug)]
pub struct CallNode {
    /// The function, and its line if that tells nodes apart.
    pub site: Site,
    /// The frame in which it was first met.
    pub frame: FrameId,
    /// The index of the node before it, if there is one.
    pub parent: Option<usize>,
    /// The stacks that pass through this node.
    pub total: Weight,
    /// The stacks that end in it.
    pub ending: Weight,
}

/// Stacks, merged where they start with the same functions.
#[derive(Debug)]
pub struct CallTree {
    /// Parents come before their children.
    pub nodes: Vec<CallNode>,
    /// Indexes of the nodes, by parent and then heaviest first.
    by_parent: Vec<usize>,
}

impl CallTree {
    /// The indexes of a node's children, or of the first nodes, heaviest first.
    pub fn children(&self, parent: Option<usize>) -> &[usize] {
        let start = self.by_parent.partition_point(|&node| self.nodes[node].parent < parent);
        let end = self.by_parent.partition_point(|&node| self.nodes[node].parent <= parent);
        &self.by_parent[start..end]
    }
}

#[doc(hidden)]
impl Report {
    /// The rows that a bucket counts towards, one for each site of its stack, innermost first.
    fn rows_of_stack<'a>(
        &'a self,
        table: &'a ReportTable,
        profile: &'a Profile,
        bucket: &Bucket,
    ) -> impl Iterator<Item = Option<RowId>> + 'a {
        let of_thread = self.values.of_thread(bucket);
        let of_sites = profile.stack(bucket.path).flat_map(|frame| self.values.of_frame(frame));
        of_sites
            .map(move |of_code| table.rows.find(&self.values.row(of_thread?, of_code?)).map(RowId))
    }

    /// The row in whose own code a bucket's samples were taken.
    pub fn own_row(
        &self,
        table: &ReportTable,
        profile: &Profile,
        bucket: &Bucket,
    ) -> Option<RowId> {
        let of_code = self.values.of_own_site(profile.split(bucket.path).0)?;
        table.rows.find(&self.values.row(self.values.of_thread(bucket)?, of_code)).map(RowId)
    }

    /// For each of `rows`, the indexes of the buckets of `event` that count towards it.
    pub fn buckets_of(
        &self,
        table: &ReportTable,
        profile: &Profile,
        event: usize,
        rows: &[RowId],
    ) -> Result<Vec<Vec<u32>>> {
        let heap = self.tables.heap();
        let mut lists = Vec::collect(heap, rows.iter().map(|_| Vec::new(heap)))?;
        let mut list_of_row = Vec::filled(heap, table.rows.len(), usize::MAX)?;
        rows.iter().zip(0..).for_each(|(row, list)| list_of_row[row.0 as usize] = list);
        for ((bucket, _), index) in profile.buckets().zip(0..) {
            if bucket.event as usize != event || rows.is_empty() {
                continue;
            }
            let mut add = |row: RowId| match lists.get_mut(list_of_row[row.0 as usize]) {
                Some(list) if list.last() != Some(&index) => list.push(index),
                _ => Ok(()),
            };
            match self.children {
                true => self.rows_of_stack(table, profile, &bucket).flatten().try_for_each(add)?,
                false => self.own_row(table, profile, &bucket).map_or(Ok(()), &mut add)?,
            }
        }
        Ok(lists)
    }

    /// Merges the stacks of a row's `buckets`, from [`Report::buckets_of`].
    pub fn call_tree(
        &self,
        (table, row): (&ReportTable, RowId),
        buckets: &[u32],
        (direction, key): (Direction, NodeKey),
        view: &mut View<'_>,
    ) -> Result<CallTree> {
        let (heap, profile) = (view.heap(), view.profile);
        let mut stack = Vec::new(heap);
        // The parent and the key of each node.
        let mut keys = Interner::new(heap);
        let mut nodes = Vec::new(heap);
        let lists = table.rows[row.0 as usize];
        for &index in buckets {
            let (bucket, weight) = profile.bucket(index as usize);
            let is_own = || self.own_row(table, profile, &bucket) == Some(row);
            // The innermost and the outermost site that belong to the row.
            let (mut innermost, mut outermost) = (None, 0);
            stack.clear();
            for frame in profile.stack(bucket.path) {
                let mut of_sites = self.values.of_frame(frame);
                // A report that is not by function has one value for all the sites of a frame.
                let mut is_row = false;
                for site in view.load(frame)? {
                    is_row = of_sites.next().map_or(is_row, |other| {
                        other.is_some_and(|it| self.values.row(lists.0, it) == lists)
                    });
                    if is_row {
                        (innermost, outermost) = (innermost.or(Some(stack.len())), stack.len());
                    }
                    let by_function = Site { file: StringId::EMPTY, line: 0, ..*site };
                    stack.push((
                        if key == NodeKey::Function { by_function } else { *site },
                        frame,
                    ))?;
                }
            }
            match direction {
                Direction::Callers => stack.remove_range(0..innermost.unwrap_or(0)),
                Direction::FromCallers if is_own() => {}
                Direction::FromCallers | Direction::Callees => stack.truncate(outermost + 1),
            }
            if direction != Direction::Callers {
                stack.reverse();
            }
            let mut parent = None;
            for &(site, frame) in &stack {
                let address = if key == NodeKey::Address { frame } else { FrameId(0) };
                let node =
                    keys.intern((parent.map_or(u32::MAX, |node| node as u32), site, address))?
                        as usize;
                let nothing = Weight::default();
                nodes.resize(
                    keys.len(),
                    CallNode { site, frame, parent, total: nothing, ending: nothing },
                )?;
                nodes[node].total += weight;
                parent = Some(node);
            }
            parent.into_iter().for_each(|last| nodes[last].ending += weight);
        }
        let mut by_parent = Vec::collect(heap, 0..nodes.len())?;
        by_parent.sort_compactly_by_key(|&index| {
            (nodes[index].parent, core::cmp::Reverse(nodes[index].total), index)
        });
        Ok(CallTree { nodes, by_parent })
    }
}
