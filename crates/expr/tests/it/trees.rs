//! Trees that are built, inspected and printed.

use std::sync::Arc;

use arrow_array::{
    ArrayRef, BinaryArray, Float32Array, Float64Array, Int8Array, Int64Array, RecordBatch,
    StringArray, StringViewArray, UInt64Array, cast::AsArray, new_empty_array, new_null_array,
};
use arrow_schema::DataType;
use pennon_expr::{BoundExpr, ErrorKind, Expr, Scope, SqlOrExpr, col, lit};

use crate::hundred;

fn values(given: impl Into<SqlOrExpr>) -> pennon_expr::Result<ArrayRef> {
    let batch = hundred();
    BoundExpr::value(given, &Scope::new(batch.schema()))?.evaluate(&batch)
}

#[track_caller]
fn assert_prints_as_it_means(tree: Expr) {
    let text = tree.to_string();
    assert_eq!(&values(&text).unwrap(), &values(tree).unwrap(), "{text}");
}

#[test]
fn what_is_parsed_prints_as_sql_that_means_the_same() {
    let texts = "n - (3 - n) * -2 % 7;- -n;-(n + 1) / 2.0;NOT (n > 3 AND x < 1 OR s = 's05');\
        x IS NOT NULL;(x > 0) IS NOT FALSE;x IS DISTINCT FROM 1;n NOT IN (1, 2, NULL);\
        n NOT BETWEEN 3 AND 5;s NOT ILIKE 'S!_%' ESCAPE '!';s LIKE 's0_';s ~ '1$';s || 'it''s';\
        CASE WHEN n < 5 THEN 'a' WHEN n < 9 THEN s END;CASE n % 3 WHEN 1 THEN x ELSE 0 END;\
        [n, 2][1];named_struct('a b', n).`a b`;named_struct('a', n)['a'];TRY_CAST(s AS INT);\
        n::DECIMAL(9,2);DECIMAL '1.50';TIMESTAMP '2024-01-31 12:00:00.123456789+01:00';\
        TIME '12:30:00';DATE '2024-01-31' + INTERVAL 2 DAY;X'00ff';s = \"s07\";\"n\" > 5;\
        SUBSTRING(s FOR 2);TRIM(LEADING 's' FROM s);POSITION('1' IN s);CEIL(x);\
        EXTRACT(year FROM DATE '2024-01-31');current_date > '2020-01-01';NULL;TRUE;\
        CAST(UUID '6f1c0a52-7d3e-4b8a-9c21-05e4f7a8b9d0' AS STRING)";
    for sql in texts.split(';') {
        let tree = Expr::parse(sql).unwrap();
        assert_eq!(&values(tree.clone()).unwrap(), &values(sql).unwrap(), "{sql}");
        assert_prints_as_it_means(tree);
    }
}

#[test]
fn a_literal_of_any_type_prints_as_itself() {
    let types = "Int8;UInt64;Float32;Float64;Decimal128(12, 3);Decimal256(50, 1);Utf8;LargeUtf8;\
        Binary;LargeBinary;Date32;Date64;Time32(ms);Time64(ns);Duration(s);Duration(ns);\
        Timestamp(s);Timestamp(ns, \"Asia/Tokyo\");Boolean;List(Int32)";
    for name in types.split(';') {
        let data_type: DataType = name.parse().unwrap();
        for number in [0, 101, i32::MAX] {
            let number: ArrayRef = Arc::new(arrow_array::Int32Array::from(vec![number]));
            let wide = arrow_cast::cast(&number, &DataType::Int64).unwrap();
            let cast = |number| arrow_cast::cast(number, &data_type);
            assert_prints_as_it_means(lit(cast(&number).or_else(|_| cast(&wide)).unwrap()));
        }
        assert_prints_as_it_means(lit(new_null_array(&data_type, 1)));
    }
    [f64::NAN, -0.0, 0.1, 1e300, f64::NEG_INFINITY]
        .map(lit)
        .into_iter()
        .for_each(assert_prints_as_it_means);
}

#[test]
fn names_and_text_stay_what_they_are() {
    for text in [
        "it's",
        "' OR true --",
        "a`b",
        "a.b",
        "\"",
        "not",
        "null",
        "current_date",
        "current_timestamp",
        "case",
        "true",
        "false",
        "in",
        "1",
        "é",
    ] {
        let column: ArrayRef = Arc::new(StringArray::from(vec![text, "other"]));
        let batch = RecordBatch::try_from_iter([(text, column)]).unwrap();
        let tree = col(text).eq(lit(text));
        assert_eq!(Expr::parse(&tree.to_string()).unwrap(), tree);
        let found =
            BoundExpr::condition([tree], &Scope::new(batch.schema())).unwrap().matches(&batch);
        assert_eq!(found.unwrap().set_indices().collect::<Vec<_>>(), [0], "{text}");
    }
    assert_eq!(values(col("current_date")).unwrap_err().kind(), ErrorKind::UnknownColumn);
}

#[test]
fn an_array_of_items_means_what_their_list_does() {
    let spread = (0..40).map(|n| Some(7 * n - 20));
    let arrays: [(&str, ArrayRef); 10] = [
        ("n", Arc::new(Int64Array::from_iter(spread.clone().rev().chain(spread.clone())))),
        ("n", Arc::new(Int64Array::from_iter((0..200).filter(|n| n % 20 < 15)))),
        ("n", Arc::new(Int8Array::from(vec![Some(3), None, Some(4)]))),
        ("n", Arc::new(UInt64Array::from(vec![u64::MAX, 99]))),
        ("n", Arc::new(Float32Array::from(vec![2.5, 3.0]))),
        ("n", new_empty_array(&DataType::Utf8)),
        (
            "x",
            Arc::new(Float64Array::from_iter_values(
                spread.flatten().map(|n| n as f64).chain([-0.0, f64::NAN]),
            )),
        ),
        (
            "s",
            Arc::new(StringViewArray::from_iter_values(
                (0..90).step_by(3).map(|n| format!("s{n:02}")),
            )),
        ),
        ("s", Arc::new(StringArray::from(vec!["s01", "s01\0", "", "s01"]))),
        ("s", Arc::new(BinaryArray::from_vec(vec![b"s02"]))),
    ];
    for (name, items) in arrays {
        let tree = col(name).is_in(items.clone());
        let each = (0..items.len()).map(|at| {
            (col(name).cast(hundred()[name].data_type().clone())).eq(lit(items.slice(at, 1)))
        });
        let one_by_one: Vec<_> = each.map(|test| values(test).unwrap()).collect();
        let any = one_by_one.iter().fold(vec![false; 100].into(), |any, next| {
            arrow_arith::boolean::or_kleene(&any, next.as_boolean()).unwrap()
        });
        assert_eq!(values(tree.clone()).unwrap().as_boolean(), &any, "{tree}");
        assert_eq!(
            values(!tree.clone()).unwrap().as_boolean(),
            &arrow_arith::boolean::not(&any).unwrap()
        );
        assert_prints_as_it_means(tree);
    }
}

#[test]
fn a_cast_that_sql_has_no_name_for_may_give_null_too() {
    let to = DataType::Decimal128(1, -1);
    let tree = Expr::Cast { value: Box::new(col("n") * lit(10)), to, or_null: true };
    assert!(tree.to_string().starts_with("arrow_try_cast("), "{tree}");
    assert_eq!(values(tree.clone()).unwrap().logical_null_count(), 90);
    assert_prints_as_it_means(tree);
}

#[test]
fn a_tree_can_be_walked() {
    let tree = Expr::parse("lower(a.b) = 'x' AND c IN (1, 2) AND d").unwrap();
    let shown = |part: &Expr| match part {
        Expr::Column(path) => path.to_string(),
        Expr::Call(name, _) => name.clone(),
        Expr::Operation(operator, _) => operator.name().into(),
        other => other.to_string(),
    };
    assert_eq!(
        tree.walk().map(shown).collect::<Vec<_>>().join(" "),
        "and = lower a.b 'x' in c 1 2 d"
    );
    for part in tree.walk().chain(Expr::parse("CASE a WHEN -b THEN c || d[1] END").unwrap().walk())
    {
        if let Expr::Operation(operator, args) = part {
            assert_eq!(&Expr::call(operator.name(), args.clone()), part);
        }
    }
}

#[test]
fn long_chains_work_and_bad_trees_are_errors() {
    let chain = (0..50_000).map(|n| col("n").eq(lit(2 * n))).reduce(Expr::or).unwrap();
    assert_eq!(values(chain).unwrap().as_boolean().true_count(), 50);
    for bad in [
        (0..1000).fold(col("n"), |sum, _| sum + lit(1)),
        Expr::call("between", [col("n")]),
        Expr::call("case_of", []),
        Expr::call("case", [lit(true), lit(1)]),
        Expr::call("=", []),
        lit(new_empty_array(&DataType::Int8)),
        lit(pennon_expr::Literal::Number("1; 2".into())),
        col("s").is_in(Arc::new(Int8Array::from(vec![1]))),
        Expr::null().cast(DataType::FixedSizeBinary(i32::MAX)),
    ] {
        let error = values(bad).unwrap_err().to_string();
        assert!(error.starts_with("in the expression") && error.len() < 400, "{error}");
    }
}
