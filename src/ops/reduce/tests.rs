use super::*;
use crate::types::device::samples;

#[test]
fn texts_become_canonical() {
    let texts = [
        ("reduce 32x64x56x56 sum axes=0x2x3", "reduce 32x64x3136 sum axes=0x2"),
        ("reduce 5x1x7 MEAN dtype=half", "reduce 35 mean dtype=f16"),
        ("reduce 5x1x7x2 max axes=1x3 dtype=bool", "reduce 35x2 any axes=1 dtype=bool"),
    ];
    for (text, canonical) in texts {
        assert_eq!(text.parse::<Op>().unwrap().to_string(), canonical);
        assert_eq!(canonical.parse::<Op>().unwrap(), text.parse().unwrap());
    }
}

#[test]
fn mistakes_in_a_text_are_named() {
    let mistakes = [
        ("reduce 4x4", "a shape and a reduction"),
        ("reduce 4x4 total", "must be sum, product"),
        ("reduce 4x4 sum axes=2", "below 2"),
        ("reduce 4x1 sum axes=1", "longer than 1"),
        ("reduce 4x4 mean dtype=i32", "not i32"),
        ("reduce 4x4 all", "takes bool"),
        ("reduce 65536x65536 sum", "as many inputs"),
    ];
    for (text, cause) in mistakes {
        let error = text.parse::<Op>().unwrap_err().to_string();
        assert!(error.contains(cause), "{error}");
    }
}

#[test]
fn a_smoke_test_has_the_program_of_its_problem() {
    let device = samples::polaris();
    for shape in ["2", "1000000000", "8192x8192 axes=0", "8192x8192 axes=1", "3x4 axes=1", "7x90x6x50000 axes=1x3"] {
        let (shape, axes) = shape.split_once(' ').unwrap_or((shape, ""));
        let op: Op = format!("reduce {shape} sum {axes}").parse().unwrap();
        for config in op.presets().map(|(_, config)| config).chain(op.defaults(&device)) {
            let (small, whole) = (op.smoke_test(&config, &device).unwrap().1, op.plan(&config, &device).unwrap());
            assert!(small.source == whole.source, "{op} with {config}");
        }
    }
}

#[test]
fn only_a_reduction_with_too_few_results_to_fill_a_card_has_a_second_stage() {
    let device = samples::polaris();
    let launches = |text: &str| {
        let op: Op = text.parse().unwrap();
        op.plan(&op.defaults(&device)[0], &device).unwrap().launches.len()
    };
    assert_eq!(["reduce 4096 sum", "reduce 8192x8192 sum axes=1", "reduce 67108864 sum"].map(launches), [1, 1, 2]);
}
