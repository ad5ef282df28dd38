//! The commands that make and delete branches and whole tables: `branch`, `clone` and `drop`.

use pennon::{Dataset, Result};
use serde_json::json;

use crate::{
    failure::invalid,
    maintain::long,
    output::Output,
    table::{ExternalBlobs, Table, Version, pairs},
    terminal::{count, note},
};

#[derive(clap::Args)]
#[command(mut_arg("version", |arg| arg.help("Begin at this version [default: the latest]")))]
#[command(mut_group("Version", |group| group.requires("name")))]
pub(crate) struct Branch {
    #[command(flatten)]
    version: Version,
    /// Delete the branch and its files
    #[arg(long, requires = "name", conflicts_with_all = ["version", "tag", "branch"])]
    delete: bool,
    #[command(flatten)]
    table: Table,
    /// The branch to create; without it, branches are listed
    #[arg(help_heading = None)]
    name: Option<String>,
}

impl Branch {
    pub fn run(self, out: &mut Output) -> Result<()> {
        let dataset = self.table.open(self.version.at())?;
        let mut print = |name: &str, parent: Option<String>, version: u64| {
            let parent = parent.as_deref().unwrap_or("main");
            out.result(
                json!({"branch": name, "parent": parent, "parent_version": version}),
                format_args!("{name}: from version {version} of {parent}"),
            )
        };
        let Some(name) = &self.name else {
            let mut branches = dataset.branches()?.into_iter();
            return branches
                .try_for_each(|it| print(&it.name, it.parent_branch, it.parent_version));
        };
        if self.delete {
            long("deleting", || dataset.delete_branch(name))?;
            return out.result(json!({"deleted": name}), format_args!("deleted the branch {name}"));
        }
        long("branching", || dataset.create_branch(name))?;
        print(name, dataset.branch(), dataset.version())
    }
}

#[derive(clap::Args)]
pub(crate) struct CloneTable {
    /// Copy no files, but read the table's own. The version is tagged until the clone is dropped
    #[arg(long)]
    shallow: bool,
    /// A setting of the target's store [default: those of the table]
    #[arg(long, value_name = "KEY=VALUE")]
    target_option: Vec<String>,
    #[command(flatten)]
    version: Version,
    #[command(flatten)]
    external: ExternalBlobs,
    #[command(flatten)]
    table: Table,
    /// The path or URI of the new table
    #[arg(help_heading = None)]
    target: String,
}

impl CloneTable {
    pub fn run(self, out: &mut Output) -> Result<()> {
        let options = pairs("--target-option", &self.target_option)?;
        let options = Some(&options).filter(|options| !options.is_empty());
        let source = self.external.allow(self.table.open(self.version.at())?)?;
        let before = if self.shallow { source.tags()? } else { Vec::new() };
        let make = if self.shallow { Dataset::shallow_clone } else { Dataset::deep_clone };
        let clone = long("cloning", || make(&source, &self.target, options))?;
        let (rows, version) = (clone.count_rows()?, clone.version());
        let after = if self.shallow { source.tags()? } else { Vec::new() };
        let tag = after.into_iter().find(|tag| tag.clone_uri().is_some() && !before.contains(tag));
        if self.shallow && tag.is_none() {
            note("the version could not be tagged, so a cleanup of the table may break the clone");
        }
        out.result(
            json!({"uri": clone.uri(), "rows": rows, "version": version, "tag": tag.map(|it| it.name)}),
            format_args!("cloned {} into {}, version {version}", count(rows, "row"), self.target),
        )
    }
}

#[derive(clap::Args)]
#[command(mut_arg("branch", |arg| arg.hide(true)))]
pub(crate) struct DropTable {
    #[command(flatten)]
    table: Table,
}

impl DropTable {
    pub fn run(self, out: &mut Output) -> Result<()> {
        let name = &self.table.table;
        if self.table.branch.is_some() {
            return Err(invalid("to delete a branch, use: pennon branch TABLE NAME --delete"));
        }
        long("dropping", || self.table.drop_table())?;
        out.result(json!({"dropped": name}), format_args!("dropped {name}"))
    }
}
