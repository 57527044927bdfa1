//! `Recording::annotate`, which the command is built on.

use perfcore::{AnnotateOptions, Recording, WarningKind};

use crate::assembled::{CODE, Case, FUNCTIONS, program};
use crate::support::Sandbox;

fn open(case: &Case, max_memory: usize) -> perfcore::Result<Recording> {
    let builder = Recording::builder().symfs(case.0.path("root")).max_memory(max_memory);
    builder.open(case.0.path("perf.data"))
}

fn case() -> Case {
    let hits = [(0, 0, 0, 10), (0, 0, 6, 15), (0, 0, 6, 15), (0, 0, 9, 60), (1, 0, 9, 7)];
    Case::new(program(CODE), FUNCTIONS, &hits)
}

#[test]
fn a_function_has_its_instructions_and_their_weights() {
    let (case, mut options) = (case(), AnnotateOptions::default());
    let mut recording = open(&case, 64 << 20).unwrap();
    let [outer] = &recording.annotate("outer", &options).unwrap()[..] else { panic!() };
    assert!(outer.function() == "outer" && outer.module() == "/program");
    assert_eq!((outer.address, outer.weight().samples), (0x11200, 3));
    let weights = outer.instructions.iter().map(|it| (it.address, it.weight().period));
    assert_eq!(Vec::from_iter(weights), [(0x11200, 10), (0x11205, 0), (0x11206, 30), (0x11208, 0)]);
    assert_eq!(outer.instructions[0].text, "call   11209 <inner>");

    options.syntax = Some("intel".into());
    let inner = recording.annotate("inner", &options).unwrap();
    assert_eq!(
        Vec::from_iter(inner.iter().map(|it| (it.event(), it.weight().period))),
        [(0, 60), (1, 7)]
    );
    assert_eq!(inner[0].instructions[0].text, "inc    rax");

    let error = recording.annotate("outer2", &options).unwrap_err().to_string();
    assert!(error.contains("did you mean outer?"), "{error}");
}

#[test]
fn once_a_limit_works_every_larger_one_does() {
    let case = case();
    let works = |limit| {
        let all = open(&case, limit).and_then(|mut it| it.annotate("outer", &Default::default()));
        all.is_ok_and(|all| all[0].weight().period == 40)
    };
    let limits = std::iter::successors(Some(1 << 10), |limit| Some(limit + limit / 10));
    let outcomes = Vec::from_iter(limits.take(100).map(works));
    assert!(outcomes.is_sorted() && !outcomes[0] && outcomes[99], "{outcomes:?}");
}

#[test]
#[ignore = "needs compiler, events"]
fn instructions_have_their_source_and_a_missing_file_is_a_warning() {
    let sandbox = Sandbox::new();
    sandbox.write("hot.c", include_str!("hot.c"));
    sandbox.shell("gcc -O1 -g hot.c -o hot; perfcore record -e cpu-clock:u ./hot").ok();
    let mut recording = Recording::open(sandbox.path("perf.data")).unwrap();
    let mut options = AnnotateOptions::default();
    let work = recording.annotate("work", &options).unwrap().remove(0);
    for instruction in &work.instructions {
        let number = instruction.line.as_ref().unwrap().number as usize;
        let line = include_str!("hot.c").lines().nth(number - 1).unwrap();
        assert_eq!(instruction.source().unwrap().to_string().trim(), line.trim());
    }
    assert_eq!(work.warnings().count(), 0);

    options.prefix = Some(sandbox.path("elsewhere"));
    let work = recording.annotate("work", &options).unwrap().remove(0);
    assert_eq!(
        Vec::from_iter(work.warnings().map(|it| (it.kind, it.count))),
        [(WarningKind::SourceMissing, 1)]
    );
    assert!(work.instructions.iter().all(|it| it.line.is_some() && it.source().is_none()));
}
