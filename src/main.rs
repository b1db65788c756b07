//! The `gemm-tune` command.

fn main() -> std::process::ExitCode {
    gemm_tune::cli::run(None, std::env::args_os().skip(1)).status().into()
}
