//! The `gemm-tune` command.

fn main() -> std::process::ExitCode {
    gemm_tune::cli::main()
}
