use ndarray::Slice;

use super::*;
use crate::types::device::samples;

fn text_of(expression: &str, views: &[View]) -> String {
    let text = Map::canonicalize(&expression.parse().unwrap(), Dtype::F32, views).unwrap().0.to_string();
    assert_eq!(text.parse::<Op>().unwrap().to_string(), text);
    text
}

#[test]
fn views_canonicalize_to_as_few_axes_as_they_can() {
    let shape = [8, 3, 4, 5];
    let (dense, broadcast) = (View::dense(&shape), |own: &[usize]| View::dense(own).broadcast(&shape).unwrap());
    assert_eq!(text_of("b * a", &[dense.clone(), dense.clone(), dense.clone()]), "map 480 x0*x1");
    assert_eq!(
        text_of("x + bias", &[dense.clone(), broadcast(&[3, 1, 1]), dense.clone()]),
        "map 8x3x20 x0+x1 in=ijk/j"
    );
    assert_eq!(text_of("x", &[broadcast(&[]), dense.clone()]), "map 480 x0 in=-");

    let turned = View::dense(&[5, 4, 3, 8]).permuted(&[3, 2, 1, 0]).unwrap();
    assert_eq!(text_of("x", &[turned.clone(), turned.clone()]), "map 480 x0");
    assert_eq!(text_of("x", &[turned, dense]), "map 8x3x4x5 x0 in=lkji");

    let block = |start: usize| View::dense(&[6, 16]).sliced(1, Slice::from(start..start + 8)).unwrap();
    assert_eq!(text_of("x", &[block(4), block(1)]), "map 6x8 x0 in=ij:rows out=ij:loose");
}

#[test]
fn a_text_whose_operands_lie_alike_is_that_of_one_line() {
    let op = |text: &str| text.parse::<Op>().unwrap();
    assert_eq!(op("map 6x8 a+b in=ij/ij"), op("map 48 a+b"));
    assert_eq!(op("map 1 a+b in=i:loose/-"), op("map 1 a+b in=i:loose/i"));
}

#[test]
fn mistakes_in_a_text_are_named() {
    let mistakes = [
        ("map 4x4", "a shape and an expression"),
        ("map 4x4 a+b in=ij", "the expression has 2"),
        ("map 4x4 a in=ik", "some of ij"),
        ("map 4x4 a in=ii", "some of ij"),
        ("map 1x768 a+b in=ij/j", "axes of length 1"),
        ("map 4x4 a out=j", "every axis"),
        ("map 4x5 a in=ij:rows", "16 bytes"),
        ("map 4 a/2 dtype=i32", "i32 has only"),
        ("map 4 a+0.5 dtype=u32", "u32 has only"),
        ("map 4 a+1 dtype=bool", "not bool"),
        ("map 4 a+1 to=f16", "only a contiguous copy"),
        ("map 4 a to=c32", "from f32 to c32"),
        ("map 65536x65536 a", "elements"),
        ("map 4 a+b+c+d+e+f+g+h+i+j+k", "at most 10 inputs"),
    ];
    for (text, cause) in mistakes {
        let error = text.parse::<Op>().unwrap_err().to_string();
        assert!(error.contains(cause), "{error}");
    }
}

#[test]
fn a_smoke_test_has_the_program_of_its_problem() {
    let device = samples::polaris();
    for text in [
        "map 1 a",
        "map 4096 a",
        "map 99 a to=f16",
        "map 9x12 a+b in=ij/j",
        "map 9x7x64 a+b in=j/kji dtype=f16 out=ijk:rows",
    ] {
        let op: Op = text.parse().unwrap();
        for config in op.presets().map(|(_, config)| config).chain(op.defaults(&device)) {
            assert_eq!(op.smoke_test(&config, &device).unwrap().1.source, op.plan(&config, &device).unwrap().source);
        }
    }
}
