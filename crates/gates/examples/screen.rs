//! Counts the screen's false alarms: reads the names of ordinary documents on stdin, and prints those that it flags.

fn main() {
    let texts = std::io::stdin()
        .lines()
        .map_while(Result::ok)
        .filter_map(|name| Some((std::fs::read_to_string(&name).ok()?, name)));
    let (mut all, mut flagged) = (0, 0);
    for (text, name) in texts {
        all += 1;
        if let Some(what) = hardrail_gates::screen::screen(&text) {
            flagged += 1;
            println!("{name}: {what}");
        }
    }
    println!("{flagged} of {all} flagged");
}
