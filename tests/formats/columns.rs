//! `Columns`, in CSV and JSON lines.

use super::{REJECTS, copy, rejects};
use crate::program::Folder;

const TYPED: &str = "Columns = ['at:timestamp', 'day:date', 'ok:bool', 'price:float', 'n:int', 'Top Ten']";

#[test]
fn columns_are_selected_ordered_and_typed() {
    let folder = Folder::new();
    folder.put(
        "in.csv",
        "Top Ten,unused,n,price,ok,day,at\n\
         \"a,\"\"b\",x,007,1.50,yes,2024-02-29,2024-03-01T01:00:00+02:00\n\
         ,x,,,,,\n",
    );
    folder.run(&copy("in.csv", "out.csv", TYPED)).status(0);
    assert_eq!(
        folder.text("out.csv"),
        "at,day,ok,price,n,Top Ten\n2024-02-29T23:00:00Z,2024-02-29,true,1.5,7,\"a,\"\"b\"\n,,,,,\n"
    );
    folder.run(&copy("in.csv", "out.jsonl", TYPED)).status(0);
    assert_eq!(
        folder.text("out.jsonl").lines().collect::<Vec<_>>(),
        [
            r#"{"at":"2024-02-29T23:00:00Z","day":"2024-02-29","ok":true,"price":1.5,"n":7,"Top Ten":"a,\"b"}"#,
            r#"{"at":null,"day":null,"ok":null,"price":null,"n":null,"Top Ten":""}"#,
        ]
    );
}

#[test]
fn a_value_that_does_not_fit_is_a_reject_that_names_its_column() {
    for path in ["out.csv", "out.jsonl", "out.parquet"].into_iter().take(2 + usize::from(cfg!(feature = "parquet"))) {
        let folder = Folder::new();
        folder.put(
            "in.csv",
            "top_ten,n,price,ok,day,at\n\
             a,1.5,,,,\nb,,\"1,5\",,,\nc,,,maybe,,\nd,,,,01/02/2024,\ne,,,,,1700000000000\nf,1,,,,\n",
        );
        folder.run(&(copy("in.csv", path, TYPED) + REJECTS)).status(0).says("1 written");
        rejects(
            &folder,
            &[
                (2, "n: not a whole number"),
                (3, "price: not a number; set [csv] decimal"),
                (4, "ok: not true"),
                (5, "strptime"),
                (6, "epoch_ms"),
            ],
        );
    }
}

#[test]
fn a_decimal_comma_stays_in_csv_and_becomes_a_point_in_json() {
    let folder = Folder::new();
    folder.put("in.csv", "name;price\ntea;1,50\n");
    for (path, expected) in [("out.csv", "price\n\"1,5\"\n"), ("out.jsonl", "{\"price\":1.5}\n")] {
        folder.run(&format!("csv.decimal = ','\n{}", copy("in.csv", path, "Columns = ['price:float']"))).status(0);
        assert_eq!(folder.text(path), expected);
    }
}

#[test]
fn mistakes_in_columns_are_shown_at_once() {
    let output = copy("in.csv", "out.csv", "Columns = ['price:flaot', 'contry', 'price', 'price:int']");
    Folder::new()
        .run(&format!("fields.names = ['price', 'country']\n{output}"))
        .status(2)
        .says("did you mean \"float\"?")
        .says("did you mean \"country\"?")
        .says("\"price\" stands twice");
    Folder::new().run(&copy("in.csv", "out.csv", "Columns = []")).status(2).says("it is empty");
}
