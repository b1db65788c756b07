//! Types of file that users mistake for workloads, and the advice for each.

/// The extensions, the offset of the signature (magic bytes), the signature, and a description with advice.
type FileType = (&'static str, usize, &'static [u8], &'static str);

const ZIP: &[u8] = b"PK\x03\x04";

/// Among the types that share a signature, the most general is last.
const FILE_TYPES: &[FileType] = &[
    ("xlsx xlsm xlsb", 0, ZIP, "an Excel workbook. Save the sheet as CSV"),
    ("ods numbers", 0, ZIP, "a spreadsheet. Save the sheet as CSV"),
    ("docx odt", 0, ZIP, "a document. Copy its table into a CSV file"),
    ("pt pth pt2 bin ckpt", 0, ZIP, "a PyTorch checkpoint. Export the model to ONNX, with torch.onnx.export"),
    ("keras", 0, ZIP, "a Keras model. Export it to ONNX"),
    ("npz", 0, ZIP, "an archive of NumPy arrays. List the shapes of the GEMMs in a CSV file"),
    ("zip", 0, ZIP, "a ZIP archive or an Excel workbook. Unpack it, or save the sheet as CSV"),
    ("xls", 0, b"\xD0\xCF\x11\xE0", "an Excel workbook. Save the sheet as CSV"),
    ("safetensors", 5, b"\0\0\0{", "a safetensors file, which holds weights but no graph. Export the model to ONNX"),
    ("ort", 4, b"ORTM", "a model in ONNX Runtime's own format. Give the .onnx file that it was made from"),
    ("tflite", 4, b"TFL3", "a TensorFlow Lite model. Convert it to ONNX"),
    ("h5 hdf5", 0, b"\x89HDF", "an HDF5 file. If it is a Keras model, export that to ONNX"),
    ("pkl pickle", 0, b"\x80\x02", "a Python pickle. Export a model to ONNX, or a table to CSV"),
    ("npy", 0, b"\x93NUMPY", "a NumPy array. List the shapes of the GEMMs in a CSV file"),
    ("parquet", 0, b"PAR1", "a Parquet table. Save it as CSV"),
    ("gz tgz", 0, b"\x1F\x8B", "compressed with gzip. Unpack it first"),
    ("zst", 0, b"\x28\xB5\x2F\xFD", "compressed with zstd. Unpack it first"),
    ("xz", 0, b"\xFD7zXZ", "compressed with xz. Unpack it first"),
    ("bz2", 4, b"1AY&SY", "compressed with bzip2. Unpack it first"),
    ("tar", 257, b"ustar", "a tar archive. Unpack it first"),
    ("pdf", 0, b"%PDF-", "a PDF document. Copy its table into a CSV file"),
    ("db sqlite", 0, b"SQLite format 3", DATABASE),
    ("json jsonl", 0, b"", JSON),
];
const DATABASE: &str = "a database. For the problems that a tuning database wants, use --db and --wanted";
const JSON: &str = "JSON. Export a model to ONNX, list shapes in a CSV file, or give results to `gemm-tune db import`";

/// Says what a file is, if its first bytes show that it is not a workload.
pub fn by_content(start: &[u8], extension: &str) -> Option<String> {
    let has_signature = |(_, at, signature, _): &&FileType| {
        !signature.is_empty() && start.get(*at..).is_some_and(|rest| rest.starts_with(signature))
    };
    let mut types = FILE_TYPES.iter().filter(has_signature);
    types.clone().find(|file_type| has_extension(file_type, extension)).or(types.next_back()).map(describe)
}

/// Says what a file is from its extension alone. This is for a file in which no problem was found.
pub fn by_extension(extension: &str) -> Option<String> {
    FILE_TYPES.iter().find(|file_type| has_extension(file_type, extension)).map(describe)
}

fn has_extension((extensions, ..): &FileType, extension: &str) -> bool {
    extensions.split(' ').any(|known| known == extension)
}

fn describe((.., what): &FileType) -> String {
    format!("it is {what}")
}
