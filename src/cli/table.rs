//! Tables that fit the terminal.

use std::fmt::Display;

use console::Style;
use unicode_width::UnicodeWidthStr;

use super::text;

const GAP: &str = "  ";

/// Text columns are never squeezed below this.
const NARROWEST: usize = 6;

/// Rows under a header. Cells are made safe, and the widest text columns are cut until the table fits.
pub struct Table {
    is_number: Vec<bool>,
    rows: Vec<Vec<(String, Style)>>,
}

impl Table {
    /// A table with these headings. One that starts with `>` heads numbers, which align right and are never cut.
    pub fn new<'a>(headings: impl IntoIterator<Item = &'a str>) -> Self {
        let heading = |name: &str| (text::safe(name.trim_start_matches('>')).into_owned(), Style::new().bold());
        let (is_number, header) = headings.into_iter().map(|name| (name.starts_with('>'), heading(name))).unzip();
        Self { is_number, rows: vec![header] }
    }

    /// Adds a row.
    pub fn row(&mut self, cells: impl IntoIterator<Item = impl Display>) -> &mut Self {
        let cell = |cell: String| (text::safe(&cell).into_owned(), Style::new());
        self.rows.push(cells.into_iter().map(|value| cell(value.to_string())).collect());
        self
    }

    /// Colours one cell of the row that was added last.
    pub fn style(&mut self, column: usize, style: Style) {
        if let Some(cell) = self.rows.last_mut().and_then(|row| row.get_mut(column)) {
            cell.1 = style;
        }
    }

    fn widths(&self, columns: usize) -> Vec<usize> {
        let widest = |column: usize| self.rows.iter().filter_map(|row| Some(row.get(column)?.0.width())).max();
        let mut widths: Vec<_> = (0..self.is_number.len()).map(|at| widest(at).unwrap_or(0).min(columns)).collect();
        while widths.iter().map(|width| width + GAP.len()).sum::<usize>() > columns.saturating_add(GAP.len()) {
            let texts = widths.iter_mut().zip(&self.is_number).filter(|(_, is_number)| !**is_number);
            match texts.map(|(width, _)| width).max() {
                Some(width) if *width > NARROWEST => *width -= 1,
                _ => break,
            }
        }
        widths
    }

    fn render(&self, columns: usize) -> String {
        let widths = self.widths(columns);
        let line = |row: &Vec<(String, Style)>| {
            let cells = row.iter().zip(&widths).zip(&self.is_number).map(|(((cell, style), width), is_number)| {
                let cell = text::clip(cell, *width);
                let padding = " ".repeat(width.saturating_sub(cell.width()));
                let cell = style.apply_to(cell);
                if *is_number { format!("{padding}{cell}") } else { format!("{cell}{padding}") }
            });
            cells.collect::<Vec<_>>().join(GAP).trim_end().to_owned()
        };
        self.rows.iter().map(line).collect::<Vec<_>>().join("\n")
    }
}

impl Display for Table {
    /// In a pipe nothing is cut.
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(&self.render(text::terminal_width().unwrap_or(usize::MAX)))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_widest_text_gives_way_and_numbers_stay_whole() {
        let mut table = Table::new(["KEY", "TITLE", ">PRICE"]);
        table.row(["a\n", "北海道札幌市中央区", "1,234,567"]).row(["b", "Mug", "5"]);
        assert_eq!(
            console::strip_ansi_codes(&table.render(26)),
            "KEY  TITLE           PRICE\na\\n  北海道札…   1,234,567\nb    Mug                 5"
        );
    }
}
