/* Orders the code of the static binary, which makes a start about 3% faster.
 *
 * The kernel maps a program in pieces of 64 KiB, as each is first used. So the code that a plain
 * run never reaches is moved out from between the code that it does. The patterns match Rust's v0
 * symbols, in which a name follows its length. One that no longer matches costs only that speed. */
SECTIONS {
    /* Small functions that all crates share, whose symbols may name one of the crates below. */
    .text.common : {
        *(.text.*6RawVec* .text.*4core3str* .text.*3std4path* .text.*13drop_in_place*2io5error*)
        *(.text.*9write_str* .text.*10write_char* .text.*6String*7Display*)
        *(.text.*short_backtrace* .text.*13is_subcommand*)
    }
    .text.rare : {
        /* The subcommands and the help. */
        *(.text.*3mcp* .text.*6doctor* .text.*7reclaim* .text.*4logs* .text.*8dispatch*)
        *(.text.*7grammar* .text.*clap_builder* .text.*clap_complete* .text.*clap_mangen*)
        *(.text.*4roff* .text.*toml_* .text.*env_logger* .text.*env_filter*)
        *(.text.*6client8registry* .text.*6client6closer* .text.*6client4link*)
        /* What only some runs need. */
        *(.text.*6joiner* .text.*6probes* .text.*7tracked* .text.*6census* .text.*5force*)
        *(.text.*Deserialize* .text.*4sort*)
        /* The message of a panic. */
        *(.text.*5Debug* .text.*backtrace* .text.*gimli* .text.*addr2line* .text.*miniz*)
        *(.text.*demangle* .text.*libunwind*)
    }
} INSERT BEFORE .text;
