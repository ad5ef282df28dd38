//! `show`, `head` and `take`, and how the command behaves as a program.

use std::{io::Read, process::Stdio};

use serde_json::json;

use crate::sandbox::{Sandbox, assert_says};

#[test]
fn show_describes_the_table_and_each_column() {
    let sandbox = Sandbox::with_parcels();
    assert_says(
        &sandbox.ok("show t").stdout,
        &["8 rows", "version 1", "weight_kg", "float64", "mini-block"],
    );
    let shown = &sandbox.json("show t --where fragile --columns city")[0];
    assert_eq!((&shown["rows"], &shown["versions"]), (&json!(3), &json!(1)));
    let [city] = &shown["columns"].as_array().unwrap()[..] else { panic!("{shown}") };
    assert!(city["name"] == "city" && city["bytes"].as_u64() > Some(50), "{city}");
}

#[test]
fn head_and_take_choose_rows() {
    let sandbox = Sandbox::with_parcels();
    assert_eq!(
        sandbox.ok("head t -n 2 --offset 1 -c city,value").stdout,
        "city     value\nMünchen     19\nBoston    4800\n"
    );
    assert_eq!(sandbox.values("take t 7 0 7", "id"), json!([8, 1, 8]));
    assert_eq!(sandbox.values("take t 2,0 --where fragile", "id"), json!([6, 1]));
    sandbox.fails("take t 8", 4, &["8"]);
    sandbox.fails("take t 3 --where fragile", 4, &["3 rows"]);
}

#[test]
fn a_misspelt_column_gets_a_suggestion() {
    let sandbox = Sandbox::with_parcels();
    for line in [
        "head t -c ctiy",
        "show t -c ctiy",
        "take t 0 -c ctiy",
        "head t -w ctiy='x'",
        "delete t -w ctiy='x'",
    ] {
        sandbox.fails(line, 4, &["ctiy", "did you mean \"city\""]);
    }
}

#[test]
fn failures_have_their_own_exit_codes() {
    let sandbox = Sandbox::with_parcels();
    sandbox.fails("hed t", 2, &["head"]);
    sandbox.fails("head t --version 1 --tag a", 2, &[]);
    sandbox.fails("head absent", 3, &["absent"]);
    sandbox.fails("head parcels.csv", 3, &["parcels.csv"]);
    sandbox.fails("head t --version 9", 3, &["9"]);
    sandbox.fails("head t --where \"id >\"", 4, &[]);
    let error: serde_json::Value = sandbox.run("head absent --json").stderr.parse().unwrap();
    assert_eq!(error["kind"], "not_found");
}

#[test]
fn control_characters_are_escaped() {
    let sandbox = Sandbox::new();
    let value = "\u{1b}[2J\u{9b}\u{202e}\n";
    sandbox.write("in.jsonl", json!({"\u{1b}]0;name": value}).to_string());
    sandbox.ok("import in.jsonl t");
    for line in ["head t", "show t", "head t --json", "show t --json", "head t -c \u{1b}x"] {
        let ran = sandbox.run(line);
        let printed = ran.stdout + &ran.stderr;
        assert!(
            !printed.is_empty() && !printed.contains(['\u{1b}', '\u{9b}', '\u{202e}']),
            "{line}"
        );
    }
    assert_eq!(sandbox.values("head t", "\u{1b}]0;name"), json!([value]));
}

#[test]
fn a_closed_pipe_ends_it_quietly() {
    let sandbox = Sandbox::new();
    sandbox.write("in.csv", "text\n".to_string() + &format!("{}\n", "x".repeat(100)).repeat(5000));
    sandbox.ok("import in.csv t");
    for line in
        ["export t -", "export t - --format arrow", "head t -n 5000", "head t -n 5000 --json"]
    {
        let mut child =
            sandbox.command(line).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
        child.stdout.take().unwrap().read_exact(&mut [0; 1]).unwrap();
        let ended = child.wait_with_output().unwrap();
        assert_eq!((ended.status.code(), ended.stderr), (Some(0), vec![]), "{line}");
    }
}

#[test]
fn every_command_has_examples_and_completions() {
    let sandbox = Sandbox::new();
    let help = sandbox.ok("--help").stdout;
    let listed = help
        .split("Commands:\n")
        .nth(1)
        .unwrap()
        .lines()
        .map_while(|line| line.split_whitespace().next());
    let commands: Vec<&str> = listed.filter(|&command| command != "help").collect();
    assert!(commands.len() >= 15);
    let scripts = ["bash", "zsh", "fish", "powershell"]
        .map(|shell| sandbox.ok(&format!("completions {shell}")).stdout);
    for command in commands {
        let help = sandbox.ok(&format!("{command} --help")).stdout;
        assert_says(help.split("\nExample").nth(1).unwrap(), &[&format!("pennon {command} ")]);
        scripts.iter().for_each(|script| assert_says(script, &[command]));
    }
}
