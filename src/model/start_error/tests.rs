use super::StartError;
use crate::model::error::Error;
use crate::model::native::{NOT_FOUND, exited_with};
use crate::model::plan::Plan;
use crate::model::report::{Cause, Report};

#[test]
fn a_refusal_has_the_cause_of_what_has_happened() {
    let refusals = [StartError::GuardLost, StartError::Interrupted { signal: 15 }];
    assert_eq!(refusals.map(|refusal| refusal.cause()), [Cause::SupervisorLost, Cause::Signal]);
}

#[test]
fn a_bad_folder_names_its_option() {
    let message = StartError::Folder { errno: NOT_FOUND }.to_message(&Plan::default());
    assert!(message.ends_with("; check --cwd"), "{message}");
}

#[test]
fn a_provider_that_was_never_ready_is_said_to_have_ended_and_how() {
    let report = Report { status: Some(exited_with(3)), ..Report::unseen(Cause::ProviderExited) };
    let error = Error::NotReady { report: report.into(), stderr_tail: Vec::new() };
    assert!(error.to_string().ends_with(&format!("(provider-exited, {})", exited_with(3))));
}
