//! Random expressions and group-bys give what DuckDB gives. `SQL_SEED` picks other ones.

use std::fmt::Write;

use fastrand::Rng;
use serde_json::{Value, json};

use super::{list, topology};
use crate::program::{Folder, Running};

/// For each type, its leaves and then its other forms, with `;` between them. `#n` stands for an
/// exact number, `#f` a double, `#s` text, `#b` a boolean, `#t` a time and `#c` a small count.
const GRAMMAR: [(char, &str, &str); 6] = [
    (
        'n',
        "i::bigint; d::decimal(9, 2); (i + 1); (d - i); (-d); 7; 0; (-3); 2.50; 0.125",
        "(#n + #n); (#n - #n); (#n * #n); (#n + #n * #n - #n); (#n % nullif(#n, 0)); (#n::bigint // nullif(i, 0));
         abs(#n); sign(#n); round(#n); round(#n, 1); round(#n, -1); trunc(#n); floor(#n); ceil(#n); #n::bigint;
         #n::decimal(18, 1); coalesce(#n, #n); nullif(#n, #n); greatest(#n, #n); least(#n, #n, #n); if(#b, #n, #n);
         CASE WHEN #b THEN #n WHEN #b THEN #n END; CASE #s WHEN 'a' THEN #n WHEN k THEN #n ELSE #n END; #b::int;
         length(#s); strlen(#s); strpos(#s, #s); position('a' IN #s); len(string_split(#s, ' ')); try_cast(k AS int);
         year(#t); quarter(#t); month(#t); week(#t); day(#t); hour(#t); minute(#t); second(#t); dayofweek(#t);
         isodow(#t); dayofyear(#t); isoyear(#t); extract(hour FROM #t); date_part('doy', #t); epoch_us(#t);
         date_diff('hour', #t, #t); date_diff('day', #t, #t); date_diff('week', #t, #t); date_diff('month', #t, #t);
         date_diff('year', #t, #t); (#t::date - #t::date); json_array_length(j, '$.a')::bigint; (j->>'n')::int",
    ),
    (
        'f',
        "d::double; (i / 4); 1.5e0",
        "(#f + #n); (#f - #f); (#n * #f); (#n / nullif(#n, 0)); abs(#f); (-#f); sqrt(abs(#f)); ln(1 + abs(#n));
         log10(1 + abs(#f)); log2(1 + abs(#f)); exp(sign(#f)); pow(#f, 2); round(i / 8, 2); floor(i / 4); ceil(i / 4);
         (i / 2)::int::double; coalesce(#f, #n); greatest(#f, #n); epoch(#t)::double; epoch(#t - #t)::double",
    ),
    (
        's',
        "s; s; k; 'a'; ''; ' b '; 'é,a'",
        r"lower(#s); upper(#s); trim(#s); ltrim(#s); rtrim(#s, 'ab '); trim(BOTH 'aé' FROM #s); reverse(#s);
         substr(#s, #c); substr(#s, #c, #c); substring(#s FROM 2 FOR 3); left(#s, #c); right(#s, #c); repeat(#s, #c);
         lpad(#s, #c, 'xé'); rpad(#s, 9, '-'); replace(#s, #s, #s); (#s || #s); (#s || i + 1 || #b); concat(#s, i, #s);
         concat_ws('/', #s, #s); coalesce(#s, #s); nullif(#s, #s); greatest(#s, 'b'); md5(#s); sha256(#s);
         coalesce(split_part(#s, ',', #c), ''); string_split(#s, ' ')[#c]; array_to_string(string_split(#s, 'a'), '+');
         regexp_extract(#s, '[a-z]+'); regexp_extract(#s, '(\w)(\d)?', 2); regexp_replace(#s, '[ab]', '_');
         regexp_replace(#s, '(a)(.)', '\2\1', 'gi'); regexp_extract_all(#s, '[a-z]+')[-1];
         regexp_replace(#s, 'a*', '-', 'g'); array_to_string(regexp_split_to_array(#s, ''), '+');
         regexp_split_to_array(#s, '[, ]')[2]; strftime(#t, '%Y-%m-%d %H:%M:%S.%f'); strftime(#t, '%a %-d %b %y %I%p %j %g');
         #t::date::text; (d + 0)::text; (j->>'s'); (j->'o'->>'x'); json_extract_string(j, '$.a[1]');
         json_extract_string(j, '/a/0'); json_extract(j, '$.a[-1]')::text; CASE WHEN #b THEN #s ELSE #s END",
    ),
    (
        'b',
        "true; false; (i > d); (i <= 3); (k = 'a'); (s IS NULL)",
        r"(#n = #n); (#n <> #n); (#n < #n); (#n >= #n); (#f > 0.3); (#s = 'a'); (#s::text < #s); (#t <= #t);
         (NOT #b); (#b AND #b); (#b OR #b); (#b OR NOT #b AND #b); (#n + 1 > #n AND #s || 'x' <> 'x'); (#b = #b);
         (#n IS NULL); (#s IS NOT NULL); (#b IS TRUE); (#b IS NOT FALSE); (#n IS DISTINCT FROM #n);
         (#n BETWEEN #n AND #n); (i NOT BETWEEN -2 AND 2); (#n IN (7, 0, 2.5)); (#n NOT IN (1, NULL)); (#n IN (#n, #n));
         (#s IN ('b', 'a', '')); (#s LIKE 'a%'); (#s NOT LIKE '%b_'); (#s ILIKE '%É%'); (#s LIKE '%!%%' ESCAPE '!');
         contains(#s, #s); starts_with(#s, #s); ends_with(#s, #s); regexp_matches(#s, '^A|\d', 'i');
         regexp_full_match(#s, 'a|ab'); list_contains(string_split(#s, ','), 'a'); json_valid(k); (t >= DATE '2000-01-01')",
    ),
    (
        't',
        "t::timestamp; (t + INTERVAL 1 DAY); TIMESTAMP '2024-01-31 23:59:59.5'",
        "(#t + INTERVAL 1 MONTH); (#t - INTERVAL '1 year 36 hours'); (#t + INTERVAL (i) MINUTE); (#t::date + #c)::timestamp;
         date_trunc('hour', #t); date_trunc('week', #t); date_trunc('quarter', #t); date_trunc('year', #t);
         time_bucket(INTERVAL '7 minutes', #t); time_bucket(INTERVAL 5 MONTH, #t); greatest(#t, #t); coalesce(#t, #t);
         epoch_ms(i * 86400123); make_date(2000 + i::int, 2, 28)::timestamp; try_strptime(k, '%Y');
         strptime(strftime(#t, '%d/%b/%Y %I:%M %p'), '%d/%b/%Y %I:%M %p')",
    ),
    ('c', "0; 1; 2; 3; 8; (-1); (-2); (-8)", "2"),
];

const KEYS: &str = "k; i % 3; s; d > 0; t::date; round(d); nullif(lower(left(s, 1)), ''); i / 4; date_trunc('year', t)";
const AGGREGATES: &str = "count(*); count(#s); count(DISTINCT s); count(DISTINCT #n); sum(d); sum(#n); sum(#f); avg(i); avg(#n);
    min(d); max(i); max(#n); min(#f); max(#s::text); min(#t); max(#b); count(*) FILTER (WHERE #b); sum(d) FILTER (WHERE #b);
    arg_max(s, id); arg_min(#t, -id); arg_max(#n, (i, id)); arg_min(k, (d, s::text, id)); max(d) - min(i) * count(*);
    string_agg(k, '|' ORDER BY id::int); string_agg(s ORDER BY t::timestamp DESC, id::int); string_agg(DISTINCT k, '' ORDER BY k DESC)";

struct Random(Rng);

impl Random {
    fn new() -> Random {
        Random(Rng::with_seed(std::env::var("SQL_SEED").map_or(1, |seed| seed.parse().unwrap())))
    }

    fn pick<'a>(&mut self, choices: &'a str) -> &'a str {
        self.0.choice(choices.split(';').collect::<Vec<_>>()).unwrap().trim()
    }

    fn fill(&mut self, form: &str, depth: u32) -> String {
        let mut parts = form.split('#');
        let mut text = parts.next().unwrap().to_string();
        for part in parts {
            let (_, leaves, forms) = GRAMMAR.iter().find(|(name, ..)| part.starts_with(*name)).unwrap();
            let choices = if depth == 0 || self.0.u8(..3) == 0 { leaves } else { forms };
            let form = self.pick(choices);
            text += &self.fill(form, depth.saturating_sub(1));
            text += &part[1..];
        }
        text
    }

    /// Three files of records, with a tenth of the values missing.
    fn records(&mut self, each: usize, seconds: std::ops::Range<i64>) -> Folder {
        let folder = Folder::new();
        for file in 0..3 {
            let mut writer = csv::Writer::from_writer(Vec::new());
            writer.write_record(["id", "i", "d", "k", "s", "t", "j"]).unwrap();
            for id in file * each..(file + 1) * each {
                let text: String = (0..self.0.u8(1..7))
                    .map(|_| self.0.choice("aabbAé日 ,1%".chars().collect::<Vec<_>>()).unwrap())
                    .collect();
                let time = jiff::Timestamp::new(self.0.i64(seconds.clone()), self.0.i32(0..2) * 250_000_000).unwrap();
                let items = &[json!(1), json!("x\"é"), json!(null)][..self.0.usize(..4)];
                let json = json!({"n": self.0.i8(..), "s": text, "a": items, "o": {"x": self.0.bool()}});
                let values = [
                    self.0.i8(-9..10).to_string(),
                    format!("{:.2}", f64::from(self.0.i16(-999..999)) / 20.0),
                    self.pick("a; b; ab; 12; 1999; x y").into(),
                    text,
                    time.to_string(),
                    json.to_string(),
                ];
                let values = values.map(|value| if self.0.u8(..10) == 0 { String::new() } else { value });
                writer.write_record([id.to_string()].into_iter().chain(values)).unwrap();
            }
            folder.put(&format!("in/{file}.csv"), writer.into_inner().unwrap());
        }
        folder
    }
}

fn compare(folder: &Folder, cases: Vec<Value>) {
    folder.put("cases.json", Value::from(cases).to_string()).put("oracle.py", include_str!("oracle.py"));
    Running::spawn(folder.command_of(crate::servers::python(&["duckdb==2.0.1"])).arg("oracle.py")).wait().status(0);
}

#[test]
fn expressions() {
    let mut random = Random::new();
    let folder = random.records(25, -1_000_000_000..2_000_000_000);
    let forms = GRAMMAR.iter().flat_map(|(_, _, forms)| forms.split(';'));
    let all: Vec<String> = forms.flat_map(|form| [0, 1, 2, 3].map(|depth| random.fill(form.trim(), depth))).collect();
    let values: Vec<String> = all.iter().enumerate().map(|(n, sql)| format!("{sql} AS v{n}")).collect();
    let set = topology("Set", &format!("Values = {}", list(&values)), "out.csv");
    folder.run(&(set + "[filterchain]\nprocs = 1")).status(0);
    let case = |(n, sql)| json!({"file": "out.csv", "column": format!("v{n}"), "query": format!("SELECT {sql} FROM records ORDER BY id")});
    compare(&folder, all.iter().enumerate().map(case).collect());
}

#[test]
fn groups_and_windows() {
    let mut random = Random::new();
    let folder = random.records(300, -40_000..40_000);
    let mut cases = Vec::new();
    for case in 0..32 {
        let by: Vec<String> = (0..case % 3).map(|n| format!("{} AS k{n}", random.pick(KEYS))).collect();
        let values = (0..6).map(|n| (random.pick(AGGREGATES), n)).collect::<Vec<_>>();
        let values = values.into_iter().map(|(form, n)| format!("{} AS v{n}", random.fill(form, 1)));
        let values: Vec<String> = values.chain(["count(*) AS n".into()]).collect();
        let keys: String = (0..by.len()).map(|n| format!("k{n}, ")).collect();
        let keyed = format!("(SELECT {} FROM records)", [&["*".to_string()], &by[..]].concat().join(", "));
        let (windows, from, mut order) = match case % 4 {
            0 => ("", keyed, format!("{keys}n")),
            1 => ("Window = '2h'", fixed(&keyed, 7200, 7200), format!("w, {keys}n")),
            2 => ("Window = '5h'\nSlide = '2h'", fixed(&keyed, 18_000, 7200), format!("w, {keys}n")),
            _ => ("Gap = '5m'", sessions(&keyed, &keys), format!("{keys}w")),
        };
        let mut config = format!("By = {}\nValues = {}\n{windows}\n", list(&by), list(&values));
        let mut limit = String::new();
        let (start, status) = if windows.is_empty() { ("", 0) } else { ("w, ", 3) };
        config += if windows.is_empty() { "" } else { "Time = 't'\n" };
        if case % 5 < 2 {
            config += "OrderBy = ['n DESC']\n";
            order = format!("n DESC, {order}");
        }
        if case % 5 == 0 {
            config += "Limit = 3";
            let window = if windows.starts_with("Window") { "w" } else { "true" };
            write!(limit, "QUALIFY row_number() OVER (PARTITION BY {window} ORDER BY {order}) <= 3").unwrap();
            order = format!("{window} IS NULL, {}{order}", if window == "w" { "w, " } else { "" });
        }
        let memory = if case % 7 < 3 { "64KiB" } else { "64MiB" };
        let file = format!("out/{case}.csv");
        // Records with no time are in no window, and so are rejects.
        folder
            .run(&(topology("Aggregate", &config, &file) + &format!("[general]\nbuffer_memory = '{memory}'")))
            .status(status);
        let select = format!("SELECT {start}{keys}{} FROM {from} GROUP BY {start}{keys}()", values.join(", "));
        cases.push(json!({"file": file, "query": format!("FROM ({select}) {limit} ORDER BY {order}")}));
    }
    compare(&folder, cases);
}

/// Pairs each record with the start `w` of every window that it lies in.
fn fixed(records: &str, size: i64, slide: i64) -> String {
    format!(
        "{records} JOIN (SELECT epoch_ms(range * {slide} * 1000) AS w FROM range(-20, 20)) \
         ON w <= t AND t < w + INTERVAL {size} SECOND"
    )
}

/// Gives each record the start `w` of its session.
fn sessions(records: &str, keys: &str) -> String {
    let over = format!("OVER (PARTITION BY {keys}true ORDER BY t, id)");
    let starts = format!(
        "SELECT *, if(t < lag(t) {over} + INTERVAL 5 MINUTE, NULL, t) AS start FROM {records} WHERE t IS NOT NULL"
    );
    format!("(SELECT *, max(start) {over} AS w FROM ({starts}))")
}
