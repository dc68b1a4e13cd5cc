use super::*;
use crate::model::native::os_string;

fn words(line: &str) -> Vec<String> {
    split(line.as_ref()).into_iter().map(|word| word.into_string().unwrap()).collect()
}

#[test]
fn a_line_is_cut_as_the_c_runtime_cuts_it() {
    assert_eq!(words(r#""C:\a b\"x  one"#), [r"C:\a b\x", "one"]);
    assert_eq!(
        words(r#"p a\\b "c\\" d\"e \\\"f "" "g""h" "#),
        ["p", r"a\\b", r"c\", "d\"e", r#"\"f"#, "", "g\"h"]
    );
}

#[test]
fn any_words_come_back_from_their_line_and_from_their_bytes() {
    let mut random = fastrand::Rng::with_seed(1);
    let units = [b'a'.into(), BLANKS[0], BLANKS[1], QUOTE, BACKSLASH, 0xe9, 0xd83d, 0xde00];
    let mut word = |_| {
        let units: Vec<u16> =
            (0..random.usize(..7)).map(|_| random.choice(units).unwrap()).collect();
        OsString::from_wide(&units)
    };
    let args: Vec<OsString> = (0..5000).map(&mut word).collect();
    assert!(split(&for_program("a b".as_ref(), &args))[1..] == args);
    assert!(args.iter().all(|arg| os_string(arg.as_encoded_bytes()) == *arg));
}

#[test]
fn the_owners_spelling_is_kept_only_for_the_same_program_and_arguments() {
    let spelled = |name: &str, args: &[&str]| {
        let args: Vec<OsString> = args.iter().map(OsString::from).collect();
        as_spelled_in(r#"orphanless -- tool  a="b c""#.as_ref(), name.as_ref(), &args)
    };
    assert_eq!(spelled("tool", &["a=b c"]).unwrap(), r#"tool  a="b c""#);
    assert_eq!(
        [spelled("other", &["a=b c"]), spelled("tool", &["a"]), spelled("tool", &[])],
        [None, None, None]
    );
}
