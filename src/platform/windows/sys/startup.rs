//! Running before `main`.

/// Does what [`init`](crate::init) does, before `main` runs. It is for a test crate, whose `main`
/// belongs to the harness: write `orphanless::init_before_main!();` once, at the top level.
///
/// In a unit test, write `#[cfg(test)]` before it. It works in a program too, and is the way to
/// go where `main` starts a runtime or threads before its first line.
#[macro_export]
macro_rules! init_before_main {
    () => {
        const _: () = {
            extern "C" fn init() {
                $crate::__before_main();
            }

            // SAFETY: the section is a list of functions that the C runtime calls before `main`,
            // and this adds one that takes no argument and needs no Rust runtime.
            #[used]
            #[unsafe(link_section = ".CRT$XCU")]
            static INIT: extern "C" fn() = init;
        };
    };
}
