//! Long texts work, and no text exhausts the stack, the memory or the clock.

use arrow_array::RecordBatch;
use pennon_expr::{BoundExpr, Scope};

use crate::{count, hundred};

/// On a stack as small as a JVM's or a musl thread's.
fn count_on_small_stack(sql: String) -> pennon_expr::Result<usize> {
    let thread = std::thread::Builder::new().stack_size(1 << 20).spawn(move || count(&sql));
    thread.unwrap().join().unwrap()
}

fn joined(count: usize, separator: &str, item: impl Fn(usize) -> String) -> String {
    (0..count).map(item).collect::<Vec<_>>().join(separator)
}

#[test]
fn long_chains_and_lists_work() {
    for sql in [
        joined(30_000, " OR ", |n| format!("n = {}", 2 * n)),
        joined(5_000, " AND ", |n| format!("n + 0 <> {}", 2 * n)),
        format!("n IN ({})", joined(100_000, ",", |n| (2 * n).to_string())),
        format!("s NOT IN ({})", joined(50_000, ",", |n| format!("'s{:02}'", 2 * n))),
        "(".repeat(900) + "n < 0" + &joined(900, "", |n| format!(" OR n = {})", 2 * n)),
        joined(250, " + ", |_| "n".into()) + " < 250 * 50",
    ] {
        assert_eq!(count_on_small_stack(sql).unwrap(), 50);
    }
}

#[test]
fn a_short_text_means_the_same_at_every_depth() {
    for (before, after) in [
        ("NOT (n >= ", ")"),
        ("array_has(ARRAY[n < ", "], true)"),
        ("CASE WHEN n < ", " THEN true END"),
        ("n < CAST(", " AS INT)"),
        ("n < TRY_CAST(", " AS INT)"),
        ("n < CEIL(", ")"),
        ("n < FLOOR(", ")"),
        ("length(SUBSTRING(s, 1, ", ")) = 3 AND n < 50"),
        ("POSITION('s' IN s) + n <= ", ""),
    ] {
        for (outer, inner) in (0..14).flat_map(|outer| (0..14).map(move |inner| (outer, inner))) {
            let wrapped = |depth, text: &str| "(".repeat(depth) + text + &")".repeat(depth);
            let sql = wrapped(outer, &format!("{before}{}{after}", wrapped(inner, "50")));
            assert_eq!(count(&sql).map_err(|error| error.to_string()), Ok(50), "{sql}");
        }
    }
}

#[test]
fn deep_texts_are_refused() {
    let nested = |open: &str, close: &str, depth| open.repeat(depth) + "n" + &close.repeat(depth);
    for sql in [
        nested("(", ")", 50_000),
        nested("NOT ", "", 50_000),
        nested("- ", "", 50_000),
        nested("abs(", ")", 50_000),
        nested("[", "]", 50_000),
        nested("", " + 1", 50_000),
        nested("", "::int", 50_000),
        nested("", " IS NULL", 50_000),
        nested("", "[1]", 50_000),
        nested("", " + 1", 50_000) + " +",
        nested("CAST(", "", 100),
        nested("CASE WHEN ", "", 100),
        nested("INTERVAL (", "", 100),
        nested("(", " BETWEEN x AND 2)::int", 60),
        nested("coalesce(", ", 1)", 60),
        format!("n::int{}", "[]".repeat(50_000)),
        " ".repeat(17 << 20),
    ] {
        let start = sql[..40].to_owned();
        let error = count_on_small_stack(sql + " = 1").expect_err(&start);
        assert!(error.to_string().len() < 500, "{start}");
    }
}

#[test]
fn nested_replacements_are_bounded() {
    let sql = "replace(".repeat(12) + "s" + &format!(", 's', '{}')", "s".repeat(5_000)).repeat(12);
    assert!(count(&(sql + " = ''")).unwrap_err().to_string().contains("16 MiB"));
}

#[test]
fn each_limit_is_where_the_manual_puts_it() {
    const MIB: usize = 1 << 20;
    type Text = fn(usize) -> String;
    let limits: [(usize, &str, Text); 6] = [
        (16 * MIB, "16 MiB", |len| format!("s <> '{}'", "x".repeat(len - 7))),
        (256, "256 levels", |depth| joined(depth - 1, " + ", |_| "n".into()) + " >= 0"),
        (2000, "nested", |depth| "(".repeat(depth) + "true" + &")".repeat(depth)),
        (16 * MIB, "16 MiB", |added| format!("repeat('x', {}) <> ''", added + 1)),
        (16 * MIB, "16 MiB", |added| format!("lpad('x', {}) <> ''", added + 1)),
        (16 * MIB, "16 MiB", |added| {
            format!("replace('x', 'x', repeat('y', {added}) || 'y') <> ''")
        }),
    ];
    for (number, (most, words, text)) in limits.into_iter().enumerate() {
        assert_eq!(count(&text(most)).map_err(|error| error.to_string()), Ok(100), "{number}");
        let error = count(&text(most + 1)).expect_err(words).to_string();
        assert!(error.contains(words), "{number}: {error}");
    }
}

/// Every function and operator, on every pair of awkward operands.
#[test]
fn no_operands_cause_a_panic() {
    let operands = "n;x;s;NULL;-9223372036854775808;18446744073709551615;1e308;0.00000000000000000000\
        000000000000000000000000001;'';'é';X'ff';true;[];[NULL];[n, 1];DATE '9999-12-31';\
        TIME '23:59:59';INTERVAL '1000000 years';arrow_cast(9223372036854775807, 'Timestamp(s)');\
        arrow_cast(n, 'Timestamp(ns, \"Asia/Tokyo\")');CAST(n AS DECIMAL(76,70));CAST(NULL AS TEXT)";
    let unary = "-@;NOT @;abs(@);round(@);floor(@);isnan(@);length(@);upper(@);year(@);epoch(@);\
        date_trunc('week', @);to_timestamp(@);@::DATE;@::TEXT;@::TINYINT;@::DECIMAL(3,1);\
        @::TIMESTAMPTZ;TRY_CAST(@ AS INT);@ IS TRUE;md5(@);sha256(@);initcap(@);ascii(@);\
        to_char(@, '%c %s');json_extract(@, '$');json_array_length('[1]', @);random() < @";
    let binary = "@ + #;@ - #;@ * #;@ / #;@ % #;@ < #;@ <=> #;@ IN (#);@ || #;@ LIKE #;(@)[#];[@, #];\
        coalesce(@, #);greatest(@, #);round(@, #);substr(@, #, #);right(@, #);left(@, #);trim(@, #);\
        split_part(@, 's', #);array_has(@, #);array_has_all(@, #);contains(@, #);\
        lpad(@, #);named_struct('a', @, 'b', #);array_position(@, #);array_position([1], @, #);\
        make_date(@, #, 1);to_char(@, #);regexp_replace(@, #, #);json_get(@, #);\
        json_array_contains('[1]', @, #)";
    let batch = hundred().slice(18, 4);
    let works = |sql: &String, batch: &RecordBatch| {
        let Ok(expr) = BoundExpr::value(sql, &Scope::new(batch.schema())) else { return false };
        let Ok(values) = expr.evaluate(batch) else { return false };
        assert_eq!((values.len(), values.data_type()), (4, expr.data_type()), "{sql}");
        assert!(expr.nullable() || values.logical_null_count() == 0, "{sql}");
        values.to_data().validate_full().is_ok()
    };
    for form in unary.split(';').chain(binary.split(';')) {
        let firsts = operands.split(';').map(|operand| form.replace('@', operand));
        let mut texts: Vec<_> = firsts
            .flat_map(|text| operands.split(';').map(move |b| text.replace('#', b)))
            .collect();
        texts.dedup();
        let attempt = |sql: &&String| {
            let attempt = std::panic::AssertUnwindSafe(|| works(sql, &batch));
            std::panic::catch_unwind(attempt).unwrap_or_else(|_| panic!("{sql} panics"))
        };
        assert!(texts.iter().filter(attempt).count() > 0, "{form} never works");
    }
}
