//! The stacks that `stacks.c` must have.

use std::collections::BTreeMap;

/// Function names, innermost first, for each sample of each program.
pub struct Stacks(BTreeMap<String, Vec<Vec<String>>>);

/// What follows `loop` in each phase. `*` stands for any one frame.
const LOOP_CALLERS: [&str; 6] = [
    "a main",
    "b main",
    "plain_handler * interrupted await_signal main",
    "info_handler * interrupted await_signal main",
    "never_returns ends_in_call main",
    "in_thread",
];

fn starts_with(stack: &[String], pattern: &str) -> bool {
    let mut frames = stack.iter();
    pattern.split(' ').all(|name| frames.next().is_some_and(|frame| name == "*" || frame == name))
}

/// Whether the stack goes on, through the C library, to where its thread began.
fn is_whole(stack: &[String]) -> bool {
    match stack {
        [.., main, _, _, entry] if main == "main" => entry.ends_with("_start"),
        [.., function, _, _] => function == "in_thread",
        _ => false,
    }
}

impl Stacks {
    /// From the output of `script -F comm,ip,sym`.
    pub fn parse(script: &str) -> Stacks {
        let mut programs = BTreeMap::<_, Vec<_>>::new();
        for sample in script.split("\n\n") {
            let mut lines = sample.lines().map(str::split_whitespace);
            let Some(program) = lines.next().and_then(|mut words| words.next()) else { continue };
            let frames = lines.filter_map(|mut words| {
                let is_kernel = words.next()?.len() == 16;
                words.next().filter(|_| !is_kernel).map(String::from)
            });
            programs.entry(program.into()).or_default().push(frames.collect());
        }
        Stacks(programs)
    }

    /// Checks that 99% of the stacks that pass through `function` satisfy `is_right` from there up.
    /// One may always be wrong, since a short run has fewer than a hundred.
    #[track_caller]
    fn check(&self, program: &str, function: &str, is_right: &dyn Fn(&[String]) -> bool) {
        let stacks = self.through(program, function);
        let wrong: Vec<_> = stacks.iter().filter(|it| !is_right(it) || !is_whole(it)).collect();
        assert!(stacks.len() >= 10, "{program}: only {} samples in {function}", stacks.len());
        assert!(wrong.len() <= (stacks.len() / 100).max(1), "{program}: {wrong:?}");
    }

    fn through(&self, program: &str, function: &str) -> Vec<&[String]> {
        let stacks = self.0.get(program).unwrap_or_else(|| panic!("no samples of {program}"));
        let parts =
            stacks.iter().map(|it| Some(&it[it.iter().position(|name| name == function)?..]));
        parts.flatten().collect()
    }

    pub fn check_all(&self, program: &str) {
        let has_callers = |stack: &[String], callers| starts_with(&stack[1..], callers);
        self.check(program, "loop", &|stack| LOOP_CALLERS.iter().any(|it| has_callers(stack, it)));
        for callers in LOOP_CALLERS {
            let count =
                self.through(program, "loop").iter().filter(|it| has_callers(it, callers)).count();
            assert!(count >= 10, "{program}: only {count} samples under {callers}");
        }
        self.check(program, "inner", &|stack| has_callers(stack, "outer make_calls main"));
        // Nearly all of this phase is in the vDSO or the kernel, so a stack that stops there fails.
        self.check(program, "read_clock", &|stack| has_callers(stack, "main"));
        let stacks = &self.0[program];
        let through_clock =
            |stack: &&Vec<String>| stack.iter().any(|it| it.contains("clock_gettime"));
        let (whole, cut): (Vec<_>, Vec<_>) =
            stacks.iter().filter(through_clock).partition(|it| is_whole(it));
        assert!(whole.len() >= 10 && cut.len() <= whole.len() / 20, "{program}: {cut:?}");
    }
}
