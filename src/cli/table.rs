//! Tables for people.

use comfy_table::presets::{NOTHING, UTF8_FULL_CONDENSED};
use comfy_table::{CellAlignment, ContentArrangement, Table};

use crate::report::printable;

fn table(titles: &[impl AsRef<str>], rows: impl IntoIterator<Item = Vec<String>>) -> Table {
    let mut table = Table::new();
    table.set_header(titles.iter().map(|title| printable(title.as_ref())));
    table.add_rows(rows.into_iter().map(|row| row.iter().map(|cell| printable(cell)).collect::<Vec<_>>()));
    table
}

/// Columns without lines, of which those from `numbers` on are set to the right.
pub(super) fn plain(titles: &[&str], numbers: usize, rows: impl IntoIterator<Item = Vec<String>>) -> String {
    let mut table = table(titles, rows);
    for (index, column) in table.load_style(NOTHING).column_iter_mut().enumerate() {
        column.set_padding((0, 2)).set_cell_alignment(if index < numbers {
            CellAlignment::Left
        } else {
            CellAlignment::Right
        });
    }
    table.trim_fmt()
}

/// Records in a frame that fits the terminal.
pub(super) fn framed(titles: &[String], rows: impl IntoIterator<Item = Vec<String>>) -> String {
    table(titles, rows).load_style(UTF8_FULL_CONDENSED).set_content_arrangement(ContentArrangement::Dynamic).to_string()
}
