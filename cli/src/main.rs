fn main() -> std::process::ExitCode {
    unjit_cli::main(std::env::args_os().collect(), unjit::Options::new()).into()
}
