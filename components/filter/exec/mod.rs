mod program;
mod reply;

use processor::config::Period;
use processor::format::JsonEncoder;
use processor::{Emitter, Filter, Record, Result, Run, Setup, Verdict};
use schemars::JsonSchema;
use serde::Deserialize;

use self::program::Program;
use self::reply::Replies;

/// Streams the records through a program in any language, as JSON lines.
///
/// The program reads one object a line on stdin, and writes any number of them on stdout. If it
/// fails, the run does. Each checkpoint closes its stdin and later starts it again, so it must keep
/// nothing from one record to the next that changes its results: group with `Aggregate`.
///
/// ```toml
/// Command = ["python3", "score.py"]
/// Fields = ["user", "score"]
/// ```
#[derive(Clone, Deserialize, JsonSchema)]
#[serde(rename_all = "PascalCase")]
pub struct Config {
    /// The program, then its arguments. No shell reads them.
    command: Vec<String>,
    /// The keys to take from each object that it writes. They are the only fields after this filter.
    fields: Vec<String>,
    /// How long it may keep the run waiting without reading or writing anything.
    #[serde(default = "default_timeout")]
    timeout: Period,
}

fn default_timeout() -> Period {
    Period::seconds(300)
}

#[derive(Clone)]
pub struct Exec {
    config: Config,
    encoder: JsonEncoder,
    /// The batch in hand, as the program will read it.
    input: Vec<u8>,
    replies: Replies,
    active: Active,
}

/// The program, from the first record after a checkpoint until the next checkpoint.
#[derive(Default)]
struct Active(Option<Program>);

/// A clone would start a program of its own, but the filter is single and has none.
impl Clone for Active {
    fn clone(&self) -> Active {
        Active::default()
    }
}

impl Config {
    fn start(&self) -> Result<Program> {
        Program::start(&self.command[0], &self.command[1..], self.timeout.0)
    }
}

impl Filter for Exec {
    const NAME: &str = "Exec";
    type Config = Config;

    fn build(config: Config, setup: &mut Setup) -> Result<Self> {
        if config.command.first().is_none_or(String::is_empty) {
            setup.mistake("Command", "name a program, as in [\"python3\", \"score.py\"]");
        }
        if config.fields.is_empty() {
            setup.mistake("Fields", "list the keys of the objects that the program writes");
        }
        if let Some((_, name)) = config.fields.iter().enumerate().find(|(at, name)| config.fields[..*at].contains(name))
        {
            setup.mistake("Fields", format!("{name:?} is listed twice"));
        }
        setup.single();
        Ok(Exec {
            encoder: JsonEncoder::new(setup.csv()),
            input: Vec::new(),
            replies: Replies::new(config.fields.clone(), setup.replace_fields(&config.fields)),
            active: Active::default(),
            config,
        })
    }

    fn start(&mut self, run: &Run) -> Result<()> {
        self.replies.limit = run.max_record_size();
        self.active.0 = Some(self.config.start()?);
        Ok(())
    }

    fn process(&mut self, record: &mut Record) -> Verdict {
        self.encoder.encode(record.read(), &mut self.input).map_or_else(Verdict::Reject, |()| Verdict::Absorb)
    }

    fn end_batch(&mut self, out: &mut Emitter) -> Result<()> {
        let program = match &mut self.active.0 {
            Some(program) => program,
            none => none.insert(self.config.start()?),
        };
        program.feed(&self.input, &mut |text| self.replies.take(text, out))?;
        self.input.clear();
        Ok(())
    }

    fn drain(&mut self, out: &mut Emitter) -> Result<()> {
        let Some(program) = self.active.0.take() else { return Ok(()) };
        program.close(&mut |text| self.replies.take(text, out))?;
        // The last line needs no line end.
        self.replies.take(b"\n", out)
    }

    fn finish(&mut self, _: &mut Emitter) -> Result<()> {
        for name in self.replies.absent() {
            tracing::warn!("{} never wrote the key {name:?} that Fields lists", self.config.command[0]);
        }
        Ok(())
    }
}
