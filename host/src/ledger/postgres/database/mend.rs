//! Checking the shared files, and putting back what a database has lost of them.

use std::collections::BTreeSet;

use super::{Call, Change, Copy, Database, Edit, copy, insert};
use crate::error::{Error, Result};

impl Copy {
    /// None for a file that was removed.
    fn present(&self, name: &str) -> Result<Option<Vec<u8>>> {
        let lost = || Error::Config(format!("this home's copy of {name} is lost; recover on another replica"));
        self.files.get(name).map(|digest| self.content(*digest).ok_or_else(lost)).transpose()
    }

    /// The calls that make the database's log this one.
    fn put_back(&self) -> Result<Vec<Call>> {
        let mut calls = vec![Call::Script("DELETE FROM spendgate_shared".to_owned())];
        for (seq, change) in self.log.iter().enumerate() {
            let is_present = self.files.get(&change.name) == change.digest.as_ref();
            calls.push(insert(seq, change, if is_present { self.present(&change.name)? } else { None }));
        }
        Ok(calls)
    }

    /// What only this log has changed since it parted from `theirs`, and the files on which both have
    /// changed and disagree.
    fn missed_by(&self, theirs: &[Change]) -> Result<(Vec<Edit>, Vec<String>)> {
        let alike = self.log.iter().zip(theirs).take_while(|(own, theirs)| own == theirs).count();
        let changed = |log: &[Change]| log.iter().skip(alike).map(|change| change.name.clone()).collect();
        let (here, there): (BTreeSet<_>, BTreeSet<_>) = (changed(&self.log), changed(theirs));
        let edits = here.difference(&there).map(|name| Ok((name.clone(), self.present(name)?)));
        let files = copy::latest(theirs);
        let disputed = here.intersection(&there).filter(|name| self.files.get(*name) != files.get(*name));
        Ok((edits.collect::<Result<_>>()?, disputed.cloned().collect()))
    }
}

impl Database {
    /// Checks every change and every file.
    pub(crate) fn verify(&self) -> Result<()> {
        let state = &mut *self.state();
        self.look(state)?;
        state.fetch(0).map(drop)
    }

    /// Puts back missing tables, and each change that this home has seen and the database has lost.
    /// Returns the names of the files that have been changed again since the loss, which stay as they are.
    pub(crate) fn mend(&self) -> Result<Vec<String>> {
        let (state, mut overruled) = (&mut *self.state(), Vec::new());
        state.copy.reload()?;
        self.recognise(state)?;
        self.create_tables(&mut state.link)?;
        self.recognise(state)?;
        state.change(|state| match state.fetch(0) {
            Ok(Some((theirs, _))) if !state.copy.log.starts_with(&theirs) => {
                let edits;
                (edits, overruled) = state.copy.missed_by(&theirs)?;
                state.append(&theirs, edits)
            }
            Err(error) if state.copy.log.is_empty() || !matches!(error, Error::Damaged(_)) => Err(error),
            _ => state.copy.put_back(),
        })?;
        state.fetch(0)?.map(|mended| self.keep(state, mended)).transpose()?;
        self.look(state).map(|()| overruled)
    }
}
