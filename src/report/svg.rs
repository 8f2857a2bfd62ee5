//! A diagram as SVG, from left to right. The page's style sheet colours it.

use std::fmt::{self, Write};

use super::diagram::Node;
use super::shorten;

const WIDTH: usize = 184;
const ROW_GAP: usize = 20;
const LINE: usize = 17;
/// About how wide a character of an arrow's label is.
const LETTER: usize = 7;

/// Text in HTML or SVG, or in a quoted attribute.
pub(super) struct Text<T>(pub T);

impl<T: fmt::Display> fmt::Display for Text<T> {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let mut escaped = String::new();
        tinytemplate::escape(&self.0.to_string(), &mut escaped);
        f.write_str(&escaped)
    }
}

/// Each node's column and row. A node stays in its feeder's row unless the row goes on already.
fn cells(nodes: &[Node]) -> Vec<(usize, usize)> {
    let (mut cells, mut ends) = (Vec::<(usize, usize)>::new(), Vec::<usize>::new());
    for node in nodes {
        let nearest = node.feeders.iter().map(|(feeder, _)| cells[*feeder]).max_by_key(|&(column, row)| (column, !row));
        let column = nearest.map_or(0, |(column, _)| column + 1);
        let free = nearest.map(|(_, row)| row).filter(|&row| ends[row] < column);
        let row = free.unwrap_or(ends.len());
        ends.resize(ends.len().max(row + 1), 0);
        ends[row] = column;
        cells.push((column, row));
    }
    cells
}

pub(super) fn svg(nodes: &[Node], title: &str) -> String {
    let cells = cells(nodes);
    let tall = |node: &Node| 50 + LINE * (node.details.len() + node.counts.len()) + 2;
    let rows = cells.iter().map(|(_, row)| row + 1).max().unwrap_or(0);
    let in_row = |row| nodes.iter().zip(&cells).filter(move |(_, cell)| cell.1 == row);
    let heights: Vec<usize> = (0..rows).map(|row| in_row(row).map(|(node, _)| tall(node)).max().unwrap_or(0)).collect();
    let top = |row: usize| 1 + heights[..row].iter().map(|height| height + ROW_GAP).sum::<usize>();
    let longest = nodes.iter().flat_map(|node| &node.feeders).map(|(_, label)| label.chars().count()).max();
    let gap = 44 + LETTER * longest.unwrap_or(0);
    let left = |column: usize| 1 + column * (WIDTH + gap);
    let width = cells.iter().map(|(column, _)| left(*column) + WIDTH + 1).max().unwrap_or(0);
    let height = top(rows).saturating_sub(ROW_GAP / 2) + 1;

    let mut text = format!(
        "<div class=\"diagram\"><svg role=\"img\" aria-label=\"{}\" viewBox=\"0 0 {width} {height}\" \
         style=\"max-width:{width}px;min-width:{}px\">",
        Text(title),
        width * 3 / 4
    );
    for (node, &(column, row)) in nodes.iter().zip(&cells) {
        let (x, y) = (left(column), top(row) + 30);
        for (feeder, label) in &node.feeders {
            let (from_x, from_y) = (left(cells[*feeder].0) + WIDTH, top(cells[*feeder].1) + 30);
            // An arrow that passes a column goes below its boxes, and not through them.
            let turn = from_x + 12;
            let path = match cells[*feeder].0 + 1 < column {
                true => format!("H{turn}V{}H{}V{y}", top(row) + heights[row] + ROW_GAP / 2, x - gap + 12),
                false => format!("H{turn}V{y}"),
            };
            let _ = write!(
                text,
                "<path class=\"arrow\" d=\"M{from_x} {from_y}{path}H{}\"/><path class=\"head\" d=\"M{x} {y}l-8 -4v8z\"/>\
                 <text class=\"flow\" x=\"{}\" y=\"{}\">{}</text>",
                x - 6,
                x - gap / 2 + 2,
                y - 7,
                Text(label)
            );
        }
    }
    for (node, &(column, row)) in nodes.iter().zip(&cells) {
        let whole: Vec<&str> = node.lines().map(String::as_str).collect();
        let _ = write!(
            text,
            "<g class=\"{}\" transform=\"translate({} {})\"><title>{}</title>\
             <rect width=\"{WIDTH}\" height=\"{}\" rx=\"8\"/>\
             <text class=\"place\" x=\"12\" y=\"20\">{}</text><text class=\"name\" x=\"12\" y=\"39\">{}</text>",
            Text(&node.class),
            left(column),
            top(row),
            Text(whole.join("\n")),
            heights[row],
            Text(if node.place.is_empty() { &node.class } else { &node.place }),
            Text(shorten(&node.title, 20)),
        );
        let details = node.details.iter().map(|detail| ("detail", detail));
        let counts = node.counts.iter().map(|(count, fault)| (if *fault { "fault" } else { "count" }, count));
        for ((class, line), y) in details.chain(counts).zip((40 + LINE..).step_by(LINE)) {
            let _ = write!(text, "<text class=\"{class}\" x=\"12\" y=\"{y}\">{}</text>", Text(shorten(line, 24)));
        }
        text += "</g>";
    }
    text + "</svg></div>"
}
