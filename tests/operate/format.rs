//! Format version 1: what earlier builds have written has to stay readable, and where it is.

use serde_json::{Value, json};

use crate::desk::{json, read, write};
use crate::support::Scene;

pub const SAMPLE: &str = include_str!("../fixtures/record-v1.json");
/// The folder of the sample's project.
const FOLDER: &str = "state/orphanless-b6de3959d1278527";

/// The names of an object's fields, and those of the objects in it.
pub fn shape(value: &Value) -> Value {
    let fields = value.as_object().into_iter().flatten();
    Value::Object(fields.map(|(name, value)| (name.clone(), shape(value))).collect())
}

#[test]
fn the_sample_opens_whole() {
    let (scene, mut sample) = (Scene::new(), json(SAMPLE.as_bytes()));
    let (_, own) = scene.past_record("");
    let place = scene.path(&format!("{FOLDER}/run-{}.json", sample["id"].as_str().expect("an id")));
    write(&place, SAMPLE);
    let swept = scene.registry().sweep().expect("a sweep");
    assert_eq!((swept.dead, swept.corrupt), (1, 0), "it is from another boot");

    // In this boot and another namespace it is listed.
    (sample["boot"], sample["pid_namespace"]) = (own["boot"].clone(), json!(1));
    write(&place, &sample);
    let row = &scene.ask("list")[0];
    for field in "id label key ready url port owner_pid started_at_ms project command".split(' ') {
        assert_eq!(row[field], sample[field], "{field}");
    }
    assert_eq!([&row["supervisor_pid"], &row["root_pid"]], [48210, 48212]);
}

#[test]
fn a_run_writes_the_samples_fields_in_the_samples_place() {
    let (scene, sample) = (Scene::new(), json(SAMPLE.as_bytes()));
    let options = "--project /projects/shop --key web --spare tmux --label editor";
    let run = scene.serving(options, "up hang");
    assert_eq!(run.record(), scene.path(&format!("{FOLDER}/run-{}.json", run.id)));
    let record = read(&run.record());
    assert_eq!(shape(&record), shape(&sample));
    for field in ["v", "project", "label", "key", "stop_time_ms"] {
        assert_eq!(record[field], sample[field], "{field}");
    }

    let parts: Vec<&str> = run.id.split('-').collect();
    let number = |part: &str| u64::from_str_radix(part, 36).expect("base 36");
    assert_eq!(json!({"pid": number(parts[0]), "start": number(parts[1])}), record["guard"]);
    assert_eq!(record["guard"]["pid"], run.guard.id());
    assert_eq!(record["supervisor"]["pid"], run.supervisor.0);
    let marks: Vec<&str> = sample["id"].as_str().expect("an id").split('-').skip(3).collect();
    assert_eq!(parts[3..], marks);
}
