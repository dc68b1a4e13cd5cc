//! The plan, on its way from a host to its supervisor.

use std::time::Duration;

use super::{Bytes, PROTOCOL, Plan, TEXT_LIMIT};
use crate::mutate::Trial;
use crate::protocol::message::to_line;

fn full_plan() -> Plan {
    Plan {
        protocol: PROTOCOL,
        program: Bytes::of("server"),
        args: vec![Bytes::default(), Bytes(b"\n\"\\\x01\x80\xff".into())],
        env: vec![(Bytes::of("A"), Some(Bytes::of("é"))), (Bytes::of("B"), None)],
        cwd: Some(Bytes::of("/srv")),
        owner_pid: Some(7),
        timeout: Some(Duration::MAX),
        label: Some("café".into()),
        ready_line: Some("listening".into()),
        key: Some("db".into()),
        spare: vec![Bytes::of("tmux")],
        ..Plan::default()
    }
}

pub(crate) const TRIAL: Trial = Trial {
    samples: || vec![to_line(&full_plan()), br#"{"protocol":1,"program":"cat"}"#.into()],
    check: |bytes| {
        let Ok(plan) = serde_json::from_slice::<Plan>(bytes) else { return false };
        let line = to_line(&plan);
        assert_eq!(line.iter().filter(|&&byte| byte == b'\n').count(), 1);
        assert_eq!(serde_json::from_slice::<Plan>(&line).unwrap(), plan);
        assert!(plan.policy.full_stop_time() >= plan.policy.term_grace);
        if plan.check().is_err() {
            return false;
        }
        let env = plan.env.iter().flat_map(|(name, value)| value.iter().chain([name]));
        let words = plan.args.iter().chain([&plan.program]).chain(&plan.cwd).chain(&plan.on_stop);
        assert!(words.chain(env).all(|word| !word.0.contains(&0)));
        let texts = [&plan.label, &plan.key, &plan.ready_line].into_iter().flatten();
        assert!(texts.into_iter().all(|text| text.len() <= TEXT_LIMIT));
        assert!(plan.owner_pid.is_none_or(|pid| pid as i32 > 0));
        true
    },
};

#[test]
fn any_line_is_refused_or_gives_a_plan_that_can_be_run() {
    TRIAL.run();
}

#[test]
fn a_named_wait_arrives_as_named_and_a_default_one_does_not() {
    let default = crate::model::policy::Policy::default();
    for (grace, linger, is_named) in [(3, 1, false), (3, 1, true), (7, 7, true)] {
        let mut plan = Plan::default();
        (plan.policy.term_grace, plan.policy.linger) =
            (Duration::from_secs(grace), Duration::from_secs(linger));
        (plan.policy.is_grace_named, plan.policy.is_linger_named) = (is_named, is_named);
        let json = plan.to_json();
        assert_eq!(Plan::from_json(json.as_bytes()).unwrap().policy, plan.policy);
        assert_eq!(
            json.contains("_named"),
            is_named && plan.policy.term_grace == default.term_grace
        );
    }
}

#[test]
fn every_byte_arrives_as_it_was() {
    let plan = Plan { args: vec![Bytes((0..=255).collect())], ..full_plan() };
    assert_eq!(serde_json::from_slice::<Plan>(&to_line(&plan)).unwrap(), plan);
}

#[test]
fn the_most_that_linux_lets_a_program_be_given_fits() {
    const MOST: usize = 6 << 20;
    let length = |args| to_line(&Plan { args, ..full_plan() }).len();
    let base = length(vec![Bytes::default()]);
    let costs = (1..=255).map(|byte| length(vec![Bytes(vec![byte])]) - base);
    assert!(base + MOST * costs.max().unwrap() + 3 * 6 * TEXT_LIMIT < super::PLAN_LIMIT);
    // The kernel counts a pointer and a NUL for each word, which is more than JSON spends on one.
    assert!(length(vec![Bytes::default(); 2]) - base <= 5);
}

#[test]
fn each_refusal_names_its_option() {
    let text = |length| Some("x".repeat(length));
    let nul = || Bytes::of("a\0b");
    assert!(Plan { label: text(TEXT_LIMIT), ..full_plan() }.check().is_ok());
    for (option, plan) in [
        ("label", Plan { label: text(TEXT_LIMIT + 1), ..full_plan() }),
        ("key", Plan { key: text(0), ..full_plan() }),
        ("key", Plan { unregistered: true, ..full_plan() }),
        ("ready_line", Plan { ready_line: Some("a\nb".into()), ..full_plan() }),
        ("ready_line", Plan { stdio: super::StdioMode::Direct, ..full_plan() }),
        ("owner_pid", Plan { owner_pid: Some(0), ..full_plan() }),
        ("owner_pid", Plan { owner_pid: Some(u32::MAX), ..full_plan() }),
        ("spare", Plan { spare: vec![Bytes::of("bin/tmux")], ..full_plan() }),
        ("spare", Plan { spare: vec![Bytes::of("x"); super::MOST_SPARED + 1], ..full_plan() }),
        ("program", Plan { program: nul(), ..full_plan() }),
        ("arg", Plan { args: vec![nul()], ..full_plan() }),
        ("env", Plan { env: vec![(Bytes::of("A"), Some(nul()))], ..full_plan() }),
    ] {
        let message = plan.check().unwrap_err().to_string();
        assert!(message.contains(&format!("`{option}`")), "{option}: {message}");
    }
}

#[test]
fn what_is_just_within_a_limit_is_accepted() {
    for plan in [
        Plan { owner_pid: Some(i32::MAX as u32), ..Plan::default() },
        Plan { key_wait: Duration::from_secs(1), key: Some("db".into()), ..Plan::default() },
        #[cfg(unix)]
        Plan { spare: vec![Bytes::of("x"); super::MOST_SPARED], ..Plan::default() },
    ] {
        plan.check().unwrap();
    }
}

#[test]
fn the_free_port_is_awaited_unless_another_sign_is_named() {
    use crate::model::ready::ReadyPort;
    let ports = [None, Some(ReadyPort::Any), Some(ReadyPort::Number(80))];
    let awaits =
        |ready_port| Plan { free_port: true, ready_port, ..full_plan() }.awaits_free_port();
    assert_eq!(ports.map(awaits), [true, true, false]);
}
