//! The headline figures as one picture.

use crate::figure::{Figure, Results};
use crate::{footprint, life, relay};

/// Each figure that is drawn, and whether more is better.
const PANELS: [(&str, bool); 6] = [
    (relay::PIPES, true),
    (relay::SOCKET, true),
    (relay::ROUND_TRIP, false),
    (life::START, false),
    (life::DEATH, false),
    (footprint::MEMORY, false),
];

const WIDTH: usize = 760;
const LINE: usize = 20;
const BARS_AT: f64 = 290.0;
const LONGEST_BAR: f64 = 340.0;

pub fn draw(results: &Results) -> String {
    let (mut body, mut y) = (Vec::new(), 8);
    for (name, more_is_better) in PANELS {
        let Some(figure) = results.figures.iter().find(|figure| figure.name == name) else {
            continue;
        };
        let better = if more_is_better { "more" } else { "less" };
        y += LINE;
        body.push(format!(r#"<text x="12" y="{y}"><tspan font-weight="bold">{name}</tspan> ({}; {better} is better)</text>"#, figure.unit));
        body.extend(bars(figure, &mut y));
        y += LINE / 2;
    }
    y += LINE;
    body.push(format!(
        r##"<text x="12" y="{y}" fill="#666">Medians, with the quartiles as a line. {}</text>"##,
        escaped(&results.machine)
    ));
    format!(
        "<svg xmlns=\"http://www.w3.org/2000/svg\" width=\"{WIDTH}\" height=\"{}\" font-family=\"sans-serif\" font-size=\"13\" fill=\"#222\">\n\
         <rect width=\"100%\" height=\"100%\" fill=\"#fff\"/>\n{}\n</svg>\n",
        y + LINE / 2,
        body.join("\n")
    )
}

fn bars(figure: &Figure, y: &mut usize) -> Vec<String> {
    let scale =
        LONGEST_BAR / figure.rows.iter().map(|row| row.spread[1]).fold(f64::MIN_POSITIVE, f64::max);
    let bar = |row: &crate::figure::Row| {
        *y += LINE;
        let (y, colour) =
            (*y, if row.name.starts_with("orphanless") { "#2b6cb0" } else { "#b8c0c8" });
        let [low, high] = row.spread.map(|value| BARS_AT + value * scale);
        let ratio = row.ratio.map(|ratio| format!(" ({ratio:.2}x)")).unwrap_or_default();
        format!(
            r##"<text x="{:.0}" y="{y}" text-anchor="end">{}</text><rect x="{BARS_AT}" y="{}" width="{:.1}" height="14" fill="{colour}"/><path d="M{low:.1} {}H{high:.1}" stroke="#222"/><text x="{:.1}" y="{y}">{}{ratio}</text>"##,
            BARS_AT - 8.0,
            escaped(&row.name),
            y - 12,
            row.median * scale,
            y - 5,
            high + 6.0,
            crate::figure::short(row.median),
        )
    };
    figure.rows.iter().map(bar).collect()
}

fn escaped(text: &str) -> String {
    text.replace('&', "&amp;").replace('<', "&lt;")
}
