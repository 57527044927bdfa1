//! Names that depend on the recording, and what they become in a comparison.

use std::collections::{BTreeMap, BTreeSet};

use perfcore_core::module::Modules;
use perfcore_core::symbols::{Form, Symbolizer};
use perfcore_core::{BuildId, Result};

use super::Pair;
use super::matching::stable_name;

/// What the names of one recording stand for.
#[derive(Debug, Default)]
pub struct Meanings {
    /// By the name that a function is shown with: its short name and its signature.
    functions: BTreeMap<Vec<u8>, [Vec<u8>; 2]>,
    /// By a module's name. `None` unless all the modules of that name have one ID or digest.
    builds: BTreeMap<Vec<u8>, Option<(Option<BuildId>, u64)>>,
}

impl Meanings {
    pub fn new(modules: &Modules) -> Self {
        let mut builds = BTreeMap::new();
        for id in modules.ids() {
            // The path plays no part, since a build may be run from anywhere.
            let (_, build_id, digest) = modules.build(id);
            let known = (build_id.is_some() || digest != 0).then_some((build_id, digest));
            let build = builds.entry(modules.name(id).to_vec()).or_insert(known);
            build.take_if(|build| Some(*build) != known);
        }
        Meanings { builds, ..Meanings::default() }
    }

    /// Notes a function that has a name of its own.
    pub fn add(&mut self, symbolizer: &mut Symbolizer, name: &[u8]) -> Result<()> {
        if !self.functions.contains_key(name) {
            let mut spell =
                |form| symbolizer.respell(name, form).map(|it| stable_name(it).to_vec());
            self.functions.insert(name.to_vec(), [spell(Form::Short)?, spell(Form::Signature)?]);
        }
        Ok(())
    }
}

/// Gives the same function one name in both recordings, and different functions different names.
#[derive(Debug)]
pub struct CommonNames {
    sides: Pair<Meanings>,
    /// The short names that have several signatures.
    overloaded: BTreeSet<Vec<u8>>,
}

impl CommonNames {
    pub fn new(sides: Pair<Meanings>) -> Self {
        let (mut first, mut overloaded) = (BTreeMap::new(), BTreeSet::new());
        for [short, signature] in sides.iter().flat_map(|side| side.functions.values()) {
            if *first.entry(short).or_insert(signature) != signature {
                overloaded.insert(short.clone());
            }
        }
        CommonNames { sides, overloaded }
    }

    /// `None` for code without a name, unless both sides ran the same build of its module. In
    /// another build, the same address is other code.
    pub fn function<'a>(&'a self, side: usize, name: &'a [u8], module: &[u8]) -> Option<&'a [u8]> {
        if let Some([short, signature]) = self.sides[side].functions.get(name) {
            return Some(if self.overloaded.contains(short) { signature } else { short });
        }
        let [before, after] = self.sides.each_ref().map(|side| *side.builds.get(module)?);
        (before? == after?).then_some(name)
    }
}
