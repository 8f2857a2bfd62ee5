//! The filters, on arbitrary input and in the running program.

mod arbitrary;
mod crypt;
mod exec;
mod side_inputs;
mod sources;

/// A topology that sends the files matching `in*` through one filter to `out/o.csv`.
fn batch(filter: &str, config: &str) -> String {
    topology("name = 'List'\nconfig.Files = ['in*']", filter, config, "out/o.csv")
}

/// A daemon that sends the lines that reach a port, as the field `a`, through one filter to stdout.
fn daemon(port: u16, filter: &str, config: &str) -> String {
    let input = format!("name = 'TCP'\nconfig.Listener = '127.0.0.1:{port}'");
    format!(
        "[fields]\nnames = ['a']\n[general]\ncheckpoint_interval = '50ms'\n{}",
        topology(&input, filter, config, "-")
    )
}

fn topology(input: &str, filter: &str, config: &str, path: &str) -> String {
    format!(
        "[input]\n{input}\n[[filter]]\nname = '{filter}'\n[filter.config]\n{config}\n\
         [output]\nname = 'FileWriter'\nconfig = {{ PathString = '{path}', Header = false }}"
    )
}

/// Sends text on a connection of its own, once the daemon listens.
pub fn send(port: u16, text: &str) {
    crate::program::eventually("the daemon listens", || {
        let stream = std::net::TcpStream::connect(("127.0.0.1", port));
        stream.and_then(|mut stream| std::io::Write::write_all(&mut stream, text.as_bytes())).is_ok()
    });
}
