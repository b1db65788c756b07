use std::io::repeat;

use super::onnx::script;
use super::*;
use crate::ops::conv::Conv;
use crate::ops::gemm::Math;
use crate::os::mutation;

/// Each problem as text, with all that is default left out.
fn problems(file: impl AsRef<[u8]>) -> Vec<String> {
    workload(file.as_ref()).unwrap().problems.into_iter().map(describe).collect()
}

fn describe((args, count): (GemmArgs, u64)) -> String {
    let [m, n, k] = args.sizes;
    let [a, b] = [0, 1].map(|i| ["n", "t", "conj", "c"][args.transposes[i] as usize + 2 * args.conjugates[i] as usize]);
    let [lda, ldb, ldc] = args.leading.map(|leading| leading.map_or("-".to_owned(), |leading| leading.to_string()));
    let words = [
        Some(format!("{m}x{n}x{k}:{a}{b}")),
        (args.batch > 1).then(|| format!("b{}", args.batch)),
        args.dtype.as_ref().map(Dtype::to_string),
        args.b_dtype.filter(|b| Some(*b) != args.dtype).map(|b| format!("by {b}")),
        args.output.map(|output| format!("to {output}")),
        args.precision.map(|precision| precision.to_string()),
        (args.leading != [None; 3]).then(|| format!("ld={lda}/{ldb}/{ldc}")),
        (count > 1).then(|| format!("*{count}")),
    ];
    Vec::from_iter(words.into_iter().flatten()).join(" ")
}

fn workload(source: impl Read) -> Result<Workload<GemmArgs>, ReadError> {
    read_from(source, 0, Path::new(""), &Options::default(), gemm)
}

fn gemm(item: Item) -> Result<Vec<GemmArgs>, String> {
    if let Item::Gemm(args) = item { Ok(vec![args]) } else { Err("it is not a GEMM".to_owned()) }
}

#[track_caller]
fn assert_error(file: impl AsRef<[u8]>, line: impl Into<Option<u64>>, cause: &str) {
    let error = workload(file.as_ref()).unwrap_err();
    assert!(error.line == line.into() && error.cause.starts_with(cause), "{error:?}");
}

#[test]
fn a_table_gives_every_column() {
    let file = "name,m,n,k,trans_a,trans_b,batch,count,dtype,lda,ldb,ldc\n\
                a,1,2,3,C,T,4,5,complex64,8,9,10\nb,1,2,3,C,,,,torch.float16\nc,1,2,3,,,,,TF32\nd,1,2,3\n";
    assert_eq!(problems(file), ["1x2x3:ct b4 c32 ld=8/9/10 *5", "1x2x3:tn f16", "1x2x3:nn f32 tf32", "1x2x3:nn"]);
    assert_eq!(problems("m,n,k,dtype\n1,2,3,split"), ["1x2x3:nn f32 split"]);
}

#[test]
fn a_table_reads_the_same_however_it_was_saved() {
    let plain = "m,n,k,trans_b\n8,4096,16,T\n";
    for file in [
        "K;Trans B;N;M\r\n16;TRUE;4 096;8,0\r\n",
        "\u{feff}m\tnote\tn\tk\ttransB\r8\t\t4096.0\t16\t1",
        "sep=,\nShapes as m, n, k\nof 2025\n\nM (rows),N,K,TRANSB\n,,,\n# a, b\n8,\"4,096\",16,t,,\n",
        "Sizes m n k\nfrom rocblas-bench runs\nm,n,k,trans_b\n8,4096,16,T\n",
        "\"Open title\n\"m\", \"n\", \"k\", \"a, b\", \"trans_b\"\n8, 4096, 16, \"say \"\"x, y\"\"\nm,n,k\", yes\n",
        "\"Trans\nB\",m,n,k\nT,8,4096,16\n",
        "| m | n | k | trans-b |\n|---|--:|---|---|\n| 8 | 4096 | 16 | T |\n",
        "  m     n   k  trans_b\n  8  4096  16  T  \n",
        "name,m,n,k,trans_b\nup,8.000000,4.096E+03,16,T\nTotal,8,4096,16,\n",
        "```\nm:n:k:trans_b\n8:4096:16:T\n```\n",
        "# m,n,k,trans_b\n8,4096,16,T\n",
    ] {
        assert_eq!(problems(file), problems(plain), "{file:?}");
    }
    for bytes in [u16::to_le_bytes, u16::to_be_bytes] {
        let file = Vec::from_iter(format!("\u{feff}{plain}").encode_utf16().flat_map(bytes));
        assert_eq!(problems(file), problems(plain));
    }
    assert_eq!(problems(b"name,m,n,k,trans_b\ncaf\xe9,8,4096,16,T"), problems(plain));
}

#[test]
fn the_usual_spellings_of_a_column_are_read() {
    for (columns, cells, expected) in [
        ("B", "4", "1x2x3:nn b4"),
        ("Batch size", "4", "1x2x3:nn b4"),
        ("batch_count,calls", "4,9", "1x2x3:nn b4 *9"),
        ("precision", "fp16", "1x2x3:nn f16"),
        ("Data type,Output dtype", "bfloat16,float", "1x2x3:nn bf16 to f32"),
        ("a_type,b_type,c_type", "f16_r,f16_r,f32_r", "1x2x3:nn f16 to f32"),
        ("layout", "NT", "1x2x3:nt"),
        ("order,transA", "col,T", "2x1x3:nt"),
        ("b_layout", "ColumnMajor", "1x2x3:nt"),
    ] {
        let file = format!("m,n,k,{columns}\n1,2,3,{cells}\n");
        assert_eq!(listing(&file, &[]).unwrap().len(), 1, "{file}");
        assert_eq!(problems(&file), [expected], "{file}");
    }
}

#[test]
fn no_column_and_no_row_is_dropped_in_silence() {
    let notes = workload(b"name,m,n,k,weight_bits,type\nup,1,2,3,4,mlp".as_slice()).unwrap().notes;
    let note = r#"ignored the columns "name", "weight_bits", "type". "weight_bits", "type" may change the problems"#;
    assert_eq!(notes, [note]);
    assert_error("a,b,m,n,k\n1,1,1,2,3", 1, "the column \"b\" may be the batch or a matrix");
    assert_error("m,n,k,dtype,precision\n1,2,3,f32,f16", 2, "the row gives two types");
    assert_error("m,n,k,layout,trans_b\n1,2,3,NN,T", 2, "layout is NN, but trans_a and trans_b differ");
    assert_error("4,5,6\nm,n,k\n1,2,3", 1, "the row is above the header");
    assert_error("name,m,n,k\nup,1,2,3\nsum,4,5,6", 3, "the row is labelled \"sum\", but is not the sum");
    assert_error("m,n,k,dtype\n1,2,3,int4", None, "no problem is left: skipped 1 problem of an unsupported type");
}

#[test]
fn rocms_profiles_and_result_tables_are_column_major() {
    let profile = "- { rocblas_function: \"rocblas_dgemm\", transA: 'T', transB: 'N', M: 96, N: 40, K: 64, \
                       call_count: 500 }\n\
                   - { rocblas_function: \"rocblas_saxpy\", N: 40, call_count: 7 }\n\
                   - { function: matmul, M: 8, N: 16, K: 32, transA: N, transB: T, a_type: f16_r, call_count: 2 }\n";
    assert_eq!(problems(profile), ["40x96x64:nt f64 *500", "16x8x32:tn f16 *2"]);
    let table = "[0]:transA,transB,grouped_gemm,batch_count,m,n,k,a_type,b_type,d_type,hipblaslt-Gflops,us\n\
                 T,N,0,2,96,48,256,bf16_r,bf16_r,f32_r,100.5,23.6\n";
    assert_eq!(problems(table), ["48x96x256:nt b2 bf16 to f32"]);
}

#[test]
fn miopens_log_gives_its_forward_convolutions() {
    let line = |direction| {
        format!("./bin/MIOpenDriver conv -n 2 -c 8 -H 9 -W 7 -k 4 -y 3 -x 1 -p 1 -u 2 -g 2 -F {direction}\n")
    };
    let expected =
        ["conv2d 2x8x9x7:4x3x1 stride=2x1 pad=1x0 groups=2 *2", "skipped 1 problem of a backward pass, on line 2"];
    assert_eq!(listing([1, 2, 1].map(line).concat(), &[]).unwrap(), expected);
}

#[test]
fn a_file_of_another_kind_is_told_what_to_do() {
    for (extension, start, advice) in [
        ("xlsx", &b"PK\x03\x04\x14\0"[..], "an Excel workbook. Save the sheet as CSV"),
        ("pt", b"PK\x03\x04\x14\0", "a PyTorch checkpoint"),
        ("safetensors", b"\x08\x01\0\0\0\0\0\0{\"a\":", "a safetensors file"),
        ("csv", b"\x1F\x8B\x08\0", "compressed with gzip"),
        ("json", b"{\"hidden_size\": 768}", "JSON"),
    ] {
        let error = read_from(start, 0, &Path::new("file").with_extension(extension), &Options::default(), |item| {
            Ok(vec![item])
        })
        .unwrap_err();
        assert!(error.cause.starts_with(&format!("it is {advice}")), "{error:?}");
    }
}

#[test]
fn fused_attention_gives_the_gemms_of_the_plain_graph() {
    let file = script::model("com.microsoft.Attention <2,24,384> <384,1152> <1152> num_heads=12");
    let expected = ["48x384x384:nn f32 *3", "24x24x32:nn b24 f32 *1", "24x32x24:nn b24 f32 *1"];
    assert_eq!(listing(file, &[]).unwrap(), expected);
}

#[test]
fn repeats_merge_by_the_callers_key_in_order() {
    let file = "m,n,k,count\n9,1,1,2\n5,1,1,1\nk,n,m\n2,2,9\n";
    let workload =
        read_from(file.as_bytes(), 0, Path::new(""), &Options::default(), |item| Ok(vec![gemm(item)?[0].sizes[0]]))
            .unwrap();
    assert_eq!(workload.problems, [(9, 3), (5, 1)]);
    assert_eq!(problems(format!("m,n,k,count\n1,1,1,{}\n1,1,1,1", u64::MAX)), [format!("1x1x1:nn *{}", u64::MAX)]);
}

#[test]
fn a_bad_row_gives_its_line_and_cause() {
    for end in ["\n", "\r\n", "\r"] {
        let file = "Title\n\nname,m,n,k\n\"two\nlines\",1,2,3\n\nx,1,2,4o96\n".replace('\n', end);
        assert_error(file, 7, "k is \"4o96\", which is not an integer");
    }
    assert_error("m,n,k\n1,2\n1,2,3", 2, "k is missing");
    assert_error("m,n,k\n1,2\nm,n,k\n1,2,3", 2, "k is missing");
    assert_error("m,n,k\n0,2,3", 2, "m is 0, but must be from 1 to 1073741824");
    assert_error("m,n,k\n1,-2,3", 2, "n is -2, but");
    assert_error("m,n,k\n#N/A,2,3", 2, "m is \"#N/A\"");
    assert_error("m;n;k\n1.000;2;3", 2, "m is \"1.000\"");
    assert_error("m;n;k\n1,000;2;3", 2, "m is \"1,000\"");
    assert_error("m,n,k\n1,024,2,3", 2, "the row has 4 cells, but the header has 3");
    assert_error("m,n,k,transA\n1,2,3,x", 2, "trans_a is \"x\"");
    assert_error("m,n,k,dtype\n1,2,3,flaot", 2, "dtype is \"flaot\"");
    assert_error("m,n,k,lda\n1,2,3,2", 2, "lda is 2, but a row has 3 elements");
    assert_error("m,n,k,M\n1,2,3,4", 1, "the header has two columns for m");
    assert_error("m,n,k,x\n1,2,3,a\n1,2,3,\"b\n4,5,6,c", 3, "a quote is never closed");
    assert_error("x,m,n,k\n\"a,1,2,3\n\"b\",4,5,6", 2, "a quote is never closed");
}

#[test]
fn a_file_without_problems_says_what_is_expected() {
    assert_error("", None, "it is empty. A workload is");
    assert_error("m,n,k\n", None, "it lists no GEMM or convolution. A workload is");
    assert_error("Validator,PT_VERSION,2.4.0\n", None, "it lists no GEMM or convolution");
    assert_error(b"\x7FELF\x02\0\0\0", None, "it is not text");
    assert_error("n,k\n1,3\n", 1, "the header has no column m. A workload is");
}

#[test]
fn an_error_names_the_file() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("shapes.csv");
    let error = |path| read(path, &Options::default(), |item| Ok(vec![item])).unwrap_err().to_string();
    assert!(error(folder.path()).contains(": it is a folder"));
    assert!(error(&path).contains("shapes.csv: "));
    std::fs::write(&path, "m,n,k\n1,2,4o96\n").unwrap();
    assert!(error(&path).ends_with("shapes.csv, line 2: k is \"4o96\", which is not an integer"));
    File::create(&path).unwrap().set_len(MAX_BYTES + 1).unwrap();
    assert!(error(&path).ends_with("shapes.csv: it is larger than the limit of 256 MB"));
}

#[test]
fn a_stream_and_its_lines_are_bounded() {
    let file = b"m,n,k\n1,2,3".as_slice();
    assert!(scan_at_most(file.len() as u64, file, &mut |_, _| Ok(())).is_ok());
    let error = scan_at_most(1 << 20, file.chain(repeat(b'\n')), &mut |_, _| Ok(())).unwrap_err();
    assert!(error.cause.contains("larger"));

    let long = " ".repeat(1 << 20);
    assert_error(format!("m,n,k\n1,2,3{long}4"), 2, "it is longer than");
    assert_error(format!("{long}\nhipblaslt-bench -m 1 -n 2 -k 3{long}--transA T"), 2, "it is longer than");
}

#[test]
fn tunable_op_files() {
    let file = "Validator,PT_VERSION,2.4.0\n\
                GemmTunableOp_float_NT,nt_25088_4096_64,1219,1.262\n\
                finding fastest for GemmTunableOp_float_NT(nt_1_2_3) out of 9 candidates\n\
                GemmStridedBatchedTunableOp_Half_TN,tn_128_128_64_B_96_ld_64_72_128\n\
                GemmAndBiasTunableOp_tf32_TN,tn_1_2_3,Default,0.1\n\
                GemmTunableOp_c10::complex<double>_TN,cn_1_2_3\n";
    let expected = ["4096x25088x64:tn f32", "128x128x64:nt b96 f16 ld=72/64/128", "2x1x3:nt f32 tf32", "2x1x3:nc c64"];
    assert_eq!(problems(file), expected);
    assert_error("\nGemmTunableOp_float_NT,nt_1_2", 2, "the shape is \"nt_1_2\"");
    assert_error("GemmStridedBatchedTunableOp_float_NT,nt_1_2_3", 1, "the shape is");
    assert_error("GemmTunableOp_float_NT,nx_1_2_3", 1, "transb is \"x\"");
}

#[test]
fn rocm_logs() {
    let file = "loading m, n, k\n\
        ./rocblas-bench -f gemm -r f32_r --transposeA N --transposeB T -m 128 -n 64 -k 32 \
            --lda 128 --ldb 64 --ldc 128\n\
        transA,transB,M,N,K,us\nN,T,128,64,32,9.5\n\
        ./rocblas-bench -f axpy -r f32_r -n 64\n\
        ./rocblas-bench -f gemmt -r f32_r -n 64 -k 2\n\
        # ./rocblas-bench -f gemm -r s -m 9 -n 9 -k 9\n\
        [0] ./rocblas-bench -f gemm_batched -r z --transposeA C -m 1 -n 2 -k 3 --alpha -1 --batch_count 4\n\
        ./rocblas-bench -f gemm_ex -m 1 -n 2 -k 3 --a_type bf16_r --lda 1 --ldb 0 --ldc --d_type f32_r\n\
        hipblaslt-bench -m 1024 -n 512 -k 1024 --transA N --transB N --batch_count 1 --a_type f16_r\n\
        hipblaslt-bench --sizem=1 -n 2 -k 3 --transB T --a_type f32_r --compute_type xf32_r\n\
        hipblaslt-bench --grouped_gemm -m 5 -n 6 -k 7 -m 8 -n 9 -k 7 --transA T\n";
    let expected = [
        "64x128x32:tn f32 ld=64/128/128",
        "2x1x3:nc b4 c64",
        "2x1x3:nn bf16 to f32 ld=-/1/-",
        "512x1024x1024:nn f16",
        "2x1x3:tn f32 tf32",
        "6x5x7:nt",
        "9x8x7:nt",
    ];
    assert_eq!(problems(file), expected);
    assert_error("noise\n./rocblas-bench -f gemm -m 1 -n 2", 2, "-k is missing");
    assert_error("hipblaslt-bench -m 1 -n two -k 3", 1, "-n is \"two\"");
    assert_error("hipblaslt-bench -m 1 -n 2 -k 3 \\\n--transA T", 1, "the command continues");
}

/// A line of cuBLASLt's log, from the attributes of A, B, the output and the compute descriptor.
fn cublaslt(tag: &str, [a, b, d, compute]: [&str; 4]) -> String {
    format!(
        "[2025-01-01 00:00:00][cublasLt][7]{tag} A=0X1 Adesc=[type={a}] B=0X2 Bdesc=[type={b}] C=0X3 Cdesc=[type={d}] \
         D=0X3 Ddesc=[type={d}] computeDesc=[computeType={compute}] algo=[algoId=0] beta=0 stream=0X0\n"
    )
}

#[test]
fn cublaslt_counts_only_calls() {
    let (a, b, d) = ("R_32F rows=3 cols=1 ld=4", "R_32F rows=3 cols=2 ld=5", "R_32F rows=1 cols=2 ld=6 batchCount=7");
    let tags = [
        "[Api][cublasLtMatmul]",
        "[Trace][cublasLtMatmul]",
        "[Trace][cublasLtSSSMatmulAlgoGetHeuristic]",
        "[Trace][cublasLtSSSMatmul]",
    ];
    let file = tags.map(|tag| cublaslt(tag, [a, b, d, "COMPUTE_32F_FAST_TF32 transa=OP_T"])).concat();
    assert_eq!(problems(&file), ["2x1x3:nt b7 f32 tf32 ld=5/4/6 *2"]);
    assert_error(&file[..file.len() - 60], 4, "computeDesc is missing or cut short");
    assert_error(cublaslt(tags[1], [a, b, d, "COMPUTE_32F"]), 1, "3x1 times 3x2 cannot give 1x2");
}

#[test]
fn cublaslt_matrices_may_be_row_major() {
    let (a, b) = ("R_64F rows=1 cols=3 ld=4 order=ORDER_ROW", "R_64F rows=3 cols=2 ld=5");
    let line = |d| cublaslt("[Trace][cublasLtMatmul]", [a, b, d, "COMPUTE_64F"]);
    assert_eq!(problems(line("R_64F rows=1 cols=2 ld=6 order=ORDER_ROW")), ["1x2x3:nt f64 ld=4/5/6"]);
    assert_eq!(problems(line("R_64F rows=1 cols=2 ld=6")), ["2x1x3:nt f64 ld=5/4/6"]);
}

#[test]
fn cublaslt_says_where_16_bit_inputs_give_f32() {
    let matrix = |name: &str| format!("{name} rows=2 cols=2");
    for (input, output, expected) in
        [("R_16F", "R_32F", "f16 to f32"), ("R_16BF", "R_16BF", "bf16"), ("R_32F", "R_32F", "f32")]
    {
        let line =
            cublaslt("[Trace][cublasLtMatmul]", [&matrix(input), &matrix(input), &matrix(output), "COMPUTE_32F"]);
        assert_eq!(problems(line), [format!("2x2x2:nn {expected}")]);
    }
}

#[test]
fn skipped_gemms_are_summarised() {
    let skipped = "ScaledGemmTunableOp_Float8_TN,tn_1_2_3_ld_3_3_1_rw_1_bias_None\n\
                   hipblaslt-bench -m 1 -n 2 -k 3 --a_type i4_r --b_type i4_r\n\
                   hipblaslt-bench -m 1 -n 2 -k 3 --a_type f16_r --b_type f8_r\n\
                   hipblaslt-bench -m 1 -n 0 -k 3\n";
    let notes = [
        r#"skipped 3 problems of an unsupported type ("Float8", "f8_r" by "f16_r", "i4_r"), the first on line 1"#,
        "skipped 1 problem with a size of 0, on line 4",
    ];
    let workload = workload(format!("{skipped}hipblaslt-bench -m 1 -n 2 -k 3").as_bytes()).unwrap();
    assert_eq!((workload.problems.len(), workload.notes), (1, notes.map(String::from).to_vec()));
    assert_error(skipped, None, "no problem is left: skipped 3 problems");
}

#[test]
fn gemms_of_8_bits_and_of_quantized_weights_keep_their_types() {
    for (file, expected) in [
        ("m,n,k,dtype\n1,2,3,int8", "1x2x3:nn i8"),
        ("m,n,k,dtype\n1,2,256,Q4_K", "1x2x256:nn by q4_k"),
        ("hipblaslt-bench -m 1 -n 2 -k 3 --a_type i8_r --b_type i8_r --d_type i32_r", "2x1x3:nn i8 to i32"),
        ("hipblaslt-bench -m 1 -n 2 -k 3 --a_type f8_r --b_type bf8_r --d_type f16_r", "2x1x3:nn e5m2 by e4m3 to f16"),
        (
            "ScaledGemmTunableOp_Float8_e4m3fn_Float8_e5m2_BFloat16_TN,tn_1_2_3_ld_3_3_1_rw_1_bias_None",
            "2x1x3:nt e5m2 by e4m3 to bf16 ld=3/3/1",
        ),
    ] {
        assert_eq!(problems(file), [expected]);
    }
    let model = script::model("MatMulInteger <2:rows,16> <3:16,5>");
    assert_eq!(listing(model, &[("rows", 4)]).unwrap(), ["4x5x16:nn i8 to i32 *1"]);
}

/// The problems of any file, and then its notes.
fn listing(file: impl AsRef<[u8]>, dims: &[(&str, usize)]) -> Result<Vec<String>, String> {
    let text = |item| match item {
        Item::Gemm(args) => Ok(vec![describe((args, 1))]),
        Item::Convolution { layer, dtype, .. } => {
            let math = Math::new(dtype.unwrap_or_default(), Default::default());
            layer.convolutions().into_iter().map(|it| Conv::new(it, math, false).map(|it| it.to_string())).collect()
        }
    };
    let dims = Vec::from_iter(dims.iter().map(|&(name, size)| (name.to_owned(), vec![size])));
    let options = Options { dims: &dims, model_dtype: None };
    let workload = read_from(file.as_ref(), 0, Path::new(""), &options, text).map_err(|error| error.cause)?;
    Ok(workload.problems.into_iter().map(|(text, count)| format!("{text} *{count}")).chain(workload.notes).collect())
}

const CONVOLUTIONS: &str = "n,c,h,w,k,filter_h,filter_w,pad_h,pad_w,pad_right,stride,dilation_w,groups,dtype,count\n\
                            2,4,9,8,6,3,2,1,0,2,2,3,2,f16,5\n1,3,8,8,4,1,1\n";

const NETWORK: &str = "Conv <batch,3,8,8> <4,3,3,3> auto_pad=SAME_LOWER strides=[2,2]; Shape $0; Slice $1 [0] [2];\
                       Concat $2 [-1] axis=0; Reshape $0 $3; MatMul $4 <16,5>; Transpose $4 perm=[0,2,1];\
                       MatMul $4 $6; MatMul $4 $6; Flatten $8; Gemm $9 <7,16> transB=1";

#[test]
fn a_table_of_convolutions_gives_every_column_and_takes_a_batch() {
    let first = "conv2d 2x4x9x8:6x3x2 stride=2 pad=1x0x1x2 dilation=1x3 groups=2 dtype=f16 *5";
    assert_eq!(listing(CONVOLUTIONS, &[]).unwrap(), [first, "conv2d 1x3x8x8:4x1x1 *1"]);
    assert_eq!(listing(CONVOLUTIONS, &[("batch", 32)]).unwrap()[1], "conv2d 32x3x8x8:4x1x1 *1");
    let spelled = "Batch;In channels;Height;Width;Out channels;Kernel size;Padding\n1;3;8;8;4;3;1";
    assert_eq!(listing(spelled, &[]).unwrap(), ["conv2d 1x3x8x8:4x3x3 pad=1 *1"]);
}

#[test]
fn every_format_gives_convolutions_in_nhwc_in_three_dimensions_and_transposed() {
    let expected = [
        "conv2d 1x4x6x5:8x3x3 channels_last *1",
        "conv3d 1x4x7x6x5:8x3x1x3 stride=2x1x1 pad=1 *1",
        "conv2d 1x4x6x5:8x1x1 *1",
        "conv2d 1x4x6x5:8x2x1 pad=0x0x1x0 *1",
    ];
    let table = "n,c,depth,h,w,k,filter,stride,pad_h,pad,layout,transposed,output_padding\n1,4,,6,5,8,3,,,,NHWC\n\
                 1,4,7,6,5,8,3x1x3,\"(2, 1, 1)\",,1,NCDHW\n1,4,,6,5,8,3x1,2x1,1,,,true,1x0";
    let log = [
        "-y 3 -x 3 --in_layout NHWC --fil_layout NHWC --out_layout NHWC",
        "--spatial_dim 3 --in_d 7 --fil_d 3 -y 1 -x 3 --conv_stride_d 2 --pad_d 1 -p 1 -q 1",
        "-m trans -y 3 -x 1 -u 2 -p 1 -Y 1",
    ];
    let log = log.map(|options| format!("MIOpenDriver conv -n 1 -c 4 -H 6 -W 5 -k 8 {options}\n")).concat();
    let model = script::model(
        "com.microsoft.NhwcConv <1,6,5,4> <8,3,3,4>; Conv <1,4,7,6,5> <8,4,3,1,3> strides=[2,1,1] pads=[1,1,1,1,1,1];\
         ConvTranspose <1,4,6,5> <4,8,3,1> strides=[2,1] pads=[1,0,1,0] output_padding=[1,0]",
    );
    for file in [table.as_bytes(), log.as_bytes(), &model] {
        assert_eq!(listing(file, &[]).unwrap(), expected);
    }
}

#[test]
fn a_bad_table_of_convolutions_gives_its_cause() {
    for (file, dims, cause) in [
        ("n,c,h,w,k\n1,3,8,8,4", &[][..], "the header has no column filter_h or filter_w"),
        ("n,c,h,w,k,r,s,pad_mode\n1,3,8,8,4,1,1,1", &[], "the column \"pad_mode\" is not known"),
        ("n,c,d,h,w,k,filter\n1,3,2,8,8,4,1", &[], "the column \"d\" may be the dilation or the depth"),
        ("n,c,h,w,k,filter\n1,3,8,8,4,3x3x3", &[], "filter has 3 numbers, but the image has 2 axes"),
        ("n,c,h,w,k,filter,filter_d\n1,3,8,8,4,3,3", &[], "depth is missing"),
        ("n,c,h,w,k,filter,stride,output_padding\n1,3,8,8,4,3,2,1", &[], "it has an output padding"),
        ("n,c,h,w,k,r,s,g\n1,3,8,8,4,1,1,2", &[], "2 groups do not divide 3 channels"),
        (CONVOLUTIONS, &[("n", 2)], "--dim names \"n\", but a table has only batch"),
        ("m,n,k\n1,2,3", &[("batch", 2)], "--dim is for models and convolutions"),
    ] {
        let error = listing(file, dims).unwrap_err();
        assert!(error.starts_with(cause), "{error}");
    }
}

#[test]
fn a_model_gives_its_problems_once_its_symbolic_dimensions_are_given() {
    let file = script::model(NETWORK);
    let conv = "conv2d 8x3x8x8:4x3x3 stride=2 pad=1x1x0x0 *1";
    let expected = [conv, "32x5x16:nn f32 *1", "4x4x16:nn b8 f32 *2", "8x7x16:nt f32 *1"];
    assert_eq!(listing(&file, &[("batch", 8)]).unwrap(), expected);
    let unbound = "skipped 5 nodes: the model has symbolic dimensions. Give them with --dim batch=SIZE";
    assert_eq!(listing(&file, &[]).unwrap_err(), format!("no problem is left: {unbound}"));
    let unknown = "--dim names \"n\", but the model's symbolic dimensions are \"batch\"";
    assert_eq!(listing(&file, &[("n", 8)]).unwrap_err(), unknown);
}

#[test]
fn a_model_names_each_node_that_is_left_out() {
    let file = script::model(
        "Mystery <2,3>; MatMul $0 <3,4>; Gemm $1 <4,4>; MatMul <6:2,3> <6:3,4>; Conv <1,1,2,2,2,2> <1,1,1,1,1,1>;\
         Conv <10:1,2,9> <10:4,2,3>",
    );
    let expected = [
        "conv2d 1x2x1x9:4x1x3 dtype=f16 *1",
        r#"skipped 2 nodes ("$1", "$2"): cannot resolve the Mystery node "$0": there is no rule for this operator"#,
        r#"skipped 1 node ("$3"): no kernel multiplies int32"#,
        r#"skipped 1 node ("$4"): a convolution in 4 dimensions is not tuned"#,
    ];
    assert_eq!(listing(file, &[]).unwrap(), expected);
    assert_eq!(listing(script::model("Relu <2>"), &[]).unwrap_err(), "the model has no Gemm, MatMul or Conv node");
}

#[test]
fn mutated_models_are_read_or_refused() {
    mutation::fuzz(&[script::model(NETWORK)], 10_000, 32 << 10, |file| listing(file, &[("batch", 8)]).is_ok());
}

#[test]
fn mutated_tables_and_logs_are_read_or_refused() {
    let files = [
        CONVOLUTIONS,
        "m,n,k,trans_a,batch,count,lda\n8,4096,\"1,024\",T,4,2,16\n",
        "GemmTunableOp_float_TN,tn_512_24_256_ld_256_256_512,Default,0.01\n",
        "rocblas-bench -f gemm -r f32_r --transposeA T --transposeB N -m 8 -n 16 -k 32 --lda 32 --ldb 32 --ldc 8\n",
        &include_str!("../../../tests/data/cublaslt-13.log").split_inclusive('\n').take(4).collect::<String>(),
    ];
    mutation::fuzz(&files.map(Vec::from), 10_000, 32 << 10, |file| listing(file, &[]).is_ok());
}

#[test]
fn shared_workloads() {
    let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join("../shared/workloads");
    if !folder.is_dir() {
        return eprintln!("skipped: there is no {}", folder.display());
    }
    for name in ["convolutions.csv", "deepbench.csv", "mixed.csv", "small-devices.csv", "transformers.csv"] {
        let workload = read(&folder.join(name), &Options::default(), |item| Ok(vec![item])).unwrap();
        let text = std::fs::read_to_string(folder.join(name)).unwrap();
        let calls: u64 = text.lines().skip(1).map(|row| row.rsplit(',').next().unwrap().parse::<u64>().unwrap()).sum();
        assert_eq!(workload.problems.iter().map(|(_, count)| count).sum::<u64>(), calls, "{name}");
    }
}
