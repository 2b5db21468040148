//! `test`, `[` and `[[`, settled where their operands are known, so that a script's other branches raise no alarm.

use hardrail_shell::Word;

use super::control::States;
use super::state::{State, Status};
use crate::walk::Walk;
use crate::{Value, glob};

impl<'a> Walk<'a> {
    pub fn conditional(&mut self, words: &'a [Word<'a>], mut state: State<'a>) -> States<'a> {
        let mut operands: Vec<Value> = Vec::new();
        for &word in words {
            let is_pattern = operands.last().is_some_and(|last| matches!(last.text.as_str(), "=" | "==" | "!="));
            operands.push(if is_pattern { self.pattern(word, &mut state) } else { self.scalar(word, &mut state) });
        }
        self.test(&operands, true, state)
    }

    pub fn test(&mut self, operands: &[Value], globs: bool, state: State<'a>) -> States<'a> {
        let negated = operands.first().is_some_and(|first| first.text == "!");
        // A file may come or go before the test, so both sides are followed, each knowing which it is.
        if let [operator, file] = &operands[usize::from(negated)..]
            && matches!(operator.text.as_str(), "-e" | "-f" | "-d" | "-s" | "-r")
        {
            let path: std::rc::Rc<str> = self.resolve(&file.text, true, &state).into();
            let side = |exists| State {
                status: Some(exists != negated).into(),
                fact: Some((path.clone(), exists)),
                ..state.clone()
            };
            return vec![side(true), side(false)];
        }
        let any = operands
            .split(|it| it.text == "||" || it.text == "-o")
            .map(|all| fold(all.split(|it| it.text == "&&" || it.text == "-a").map(|one| settle(one, globs)), false));
        let grouped = operands.iter().any(|operand| operand.text == "(");
        vec![State { status: Status::from(fold(any, true).filter(|_| !grouped)), ..state }]
    }
}

/// One `decisive` answer settles it; otherwise all must be known.
fn fold(answers: impl Iterator<Item = Option<bool>>, decisive: bool) -> Option<bool> {
    let answers: Vec<_> = answers.collect();
    if answers.contains(&Some(decisive)) { Some(decisive) } else { (!answers.contains(&None)).then_some(!decisive) }
}

fn settle(operands: &[Value], globs: bool) -> Option<bool> {
    let texts =
        operands.iter().map(|operand| operand.exact().filter(|text| text.len() < 4096)).collect::<Option<Vec<_>>>()?;
    let (negated, texts) = if let ["!", rest @ ..] = &texts[..] { (true, rest) } else { (false, &texts[..]) };
    let answer = match *texts {
        [text] | ["-n", text] => !text.is_empty(),
        ["-z", text] => text.is_empty(),
        [left, operator @ ("=" | "==" | "!="), right] => {
            (if globs { glob::matches_extended(right, left) } else { left == right }) != (operator == "!=")
        }
        [left, operator, right] => {
            let order = left.parse::<i64>().ok()?.cmp(&right.parse().ok()?);
            let answers = [
                ("-eq", order.is_eq()),
                ("-ne", order.is_ne()),
                ("-lt", order.is_lt()),
                ("-le", order.is_le()),
                ("-gt", order.is_gt()),
                ("-ge", order.is_ge()),
            ];
            answers.iter().find(|(name, _)| *name == operator)?.1
        }
        _ => return None,
    };
    Some(answer != negated)
}
