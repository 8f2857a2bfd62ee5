use serde_json::{Value, json};

use super::scenarios::{numbers, sorted};
use super::services::{Api, Table, dynalite, unique};
use crate::program::{Ended, Folder};
use crate::servers::{Fault, Proxy, Request, moto};

const COLUMNS: &str = "Columns = ['s:user', 'n:day', 's:note']";

fn visits() -> Table {
    Table::new().create(&[("user", "S"), ("day", "N")])
}

fn put(table: &str, endpoint: &str, keys: &str, rows: impl AsRef<[u8]>) -> Ended {
    Folder::new().put("in.csv", rows).run(&format!(
        "fields.names = ['a', 'b', 'c']\ninput = {{ name = 'List', config.Files = ['in.csv'] }}\n\
        [output]\nname = 'DynamoDB'\nfields = ['a', 'b', 'c']\n\
        [output.config]\nTable = '{table}'\nEndpoint = '{endpoint}'\n{keys}"
    ))
}

fn days(count: u32) -> String {
    (0..count).map(|day| format!("ann,{day},x\n")).collect()
}

fn stored_days(table: &Table) -> Vec<String> {
    sorted(table.items().iter().map(|item| item["day"]["N"].as_str().unwrap().into()).collect())
}

fn is_write(request: &Request) -> bool {
    request.operation() == "BatchWriteItem"
}

#[test]
fn the_last_record_of_a_full_key_wins_and_empty_values_are_left_out() {
    let table = visits();
    put(&table.name, &dynalite().url(), COLUMNS, "ann,1,old\nann,2,\nann,+1.0,new\n").status(0).says("total[w:3 ");
    let first = json!({"user": {"S": "ann"}, "day": {"N": "1"}, "note": {"S": "new"}});
    assert_eq!(table.items(), [first, json!({"user": {"S": "ann"}, "day": {"N": "2"}})]);
}

#[test]
fn writes_to_every_region_at_a_limited_rate() {
    let name = unique("table");
    let table = |region| {
        Table { api: Api::dynamodb(moto(), region), name: name.clone() }.create(&[("user", "S"), ("day", "N")])
    };
    let tables = ["eu-west-1", "ap-south-2"].map(table);
    let keys = format!("{COLUMNS}\nRegions = ['eu-west-1', 'ap-south-2']\nMaxWritesPerSec = 500\nFlushInterval = '1s'");
    put(&name, &moto().url(), &keys, days(120)).status(0);
    assert_eq!(tables.map(|table| stored_days(&table)), [numbers(0..120), numbers(0..120)]);
}

#[test]
fn what_dynamodb_would_refuse_is_a_reject_and_is_never_sent() {
    let (table, proxy) = (visits(), Proxy::to(dynalite().port));
    let bad = format!(",1,x\nann,one,x\nann,1e200,x\n{},1,x\nann,7,{}\n", "k".repeat(2049), "v".repeat(409_600));
    let rows = [b"ann,0,x\n", bad.as_bytes(), b"ann,8,\xff\nann,1,x\n"].concat();
    put(&table.name, &proxy.url(), COLUMNS, rows).status(3).says("the key \"user\" is empty").says("o:6");
    assert_eq!(stored_days(&table), numbers(0..2));
    let sent = proxy.requests().into_iter().flat_map(|request| request.body).collect::<Vec<_>>();
    assert_eq!(String::from_utf8_lossy(&sent).matches("PutRequest").count(), 2);
}

#[test]
fn an_item_that_only_the_service_refuses_is_a_reject_too() {
    let (table, proxy) = (visits(), Proxy::to(dynalite().port));
    let invalid = Fault::reply(400, r#"{"__type": "ValidationException", "message": "cannot store poison"}"#);
    proxy.fail(9, invalid, |request| String::from_utf8_lossy(&request.body).contains("poison"));
    let ended =
        put(&table.name, &proxy.url(), COLUMNS, days(30) + "ann,99,poison\n").status(3).says("finds the item invalid");
    assert!(!ended.stderr.contains("poison"));
    assert_eq!(stored_days(&table), numbers(0..30));
}

/// Stores only the first item of a request.
fn leave_unprocessed(request: &Request) -> Fault {
    let mut body: Value = serde_json::from_slice(&request.body).unwrap();
    let (table, items) = body["RequestItems"].as_object_mut().unwrap().iter_mut().next().unwrap();
    let left = json!({"UnprocessedItems": {table.clone(): items.as_array_mut().unwrap().split_off(1)}});
    Request { body: body.to_string().into(), ..request.clone() }.forward(dynalite().port).unwrap();
    Fault::reply(200, left.to_string())
}

#[test]
fn unprocessed_and_throttled_items_are_sent_again() {
    let (table, proxy, mut writes) = (visits(), Proxy::to(dynalite().port), 0);
    proxy.rule(move |request| {
        writes += u32::from(is_write(request));
        match writes {
            1..=3 => leave_unprocessed(request),
            4 => Fault::Throttle,
            _ => Fault::None,
        }
    });
    put(&table.name, &proxy.url(), COLUMNS, days(60)).status(0);
    assert_eq!(stored_days(&table), numbers(0..60));
}

#[test]
fn items_left_after_max_backoff_fail_the_run() {
    let (table, proxy) = (visits(), Proxy::to(dynalite().port));
    proxy.rule(|request| {
        let unprocessed = |body: Value| json!({"UnprocessedItems": body["RequestItems"]}).to_string();
        if is_write(request) {
            Fault::reply(200, unprocessed(serde_json::from_slice(&request.body).unwrap()))
        } else {
            Fault::None
        }
    });
    put(&table.name, &proxy.url(), &format!("{COLUMNS}\nMaxBackoff = '300ms'"), days(3))
        .status(1)
        .says("leaves items unprocessed");
}

#[test]
fn a_wrong_table_or_key_fails_at_start_up() {
    let (name, url) = (visits().name, dynalite().url());
    put("absent", &url, COLUMNS, "").status(1).says("cannot write to table \"absent\" in us-west-2");
    put(&name, &url, &COLUMNS.replace("n:day", "s:day"), "").status(1).says("write \"n:day\" in Columns");
    put(&name, &url, &COLUMNS.replace("user", "who"), "").status(1).says("its key \"user\" is not in Columns");
    put(&name, &url, "Columns = ['s:user']", "").status(2).says("one for each of the output's fields");
}
