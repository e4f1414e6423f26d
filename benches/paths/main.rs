//! Times every path that users take, each beside its floor. `benches/run` starts it.

mod feed;
mod floors;
mod groups;
mod rig;
mod web;

use rig::Rig;

type Group = (&'static str, fn(&Rig));

const GROUPS: [Group; 7] = [
    ("sources", groups::sources),
    ("targets", groups::targets),
    ("features", groups::features),
    ("commands", groups::commands),
    ("search", groups::search),
    ("mirror", groups::mirror),
    ("quota", groups::quota),
];

fn main() {
    let arguments: Vec<String> = std::env::args().skip(1).filter(|argument| argument != "--bench").collect();
    let (records, chosen) = arguments.split_first().expect("run benches/run");
    let rig = Rig::new(records.parse().expect("a number of records"));
    println!("\n| {records} records | Seconds | Floor | Ratio | Peak MiB | Publish |\n|---|--:|--:|--:|--:|--:|");
    for (name, group) in GROUPS {
        if chosen.is_empty() || chosen.iter().any(|chosen| chosen == name) {
            group(&rig);
        }
    }
}
