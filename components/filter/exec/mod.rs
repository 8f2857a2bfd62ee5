mod program;
mod reply;

use std::fs::File;
use std::io::{BufRead, BufReader, Seek, Write};

use anyhow::Context;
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

/// The most output that joins one batch. A batch is held in memory, and a program may write any amount.
const BATCH_OUTPUT: usize = 8 << 20;

#[derive(Clone)]
pub struct Exec {
    config: Config,
    encoder: JsonEncoder,
    /// The batch in hand, as the program will read it.
    input: Vec<u8>,
    replies: Replies,
    run: Option<Run>,
    active: Active,
}

/// What lasts until the next checkpoint.
#[derive(Default)]
struct Active {
    program: Option<Program>,
    /// The output from where one batch could take no more.
    overflow: Option<File>,
}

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
            run: None,
            active: Active::default(),
            config,
        })
    }

    fn start(&mut self, run: &Run) -> Result<()> {
        (self.replies.limit, self.run) = (run.max_record_size(), Some(run.clone()));
        self.active.program = Some(self.config.start()?);
        Ok(())
    }

    fn process(&mut self, record: &mut Record) -> Verdict {
        self.encoder.encode(record.read(), &mut self.input).map_or_else(Verdict::Reject, |()| Verdict::Absorb)
    }

    fn end_batch(&mut self, out: &mut Emitter) -> Result<()> {
        let Active { program, overflow } = &mut self.active;
        let program = match program {
            Some(program) => program,
            none => none.insert(self.config.start()?),
        };
        let mut taken = 0;
        program.feed(&self.input, &mut |text| {
            taken += text.len();
            if taken > BATCH_OUTPUT && overflow.is_none() {
                *overflow = Some(tempfile::tempfile_in(self.run.as_ref().expect("it has started").state_folder()?)?);
            }
            match overflow {
                Some(file) => file.write_all(text).context("cannot keep its output in the state folder"),
                None => self.replies.take(text, out),
            }
        })?;
        self.input.clear();
        Ok(())
    }

    fn drain(&mut self, out: &mut Emitter) -> Result<()> {
        let Active { program, overflow } = std::mem::take(&mut self.active);
        if let Some(mut file) = overflow {
            file.rewind()?;
            let mut file = BufReader::with_capacity(256 << 10, file);
            while let text @ [_, ..] = file.fill_buf()? {
                let length = text.len();
                self.replies.take(text, out)?;
                file.consume(length);
            }
        }
        program.map_or(Ok(()), |program| program.close(&mut |text| self.replies.take(text, out)))?;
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
