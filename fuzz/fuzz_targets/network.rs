#![no_main]

libfuzzer_sys::fuzz_target!(|input: &[u8]| ckpt_migrate_fuzz::network(input));
