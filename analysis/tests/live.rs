//! A live session on the thread of the test.

use perfcore::live::LiveSession;
use perfcore_core::format::Metadata;
use perfcore_core::resolve::{Namer, Observer, ResolvedSample};
use perfcore_linux::measure::{
    Notes, Rate, Sampler, Sampling, Scope, System, Target, parse_events,
};
use perfcore_linux::{live, locate};

/// Sums the periods of the samples.
struct Total(u64);

impl Observer for Total {
    fn sample(
        &mut self,
        _: &Metadata,
        _: &mut Namer<'_>,
        sample: &ResolvedSample<'_>,
    ) -> perfcore_core::Result<()> {
        self.0 += sample.period;
        Ok(())
    }
}

#[test]
#[ignore = "needs events"]
fn a_restarted_session_is_seeded_again_and_its_last_round_is_delivered() {
    const PAGES: usize = 100;
    let system = System::default();
    let mut events = Vec::new();
    parse_events(&system, "faults:u", &mut events).unwrap();
    let scope = Scope::Threads(vec![live::own_tid()]);
    let target = Target { scope: scope.clone(), cpus: None, inherit: false };
    let sampling = Sampling { rate: Some(Rate::Period(1)), ..Sampling::default() };
    let mut notes = Notes::default();
    let sampler = Sampler::open(&system, &events, &target, &sampling, &mut notes).unwrap();
    let mut session =
        LiveSession::start(&system, sampler, scope, Default::default(), notes).unwrap();
    session.restart().unwrap();

    let (_, namer) = session.names();
    let modules = namer.machine.modules();
    let find = |path: &[u8]| modules.ids().find(|&id| modules.path(id) == path);
    assert_eq!(modules.build_id(find(b"[kernel.kallsyms]").unwrap()), locate::kernel_build_id());
    assert!(find(std::env::current_exe().unwrap().as_os_str().as_encoded_bytes()).is_some());

    // The allocator maps and unmaps each of these anew, so each is a fault.
    (0..PAGES).for_each(|_| drop(std::hint::black_box(vec![0u8; 64 << 20])));
    let mut total = Total(0);
    session.update(true, &mut total).unwrap();
    assert!(total.0 >= PAGES as u64, "{}", total.0);
}
