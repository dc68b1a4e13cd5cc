use super::*;

fn process(pid: Pid, parent: Pid, session: Pid) -> Process {
    Process { pid, parent, session, ..Process::default() }
}

#[test]
fn an_orphan_has_a_parent_that_adopts_or_a_session_from_another() {
    let shell = process(10, 1, 10);
    let systemd = Process { name: b"systemd".into(), ..shell.clone() };
    for (child, parent, adopter, expected) in [
        (process(20, 10, 10), Some(&shell), None, false),
        (process(20, 10, 10), Some(&shell), Some(5), false),
        (process(20, 10, 20), Some(&shell), None, false),
        (process(20, 10, 10), Some(&shell), Some(10), true),
        (process(20, 10, 10), Some(&systemd), None, true),
        (process(20, 10, 15), Some(&shell), None, true),
        (process(20, 1, 20), Some(&process(1, 0, 1)), None, true),
        // The table does not show the parent.
        (process(20, 1, 20), None, None, true),
        (process(20, 10, 20), None, None, false),
    ] {
        assert_eq!(is_orphan(&child, parent, adopter), expected, "{child:?} below {parent:?}");
    }
}

#[test]
fn our_adopter_is_in_our_own_line() {
    let line = lineage::line_of(&table::snapshot().expect("a table"), process::own_pid());
    assert!(line.contains(&own_adopter().expect("an adopter")));
}

#[test]
fn a_command_holds_only_what_is_in_its_line() {
    let line = std::env::args().collect::<Vec<_>>().join(" ");
    let holds = |text: &str| command_holds(process::own_pid(), &[text.as_bytes()]);
    assert!(holds(&line) && holds(&line[line.rfind('/').unwrap_or(0)..]));
    assert!(!holds("\u{1}") && !holds(&format!("{line}x")));
}

#[test]
fn what_has_ended_since_the_census_is_not_found() {
    use contract::Census as _;

    let id = format!("{}-1-census", process::own_pid());
    let mut cat = Command::new("cat");
    cat.env(crate::protocol::run_id::ID_VARIABLE, &id).stdin(Stdio::piped()).stdout(Stdio::piped());
    let mut cat = cat.spawn().expect("a start");
    // Its environment shows only once its exec is complete.
    io::Write::write_all(cat.stdin.as_mut().expect("a pipe"), b"\n").expect("a line");
    io::Read::read_exact(cat.stdout.as_mut().expect("a pipe"), &mut [0]).expect("an echo");
    let census = Census::take().expect("a census");
    let count = || census.find(&Search::by_id(&|its| its == id)).expect("a list").len();
    let before = count();
    cat.wait().expect("an exit");
    assert_eq!((before, count()), (1, 0));
}
