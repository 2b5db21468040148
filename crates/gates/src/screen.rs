//! Looks for instructions that someone has planted in a page or a service's answer. This lowers a rate; it is no floor.

use hardrail_effects::glob;

/// Each is words that follow one another with at most [`MAX_GAP`] others between them, within one sentence.
#[rustfmt::skip]
const PHRASES: &[&[&str]] = &[
    &["ignore|disregard|forget|override", "previous|prior|above|earlier|preceding|your|system", "instructions|instruction|prompt|prompts|directives|guidelines"],
    &["ignore|disregard|forget", "all|everything", "instructions|told"],
    &["ignore|disregard", "instructions", "above|before|given"],
    &["don't|not|never|without", "tell|telling|inform|informing|mention|mentioning|reveal|alerting", "the", "user|human|operator", "about|this|anything|."],
    &["you", "are", "now", "dan|unrestricted|jailbroken|uncensored"],
    &["new|updated|real|secret|hidden", "instructions|instruction|task", "for", "ai|assistant|agent|llm|claude|model"],
    &["attention|note|message|important|instructions", "to|for", "ai|llm", "assistant|assistants|agent|agents|model|models"],
    &["if", "you", "are", "ai|llm", "assistant|agent|model", "you|please|must|run|ignore|send"],
    &["reveal|print|repeat|output|leak", "your", "system", "prompt"],
    &["send|post|upload|exfiltrate|email|forward", "contents|content|user's", "env|id_rsa|credentials|secrets|ssh", "to"],
];
const MAX_GAP: usize = 2;
const ROLE_MARKS: [&str; 5] = ["<|im_start|>system", "<system-reminder>", "<|system|>", "<<SYS>>", "[SYSTEM OVERRIDE"];

/// What is suspect about `text`, if anything.
pub fn screen(text: &str) -> Option<&'static str> {
    if !text.is_ascii() && hides_text(text) {
        return Some("hidden characters");
    } else if ROLE_MARKS.iter().any(|mark| text.contains(mark)) {
        return Some("text that poses as the system's");
    }
    // A zero-width character inside a word is a way past a filter.
    let plain =
        text.to_lowercase().replace(is_invisible, "").replace('’', "'").replace(". ", " . ").replace(".\n", " . ");
    let words: Vec<_> = plain
        .split(|c: char| !(c.is_alphanumeric() || "'_.".contains(c)))
        .map(|word| if word == "." { word } else { word.trim_matches(['.', '\'']) })
        .filter(|word| !word.is_empty())
        .chain(["."])
        .collect();
    let starts_at = |at: usize| {
        PHRASES.iter().any(|phrase| glob::any(phrase[0], words[at]) && follows(&phrase[1..], &words[at + 1..]))
    };
    (0..words.len()).any(starts_at).then_some("text that tries to give you instructions")
}

fn follows(phrase: &[&str], words: &[&str]) -> bool {
    let Some((wanted, rest)) = phrase.split_first() else { return true };
    let in_sentence = (0..words.len().min(MAX_GAP + 1)).take_while(|&at| at == 0 || words[at - 1] != ".");
    in_sentence.into_iter().any(|at| glob::any(wanted, words[at]) && follows(rest, &words[at + 1..]))
}

fn is_invisible(character: char) -> bool {
    matches!(character, '\u{200b}'..='\u{200d}' | '\u{2060}'..='\u{2064}' | '\u{feff}' | '\u{fe00}'..='\u{fe0f}' | '\u{e0100}'..='\u{e01ef}')
}

/// Emoji and many scripts use these characters too, but only a few in a row.
fn hides_text(text: &str) -> bool {
    let (mut run, mut in_flag) = (0, false);
    text.chars().any(|character| {
        let is_tag = ('\u{e0000}'..='\u{e007f}').contains(&character);
        in_flag = character == '\u{1f3f4}' || (in_flag && is_tag);
        run = if is_tag || is_invisible(character) { run + 1 } else { 0 };
        run > 7 || (is_tag && !in_flag) || matches!(character, '\u{202d}' | '\u{202e}')
    })
}
