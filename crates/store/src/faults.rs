//! A store that fails on command, for testing what is built on top.

use crate::{Error, ErrorKind, Result, memory::Volume};

/// How a step goes wrong.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Fault {
    /// The step fails and has no effect. Later steps work.
    Fail,
    /// The step takes effect but reports a failure: `OutcomeUnknown` for a put-if-absent.
    LoseAnswer,
    /// The step and all later ones fail, as if the process had died just before it.
    Crash,
}

#[derive(Default)]
pub(crate) struct Plan {
    /// Whether a [`FaultyStore`] owns the volume.
    pub watched: bool,
    steps: u64,
    fault: Option<(u64, Fault)>,
    fired: bool,
}

impl Plan {
    /// Counts a step. Fails if it must not happen; otherwise says whether its answer arrives.
    pub fn step(&mut self) -> Result<bool> {
        let step = self.steps;
        self.steps += 1;
        let due = |&(at, fault): &(u64, Fault)| at == step || (at < step && fault == Fault::Crash);
        let Some((_, fault)) = self.fault.filter(due) else { return Ok(true) };
        self.fired = true;
        match fault {
            Fault::LoseAnswer => Ok(false),
            _ => Err(Error::new(ErrorKind::Io, format!("injected fault at step {step}"))),
        }
    }
}

/// The controls of a new volume in memory. Anything opened at or below [`FaultyStore::uri`] obeys
/// them. Each open, read, write, sync, listing and deletion is one step.
pub struct FaultyStore {
    volume: Volume,
    uri: String,
}

impl FaultyStore {
    /// An empty volume on which nothing fails yet.
    pub fn new() -> Self {
        let (name, volume) = Volume::named("");
        volume.state().plan.watched = true;
        Self { volume, uri: format!("memory://{name}") }
    }

    /// The volume's URI, valid while this value lives.
    pub fn uri(&self) -> &str {
        &self.uri
    }

    /// Makes step number `step` go wrong, counting from 0 and from now.
    pub fn fail_at(&self, step: u64, fault: Fault) {
        self.volume.state().plan =
            Plan { watched: true, fault: Some((step, fault)), ..Plan::default() };
    }

    /// Whether the planned step has been reached.
    pub fn fired(&self) -> bool {
        self.volume.state().plan.fired
    }

    /// Cancels the planned fault, and ends a crash.
    pub fn heal(&self) {
        self.volume.state().plan.fault = None;
    }

    /// Drops whatever was not synced, and heals.
    pub fn power_cut(&self) {
        self.power_cut_keeping(|_| false);
    }

    /// A power cut after the disk happened to write the unsynced names that `survives` accepts.
    pub fn power_cut_keeping(&self, survives: impl Fn(&str) -> bool) {
        self.heal();
        self.volume.state().cut_power(survives);
    }
}

impl Default for FaultyStore {
    fn default() -> Self {
        Self::new()
    }
}
