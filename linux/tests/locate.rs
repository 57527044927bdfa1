//! Paths from recordings and archives lead nowhere but into the folders that were given.

#![allow(clippy::unwrap_used)]

use std::fs;
use std::path::Path;

use perfcore_core::module::{Inode, ModuleKind, Modules};
use perfcore_core::symbols::{Locator, Request, Want};
use perfcore_core::{BuildId, Heap};
use perfcore_linux::locate::{Archive, Build, Cache, DiskLocator, Options, Role, unpack};

fn build(id: u8, path: &str) -> Build {
    Build { id: BuildId::new(&[id; 20]).unwrap(), path: path.into() }
}

fn names_in(folder: &Path) -> Vec<String> {
    let mut names: Vec<_> = fs::read_dir(folder)
        .unwrap()
        .map(|entry| entry.unwrap().file_name().into_string().unwrap())
        .collect();
    names.sort();
    names
}

/// The contents of the files that are offered for a module, under `symfs`.
fn offered(symfs: &Path, kind: ModuleKind, path: &str, name: &str, id: &[u8]) -> Vec<String> {
    let mut modules = Modules::new(&Heap::global());
    let module = modules.add(kind, path.as_bytes(), name.as_bytes(), BuildId::new(id)).unwrap();
    let options = Options {
        symfs: Some(symfs.into()),
        buildid_dir: Some(symfs.join("cache")),
        ..Options::default()
    };
    let mut found = Vec::new();
    let search = DiskLocator::new(options).search(
        &Request::new(&modules, module, Want::Binary),
        &mut |file| {
            found.push(
                String::from_utf8(file.read_vec(&Heap::global(), 0, file.size(), "it")?.to_vec())
                    .unwrap(),
            );
            Ok(false)
        },
    );
    search.map(|_| found).unwrap()
}

#[test]
fn an_archive_unpacks_inside_the_cache_whatever_its_paths_are() {
    let folder = tempfile::tempdir().unwrap();
    let long = "/long".repeat(60);
    let paths = ["../../up", "/a/../../../b", "/.build-id/01", "[vdso]", "", &long];
    let mut bytes = Vec::new();
    let mut archive = Archive::new(&mut bytes);
    for (id, path) in (1..).zip(paths) {
        archive.add(&build(id, path), Role::Binary, &path.as_bytes()).unwrap();
    }
    assert_eq!(archive.finish().unwrap(), paths.len());
    let cache = Cache::new(Some(folder.path().join("home/cache"))).unwrap();
    assert_eq!(unpack(&&bytes[..], &cache).unwrap(), paths.len());
    for (id, path) in (1..).zip(paths) {
        assert_eq!(
            fs::read_to_string(cache.find(build(id, "").id, Role::Binary).unwrap()).unwrap(),
            path
        );
    }
    assert_eq!(
        [names_in(folder.path()), names_in(&folder.path().join("home"))],
        [["home"], ["cache"]]
    );
    for len in (0..bytes.len() - 1024).step_by(300) {
        assert!(unpack(&&bytes[..len], &cache).is_err(), "{len}");
    }
}

#[test]
fn the_cache_follows_no_link_that_leads_out() {
    let folder = tempfile::tempdir().unwrap();
    let (root, known) = (folder.path().join("cache"), build(1, "/known"));
    let outside = folder.path().join(known.id.to_string());
    fs::create_dir_all(root.join(".build-id/01")).unwrap();
    fs::create_dir(&outside).unwrap();
    fs::write(outside.join("elf"), "precious").unwrap();
    for link in ["usr".to_owned(), format!(".build-id/01/{}", "01".repeat(19))] {
        std::os::unix::fs::symlink(&outside, root.join(link)).unwrap();
    }
    let cache = Cache::new(Some(root)).unwrap();
    assert!(cache.store(&build(2, "/usr/bin/ls"), Role::Binary, &&b"new"[..]).is_err());
    assert!(!cache.remove(known.id).unwrap());
    cache.store(&known, Role::Binary, &&b"new"[..]).unwrap();
    assert_eq!(cache.builds(), [known]);
    assert_eq!(
        (names_in(&outside), fs::read(outside.join("elf")).unwrap()),
        (vec!["elf".into()], b"precious".into())
    );
}

#[test]
fn files_are_sought_only_under_symfs() {
    let folder = tempfile::tempdir().unwrap();
    let symfs = folder.path().join("root");
    fs::create_dir_all(symfs.join("lib/modules/6.1/kernel")).unwrap();
    for (path, text) in [
        ("library", "outside"),
        ("root/library", "inside"),
        ("root/lib/modules/6.1/kernel/snd-pcm.ko.zst", "module"),
    ] {
        fs::write(folder.path().join(path), text).unwrap();
    }
    let file = ModuleKind::File(Inode::default());
    assert_eq!(offered(&symfs, file, "/../library", "library", &[]), ["inside"]);
    assert_eq!(offered(&symfs, file, "/lib", "a folder", &[]), [""; 0]);
    // A loose file needs a build ID to prove it.
    assert_eq!(offered(&symfs, file, "/usr/library", "library", &[]), [""; 0]);
    assert_eq!(offered(&symfs, file, "/usr/library", "library", &[7; 20]), ["inside"]);
    let module = ModuleKind::KernelModule { start: 0 };
    assert_eq!(offered(&symfs, module, "[snd_pcm]", "[snd_pcm]", &[7; 20]), ["module"]);
    // Old recorders pad a short ID with zeros.
    let short = Build { id: BuildId::new(&[9; 16]).unwrap(), path: "/short".into() };
    Cache::new(Some(symfs.join("cache")))
        .unwrap()
        .store(&short, Role::Binary, &&b"cached"[..])
        .unwrap();
    assert_eq!(
        offered(&symfs, file, "/short", "short", &[&[9; 16][..], &[0; 4]].concat()),
        ["cached"]
    );
}
