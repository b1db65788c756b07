use half::{bf16, f16};
use ndarray::{ArrayD, arr0, array};
use num_complex::Complex;

use super::schema::tensor::*;
use super::schema::{graph, model};
use super::{Form, Tensor, Values};
use crate::cli::workload::onnx::model::Model;
use crate::cli::workload::onnx::script::{self, field, number};
use crate::os::mutation;

/// The extremes of each type, with the bytes of the raw and the typed form as ONNX's own `onnx` package writes them.
fn samples() -> [(Values, &'static str, &'static str); 16] {
    [
        (array![f16::MIN, f16::ONE].into(), "0802100a4a04fffb003c", "0802100a2a05fff7038078"),
        (array![bf16::NEG_ONE, bf16::INFINITY].into(), "080210104a0480bf807f", "080210102a0680ff0280ff01"),
        (array![f32::MIN, 0.1].into(), "080210014a08ffff7fffcdcccc3d", "080210012208ffff7fffcdcccc3d"),
        (array![f64::MIN].into(), "0801100b4a08ffffffffffffefff", "0801100b5208ffffffffffffefff"),
        (array![Complex::new(1.0_f32, -2.0)].into(), "0801100e4a080000803f000000c0", "0801100e22080000803f000000c0"),
        (
            array![Complex::new(1.0_f64, -2.0)].into(),
            "0801100f4a10000000000000f03f00000000000000c0",
            "0801100f5210000000000000f03f00000000000000c0",
        ),
        (array![i8::MIN, i8::MAX].into(), "080210034a02807f", "080210032a0b80ffffffffffffffff017f"),
        (array![i16::MIN, i16::MAX].into(), "080210054a040080ff7f", "080210052a0d8080feffffffffffff01ffff01"),
        (
            array![i32::MIN, i32::MAX].into(),
            "080210064a0800000080ffffff7f",
            "080210062a0f80808080f8ffffffff01ffffffff07",
        ),
        (array![i64::MIN].into(), "080110074a080000000000000080", "080110073a0a80808080808080808001"),
        (array![u8::MAX, 1].into(), "080210024a02ff01", "080210022a03ff0101"),
        (array![u16::MAX, 1].into(), "080210044a04ffff0100", "080210042a04ffff0301"),
        (array![u32::MAX, 1].into(), "0802100c4a08ffffffff01000000", "0802100c5a06ffffffff0f01"),
        (array![u64::MAX].into(), "0801100d4a08ffffffffffffffff", "0801100d5a0affffffffffffffffff01"),
        (array![true, false].into(), "080210094a020100", "080210092a020100"),
        (array!["é".to_owned(), String::new()].into(), "080210083202c3a93200", "080210083202c3a93200"),
    ]
}

fn bytes(hex: &str) -> Vec<u8> {
    (0..hex.len()).step_by(2).map(|at| u8::from_str_radix(&hex[at..at + 2], 16).unwrap()).collect()
}

fn header(element: i64, dims: &[i64]) -> Vec<u8> {
    dims.iter().flat_map(|&size| number(DIMS, size)).chain(number(DATA_TYPE, element)).collect()
}

#[test]
fn each_type_is_read_and_written_as_onnx_does_it() {
    for (values, raw, typed) in samples() {
        let tensor = Tensor::new("", values);
        for (form, file) in [(Form::Raw, bytes(raw)), (Form::Typed, bytes(typed))] {
            assert_eq!(Tensor::from_bytes(&file).unwrap(), tensor, "{form:?}");
            assert_eq!(tensor.to_bytes(form), file, "{tensor:?} {form:?}");
        }
    }
}

#[test]
fn any_rank_and_layout_survives_both_forms() {
    let empty = ArrayD::<i32>::zeros(&[2, 0, 3][..]);
    for values in [arr0(7).into_dyn(), empty, array![[1, 2, 3], [4, 5, 6]].reversed_axes().into_dyn()] {
        let tensor = Tensor::new("größe", values);
        for form in [Form::Raw, Form::Typed] {
            assert_eq!(Tensor::from_bytes(&tensor.to_bytes(form)).unwrap(), tensor);
        }
    }
}

#[test]
fn numbers_may_be_packed_or_not() {
    let file = [field(DIMS, [3]), number(DATA_TYPE, 7), number(INT64_DATA, -1), field(INT64_DATA, [2, 3])].concat();
    assert_eq!(Tensor::from_bytes(&file).unwrap().values, array![-1_i64, 2, 3].into());
}

#[test]
fn a_conversion_names_both_types() {
    let error = ArrayD::<f32>::try_from(Values::from(array![1_u8])).unwrap_err();
    assert!(error.to_string().ends_with("the tensor holds uint8, not float"), "{error}");
}

#[test]
fn an_inconsistent_tensor_is_refused_with_its_cause() {
    for (header, rest, cause) in [
        (header(1, &[2]), field(RAW_DATA, [0; 7]), "has 7 bytes in raw_data, but [2] of float takes 8"),
        (header(1, &[1 << 40]), field(FLOAT_DATA, [0; 4]), "has 1 values in float_data, but [1099511627776]"),
        (header(8, &[1 << 40]), vec![], "has 0 values in string_data"),
        (header(1, &[0, 1 << 40, 1 << 40]), vec![], "too large to address"),
        (header(1, &[-1]), vec![], "has a negative size"),
        (header(1, &[1; 65]), field(RAW_DATA, [0; 4]), "has more than 64 axes"),
        (header(1, &[1]), number(INT32_DATA, 1), "has values in int32_data, where only float_data may"),
        (header(2, &[1]), [field(RAW_DATA, [1]), number(INT32_DATA, 1)].concat(), "where only raw_data may"),
        (header(2, &[1]), number(INT32_DATA, 256), "has no valid uint8 as its element 0"),
        (header(9, &[2]), field(RAW_DATA, [1, 2]), "has no valid bool as its element 1"),
        (header(8, &[1]), field(STRING_DATA, [0xff]), "has no valid string"),
        (header(17, &[1]), field(RAW_DATA, [0]), "only the 16 types of ONNX 1.12"),
        (header(1, &[1]), number(DATA_LOCATION, 1), "external data is not read"),
        (header(1, &[0]), field(SEGMENT, []), "is a segment"),
        (header(1, &[1]), field(FLOAT_DATA, [0; 3]), "in float_data, a field of 4 bytes is cut off after 3"),
        (vec![], field(NAME, "w"), "the tensor \"w\" has no element type"),
    ] {
        let error = Tensor::from_bytes(&[header, rest].concat()).unwrap_err().to_string();
        assert!(error.contains(cause), "{error}");
    }
}

#[test]
fn every_cut_is_refused() {
    for file in samples().into_iter().flat_map(|(_, raw, typed)| [bytes(raw), bytes(typed)]) {
        (0..file.len()).for_each(|end| assert!(Tensor::from_bytes(&file[..end]).is_err(), "{end} of {file:?}"));
    }
    let file = script::model("MatMul <2,3> [1.0,2.0,3.0]");
    assert!(Model::parse(&file).is_ok());
    (0..file.len()).for_each(|end| assert!(Model::parse(&file[..end]).is_err(), "{end} of {file:?}"));
}

#[test]
fn a_model_is_refused_if_a_weight_lacks_values() {
    let weight = field(graph::INITIALIZER, [header(1, &[4096, 4096]), field(NAME, "w")].concat());
    let cause = Model::parse(&field(model::GRAPH, weight)).err().unwrap();
    assert!(cause.starts_with("the tensor \"w\" has 0 values"), "{cause}");
}

#[test]
fn a_mutated_tensor_is_refused_or_reads_back_as_written() {
    let files = Vec::from_iter(samples().into_iter().flat_map(|(_, raw, typed)| [bytes(raw), bytes(typed)]));
    mutation::fuzz(&files, 20_000, 4 << 10, |file| {
        let Ok(tensor) = Tensor::from_bytes(file) else { return false };
        // Bytes are compared, since a value may be NaN.
        let again = Tensor::from_bytes(&tensor.to_bytes(Form::Typed)).unwrap();
        assert_eq!(again.to_bytes(Form::Raw), tensor.to_bytes(Form::Raw));
        true
    });
}
