fn main() -> std::process::ExitCode {
    processor::cli::run(processor::components::builtin())
}
