//! Redirections.

use hardrail_shell::{Operator, Redirect};

use super::state::{State, Stream};
use crate::walk::Walk;
use crate::{Action, Change, Endpoint, Extent};

/// The streams that a command's redirections replaced.
pub struct Undo(Vec<(u32, Stream)>);

impl Undo {
    pub fn apply(&self, state: &mut State) {
        self.0.iter().rev().for_each(|(fd, stream)| state.attach(*fd, stream.clone()));
    }
}

impl<'a> Walk<'a> {
    pub fn redirect(&mut self, redirects: &'a [Redirect<'a>], state: &mut State<'a>) -> Undo {
        let mut undo = Vec::new();
        for redirect in redirects {
            let (stream, both) = self.stream(redirect, state);
            for fd in [redirect.fd.unwrap_or(9)].into_iter().chain(both.then_some(2)) {
                undo.push((fd, state.stream(fd).clone()));
                state.attach(fd, stream.clone());
            }
        }
        Undo(undo)
    }

    /// Where a redirection leads, and whether stderr goes there too.
    fn stream(&mut self, redirect: &'a Redirect<'a>, state: &mut State<'a>) -> (Stream, bool) {
        let word = redirect.target.get();
        if matches!(redirect.operator, Operator::Heredoc | Operator::HereString) {
            let mut text = self.scalar(word, state);
            text.text.extend((redirect.operator == Operator::HereString).then_some('\n'));
            return (Stream::input(text), false);
        }
        let both = matches!(redirect.operator, Operator::WriteBoth | Operator::AppendBoth | Operator::Duplicate);
        let mut stream = Stream::Closed;
        // Bash refuses several matches, but zsh uses them all.
        for named in self.fields(&[word], state) {
            let network = named.text.strip_prefix("/dev/tcp/").or(named.text.strip_prefix("/dev/udp/"));
            if let Some((host, port)) = network.and_then(|address| address.split_once('/')) {
                self.record(Action::Connect(Endpoint::new(host, port.parse().ok())));
                self.send(&named);
                return (Stream::Network, both);
            }
            stream = match (redirect.operator, named.text.trim_end_matches('-').parse()) {
                (Operator::Duplicate, Ok(fd)) => return (state.stream(fd).clone(), false),
                (Operator::Duplicate, _) if named.text == "-" => return (Stream::Closed, false),
                (Operator::Duplicate, _) if !named.is_known() => return (state.stream(9).clone(), false),
                (Operator::Read, _) => Stream::input(self.read(&named, Extent::Entry, state)),
                (Operator::ReadWrite, _) => {
                    self.write(&named, Change::Edit, Extent::Entry, state);
                    Stream::input(self.read(&named, Extent::Entry, state))
                }
                (Operator::Append | Operator::AppendBoth, _) => self.open(&named, Change::Append, state),
                _ => self.open(&named, Change::Overwrite, state),
            };
        }
        (stream, both)
    }
}
