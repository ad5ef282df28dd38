//! JSON as text and as JSONB.

use pennon_format::jsonb;

#[test]
fn json_comes_back_compact_with_sorted_keys() {
    let numbers = "[0,255,256,-128,-129,4294967296,-9223372036854775808,18446744073709551615,0.1]";
    let given = format!(r#"{{"b": {numbers}, "a": {{"é\n": [null, true, false, {{}}]}}}}"#);
    let mut text = String::new();
    jsonb::decode(&jsonb::encode(given.as_bytes()).unwrap(), &mut text).unwrap();
    assert_eq!(text, format!(r#"{{"a":{{"é\n":[null,true,false,{{}}]}},"b":{numbers}}}"#));
}

#[test]
fn stored_decimals_keep_their_digits() {
    let header = [0x20, 0, 0, 0, 0x20, 0, 0, 10, 0x70];
    let mut text = String::new();
    jsonb::decode(&[&header[..], &(-25i64).to_be_bytes(), &[3]].concat(), &mut text).unwrap();
    assert_eq!(text, "-0.025");
}

#[test]
fn damaged_jsonb_is_refused_or_still_json() {
    let intact = jsonb::encode(br#"{"a":[1,-2,3.5,"x",{"b":null}],"c":true}"#).unwrap();
    for at in 0..intact.len() {
        assert!(jsonb::decode(&intact[..at], &mut String::new()).is_err());
        for bit in 0..8 {
            let (mut damaged, mut text) = (intact.clone(), String::new());
            damaged[at] ^= 1 << bit;
            if jsonb::decode(&damaged, &mut text).is_ok() {
                serde_json::from_str::<serde_json::Value>(&text).unwrap();
            }
        }
    }
}
